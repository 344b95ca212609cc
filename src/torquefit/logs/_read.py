"""Finds the logs under the paths that a user gives, and hands each to its reader."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from torquefit.base.errors import InputError
from torquefit.base.files import PathLike, reading
from torquefit.base.progress import notify, track
from torquefit.base.setup import LogSetup, SetupLike, load_setup
from torquefit.logs import _text
from torquefit.logs._clock import find_clock, time_columns
from torquefit.logs._episode import Episode
from torquefit.logs._names import SIGNALS
from torquefit.logs._recording import Recording, is_applied
from torquefit.logs._source import Source
from torquefit.logs.readers import DOCUMENTS, READERS, is_table, table_source
from torquefit.robot import Robot, arm_of

_HEAD_BYTES = 8192
# A fit passes over its logs three times. Text up to this size in all is parsed only once.
_REMEMBERED_BYTES = 160 << 20
# In a folder, these are surely logs; the others may be notes, and are passed over if they hold no table.
_SURE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
_LIKELY_SUFFIXES = (".txt", ".dat", ".log", ".gz")


class Frame(Protocol):
    """A Polars or pandas DataFrame."""

    @property
    def columns(self) -> Any: ...
    def to_numpy(self) -> Any: ...


Readable = PathLike | Frame | Mapping[str, Any]


def read(*paths: Readable, setup: SetupLike = None, robot: Robot | None = None) -> list[Episode]:
    """Open logs and return their episodes. Formats are told by their content.

    Args:
        paths: Log files, bags, datasets, or folders of those. Also Polars or pandas frames, or dictionaries
            of arrays, whose columns are named as a file's.
        setup: A setup file, or its keys as a dictionary, with what the logs cannot say. By default
            it is the robot's.
        robot: The arm that was logged. Its joints name the columns that are only numbered.

    Returns:
        The episodes in the order of the paths, and by name within a folder. Columns are matched to
        joints on first use, so an episode's attributes may raise an `InputError` too.

    Raises:
        InputError: If a log is missing, damaged or past the limits, or the setup cannot apply to it.
        DataError: If a dataset holds one recording as both train and test.
    """
    if not paths:
        raise InputError(
            "read", "No path was given.", "Give a log, or a folder of logs.", code="bad-argument"
        )
    for path in (path for path in paths if not (isinstance(path, str | os.PathLike) or is_table(path))):
        raise InputError(
            "read",
            f"A {type(path).__name__} is neither a path nor a table.",
            "For several, use read(*paths).",
            code="bad-argument",
        )
    arm = None if robot is None else arm_of(robot)
    given = load_setup(setup) if setup is not None else arm.setup if arm else None
    log = given.log if given else LogSetup()
    jobs: list[tuple[Path, bool] | Source] = []
    for own in paths:
        jobs += (
            _logs_at(Path(own), log) if isinstance(own, str | os.PathLike) else [table_source(own, "table")]
        )
    found = [job for job in jobs if not isinstance(job, Source)]
    opened = ([job] if isinstance(job, Source) else _read(*job, log) for job in track(jobs, "Opening logs"))
    sources = [source for batch in opened for source in batch]
    if not sources:
        raise InputError(
            paths[0], "It holds no log.", "docs/log-formats.md lists the formats.", code="not-found"
        )
    if setup is not None:
        _refuse_unused_setup(sources, log)
    if sum(path.stat().st_size for path, _ in found) <= _REMEMBERED_BYTES:
        sources = [source.remembering() if source.row_word == "line" else source for source in sources]
    setup_file = Path(setup).absolute() if isinstance(setup, str | os.PathLike) else None
    return [Episode._of(Recording(source, given, arm, setup_file)) for source in sources]


def _refuse_unused_setup(sources: list[Source], setup: LogSetup) -> None:
    """A dataset's episodes were converted when they were added, so new [log] keys would be lost on them."""
    if all(source.applied and not is_applied(setup, source.applied) for source in sources):
        cause = "A dataset's episodes are converted once, so of this setup's [log] only ignore could apply."
        mend = (
            "Add the raw log again with this setup, and exclude the earlier episode. "
            "If the keys are for other logs, add those to the dataset too."
        )
        raise InputError(sources[0].name, cause, mend, code="bad-setting")


def _logs_at(path: Path, setup: LogSetup) -> list[tuple[Path, bool]]:
    """Each log, and whether it must be readable."""
    with reading(path):
        if not path.is_dir() or _reader(path) or _has_signal_files(path, setup):
            return [(path, True)]
        inside = _entries(path)
    found = list(_logs_among(inside, setup))
    found = [log for log in found if _reader(log[0]) not in DOCUMENTS] or found
    taken = {entry for entry, _ in found}
    notify(
        f"{entry}: It is passed over. If it is a log or holds some, name it too."
        for entry in inside
        if entry not in taken and _may_hold_logs(entry, setup)
    )
    if not found:
        cause = (
            f"This folder has no '{setup.position.file}'."
            if setup.position.file
            else "This folder holds no log."
        )
        raise InputError(
            path,
            cause,
            "Give the folder that holds the logs themselves, or name the files.",
            code="not-found",
        )
    return found


def _entries(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))


def _may_hold_logs(entry: Path, setup: LogSetup) -> bool:
    with suppress(OSError, InputError):
        if entry.is_dir():
            return any(_logs_among(_entries(entry), setup))
        if entry.is_file() and _reader(entry) in DOCUMENTS:
            return True
        # "run3" and "run.2", but no README or LICENSE.
        return not entry.suffix[1:2].isalpha() and not entry.name.isupper()
    return False


def _logs_among(entries: list[Path], setup: LogSetup) -> Iterator[tuple[Path, bool]]:
    for entry in entries:
        name = entry.name.lower()
        if _signal_files(setup):
            if entry.is_dir() and _has_signal_files(entry, setup):
                yield entry, True
        elif (entry.is_dir() or entry.is_file()) and (reader := _reader(entry)):
            yield entry, reader not in DOCUMENTS
        elif entry.is_file() and name.endswith(_SURE_SUFFIXES + _LIKELY_SUFFIXES):
            yield entry, name.endswith(_SURE_SUFFIXES)


def _has_signal_files(folder: Path, setup: LogSetup) -> bool:
    return any((folder / name).exists() for name in _signal_files(setup)[:1])


def _reader(path: Path) -> ModuleType | None:
    with reading(path):
        if path.is_dir():
            head = b""
        else:
            with path.open("rb") as file:
                head = file.read(_HEAD_BYTES)
            if not head:
                return None
        return next((reader for reader in READERS if reader.claims(path, head)), None)


def _read(path: Path, sure: bool, setup: LogSetup) -> list[Source]:
    reader = _reader(path)
    if reader is None and path.is_dir():
        return [_join_signal_files(path, setup, lambda file: (_reader(file) or _text).read(file, setup)[0])]
    try:
        sources: list[Source] = (reader or _text).read(path, setup)
    except InputError as error:
        if sure or error.code not in ("unknown-format", "no-rows"):
            raise
        notify([f"{path}: It is passed over. {error.cause}"])
        return []
    return sources


def _signal_files(setup: LogSetup) -> list[str]:
    """The position's file first."""
    names = list(
        dict.fromkeys(name for signal in (*SIGNALS, "time") if (name := getattr(setup, signal).file))
    )
    if names and not setup.position.file:
        raise InputError(
            "[log.position] file",
            "Other signals name their files, and it does not.",
            "Name it too.",
            code="bad-setting",
        )
    return names


def _join_signal_files(folder: Path, setup: LogSetup, read: Callable[[Path], Source]) -> Source:
    """The rows are the position file's. Another file's columns are named `<file>:<column>`."""
    (_, main), *others = ((name, read(folder / name)) for name in _signal_files(setup))
    columns = main.load(main.columns).columns
    rows = len(columns[main.columns[0]])
    seconds, apart = main.seconds, setup.time.file not in (None, setup.position.file)
    units = dict(main.units)
    for name, source in sorted(others, key=lambda other: other[0] != setup.time.file):
        units |= {f"{name}:{key}": unit for key, unit in source.units.items()}
        own, is_clock = source.load(source.columns).columns, name == setup.time.file
        if is_clock:
            seconds += tuple(f"{name}:{key}" for key in source.seconds)
        times = time_columns(source)
        stamped = times or (setup.time.column is not None and not apart)
        if setup.rate is None and stamped and not is_clock:
            so_far = Source.of(main.name, "", (), columns, seconds=seconds, units=units)
            clocks = find_clock(so_far, setup), find_clock(source, LogSetup() if apart else setup)
            wanted, time = (c.seconds(x) for x, c in zip((columns, own), clocks, strict=True))
            order = np.argsort(time, kind="stable")[: np.isfinite(time).sum()]
            if not len(order) or time[order[0]] > np.nanmax(wanted) or time[order[-1]] < np.nanmin(wanted):
                raise InputError(
                    source.name,
                    f"Its times do not overlap those of {main.name}.",
                    "Put both on one clock.",
                    code="mismatch",
                )
            if name == setup.command.file:  # A command stands until the next.
                latest = np.searchsorted(time[order], wanted, "right")
                own = {key: np.append(np.nan, values[order])[latest] for key, values in own.items()}
            else:
                own = {
                    key: np.interp(wanted, time[order], x[order], np.nan, np.nan) for key, x in own.items()
                }
        elif (count := len(own[source.columns[0]])) != rows:
            cause = f"It has {count} rows and {main.name} has {rows}, with no time to match them by."
            raise InputError(
                source.name, cause, "Cut both to the rows that belong together.", code="mismatch"
            )
        columns |= {f"{name}:{key}": x for key, x in own.items() if is_clock or key not in times}
    sources = [main, *(source for _, source in others)]
    files = [file for source in sources for file in source.files]
    joined = Source.of(
        str(folder), "one file per signal", files, columns, seconds=seconds, joints=main.joints, units=units
    )
    return replace(
        joined, digest=hashlib.sha256("".join(source.digest for source in sources).encode()).hexdigest()
    )
