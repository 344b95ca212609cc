"""Writes the episodes in use as ordinary logs, for other tools."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from torquefit.base.errors import InputError
from torquefit.base.files import write_folder
from torquefit.base.progress import track
from torquefit.jobs.dataset._listing import one_line
from torquefit.jobs.dataset._store import writing
from torquefit.jobs.dataset._tables import as_frame, as_parquet
from torquefit.logs import write_csv
from torquefit.logs._manifest import Entry, Identifiers, Labels, Table, load_manifest
from torquefit.logs._source import Columns
from torquefit.logs.readers._dataset import StoredTable


def export(folder: Path, output: Path, kind: str, role: str | None, outcomes: Sequence[str]) -> list[Entry]:
    """`kind` is "csv" or "parquet". The output folder appears whole or not at all."""
    manifest = load_manifest(folder)
    manifest.check_roles(folder)
    chosen = [
        entry
        for entry in manifest.episodes
        if entry.in_use and role in (None, entry.role) and (not outcomes or entry.labels.outcome in outcomes)
    ]
    if not chosen:
        raise InputError(folder, "No episode in use matches.", "'torquefit dataset list' shows them all.")
    with writing(output):
        target = output.resolve()
        if target.is_relative_to(folder.resolve()):
            raise InputError(output, "This is inside the dataset.", "Export to a folder outside it.")
        # A file left from an earlier export could since have been excluded, or moved to the other role.
        if target.exists() and (not target.is_dir() or any(target.iterdir()) or target == Path.cwd()):
            raise InputError(output, "It exists already, and is never overwritten.", "Name a new folder.")
        write_folder(target, _files(folder, chosen, kind))
    return chosen


def _files(folder: Path, chosen: Sequence[Entry], kind: str) -> Iterator[tuple[str, bytes]]:
    encode = _as_csv if kind == "csv" else as_parquet
    described = []
    for entry in track(chosen, "Exporting episodes"):
        tables = {f"{name}.{kind}": table for name, table in _tables(entry).items()}
        for name, table in tables.items():
            yield name, encode(StoredTable(folder, entry, table).load())
        files = {table.sha256: name for name, table in tables.items()}
        described.append({"file": next(iter(tables)), **msgspec.to_builtins(entry), "files": files})
    yield "episodes.json", msgspec.json.format(msgspec.json.encode(described), indent=1) + b"\n"

    rows = [["file", "id", "name", "role", *Labels.__struct_fields__, *Identifiers.__struct_fields__]]
    for entry, description in zip(chosen, described, strict=True):
        words = (*msgspec.structs.astuple(entry.labels), *msgspec.structs.astuple(entry.identifiers))
        rows.append([description["file"], str(entry.id), entry.name, entry.role, *(w or "" for w in words)])
    yield (
        "episodes.csv",
        write_csv(
            {name: [one_line(cell) or None for cell in cells] for name, *cells in zip(*rows, strict=True)}
        ),
    )


def _tables(entry: Entry) -> dict[str, Table]:
    """By the file's name without a suffix. The joints' signals come first."""
    stem = f"{entry.id:04}-{_slug(entry.name)}"
    tables = {f"{entry.role}/{stem}": entry.signals, f"channels/{stem}/others": entry.others}
    for k, (name, table) in enumerate(entry.streams.items(), 1):
        tables[f"channels/{stem}/stream{k}-{_slug(name)}"] = table
    for k, camera in enumerate(entry.cameras, 1):
        if camera.stamps:
            tables[f"channels/{stem}/camera{k}-{_slug(camera.name)}"] = camera.stamps
    return tables


def _slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", re.sub(r"\.\w{1,7}$", "", name))[-60:].strip("_")


def _as_csv(columns: Columns) -> bytes:
    return write_csv({one_line(column.name): column for column in as_frame(columns).fill_nan(None)})
