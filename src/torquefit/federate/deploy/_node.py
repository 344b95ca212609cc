"""A site's end: a SuperNode that hands each message to the client installed here.

Flower's own SuperNode downloads an app from the SuperLink, and starts it afresh for every message. This one
makes the same calls for messages and never asks for an app. It starts no process and listens on no port.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from threading import Event, Thread
from typing import TypeVar
from uuid import uuid4

import httpx
from flwr.app import Message, RecordDict
from flwr.common.constant import HEARTBEAT_MIN_INTERVAL, HEARTBEAT_PATIENCE
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.fleet_pb2 import (
    ActivateNodeRequest,
    DeactivateNodeRequest,
    PullMessagesRequest,
    PushMessagesRequest,
)
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.message_pb2 import ObjectTree
from flwr.proto.node_pb2 import Node
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from torquefit.base.errors import InputError
from torquefit.base.progress import notify
from torquefit.federate.deploy._address import Address
from torquefit.federate.deploy._keys import CERTIFICATE, SiteKeys

FAREWELL = "query.farewell"
LAPSE_SECONDS = HEARTBEAT_PATIENCE * HEARTBEAT_MIN_INTERVAL  # A site that is silent for so long is gone.
_LONGEST_PAUSE = 1.0
_SHORTEST_PAUSE = 0.05
_MATCH = "Check that the site and the coordinator have the same model.tfit and version of torquefit."
_PROXY_FAILURES = (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT)

Answer = TypeVar("Answer")


class FleetClient(FleetHttpClient):
    """Flower's client, except that it follows no redirect and asks no proxy for this machine."""

    def __init__(self, keys: SiteKeys, address: Address) -> None:
        signer = NodeAuthHttpInterceptor(keys.key, keys.key.public_key())
        try:
            super().__init__(f"https://{address}", interceptors=[signer], verify=keys.trust)
        except (ImportError, ValueError, httpx.InvalidURL):  # Their text could hold the proxy's password.
            cause = "It names a proxy that cannot be used."
            mend = "Give one such as http://proxy.example:3128, or unset it."
            raise InputError("HTTPS_PROXY, HTTP_PROXY or ALL_PROXY", cause, mend) from None
        self._client.close()
        self._client = httpx.Client(verify=keys.trust, timeout=30, trust_env=not address.is_loopback)


class _RefusedError(Exception):
    def __init__(self, status: int) -> None:
        self.status = status


def serve(client: Callable[[Message], Message], keys: SiteKeys, address: Address, patience: float) -> None:
    """Answers until training is over, or until `client` replies with an error.

    It waits `patience` seconds for a coordinator that is away.
    """
    with FleetClient(keys, address) as fleet:
        site = _Site(fleet, keys, address, patience)
        while True:
            try:
                with site.online() as node:
                    return site.answer(node, client)
            except _RefusedError as refusal:
                # A restarted coordinator knows the key, but not the number that the last one gave it.
                if refusal.status != HTTPStatus.UNAUTHORIZED:
                    raise site.explain(refusal.status) from None


class _Site:
    def __init__(self, fleet: FleetClient, keys: SiteKeys, address: Address, patience: float) -> None:
        self._fleet, self._keys, self._address, self._patience = fleet, keys, address, patience

    @contextmanager
    def online(self) -> Iterator[Node]:
        node, leaving = self._activate(), Event()
        notify([f"Joined the coordinator at {self._address}."])
        heart = Thread(target=self._beat, args=(node, leaving), daemon=True)
        heart.start()
        try:
            yield node
        finally:
            leaving.set()
            heart.join()
            with suppress(httpx.HTTPError, ValueError):
                self._fleet.DeactivateNode(DeactivateNodeRequest(node_id=node.node_id))

    def answer(self, node: Node, client: Callable[[Message], Message]) -> None:
        while (message := self._next(node)).metadata.message_type != FAREWELL:
            reply = client(message)
            self._call(self._fleet.PushMessages, _push(node, reply))
            if reply.has_error():
                cause = f"This site cannot take part, since {reply.error.reason}."
                raise InputError(self._address, cause, _MATCH)
        with suppress(httpx.HTTPError, ValueError):  # A last word is not worth waiting for.
            self._fleet.PushMessages(_push(node, Message(RecordDict(), reply_to=message)))

    def explain(self, status: int) -> InputError:
        if status == HTTPStatus.FORBIDDEN:
            cause = f"The coordinator at {self._address} refused this key."
            mend = "Ask for the folder that `torquefit federate keys` made for this site and coordinator."
        elif status == HTTPStatus.UNAUTHORIZED:
            cause = "The coordinator knows this key, but refused its signature of the time."
            mend = "Set the clocks: this one may be at most 5 s ahead of the coordinator's, or 300 s behind."
        elif status == HTTPStatus.PRECONDITION_FAILED:
            cause, mend = "Another process has joined with this key.", "Stop it, or use a key for each site."
        else:
            return self._strange(f"HTTP status {status}")
        return InputError(self._keys.folder, cause, mend)

    def _activate(self) -> Node:
        key = public_key_to_bytes(self._keys.key.public_key())
        request = ActivateNodeRequest(public_key=key, heartbeat_interval=HEARTBEAT_MIN_INTERVAL)
        deadline = None
        while True:
            try:
                return Node(node_id=self._call(self._fleet.ActivateNode, request).node_id)
            except _RefusedError as refusal:
                in_use = refusal.status == HTTPStatus.PRECONDITION_FAILED
                if not in_use or (deadline and time.monotonic() > deadline):
                    raise self.explain(refusal.status) from None
            if deadline is None:
                notify([f"This key is in use. If that process died, it is free within {LAPSE_SECONDS} s."])
                deadline = time.monotonic() + min(2 * LAPSE_SECONDS, self._patience)
            time.sleep(_LONGEST_PAUSE)

    def _beat(self, node: Node, leaving: Event) -> None:
        request = SendNodeHeartbeatRequest(node=node, heartbeat_interval=HEARTBEAT_MIN_INTERVAL)
        while not leaving.wait(HEARTBEAT_MIN_INTERVAL / 3):
            with suppress(httpx.HTTPError, ValueError):  # The main thread meets the same, and acts on it.
                self._fleet.SendNodeHeartbeat(request)

    def _next(self, node: Node) -> Message:
        request, pause = PullMessagesRequest(node=node), _SHORTEST_PAUSE
        while not (found := self._call(self._fleet.PullMessages, request).messages_list):
            time.sleep(pause)
            pause = min(1.5 * pause, _LONGEST_PAUSE)
        try:
            return message_from_proto(found[0])
        except (ValueError, TypeError) as error:
            raise self._strange(str(error)) from None

    def _call(self, route: Callable[..., Answer], request: object) -> Answer:
        """Tries again while the coordinator is away. Its refusal is a `_RefusedError`."""
        deadline = None
        while True:
            try:
                return route(request)
            except httpx.HTTPStatusError as error:
                if error.response.status_code not in _PROXY_FAILURES:
                    raise _RefusedError(error.response.status_code) from None
                why = f"HTTP status {error.response.status_code}"
            except httpx.RequestError as error:
                why = str(error).rstrip(".") or type(error).__name__
            except (httpx.InvalidURL, ValueError) as error:
                raise self._strange(str(error)) from None
            if "CERTIFICATE_VERIFY_FAILED" in why:
                cause = f"Its certificate is not {self._keys.folder / CERTIFICATE}, so nothing was sent."
                raise InputError(self._address, cause, "Check the address, and that the keys are its own.")
            if deadline is None:
                deadline = time.monotonic() + self._patience
                notify([f"No answer from {self._address}. Trying again for {self._patience:g} s."])
            if time.monotonic() >= deadline:
                mend = "Check that it runs, that its --listen is this address, and any firewall between."
                raise InputError(self._address, f"The coordinator cannot be reached ({why}).", mend)
            time.sleep(_LONGEST_PAUSE)

    def _strange(self, what: str) -> InputError:
        cause = f"This site cannot use what the coordinator sent ({what})."
        return InputError(self._address, cause, _MATCH)


def _push(node: Node, reply: Message) -> PushMessagesRequest:
    whole = message_to_proto(reply)
    whole.metadata.message_id = str(uuid4())
    return PushMessagesRequest(node=node, messages_list=[whole], message_object_trees=[ObjectTree()])
