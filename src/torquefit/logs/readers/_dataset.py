"""A folder that `torquefit dataset add` wrote: one source for each episode in use."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import msgspec
import numpy as np

from torquefit.base.errors import InputError
from torquefit.base.files import lacks_memory, out_of_memory
from torquefit.base.limits import check_columns, check_unpacked
from torquefit.base.setup import LogSetup, Setup
from torquefit.logs._manifest import FORMAT, MANIFEST, CameraEntry, Entry, Table, is_intact, load_manifest
from torquefit.logs._source import Camera, Columns, Part, Source

_ROWS_PER_PART = 60_000


def claims(path: Path, head: bytes) -> bool:
    return path.name == MANIFEST or (not head and (path / MANIFEST).is_file())


def read(path: Path, setup: LogSetup) -> list[Source]:
    folder = path if path.is_dir() else path.parent
    manifest = load_manifest(folder)
    manifest.check_roles(folder)
    used = [entry for entry in manifest.episodes if entry.in_use]
    if not used:
        cause = "It has no episode in use: none was added, or all are excluded or labelled invalid."
        raise InputError(folder, cause, "'torquefit dataset list' shows which.")
    return [_source(folder, entry) for entry in used]


@dataclass(frozen=True)
class StoredTable:
    """One of an episode's Parquet files. It is compared with its hash before it is first read."""

    folder: Path
    entry: Entry
    table: Table

    @cached_property
    def names(self) -> tuple[str, ...]:
        import polars as pl

        path = self.table.path(self.folder)
        if not is_intact(path, self.table.sha256):
            raise self.damage("is missing or was changed")
        with self._parsing(), path.open("rb") as file:
            frame = pl.scan_parquet(file)
            names, rows = frame.collect_schema().names(), frame.select(pl.len()).collect().item()
        check_columns(path, len(names))
        check_unpacked(path, 8 * rows * len(names), path.stat().st_size)
        if rows != self.table.rows:
            raise self.damage(f"has {rows} rows, where the manifest says {self.table.rows}")
        return tuple(names)

    def load(self, names: Sequence[str] | None = None, start: int = 0, stop: int | None = None) -> Columns:
        import polars as pl

        known = self.names
        with self._parsing(), self.table.path(self.folder).open("rb") as file:
            # By place, because Polars reads some names as patterns.
            wanted = pl.nth([known.index(name) for name in dict.fromkeys(known if names is None else names)])
            rows = (self.table.rows if stop is None else stop) - start
            frame = pl.scan_parquet(file).slice(start, rows).select(wanted.cast(pl.Float64)).collect()
            return {column.name: column.to_numpy(writable=True) for column in frame}

    def damage(self, what: str) -> InputError:
        cause = f"This table of {self.entry.title} {what}."
        mend = "Restore it from a copy, add the same log again, or exclude the episode."
        return InputError(self.table.path(self.folder), cause, mend)

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        import polars as pl

        try:
            yield
        except (
            pl.exceptions.PolarsError,
            pl.exceptions.PanicException,
            OSError,
            ValueError,
            MemoryError,
        ) as error:
            if lacks_memory(error):
                raise out_of_memory(self.table.path(self.folder)) from None
            raise self.damage("cannot be read") from None


def _source(folder: Path, entry: Entry) -> Source:
    stored = partial(StoredTable, folder, entry)
    signals, rows = stored(entry.signals), entry.signals.rows
    if "time" not in signals.names or not rows:
        raise signals.damage("has no times")

    def part(start: int, stop: int, names: Sequence[str]) -> Part:
        return Part(signals.load(names, start, stop), np.arange(start + 1, stop + 1))

    def camera(kept: CameraEntry) -> Camera:
        stamps = stored(kept.stamps).load() if kept.stamps else {}
        return Camera(kept.name, kept.reference, stamps.get("time"), stamps.get("received"), kept.calibration)

    try:
        applied = msgspec.convert(entry.setup, Setup)
    except msgspec.ValidationError as error:
        cause = f"The setup of {entry.title} is damaged ({error})."
        raise InputError(folder / MANIFEST, cause, "Undo the edit, or restore it from a copy.") from None
    count = -(-rows // _ROWS_PER_PART)
    known = {name: getattr(entry.identifiers, name) for name in entry.identifiers.__struct_fields__}
    facts = entry.facts | {name: value for name, value in known.items() if value is not None}
    facts |= {f"frame:{channel}": frame for channel, frame in entry.frames.items()}
    # The table has the commands in SI units. Under its own name, the stream would be read as them again.
    streams = {"logged command" if name == "command" else name: t for name, t in entry.streams.items()}
    source = Source(
        f"{folder}, {entry.title}",
        FORMAT,
        (entry.signals.path(folder), folder / MANIFEST),
        entry.digest,
        signals.names,
        tuple(partial(part, k * rows // count, (k + 1) * rows // count) for k in range(count)),
        seconds=("time",),
        streams={name: stored(table).load() for name, table in streams.items()},
        cameras=tuple(map(camera, entry.cameras)),
        facts=facts | {"clock": entry.clock, "role": entry.role},
        applied=applied,
    )
    if entry.joints_named:
        return source
    places = {joint: k for k, joint in enumerate(entry.joints)}
    split = {name: name.rpartition("_") for name in signals.names}
    return source.renamed({name: f"{s}[{places[j]}]" for name, (j, _, s) in split.items() if j in places})
