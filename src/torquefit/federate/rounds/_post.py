"""The coordinator's dealings with a Flower grid: who is there, what is sent, and what comes back."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from flwr.app import ArrayRecord, Message
from flwr.common.constant import ErrorCode
from flwr.common.serde import message_to_proto
from flwr.serverapp import Grid

from torquefit.base.errors import DataError
from torquefit.base.progress import notify
from torquefit.federate.rounds import _messages as messages
from torquefit.federate.rounds._messages import Description, Task, UnsoundError
from torquefit.federate.rounds._state import State
from torquefit.model import Design

Answer = TypeVar("Answer")
_SECONDS_BETWEEN_LOOKS = 0.5


class Post:
    """Sites go by their nodes' names, since a node's number may change when the coordinator restarts."""

    def __init__(self, grid: Grid, state: State, design: Design, timeout: float) -> None:
        self.grid, self._state, self._design, self._timeout = grid, state, design, timeout
        self.present: list[str] = []
        self._nodes: dict[str, int] = {}
        self._described: set[str] = set()
        self._refused: dict[str, str] = {}

    def gather(self, wanted: int) -> None:
        """Waits for that many sites, and has each new one describe itself."""
        deadline = time.monotonic() + self._timeout
        while True:
            self._nodes = {node.name or str(node.node_id): node.node_id for node in self.grid.get_nodes()}
            if len(self._nodes) >= wanted and (new := sorted(self._nodes.keys() - self._described)):
                self._meet(new)
            self.present = sorted(self._nodes.keys() & self._described)
            if len(self.present) >= wanted:
                return
            if time.monotonic() >= deadline:
                sound = len(self._nodes.keys() - self._refused.keys())
                cause = f"After {self._timeout:g} s, {sound} of {wanted} sites are there"
                raise too_few(cause, self._refused)
            time.sleep(_SECONDS_BETWEEN_LOOKS)

    def message(self, name: str, task: Task, arrays: ArrayRecord | None = None) -> Message:
        return Message(messages.content_of(task, arrays), self._nodes[name], task.kind)

    def exchange(self, sent: Iterable[Message]) -> list[Message]:
        sent = list(sent)
        self._state.to_sites += sum(message_to_proto(message).ByteSize() for message in sent)
        replies = list(self.grid.send_and_receive(sent, timeout=self._timeout))
        self._state.from_sites += sum(message_to_proto(reply).ByteSize() for reply in replies)
        return replies

    def read(
        self, asked: Iterable[str], replies: Iterable[Message], parse: Callable[[Message], Answer]
    ) -> tuple[dict[str, Answer], dict[str, str]]:
        """The sound answers in the order asked, and why each other site is left out."""
        by_node = {reply.metadata.src_node_id: reply for reply in replies}
        answers, left_out = {}, {}
        for name in asked:
            try:
                answers[name] = parse(_sound(by_node.get(self._nodes[name])))
            except UnsoundError as error:
                left_out[name] = str(error)
        return answers, left_out

    def _meet(self, names: list[str]) -> None:
        def parse(reply: Message) -> Description:
            messages.check_description(site := messages.body_of(reply, Description), self._design)
            return site

        task = Task(self._state.model, self._state.settings.network)
        found, refused = self.read(names, self.exchange(self.message(name, task) for name in names), parse)
        self._state.sites |= found
        self._described |= found.keys()
        untold = sorted(refused.items() - self._refused.items())
        notify(f"{name}: It is left out, since {why}." for name, why in untold)
        self._refused = refused


def too_few(cause: str, left_out: Mapping[str, str]) -> DataError:
    reasons = "".join(f" {name} is left out, since {why}." for name, why in left_out.items())
    mend = "Start or mend the sites and run this again; it goes on after the last round that was done."
    return DataError("The federation", f"{cause}.{reasons}", mend)


def _sound(reply: Message | None) -> Message:
    if reply is None or (reply.has_error() and reply.error.code != ErrorCode.CLIENT_APP_RAISED_EXCEPTION):
        raise UnsoundError("it did not answer")
    if reply.has_error():
        other = reply.error.reason == messages.OTHER_MODEL
        raise UnsoundError(messages.OTHER_MODEL if other else messages.FAILED)
    return reply
