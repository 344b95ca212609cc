"""Adds logs to a dataset: all of them, or none."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from torquefit.base.errors import DataError, InputError
from torquefit.base.files import reading
from torquefit.base.progress import notify, track
from torquefit.diagnose import DIAGNOSIS
from torquefit.jobs.dataset import _store
from torquefit.jobs.dataset._describe import EntryBuilder, UserMetadata
from torquefit.jobs.dataset._overlap import RowIndex, share_rows
from torquefit.jobs.dataset._tables import Tables
from torquefit.logs import Recording, file_digest, read, recordings
from torquefit.logs.manifest import FORMAT, Entry, Manifest, RawFile, StoredTable
from torquefit.prepare import prepare
from torquefit.robot import Robot

_VIDEOS = (".mp4", ".mkv", ".avi", ".mov", ".webm")


@dataclass(frozen=True)
class AddResult:
    """The episodes that were added, and those that were there already."""

    added: list[Entry] = field(default_factory=list)
    present: list[Entry] = field(default_factory=list)  # those that were there before, and are unchanged


def add(
    folder: Path, logs: Sequence[Path], given: UserMetadata, setup: Path | None, robot: Robot | None
) -> AddResult:
    """Check logs and store them in a dataset, which is made if it is missing.

    Args:
        folder: The dataset.
        logs: Logs, or folders of them.
        given: The role, labels, identifiers and frames of all of them.
        setup: The setup file, whose `[log]` keys are applied once, here.
        robot: The arm, for the checks that need it.

    Raises:
        InputError: If a log cannot be read, or the folder cannot be written.
        DataError: If one recording would be both train and test.
    """
    _store.check_destination(folder)
    found = _recordings(folder, logs, setup, robot)
    arm = robot._arm if robot else None
    by_log = prepare(found, arm, "nothing", new_model=True, diagnose=DIAGNOSIS).by_log

    raw_files, tables = _RawFiles(), Tables()
    raws = [raw_files.record(recording.source.files) for recording in found]
    build_entry = EntryBuilder(given, arm, raw_files.record(robot._inputs[:1])[0] if robot else None, tables)
    drafts = [
        build_entry(recording, raw, findings)
        for recording, raw, findings in zip(track(found, "Converting logs"), raws, by_log, strict=True)
    ]

    with _store.changing(folder, create=True) as manifest:
        result = _assign_ids(folder, manifest, drafts, given)
        manifest = replace(manifest, episodes=(*manifest.episodes, *result.added))
        manifest.check_roles(folder)
        # Files of episodes that were present are kept too, which restores any that went missing.
        needed = {raw.sha256 for e in manifest.episodes for raw in (*e.raw, e.robot_file) if raw}
        for raw, original in track(list(raw_files.paths.items()), "Copying logs"):
            if raw.sha256 in needed:
                _store.keep_raw(folder, raw, original)
        for table, content in tables.contents.items():
            _store.keep_table(folder, table.path(folder), content)
        _store.commit(folder, manifest)
    notify(
        f"{second.title} holds rows of {first.title}. Exclude one before a fit."
        for first, second in manifest.overlapping()
        if second in result.added
    )
    return result


def _recordings(
    folder: Path, logs: Sequence[Path], setup: Path | None, robot: Robot | None
) -> list[Recording]:
    found = []
    for recording in recordings(read(*logs, setup=setup, robot=robot)):
        if recording.source.format != FORMAT:
            found.append(recording)
        elif not recording.source.files[0].resolve().is_relative_to(folder.resolve()):
            cause = "It is part of another dataset, and a copy would lose its raw files and history."
            raise InputError(recording.name, cause, "Add the original logs.", code="unsupported")
    if not found:
        raise InputError(
            folder,
            "A dataset cannot be added to itself.",
            "Name the logs after the dataset.",
            code="bad-argument",
        )
    return found


class _RawFiles:
    """Hashes each raw file once, however many episodes it holds."""

    def __init__(self) -> None:
        self.paths: dict[RawFile, Path] = {}
        self._digests: dict[Path, str] = {}

    def record(self, files: Iterable[Path]) -> tuple[RawFile, ...]:
        paths = [file.absolute() for file in dict.fromkeys(files) if file.suffix.lower() not in _VIDEOS]
        raws = []
        for path in paths:
            if path not in self._digests:
                self._digests[path] = file_digest(path)
            name = path.relative_to(os.path.commonpath([other.parent for other in paths])).as_posix()
            with reading(path):
                raws.append(RawFile(_store.storable(name), self._digests[path], path.stat().st_size))
            self.paths[raws[-1]] = path
        return tuple(raws)


def _assign_ids(
    folder: Path, manifest: Manifest, drafts: Sequence[tuple[Entry, RowIndex]], given: UserMetadata
) -> AddResult:
    """Gives each new episode its id, and the ids of those that it overlaps."""
    result, fresh = AddResult(), []
    known = {_identity(entry): entry for entry in manifest.episodes}
    last = max((entry.id for entry in manifest.episodes), default=0)
    for entry, rows in drafts:
        if (existing := known.get(_identity(entry))) is None:
            last += 1
            known[_identity(entry)] = entry = replace(entry, id=last)
            fresh.append((entry, rows))
        elif given.role in (None, existing.role):
            result.present.append(existing)
        else:
            cause = (
                f"The same recording cannot be both {existing.role} and {entry.role}: it is {existing.title}."
            )
            mend = f"To move it, use 'torquefit dataset label' on it with --role {entry.role}."
            raise DataError(entry.name, cause, mend, code="both-roles")

    overlaps: dict[int, list[int]] = {entry.id: [] for entry, _ in fresh}

    def compare(earlier: Entry, its_rows: RowIndex | None) -> None:
        for entry, rows in fresh:
            if entry.id > earlier.id and _same_recording(earlier, its_rows, entry, rows):
                overlaps[entry.id].append(earlier.id)

    for stored in track(manifest.episodes if fresh else (), "Comparing with the dataset"):
        compare(stored, _stored_rows(folder, stored))
    for entry, rows in fresh:
        compare(entry, rows)
    result.added.extend(replace(entry, overlaps=tuple(overlaps[entry.id])) for entry, _ in fresh)
    return result


def _identity(entry: Entry) -> tuple[object, ...]:
    """The same file, read the same way."""
    return entry.digest, entry.signals, entry.others


def _same_recording(first: Entry, first_rows: RowIndex | None, second: Entry, second_rows: RowIndex) -> bool:
    if first.digest == second.digest or first.signals == second.signals:
        return True
    return first_rows is not None and share_rows(first_rows, second_rows)


def _stored_rows(folder: Path, entry: Entry) -> RowIndex | None:
    try:
        signals = StoredTable(folder, entry, entry.signals)
        if "time" not in signals.names:
            raise signals.damage("has no times")
        return RowIndex(entry.joints, signals.load())
    except InputError as error:
        if entry.in_use or error.code == "out-of-memory":
            raise
        return None  # Excluding a damaged episode must let work go on.
