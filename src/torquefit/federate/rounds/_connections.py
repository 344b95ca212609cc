"""The coordinator's dealings with a Flower grid: who is there, what is sent, and what comes back."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from flwr.app import ArrayRecord, Message
from flwr.serverapp import Grid

from torquefit.base.errors import DataError
from torquefit.base.progress import notify
from torquefit.federate._flower import SITE_ERROR, wire_size
from torquefit.federate.rounds import _messages as messages
from torquefit.federate.rounds._messages import DescribeRequest, MessageError, Request, SiteDescription
from torquefit.federate.rounds._state import CoordinatorState
from torquefit.model import Design

Answer = TypeVar("Answer")
_SECONDS_BETWEEN_LOOKS = 0.5


class SiteConnections:
    """Sites go by their nodes' names, since a node's number may change when the coordinator restarts."""

    def __init__(self, grid: Grid, state: CoordinatorState, design: Design, timeout: float) -> None:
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
                self._describe(new)
            self.present = sorted(self._nodes.keys() & self._described)
            if len(self.present) >= wanted:
                return
            if time.monotonic() >= deadline:
                sound = len(self._nodes.keys() - self._refused.keys())
                cause = f"After {self._timeout:g} s, {sound} of {wanted} sites are there"
                raise too_few(cause, self._refused)
            time.sleep(_SECONDS_BETWEEN_LOOKS)

    def message(self, name: str, request: Request, arrays: ArrayRecord | None = None) -> Message:
        return Message(messages.content_of(request, arrays), self._nodes[name], request.kind)

    def exchange(self, sent: Iterable[Message]) -> list[Message]:
        sent = list(sent)
        self._state.to_sites += sum(map(wire_size, sent))
        replies = list(self.grid.send_and_receive(sent, timeout=self._timeout))
        self._state.from_sites += sum(map(wire_size, replies))
        return replies

    def read(
        self, asked: Iterable[str], replies: Iterable[Message], parse: Callable[[Message], Answer]
    ) -> tuple[dict[str, Answer], dict[str, str]]:
        """The sound answers in the order asked, and why each other site is left out."""
        by_node = {reply.metadata.src_node_id: reply for reply in replies}
        answers, left_out = {}, {}
        for name in asked:
            try:
                answers[name] = parse(_without_error(by_node.get(self._nodes[name])))
            except MessageError as error:
                left_out[name] = str(error)
        return answers, left_out

    def _describe(self, names: list[str]) -> None:
        def parse(reply: Message) -> SiteDescription:
            messages.check_description(site := messages.body_of(reply, SiteDescription), self._design)
            return site

        settings = self._state.settings
        request = DescribeRequest(self._state.model, settings.network, settings.needs_boxes)
        found, refused = self.read(names, self.exchange(self.message(name, request) for name in names), parse)
        self._state.sites |= found
        self._described |= found.keys()
        untold = sorted(refused.items() - self._refused.items())
        notify(f"{name}: It is left out, since {why}." for name, why in untold)
        self._refused = refused


def too_few(cause: str, left_out: Mapping[str, str]) -> DataError:
    reasons = "".join(f" {name} is left out, since {why}." for name, why in left_out.items())
    mend = "Start or mend the sites and run this again; it goes on after the last round that was done."
    return DataError("The federation", f"{cause}.{reasons}", mend, code="no-quorum")


def _without_error(reply: Message | None) -> Message:
    if reply is None or (reply.has_error() and reply.error.code != SITE_ERROR):
        raise MessageError("no-answer")
    if reply.has_error():
        raise MessageError(reply.error.reason if reply.error.reason in messages.FAULTS else "failed")
    return reply
