"""What the SuperLink holds: the nodes, one run, and its messages on their way. All of it is in memory."""

from collections.abc import Iterable, Mapping

from flwr.app import Message
from flwr.common.constant import NOOP_ACCOUNT_NAME, NOOP_FLWR_AID, SUPERLINK_NODE_ID, Status
from flwr.proto.message_pb2 import ObjectTree
from flwr.server.superlink.linkstate import InMemoryLinkState, LinkStateFactory
from flwr.supercore.constant import FLWR_IN_MEMORY_DB_NAME, NOOP_FEDERATION_ID, TaskType
from flwr.supercore.object_store import ObjectStoreFactory
from flwr.supercore.object_store.in_memory_object_store import InMemoryObjectStore
from flwr.supercore.run import RunStatus
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.federation import NoOpFederationManager
from flwr.superlink.grid import InMemoryGrid

_GRACE_SECONDS = 2


class _NoObjects(InMemoryObjectStore):
    """Messages are small and travel whole, so a site that dies leaves none half sent."""

    def get_object_tree(self, object_id: str) -> ObjectTree:
        return ObjectTree(object_id=object_id)


class _State(InMemoryLinkState):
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
    """The sites, given as the name of each public key, as the run sees them."""

    def __init__(self, sites: Mapping[bytes, str]) -> None:
        federation = NoOpFederationManager()
        self.factory = LinkStateFactory(FLWR_IN_MEMORY_DB_NAME, federation, ObjectStoreFactory())
        self.factory.state_instance = _State(federation, _NoObjects())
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
