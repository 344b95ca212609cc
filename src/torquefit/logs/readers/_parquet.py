"""Parquet. Lists become `name[k]`, structs `name.field`, and dates and durations seconds."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.base.setup import LogSetup
from torquefit.logs._limits import check_columns, check_unpacked
from torquefit.logs._source import Columns, Source
from torquefit.logs.readers._damage import decoding, some
from torquefit.logs.readers._parquet_footer import MAGIC, check_footer
from torquefit.logs.readers._parquet_process import decode

_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}


def claims(path: Path, head: bytes) -> bool:
    return head.startswith(MAGIC) and head[4:5] in (b"\x15", b"\x00", b"")  # a header may begin "PAR1,"


def read(path: Path, setup: LogSetup) -> list[Source]:
    columns, seconds, left = read_numbers(path)
    notes = (f"Columns that do not hold numbers are left out: {some(left)}.",) if left else ()
    return [Source.of(str(path), "Parquet", [path], columns, seconds=tuple(seconds), notes=notes)]


def read_frame(path: Path, wanted: Callable[[str, Any], bool]) -> Any:
    """The columns that are wanted, by name and type, as a Polars frame."""
    import polars as pl

    with decoding(path, "Parquet file") as size:
        check_footer(path, size)
        schema = decode(path, None).schema
        places = [k for k, (name, kind) in enumerate(schema.items()) if wanted(name, kind)]
        return decode(path, places) if places else pl.DataFrame()


def read_numbers(path: Path) -> tuple[Columns, list[str], list[str]]:
    """The flat columns, the names of those that are in seconds, and the names of those left out."""
    columns: Columns = {}
    seconds: list[str] = []
    left: list[str] = []

    def wanted(name: str, kind: Any) -> bool:
        if not _holds_numbers(kind):
            left.append(name)
        return _holds_numbers(kind)

    frame = read_frame(path, wanted)
    with decoding(path, "Parquet file") as size:
        for series in frame:
            for name, values, is_time in _flat(path, series.name, series):
                if name in columns:
                    raise InputError(path, f"Two columns are named '{name}'.", "Rename one of them.")
                columns[name] = values
                seconds += [name] * is_time
                check_columns(path, len(columns))
                check_unpacked(path, 8 * len(columns) * len(values), size)
    return columns, seconds, left


def _holds_numbers(kind: Any) -> bool:
    import polars as pl

    if isinstance(kind, pl.Struct):
        return any(_holds_numbers(field.dtype) for field in kind.fields)
    if isinstance(kind, pl.List | pl.Array):
        return _holds_numbers(kind.inner)
    return kind.is_numeric() or kind in (pl.Boolean, pl.Datetime, pl.Duration, pl.Time)


def _flat(path: Path, name: str, series: Any) -> Iterator[tuple[str, Floats, bool]]:
    import polars as pl

    kind = series.dtype
    if not _holds_numbers(kind):
        return
    if isinstance(kind, pl.Struct):
        for field in series.struct.unnest():
            yield from _flat(path, f"{name}.{field.name}", field)
    elif isinstance(kind, pl.List | pl.Array):
        lists = series.arr.to_list() if isinstance(kind, pl.Array) else series
        lengths = lists.list.len().fill_null(0).to_numpy()
        widths, counts = np.unique(lengths[lengths > 0], return_counts=True)
        width = int(widths[counts.argmax()]) if len(widths) else 0
        check_columns(path, width)
        # In a list of another length, nobody can say which entry is which.
        odd = np.flatnonzero(lengths != width)
        if len(odd):
            lists = lists.to_frame("x").select(pl.when(pl.col("x").list.len() == width).then("x")).to_series()
        for k in range(width):
            yield from _flat(path, f"{name}[{k}]", lists.list.get(k, null_on_oob=True))
    elif kind.is_temporal():
        ticks = series.to_physical().cast(pl.Float64).to_numpy()
        yield name, ticks / _PER_SECOND[getattr(kind, "time_unit", "ns")], True
    else:
        yield name, series.cast(pl.Float64).to_numpy(), False
