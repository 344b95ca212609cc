"""Makes one table of the named arrays in a container, which says nothing of which axis is time."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from torquefit.base.errors import InputError
from torquefit.base.limits import check_columns, check_nesting, check_unpacked
from torquefit.base.setup import LogSetup
from torquefit.logs._source import Columns, Source, flattened
from torquefit.logs.readers._damage import first_few

_CLOCK = re.compile(r"(^|[./])(t|ts|time\w*|stamps?)$", re.IGNORECASE)
_SHORTEST_SIGNAL = 32  # shorter arrays are parameters, unless the file has nothing longer


@dataclass(frozen=True)
class Array:
    """Numbers that are loaded only once their declared shape has passed the limits."""

    name: str
    shape: tuple[int, ...]
    load: Callable[[], Any]

    @property
    def sides(self) -> tuple[int, ...]:
        return tuple(side for side in self.shape if side != 1)


def arrays_in(
    path: Path,
    name: str,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    load: Callable[[], Any],
    depth: int = 0,
) -> Iterator[Array]:
    """An array of numbers itself, or each numeric field of an array of records as `name.field`."""
    check_nesting(path, depth)
    if dtype.kind in "biufmM":
        yield Array(name, shape, load)
    for key in dtype.names or ():
        field = partial(lambda key: load()[key], key)
        yield from arrays_in(
            path, f"{name}.{key}", shape + dtype[key].shape, dtype[key].base, field, depth + 1
        )


def tabulate(
    path: Path,
    format: str,
    arrays: Sequence[Array],
    setup: LogSetup,
    notes: Sequence[str] = (),
    rows: int | None = None,
    **others: Any,
) -> Source:
    """Return the arrays that have `rows` samples as one source. By default, most arrays decide."""
    arrays = [array for array in arrays if len(array.sides) in (1, 2) and 0 not in array.sides]
    if not arrays:
        cause = " ".join(["It holds no vector or matrix of numbers.", *notes])
        raise InputError(
            path, cause, "Save each signal as a plain array, with one row per sample.", code="no-rows"
        )
    rows = rows or _row_count(arrays, setup)
    kept = [array for array in arrays if rows in array.sides]
    cells = sum(math.prod(array.sides) for array in kept)
    check_unpacked(path, 8 * cells, path.stat().st_size)
    check_columns(path, cells // rows)
    columns: Columns = {}
    turned, seconds = [], []
    for array in kept:
        values = np.asarray(array.load()).reshape(array.sides)
        if values.shape[0] != rows:
            values = values.T
            turned.append(array.name)
        if values.dtype.kind in "mM":
            values = (values - np.zeros((), values.dtype)) / np.timedelta64(1, "s")
            seconds.append(array.name)
        with np.errstate(all="ignore"):
            found = flattened(array.name, values.astype(float))
        if not columns.keys().isdisjoint(found):
            raise InputError(
                path, f"Two arrays are named '{array.name}'.", "Rename one of them.", code="ambiguous"
            )
        columns |= found
    all_notes = list(notes)
    if turned:
        all_notes.append(
            f"Time is taken to run along the second axis ({rows:,} samples) of {first_few(turned)}."
        )
    if left := [x.name for x in arrays if rows not in x.sides and max(x.sides) >= _SHORTEST_SIGNAL]:
        all_notes.append(f"Arrays that do not have {rows:,} samples are left out: {first_few(left)}.")
    return Source.of(
        str(path), format, [path], columns, seconds=tuple(seconds), notes=tuple(all_notes), **others
    )


def _row_count(arrays: Sequence[Array], setup: LogSetup) -> int:
    """The length of the array that the setup names, or else the one that most arrays share."""
    clocks = {x.sides[0] for x in arrays if len(x.sides) == 1 and _CLOCK.search(x.name)}

    def length(array: Array) -> int:
        return max([side for side in array.sides if side in clocks] or array.sides)

    for wanted in (setup.position.columns, setup.time.column):
        first = wanted[0] if isinstance(wanted, list) and wanted else wanted
        for array in arrays:
            if isinstance(first, str) and first.partition("[")[0] == array.name:
                return length(array)
    votes = Counter(map(length, arrays))
    return max(votes, key=lambda rows: (rows >= _SHORTEST_SIGNAL, votes[rows] + (rows in clocks), rows))
