"""JSON Lines, and JSON that holds a list of records or an array for each signal."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from torquefit.base.errors import InputError
from torquefit.base.limits import check_columns, check_nesting, check_unpacked
from torquefit.base.setup import LogSetup
from torquefit.logs._dialect import Dialect, is_comment
from torquefit.logs._names import UNIT_KEY, lists_joints
from torquefit.logs._source import Source
from torquefit.logs._stamps import is_stamp, seconds
from torquefit.logs._text import first_lines, text_lines
from torquefit.logs.readers._array_table import Array, tabulate
from torquefit.logs.readers._damage import decoding

_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_HEADING = 5  # records, which may describe the rest
_VALUES = ("value", "values", "data")
_Row = dict[str, Any]


def claims(path: Path, head: bytes) -> bool:
    lines = [line for line in first_lines(head) if not is_comment(line)]
    cut_first = len(lines) > 2 and lines[0].rstrip().endswith("}") and _START.match(lines[1])
    return bool(cut_first or _START.match(" ".join(lines)))


def read(path: Path, setup: LogSetup) -> list[Source]:
    lines = [line for line in text_lines(path) if line.strip() and not is_comment(line)]
    with decoding(path, "JSON file"):
        if (
            len(lines) > 1
            and lines[0].rstrip().endswith("}")
            and isinstance(_record(lines[1]) or _record(lines[0]), dict)
        ):
            head = list(map(_record, lines[:_HEADING]))
            return [replace(_from_records(path, "JSON Lines", map(_record, lines)), **_about(path, head))]
        document = json.loads("".join(lines))
        if isinstance(document, list):
            return [replace(_from_records(path, "JSON", document), **_about(path, document[:_HEADING]))]
        about = _about(path, [document])
        if {"columns", "data"} <= document.keys():  # as pandas writes with orient="split"
            document = {
                "rows": [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
            }
        lists = [x for own in _objects(path, document) for x in own.values() if isinstance(x, list) and x]
        if isinstance((longest := max(lists, key=len, default=[None]))[0], dict):
            return [replace(_from_records(path, "JSON", longest), **about)]
        return [tabulate(path, "JSON", list(_arrays(path, "", document)), setup, **about)]


def _objects(path: Path, value: Any, depth: int = 0) -> Iterator[_Row]:
    """An object, and those within it but for the ones in lists."""
    check_nesting(path, depth)
    if isinstance(value, dict):
        yield value
        yield from (own for item in value.values() for own in _objects(path, item, depth + 1))


def _about(path: Path, heads: list[Any]) -> dict[str, Any]:
    """The joints and the units that a document, or its first records, state."""
    joints = next(filter(None, (_listed(own) for head in heads for own in _objects(path, head))), ())
    units: dict[str, str] = {}
    for name, value in (leaf for head in heads if isinstance(head, dict) for leaf in _texts(path, "", head)):
        parts = name.split(".")
        for k in (k for k, part in enumerate(parts) if UNIT_KEY.fullmatch(part)):
            # Either {"units": {"tau": …}}, or a unit beside its values.
            owners = [parts[k + 1 :]] if parts[k + 1 :] else [[*parts[:k], key] for key in _VALUES]
            units |= dict.fromkeys(map(".".join, owners), value)
    return {"joints": joints, "units": units}


def _texts(path: Path, name: str, value: _Row, depth: int = 0) -> Iterator[tuple[str, str]]:
    check_nesting(path, depth)
    for key, item in value.items():
        if isinstance(item, str):
            yield name + key, item
        elif isinstance(item, dict):
            yield from _texts(path, f"{name}{key}.", item, depth + 1)


def _record(line: str) -> Any:
    """None for a line that was cut, which costs only its row."""
    try:
        return json.loads(line)
    except ValueError:
        return None


def _from_records(path: Path, format: str, records: Iterable[Any]) -> Source:
    rows: list[tuple[tuple[str, ...], tuple[Any, ...]]] = []
    layouts: dict[tuple[str, ...], tuple[str, ...]] = {}  # so that rows share one copy of their names
    for record in records:
        row = dict(_leaves(path, "", record)) if isinstance(record, dict) else {}
        check_columns(path, len(row))
        rows.append((layouts.setdefault(tuple(row), tuple(row)), tuple(row.values())))
    counts = Counter(names for names, _ in rows)
    usual = set(max(counts, key=lambda names: counts[names] * len(names), default=()))
    # A record with few of the usual fields is an event or a heading, and no sample.
    samples = {names for names in layouts if not names or 2 * len(usual.intersection(names)) > len(usual)}
    places = {
        name: k for k, name in enumerate(dict.fromkeys(x for own in layouts if own in samples for x in own))
    }
    kept = [row for row in rows if row[0] in samples]
    check_columns(path, len(places))
    check_unpacked(path, 8 * len(places) * len(kept), path.stat().st_size)
    cells: list[list[Any]] = [[None] * len(kept) for _ in places]
    for k, (names, values) in enumerate(kept):
        for name, value in zip(names, values, strict=True):
            cells[places[name]][k] = value
    columns = {name: _numbers(own) for name, own in zip(places, cells, strict=True)}
    dates = tuple(name for name, own in zip(places, cells, strict=True) if _first_stamp(own))
    notes = (f"{len(rows) - len(kept)} records with other fields are not read.",) * (len(kept) < len(rows))
    return Source.of(str(path), format, [path], columns, seconds=dates, notes=notes, row_word="record")


def _listed(record: _Row) -> tuple[str, ...]:
    for key, value in record.items():
        if isinstance(value, list) and value and all(isinstance(x, str) for x in value) and lists_joints(key):
            return tuple(value)
    return ()


def _leaves(path: Path, name: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Where a record names its joints, each value goes by that name, since their order may change."""
    check_nesting(path, depth)
    stem = f"{name}." if name else ""
    if isinstance(value, dict):
        joints = _listed(value)
        for key, item in value.items():
            if joints and isinstance(item, list) and len(item) == len(joints):
                if tuple(item) != joints:
                    yield from ((f"{stem}{key}.{joint}", x) for joint, x in zip(joints, item, strict=True))
            elif isinstance(item, dict | list):
                yield from _leaves(path, stem + key, item, depth + 1)
            else:
                yield stem + key, item
    elif isinstance(value, list):
        for k, item in enumerate(value):
            if isinstance(item, dict):
                own = item.get("name") if isinstance(item.get("name"), str) else k
                yield from _leaves(path, f"{stem}{own}", item, depth + 1)
            else:
                yield from _leaves(path, f"{name}[{k}]", item, depth + 1)
    else:
        yield name, value


def _first_stamp(cells: list[Any]) -> str:
    first = next((cell for cell in cells if cell is not None), None)
    return first if isinstance(first, str) and is_stamp(first) else ""


def _numbers(cells: list[Any]) -> Any:
    first = _first_stamp(cells)

    def number(cell: Any) -> float:
        if isinstance(cell, str):
            return seconds(cell, first) if first else Dialect(",").number(cell)
        return cell if isinstance(cell, int | float) and abs(cell) < 1e300 else math.nan

    return np.array(list(map(number, cells)), dtype=float)


def _arrays(path: Path, name: str, value: Any, depth: int = 0) -> Iterator[Array]:
    check_nesting(path, depth)
    if isinstance(value, dict) and all(map(str.isdecimal, value)):  # a column as pandas writes it
        value = list(value.values())
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _arrays(path, f"{name}.{key}" if name else key, item, depth + 1)
    elif isinstance(value, list) and value:
        widths = {len(row) if isinstance(row, list) else None for row in value}
        if len(widths) > 1:
            cause = f"The rows of '{name}' are of different lengths."
            raise InputError(path, cause, "Give each row one value per joint.", code="mismatch")
        numbers = _numbers(value) if widths == {None} else np.array(list(map(_numbers, value)))
        if np.isfinite(numbers).any():
            yield Array(name, numbers.shape, numbers.copy)
