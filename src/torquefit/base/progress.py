"""How the library tells of notices and long work, without knowing who listens."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")

# The command line sets this to draw a bar; programs see nothing.
display: ContextVar[Callable[[Sequence[Any], str], Iterable[Any]] | None] = ContextVar(
    "display", default=None
)


def track(items: Sequence[Item], description: str) -> Iterable[Item]:
    """Return `items` to loop over, with a progress bar where one is shown."""
    show = display.get()
    return show(items, description) if show else items


@contextmanager
def untracked() -> Iterator[None]:
    """For work within a tracked item, since a terminal shows one bar at a time."""
    token = display.set(None)
    try:
        yield
    finally:
        display.reset(token)


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a name cannot steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def notify(notices: Iterable[str]) -> None:
    """Log each notice as a warning of the `torquefit` logger."""
    for notice in notices:
        logging.getLogger("torquefit").warning("%s", printable(notice))
