"""Finds the logs under the paths that a user gives, and hands each to its reader."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from torquefit.base.errors import InputError
from torquefit.base.files import PathLike, reading
from torquefit.base.progress import notify, track
from torquefit.base.setup import LogSetup, SetupLike, load_setup
from torquefit.logs._episode import Episode
from torquefit.logs._recording import Recording
from torquefit.logs._signal_files import join, signal_files
from torquefit.logs._source import Source
from torquefit.logs.readers import READERS, _text
from torquefit.robot import Robot, arm_of

_HEAD_BYTES = 8192
# A fit passes over its logs three times. Text up to this size in all is parsed only once.
_REMEMBERED_BYTES = 160 << 20
# In a folder, these are surely logs; the others may be notes, and are passed over if they hold no table.
_SURE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
_LIKELY_SUFFIXES = (".txt", ".dat", ".log", ".gz")


def read(*paths: PathLike, setup: SetupLike = None, robot: Robot | None = None) -> list[Episode]:
    """The episodes in files, bags, datasets, or folders of those. Formats are told by their content.

    `setup` says what the logs cannot; by default it is the robot's. `robot` names numbered columns.
    """
    if not paths:
        raise InputError("read", "No path was given.", "Give a log, or a folder of logs.")
    for path in (path for path in paths if not isinstance(path, str | os.PathLike)):
        raise InputError("read", f"A {type(path).__name__} is not a path.", "For several, use read(*paths).")
    arm = None if robot is None else arm_of(robot)
    given = load_setup(setup) if setup is not None else arm.setup if arm else None
    log = given.log if given else LogSetup()
    found = [job for path in paths for job in _logs_at(Path(path), log)]
    sources = [source for path, sure in track(found, "Opening logs") for source in _read(path, sure, log)]
    if not sources:
        raise InputError(paths[0], "It holds no log.", "docs/log-formats.md lists the formats.")
    if sum(path.stat().st_size for path, _ in found) <= _REMEMBERED_BYTES:
        sources = [source.remembering() if source.row_word == "line" else source for source in sources]
    setup_file = Path(setup).absolute() if isinstance(setup, str | os.PathLike) else None
    return [Episode._of(Recording(source, given, arm, setup_file)) for source in sources]


def _logs_at(path: Path, setup: LogSetup) -> list[tuple[Path, bool]]:
    """Each log, and whether it must be readable."""
    with reading(path):
        if not path.is_dir() or _reader(path) or _has_signal_files(path, setup):
            return [(path, True)]
        inside = _entries(path)
    found = list(_logs_among(inside, setup))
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
        raise InputError(path, cause, "Give the folder that holds the logs themselves, or name the files.")
    return found


def _entries(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))


def _may_hold_logs(entry: Path, setup: LogSetup) -> bool:
    with suppress(OSError, InputError):
        if entry.is_dir():
            return any(_logs_among(_entries(entry), setup))
        # "run3" and "run.2", but no README or LICENSE.
        return not entry.suffix[1:2].isalpha() and not entry.name.isupper()
    return False


def _logs_among(entries: list[Path], setup: LogSetup) -> Iterator[tuple[Path, bool]]:
    for entry in entries:
        name = entry.name.lower()
        if signal_files(setup):
            if entry.is_dir() and _has_signal_files(entry, setup):
                yield entry, True
        elif (entry.is_dir() or entry.is_file()) and _reader(entry):
            yield entry, True
        elif entry.is_file() and name.endswith(_SURE_SUFFIXES + _LIKELY_SUFFIXES):
            yield entry, name.endswith(_SURE_SUFFIXES)


def _has_signal_files(folder: Path, setup: LogSetup) -> bool:
    return any((folder / name).exists() for name in signal_files(setup)[:1])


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
        return [join(path, setup, lambda file: (_reader(file) or _text).read(file, setup)[0])]
    try:
        sources: list[Source] = (reader or _text).read(path, setup)
    except InputError as error:
        if sure:
            raise
        notify([f"{path}: It is passed over. {error.args[1]}"])
        return []
    return sources
