"""Parquet. Lists become `name[k]`, structs `name.field`, and dates and durations seconds."""

from pathlib import Path
from typing import Any

from torquefit.base import worker
from torquefit.base.errors import InputError
from torquefit.base.setup import LogSetup
from torquefit.logs._names import JOINT_LIST, listed_joints
from torquefit.logs._source import Columns, Source
from torquefit.logs.readers._damage import decoding, first_few
from torquefit.logs.readers._decoders import parquet_columns


def claims(path: Path, head: bytes) -> bool:
    return head.startswith(b"PAR1") and head[4:5] in (b"\x15", b"\x00", b"")  # a header may begin "PAR1,"


def read(path: Path, setup: LogSetup) -> list[Source]:
    columns, seconds, left, joints = read_numbers(path)
    notes = (f"Columns that do not hold numbers are left out: {first_few(left)}.",) if left else ()
    return [
        Source.of(str(path), "Parquet", [path], columns, seconds=tuple(seconds), notes=notes, joints=joints)
    ]


def read_numbers(path: Path) -> tuple[Columns, list[str], list[str], tuple[str, ...]]:
    """Return the flat columns, the names of those in seconds and of those left out, and the listed joints."""
    found: list[tuple[str, Any, bool]] = []
    with decoding(path, "Parquet file"):
        worker.decode(parquet_columns, path, JOINT_LIST.pattern, receive=found.append)
    lists = [tuple(map(str, names)) for _, values, _ in found if isinstance(values, list) for names in values]
    found = [column for column in found if not isinstance(column[1], list)]
    columns: Columns = {}
    for name, values, _ in (column for column in found if column[1] is not None):
        if name in columns:
            raise InputError(path, f"Two columns are named '{name}'.", "Rename one of them.", "ambiguous")
        columns[name] = values
    seconds = [name for name, _, is_time in found if is_time]
    return (
        columns,
        seconds,
        [name for name, values, _ in found if values is None],
        listed_joints(sorted(set(lists)), path),
    )
