"""Results go to standard output; messages and progress go to standard error."""

import io
import json
import logging
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from torquefit.base import progress
from torquefit.base.errors import TorquefitError
from torquefit.base.progress import printable

_json_due = False  # whether --json was given, and its one document is not printed yet


def expect_json(asked: bool) -> bool:
    """The callback of --json, so that an error is printed as JSON too."""
    global _json_due
    _json_due = asked
    return asked


def say(text: str) -> None:
    """Print a result on standard output."""
    print(printable(text))


def show(data: dict[str, Any], as_json: bool, text: str) -> None:
    """Print a result, as JSON or as text."""
    if as_json:
        print(json.dumps(data, indent=1, allow_nan=False))
        expect_json(False)
    else:
        say(text)


def show_error(error: TorquefitError) -> None:
    """Print the error after its code, and as JSON too where that was asked for."""
    cause = error.cause.removeprefix(f"[{error.code}] ")  # as an error for a finding has it
    complain(f"error: [{error.code}] {error.place}: {cause} {error.mend}")
    if _json_due:
        show({"error": {key: getattr(error, key) for key in ("code", "place", "cause", "mend")}}, True, "")


def show_summary(folder: Path, as_json: bool, text: str) -> None:
    """For a command that wrote a model: its JSON is the summary in that folder."""
    show(json.loads((folder / "summary.json").read_bytes()), as_json, text)


def show_results(folder: Path, names: Iterable[str], as_json: bool, text: str) -> None:
    """Print a model's summary, and name the files that were written."""
    show_summary(folder, as_json, text)
    tell_written(folder / name for name in names)


def complain(text: str) -> None:
    """Print a message on standard error."""
    print(printable(text), file=sys.stderr)


def tell_written(paths: Iterable[Path]) -> None:
    """Name the files that were written, on standard error."""
    complain(f"Wrote {', '.join(map(str, paths))}")


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        complain(f"note: {record.getMessage()}")


def listen() -> None:
    """Shows the library's notices and progress."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # Not every terminal can spell "N·m".
    logging.getLogger("torquefit").addHandler(_Notices())
    if sys.stderr.isatty():
        progress.display.set(_bar)


def _bar(items: Sequence[Any], description: str) -> Iterable[Any]:
    from rich.console import Console
    from rich.progress import track

    return track(items, description, console=Console(stderr=True), transient=True)
