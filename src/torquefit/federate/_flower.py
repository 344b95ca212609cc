"""Everything that touches Flower's private modules, which is why only one minor version of it is allowed.

The rest of the package uses only `flwr.app` and `flwr.serverapp`. Here are a grid within one process, and
the parts of a SuperLink and of a SuperNode that a deployment embeds.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping
from ssl import SSLContext
from uuid import uuid4

import httpx
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey, EllipticCurvePublicKey
from flwr.app import Message, RecordDict
from flwr.common.constant import (
    HEARTBEAT_MIN_INTERVAL,
    HEARTBEAT_PATIENCE,
    NOOP_ACCOUNT_NAME,
    NOOP_FLWR_AID,
    SUPERLINK_NODE_ID,
    ErrorCode,
    Status,
)
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.fleet_pb2 import (
    ActivateNodeRequest,
    DeactivateNodeRequest,
    PullMessagesRequest,
    PushMessagesRequest,
)
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.message_pb2 import ObjectTree
from flwr.proto.node_pb2 import Node, NodeInfo
from flwr.server.superlink.linkstate import InMemoryLinkState, LinkStateFactory
from flwr.serverapp import Grid
from flwr.supercore.constant import (
    FLEET_HTTP_PUBLIC_KEY_HEADER,
    FLWR_IN_MEMORY_DB_NAME,
    NOOP_FEDERATION_ID,
    TaskType,
)
from flwr.supercore.object_store import ObjectStoreFactory
from flwr.supercore.object_store.in_memory_object_store import InMemoryObjectStore
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supercore.run import Run, RunStatus
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.federation import NoOpFederationManager
from flwr.superlink.grid import InMemoryGrid
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor
from starlette.types import ASGIApp

SITE_ERROR = ErrorCode.CLIENT_APP_RAISED_EXCEPTION  # Any other code is Flower's own, for a missing reply.
KEY_HEADER = FLEET_HTTP_PUBLIC_KEY_HEADER
HEARTBEAT_SECONDS = HEARTBEAT_MIN_INTERVAL
LAPSE_SECONDS = HEARTBEAT_PATIENCE * HEARTBEAT_MIN_INTERVAL  # A site that is silent for so long is gone.
ROUTES = frozenset(
    f"/v1/fleet/{name}"
    for name in ("activate-node", "deactivate-node", "send-node-heartbeat", "pull-messages", "push-messages")
)
_GRACE_SECONDS = 2


def wire_size(message: Message) -> int:
    """Return the bytes that a message takes as Flower serialises it."""
    return message_to_proto(message).ByteSize()


def public_pem(key: EllipticCurvePublicKey) -> bytes:
    """Return a public key in the form by which Flower knows a node."""
    return public_key_to_bytes(key)


class LocalGrid(Grid):
    """A Flower grid within one process. Every message still goes through Flower's wire format.

    Args:
        sites: For each site's name, the function that answers its messages.
    """

    def __init__(self, sites: Mapping[str, Callable[[Message], Message]]) -> None:
        self._names, self._answers = list(sites), list(sites.values())
        self._replies: dict[str, Message] = {}
        self._numbers = map(str, itertools.count())
        self.set_run(Run.create_empty(1))

    def set_run(self, run: Run) -> None:
        self._run = run
        TaskIdentity.run_id, TaskIdentity.task_id, TaskIdentity.node_id = run.run_id, 1, 1

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> Iterable[int]:
        return range(len(self._names))

    def get_nodes(self) -> Iterable[NodeInfo]:
        return [NodeInfo(node_id=node, name=self._names[node]) for node in self.get_node_ids()]

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        replies = {next(self._numbers): self._answers[x.metadata.dst_node_id](_sent(x)) for x in messages}
        self._replies |= replies
        return list(replies)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        return [_sent(self._replies.pop(number)) for number in message_ids]

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        return self.pull_messages(self.push_messages(messages))


def _sent(message: Message) -> Message:
    return message_from_proto(message_to_proto(message))


class _EmptyObjectStore(InMemoryObjectStore):
    """Messages are small and travel whole, so a site that dies leaves none half sent."""

    def get_object_tree(self, object_id: str) -> ObjectTree:
        return ObjectTree(object_id=object_id)


class _LinkState(InMemoryLinkState):
    def get_run_status(self, run_ids: set[int]) -> dict[int, RunStatus]:
        """The run is in this process, and needs no heartbeat to prove that it lives."""
        return dict.fromkeys(run_ids, RunStatus(Status.RUNNING, "", ""))

    def get_message_ins(self, node_id: int, limit: int | None, *, run_id: int | None = None) -> list[Message]:
        """A site answers before it asks again. So what it has not answered was lost, and goes again."""
        with self.lock:
            for message_id, message in self.message_ins_store.items():
                answered = message_id in self.message_ins_id_to_message_res_id
                if message.metadata.dst_node_id == node_id and not answered:
                    message.metadata.delivered_at = ""
            return super().get_message_ins(node_id, limit, run_id=run_id)

    def deactivate_node(self, node_id: int) -> bool:
        """Leaves time to read its last reply, which Flower drops once the node's time is up."""
        with self.lock:
            if left := super().deactivate_node(node_id):
                self.nodes[node_id].online_until += _GRACE_SECONDS
            return left

    def start_session(self, run_id: int) -> str:
        return ""  # Sessions are for objects.

    def store_message_and_object_tree(
        self, message: Message, object_tree: ObjectTree, session_id: str
    ) -> tuple[bool, list[str]]:
        """Takes only replies. Flower would also let a node instruct another in the coordinator's name."""
        return self.store_message_res(message) is not None, []


class SiteGrid(InMemoryGrid):
    """The sites, given as the name of each public key, as a SuperLink holds them in memory."""

    def __init__(self, sites: Mapping[bytes, str]) -> None:
        federation = NoOpFederationManager()
        self.factory = LinkStateFactory(FLWR_IN_MEMORY_DB_NAME, federation, ObjectStoreFactory())
        self.factory.state_instance = _LinkState(federation, _EmptyObjectStore())
        super().__init__(self.factory)
        for key, name in sites.items():
            self.state.create_node(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, key, 0, name=name)
        run_id = self.state.create_run(
            None, None, None, {}, NOOP_FEDERATION_ID, None, NOOP_FLWR_AID, TaskType.SERVER_APP
        )
        self.set_run(self.state.get_run_info(run_ids=[run_id])[0])
        # A new Message takes its sender from here.
        TaskIdentity.run_id, TaskIdentity.node_id = run_id, SUPERLINK_NODE_ID
        TaskIdentity.task_id = self.run.primary_task_id or 0

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        """Withdraws what is unanswered in time, so that a slow site is not left with a queue of old work."""
        try:
            return super().send_and_receive(messages, timeout=timeout)
        finally:
            self.state.delete_messages(self.state.get_message_ids_from_run_id(self.run.run_id))


def fleet_api(grid: SiteGrid) -> ASGIApp:
    """Return Flower's Fleet API for `grid`, with node authentication.

    Flower's own SuperLink serves its Control API on the same port, with no login, and whoever calls that runs
    code at every node. Here the Control and Runtime APIs are not mounted at all.
    """
    # These take a second to load, and only a coordinator needs them.
    from fastapi import FastAPI
    from flwr.supercore.error import http_error_translator
    from flwr.supercore.protobuf.translation import ProtobufTranslationMiddleware
    from flwr.superlink.routers.fleet.node_auth import NodeAuthMiddleware
    from flwr.superlink.routers.fleet.router import router
    from starlette.middleware import Middleware
    from starlette.middleware.base import BaseHTTPMiddleware

    layers = [
        Middleware(BaseHTTPMiddleware, dispatch=http_error_translator),
        Middleware(ProtobufTranslationMiddleware),
        Middleware(NodeAuthMiddleware),  # Checks the signature, and that the node is the key's.
    ]
    app = FastAPI(openapi_url=None, middleware=layers)
    app.state.linkstate_factory = grid.factory
    app.state.enable_supernode_auth = True
    app.include_router(router)
    return app


class FleetClient(FleetHttpClient):
    """A site's five calls, through Flower's client. It follows no redirect.

    Args:
        url: The coordinator's.
        key: Signs each request.
        trust: Says which certificate to accept.
        proxy: Whether to use a proxy that the environment names.
    """

    def __init__(self, url: str, key: EllipticCurvePrivateKey, trust: SSLContext, proxy: bool) -> None:
        super().__init__(url, interceptors=[NodeAuthHttpInterceptor(key, key.public_key())], verify=trust)
        self._public_key = public_pem(key.public_key())
        self._client.close()
        self._client = httpx.Client(verify=trust, timeout=30, trust_env=proxy)

    def activate(self) -> int:
        """Join, and return the node's number."""
        request = ActivateNodeRequest(public_key=self._public_key, heartbeat_interval=HEARTBEAT_SECONDS)
        return self.ActivateNode(request).node_id

    def deactivate(self, node: int) -> None:
        self.DeactivateNode(DeactivateNodeRequest(node_id=node))

    def heartbeat(self, node: int) -> None:
        request = SendNodeHeartbeatRequest(node=Node(node_id=node), heartbeat_interval=HEARTBEAT_SECONDS)
        self.SendNodeHeartbeat(request)

    def pull(self, node: int) -> Message | None:
        found = self.PullMessages(PullMessagesRequest(node=Node(node_id=node))).messages_list
        return message_from_proto(found[0]) if found else None

    def push(self, node: int, reply: Message) -> None:
        whole = message_to_proto(reply)
        whole.metadata.message_id = str(uuid4())
        self.PushMessages(
            PushMessagesRequest(
                node=Node(node_id=node), messages_list=[whole], message_object_trees=[ObjectTree()]
            )
        )
