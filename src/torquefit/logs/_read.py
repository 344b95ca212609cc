"""Finds the logs under the paths that a user gives, and hands each to its reader."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from torquefit.base import cluster
from torquefit.base.errors import DataError, InputError, TorquefitError
from torquefit.base.files import PathLike, reading
from torquefit.base.progress import notify, track
from torquefit.base.setup import LogSetup, Setup, SetupLike, load_setup
from torquefit.logs import _text
from torquefit.logs._clock import find_clock, time_columns
from torquefit.logs._episode import Episode
from torquefit.logs._names import SIGNALS
from torquefit.logs._ranges import in_ranges, split_ranges
from torquefit.logs._recording import Recording, is_applied
from torquefit.logs._remote import stamp
from torquefit.logs._source import Source
from torquefit.logs.readers import DOCUMENTS, READERS, dataset_episodes, is_table, table_source
from torquefit.robot import Arm, Robot, arm_of

_HEAD_BYTES = 8192
# A fit passes over its logs three times. Text up to this size in all is parsed only once.
_REMEMBERED_BYTES = 160 << 20
# In a folder, these are surely logs; the others may be notes, and are passed over if they hold no table.
_SURE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
_LIKELY_SUFFIXES = (".txt", ".dat", ".log", ".gz")
# With one of these, a file that no reader claims may be a recording that was cut short.
_BINARY_SUFFIXES = (".bag", ".mcap", ".db3", ".parquet", ".npz", ".mat", ".h5", ".hdf5")
# The faults of one file. A wrong setup or a lack of memory would strike the other logs too.
_UNREADABLE = (
    *("unreadable", "not-found", "unknown-format", "unsupported", "no-rows", "missing-signal"),
    *("damaged-file", "unclosed-file", "changed-file", "too-large", "too-little-data", "mismatch"),
)


class Frame(Protocol):
    """A Polars or pandas DataFrame."""

    @property
    def columns(self) -> Any: ...
    def to_numpy(self) -> Any: ...


Readable = PathLike | Frame | Mapping[str, Any]


def read(
    *paths: Readable, setup: SetupLike = None, robot: Robot | None = None, skip_unreadable: bool = False
) -> list[Episode]:
    """Open logs and return their episodes. Formats are told by their content.

    Args:
        paths: Log files, bags, datasets, or folders of those. Also Polars or pandas frames, or dictionaries
            of arrays, whose columns are named as a file's. A path may end in ranges of its episodes,
            as in "data@3-10,15".
        setup: A setup file, or its keys as a dictionary, with what the logs cannot say. By default
            it is the robot's.
        robot: The arm that was logged. Its joints name the columns that are only numbered.
        skip_unreadable: Whether to name a log that cannot be read in a warning, and go on without it.

    Returns:
        The episodes in the order of the paths, and by name within a folder. Columns are matched to
        joints on first use, so an episode's attributes may raise an `InputError` too.

    Raises:
        InputError: If a log is missing, damaged or past the limits, or the setup cannot apply to it.
        DataError: If a dataset holds one recording as both train and test.
    """
    reader = LogReader(paths, setup, robot, skip_unreadable)
    found = [recording for log in reader.opened_by_workers() for recording in reader.open(log)]
    reader.finish()
    return [Episode._of(recording) for recording in found]


@dataclass(frozen=True)
class FoundLog:
    """A log that is not opened yet."""

    path: Path | None  # None for a table in memory
    name: str  # tells it from the others: its whole path, with any choice of episodes
    open: Callable[[], list[Source]]


class LogReader:
    """Finds the logs at once and opens them one by one, for a caller that cannot hold them all.

    `read` explains the arguments.
    """

    def __init__(
        self, paths: Sequence[Readable], setup: SetupLike, robot: Robot | None, skip_unreadable: bool
    ) -> None:
        if not paths:
            mend = "Give a log, or a folder of logs."
            raise InputError("read", "No path was given.", mend, code="bad-argument")
        for path in (path for path in paths if not (isinstance(path, str | os.PathLike) or is_table(path))):
            cause = f"A {type(path).__name__} is neither a path nor a table."
            raise InputError("read", cause, "For several, use read(*paths).", code="bad-argument")
        self._arm = None if robot is None else arm_of(robot)
        self.setup = load_setup(setup) if setup is not None else self._arm.setup if self._arm else None
        self._keys = self.setup.log if self.setup else LogSetup()
        self._setup_file = Path(setup).absolute() if isinstance(setup, str | os.PathLike) else None
        self._place, self._skips, self._setup_given = paths[0], skip_unreadable, setup is not None
        self._failure: TorquefitError | None = None
        self._first: Source | None = None
        self._setup_used = False
        self.logs = [log for path in paths for log in self._find(path)]
        self._remembers = sum(_size(log.path) for log in self.logs) <= _REMEMBERED_BYTES

    def opened_by_workers(self) -> Iterator[FoundLog]:
        """Return the logs. A cluster's workers have opened the text files that they see."""
        scheduler = cluster.in_use.get()
        if scheduler is None or self._remembers or len(self.logs) < 2:
            yield from track(self.logs, "Opening logs")
            return
        jobs = [log.path and (log.path.absolute(), stamp(log.path), log.name) for log in self.logs]
        results = cluster.in_batches(
            partial(_opened_text, self.setup, self._arm), jobs, scheduler, "Opening logs"
        )
        for log, source in zip(self.logs, results, strict=True):
            if source and log.path:
                named = replace(source, name=str(log.path), files=(log.path,))
                named.clocks.update(source.clocks)
                yield replace(log, open=partial(list, [named]))
            else:
                yield log

    def open(self, log: FoundLog) -> list[Recording]:
        """Return a log's episodes, less those that are skipped."""
        sources, found = [], []
        with self._skipping():
            sources = log.open()
        for source in sources:
            remembered = source.remembering() if self._remembers and source.row_word == "line" else source
            recording = Recording(remembered, self.setup, self._arm, self._setup_file)
            with self._skipping():
                if self._skips:
                    _require_rows(recording)
                found.append(recording)
                self._first = self._first or source
                self._setup_used |= not source.applied or is_applied(self._keys, source.applied)
        return found

    def finish(self) -> None:
        """Raise an `InputError` if no log was opened, or none that the setup applies to."""
        if self._first is None:
            mend = "docs/log-formats.md lists the formats."
            raise self._failure or InputError(self._place, "It holds no log.", mend, code="not-found")
        if self._setup_given and not self._setup_used:
            _refuse_unused_setup(self._first)

    def _find(self, given: Readable) -> list[FoundLog]:
        if not isinstance(given, str | os.PathLike):
            return [FoundLog(None, "table", lambda: [table_source(given, "table")])]
        path, ranges = split_ranges(Path(given))
        with reading(path):
            path.stat()  # A path that is mistyped is never skipped.
            episodes = dataset_episodes(path)
        whole = path.absolute()
        if episodes is not None:
            numbers = in_ranges(ranges, episodes, path) if ranges else episodes
            return [FoundLog(path, f"{whole}@{number}", episodes[number]) for number in numbers]
        logs = _logs_at(path, self._keys)
        if ranges and logs[0][0] == path:
            return [FoundLog(path, f"{whole}@{ranges}", partial(_read_some, path, ranges, self._keys))]
        if ranges:
            logs = _some_logs(path, logs, ranges, self._keys)
        return [FoundLog(x, str(x.absolute()), partial(_read, x, sure, self._keys)) for x, sure in logs]

    @contextmanager
    def _skipping(self) -> Iterator[None]:
        try:
            yield
        except TorquefitError as error:
            if error.code not in _UNREADABLE or (len(self.logs) == 1 and not self._skips):
                raise
            if not self._skips:
                mend = f"{error.mend} To go on without it, pass --skip-unreadable (skip_unreadable=True)."
                raise type(error)(error.place, error.cause, mend, error.code) from None
            self._failure = self._failure or error
            notify([f"{error.place}: It is skipped. [{error.code}] {error.cause}"])


def _opened_text(
    setup: Setup | None, arm: Arm | None, job: tuple[Path, tuple[int, int] | None, str] | None
) -> Source | None:
    """None unless it is the same plain text here, with no fault. Any fault is then told by the caller."""
    if job is None or str(job[0]) != job[2] or job[0].suffix not in _SURE_SUFFIXES or stamp(job[0]) != job[1]:
        return None
    with suppress(TorquefitError):
        if job[0].is_file() and _reader(job[0]) is None:
            (source,) = _text.read(job[0], setup.log if setup else LogSetup())
            _ = Recording(source, setup, arm).guesses  # which finds its clock
            return source
    return None


def _require_rows(recording: Recording) -> None:
    """Columns and rows are otherwise read on first use, when it is too late to go on without the log."""
    try:
        usable = any(len(recording.clean(part).time) for part in recording.parts)
    except InputError as error:
        # The job may still settle the others, with its robot or by proposing a setup.
        if error.code in _UNREADABLE and error.code != "mismatch":
            raise
        return
    if not usable:
        raise DataError(recording.name, "None of its rows is usable.", "Leave it out.", "too-little-data")


def _size(path: Path | None) -> int:
    with suppress(OSError):  # Opening it will say what is wrong.
        return path.stat().st_size if path and not path.is_dir() else 0
    return 0


def _refuse_unused_setup(source: Source) -> None:
    """A dataset's episodes were converted when they were added, so new [log] keys would be lost on them."""
    cause = "A dataset's episodes are converted once, when added. Only [log] ignore can apply to them later."
    mend = (
        "Add the raw log again with this setup, and exclude the earlier episode. "
        "If the keys are for other logs, add those to the dataset too."
    )
    raise InputError(source.name, cause, mend, code="bad-setting")


def _logs_at(path: Path, setup: LogSetup) -> list[tuple[Path, bool]]:
    """Each log, and whether it must be readable."""
    with reading(path):
        if not path.is_dir() or _reader(path) or _has_signal_files(path, setup):
            return [(path, True)]
        inside = _entries(path)
    among = list(_logs_among(inside, setup))
    found = [(x, sure) for x, sure, document in among if not document] or [x[:2] for x in among]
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


def _some_logs(
    folder: Path, logs: list[tuple[Path, bool]], ranges: str, setup: LogSetup
) -> list[tuple[Path, bool]]:
    """The logs that `ranges` number. A note that holds no table has no number."""

    def is_log(path: Path, sure: bool) -> bool:
        with suppress(InputError):  # A damaged log keeps its number, and fails only if it is chosen.
            return sure or bool(_read(path, sure, setup))
        return True

    def by_value(log: tuple[Path, bool]) -> str:
        return re.sub(r"[0-9]+", lambda number: number[0].zfill(30), log[0].name)

    logs = [log for log in logs if is_log(*log)]
    numbers = in_ranges(ranges, range(1, len(logs) + 1), folder)
    chosen, expected = ([own[k - 1] for k in numbers] for own in (logs, sorted(logs, key=by_value)))
    if odd := set(chosen) - set(expected):
        cause = f"Names are sorted as text, with 10 before 2, so this takes {min(odd)[0].name}."
        notify([f"{folder}@{ranges}: {cause} If that is not meant, name the logs themselves."])
    return chosen


def _entries(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))


def _may_hold_logs(entry: Path, setup: LogSetup) -> bool:
    with suppress(OSError, InputError):
        if entry.is_dir():
            return any(_logs_among(_entries(entry), setup))
        if entry.is_file() and _reader(entry) in DOCUMENTS:
            return True
        if entry.name.lower().endswith(_BINARY_SUFFIXES) or not entry.exists():  # or a broken link
            return not _signal_files(setup)
        # "run3" and "run.2", but no README or LICENSE.
        return not entry.suffix[1:2].isalpha() and not entry.name.isupper()
    return False


def _logs_among(entries: list[Path], setup: LogSetup) -> Iterator[tuple[Path, bool, bool]]:
    """Each log, whether it must be readable, and whether it is in a format of documents."""
    for entry in entries:
        name = entry.name.lower()
        if _signal_files(setup):
            if entry.is_dir() and _has_signal_files(entry, setup):
                yield entry, True, False
            continue
        try:
            reader = _reader(entry) if entry.is_dir() or entry.is_file() else None
        except InputError:  # It fails again when it is opened, where it can be skipped.
            yield entry, True, False
            continue
        if reader:
            yield entry, reader not in DOCUMENTS, reader in DOCUMENTS
        elif entry.is_file() and name.endswith(_SURE_SUFFIXES + _LIKELY_SUFFIXES):
            yield entry, name.endswith(_SURE_SUFFIXES), False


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


def _read_some(path: Path, ranges: str, setup: LogSetup) -> list[Source]:
    sources = {k if x.number is None else x.number: x for k, x in enumerate(_read(path, True, setup), 1)}
    return [sources[number] for number in in_ranges(ranges, sources, path)]


def _signal_files(setup: LogSetup) -> list[str]:
    """The position's file first."""
    names = list(
        dict.fromkeys(name for signal in (*SIGNALS, "time") if (name := getattr(setup, signal).file))
    )
    if names and not setup.position.file:
        raise InputError(
            "[log.position] file",
            "It is not set, although other signals have a file.",
            "Name the file that holds the positions too.",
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
