"""Tables that a program holds: a Polars or pandas frame, or a mapping of arrays."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from torquefit.base.errors import InputError
from torquefit.logs._names import lists_joints
from torquefit.logs._source import Columns, Source
from torquefit.logs.readers._decoders import flat_columns


def is_table(given: object) -> bool:
    """Tell a table by its interface, so that pandas need not be installed."""
    return isinstance(given, Mapping) or (hasattr(given, "columns") and hasattr(given, "to_numpy"))


def table_source(table: Any, name: str) -> Source:
    """Return a copy of a table's numbers, dates and durations. Its columns are named as a file's would be.

    Raises:
        InputError: If two columns share a name, or they differ in length.
    """
    import polars as pl

    if hasattr(table, "reset_index") and type(table.index).__name__ != "RangeIndex":
        is_clock = table.index.dtype.kind in "fmM" and table.index.name is None
        table = table.rename_axis("time") if is_clock and "time" not in table.columns else table
        table = table.reset_index(drop=table.index.name in (None, *table.columns))
    keys = list(table if isinstance(table, Mapping) else table.columns)
    for key in (key for key, count in Counter(map(str, keys)).items() if count > 1):
        raise InputError(name, f"Two columns are named '{key}'.", "Rename one of them.", code="ambiguous")
    columns: Columns = {}
    seconds: list[str] = []
    joints: tuple[str, ...] = ()
    for key in keys:
        values = table[key]
        if lists_joints(str(key)) and isinstance(table, Mapping) and all(isinstance(x, str) for x in values):
            joints = tuple(map(str, values))
        elif isinstance(values, pl.Series) or np.ndim(values):
            if not isinstance(values, pl.Series):
                array = np.asarray(values)
                array = array.astype(f"{array.dtype.kind}8[ns]") if array.dtype.kind in "mM" else array
                values = pl.Series(array.tolist() if array.dtype.hasobject else array, strict=False)
            for label, numbers, is_time in flat_columns(Path(name), str(key), values):
                columns[label] = np.array(numbers)
                seconds += [label] * is_time
    if len(lengths := {len(x): label for label, x in columns.items()}) > 1:
        cause = f"Its columns differ in length: {', '.join(f'{x} has {k} rows' for k, x in lengths.items())}."
        raise InputError(name, cause, "Give each a row per time, and a column per joint.", code="bad-shape")
    return Source.of(name, "table", (), columns, seconds=tuple(seconds), joints=joints)
