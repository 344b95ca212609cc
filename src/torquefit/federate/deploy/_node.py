"""A site's end: a SuperNode that hands each message to the client installed here.

Flower's own SuperNode downloads an app from the SuperLink, and starts it afresh for every message. This one
makes the same calls for messages and never asks for an app. It starts no process and listens on no port.
"""

import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from ipaddress import ip_address
from threading import Event, Thread
from typing import NamedTuple, TypeVar
from urllib.parse import urlsplit

import httpx
from flwr.app import Message, RecordDict

from torquefit.base.errors import InputError
from torquefit.base.progress import notify
from torquefit.federate._flower import HEARTBEAT_SECONDS, LAPSE_SECONDS, FleetClient
from torquefit.federate.deploy._keys import CERTIFICATE, SiteKeys

SHUTDOWN = "query.shutdown"
_LONGEST_PAUSE = 1.0
_SHORTEST_PAUSE = 0.05
_MATCH = "Check that the site and the coordinator have the same model.tfit and version of torquefit."
_PROXY_FAILURES = (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT)

Answer = TypeVar("Answer")


class Address(NamedTuple):
    """Where the coordinator listens."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Read HOST:PORT, or raise an InputError with the code `bad-argument`."""
        try:
            parts = urlsplit(f"//{text}")
            if parts.hostname and parts.port is not None and parts.netloc == text and "@" not in text:
                return cls(parts.hostname.encode("idna").decode(), parts.port)
        except ValueError:
            pass
        mend = "Write HOST:PORT, such as 127.0.0.1:9092 or [::1]:9092."
        raise InputError(text, "This is not an address.", mend, code="bad-argument")

    @property
    def is_loopback(self) -> bool:
        """Whether only this machine can reach it."""
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def fleet_client(keys: SiteKeys, address: Address) -> FleetClient:
    """It asks no proxy for this machine."""
    try:
        return FleetClient(f"https://{address}", keys.key, keys.trust, proxy=not address.is_loopback)
    except (ImportError, ValueError, httpx.InvalidURL):  # Their text could hold the proxy's password.
        cause = "It names a proxy that cannot be used."
        mend = "Give one such as http://proxy.example:3128, or unset it."
        raise InputError("HTTPS_PROXY, HTTP_PROXY or ALL_PROXY", cause, mend, code="bad-proxy") from None


class _RefusedError(Exception):
    def __init__(self, status: int) -> None:
        self.status = status


def serve(client: Callable[[Message], Message], keys: SiteKeys, address: Address, patience: float) -> None:
    """Answer the coordinator until training is over, or until `client` has replied with an error.

    Args:
        client: Gives the reply to a message.
        keys: The site's key, and the one certificate that it accepts.
        address: The coordinator's.
        patience: Seconds to wait for a coordinator that is away.

    Raises:
        InputError: If the coordinator cannot be reached, is another one, or refuses the key.
    """
    with fleet_client(keys, address) as fleet:
        connection = _Connection(fleet, keys, address, patience)
        while True:
            try:
                with connection.online() as node:
                    return connection.answer(node, client)
            except _RefusedError as refusal:
                # A restarted coordinator knows the key, but not the number that the last one gave it.
                if refusal.status != HTTPStatus.UNAUTHORIZED:
                    raise connection.explain(refusal.status) from None


class _Connection:
    def __init__(self, fleet: FleetClient, keys: SiteKeys, address: Address, patience: float) -> None:
        self._fleet, self._keys, self._address, self._patience = fleet, keys, address, patience

    @contextmanager
    def online(self) -> Iterator[int]:
        node, leaving = self._activate(), Event()
        notify([f"Joined the coordinator at {self._address}."])
        heartbeats = Thread(target=self._send_heartbeats, args=(node, leaving), daemon=True)
        heartbeats.start()
        try:
            yield node
        finally:
            leaving.set()
            heartbeats.join()
            with suppress(httpx.HTTPError, ValueError):
                self._fleet.deactivate(node)

    def answer(self, node: int, client: Callable[[Message], Message]) -> None:
        while (message := self._next(node)).metadata.message_type != SHUTDOWN:
            reply = client(message)
            self._call(partial(self._fleet.push, node, reply))
            if reply.has_error():
                return
        with suppress(httpx.HTTPError, ValueError):  # A last word is not worth waiting for.
            self._fleet.push(node, Message(RecordDict(), reply_to=message))

    def explain(self, status: int) -> InputError:
        if status == HTTPStatus.FORBIDDEN:
            code, cause = "refused", f"The coordinator at {self._address} refused this key."
            mend = "Ask for the folder that `torquefit federate keys` made for this site and coordinator."
        elif status == HTTPStatus.UNAUTHORIZED:
            code, cause = "clock", "The coordinator knows this key, but refused its signature of the time."
            mend = "Set the clocks: this one may be at most 5 s ahead of the coordinator's, or 300 s behind."
        elif status == HTTPStatus.PRECONDITION_FAILED:
            code, cause = "key-in-use", "Another process has joined with this key."
            mend = "Stop it, or use a key for each site."
        else:
            return self._unusable(f"HTTP status {status}")
        return InputError(self._keys.folder, cause, mend, code=code)

    def _activate(self) -> int:
        deadline = None
        while True:
            try:
                return self._call(self._fleet.activate)
            except _RefusedError as refusal:
                in_use = refusal.status == HTTPStatus.PRECONDITION_FAILED
                if not in_use or (deadline and time.monotonic() > deadline):
                    raise self.explain(refusal.status) from None
            if deadline is None:
                notify([f"This key is in use. If that process died, it is free within {LAPSE_SECONDS} s."])
                deadline = time.monotonic() + min(2 * LAPSE_SECONDS, self._patience)
            time.sleep(_LONGEST_PAUSE)

    def _send_heartbeats(self, node: int, leaving: Event) -> None:
        while not leaving.wait(HEARTBEAT_SECONDS / 3):
            with suppress(httpx.HTTPError, ValueError):  # The main thread meets the same, and acts on it.
                self._fleet.heartbeat(node)

    def _next(self, node: int) -> Message:
        pause = _SHORTEST_PAUSE
        while (message := self._call(partial(self._fleet.pull, node))) is None:
            time.sleep(pause)
            pause = min(1.5 * pause, _LONGEST_PAUSE)
        return message

    def _call(self, call: Callable[[], Answer]) -> Answer:
        """Tries again while the coordinator is away. Its refusal is a `_RefusedError`."""
        deadline = None
        while True:
            try:
                return call()
            except httpx.HTTPStatusError as error:
                if error.response.status_code not in _PROXY_FAILURES:
                    raise _RefusedError(error.response.status_code) from None
                why = f"HTTP status {error.response.status_code}"
            except httpx.RequestError as error:
                if _is_wrong_certificate(error):
                    cause = f"Its certificate is not {self._keys.folder / CERTIFICATE}, so nothing was sent."
                    mend = "Check the address, and that the keys are its own."
                    raise InputError(self._address, cause, mend, code="wrong-certificate") from None
                why = str(error).rstrip(".") or type(error).__name__
            except (httpx.InvalidURL, ValueError, TypeError) as error:
                raise self._unusable(str(error)) from None
            if deadline is None:
                deadline = time.monotonic() + self._patience
                notify([f"No answer from {self._address}. Trying again for {self._patience:g} s."])
            if time.monotonic() >= deadline:
                mend = "Check that it runs, that its --listen is this address, and any firewall between."
                raise InputError(
                    self._address, f"The coordinator cannot be reached ({why}).", mend, code="connection"
                )
            time.sleep(_LONGEST_PAUSE)

    def _unusable(self, what: str) -> InputError:
        cause = f"This site cannot use what the coordinator sent ({what})."
        return InputError(self._address, cause, _MATCH, code="mismatch")


def _is_wrong_certificate(error: BaseException | None) -> bool:
    """httpx wraps the TLS library's error in its own."""
    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None
