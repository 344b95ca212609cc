"""Finds a log's time column and its unit."""

import re
from dataclasses import dataclass

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError, suggest
from torquefit.base.setup import LogSetup
from torquefit.logs._names import FACTORS, time_unit
from torquefit.logs._source import Columns, Source

_PLAUSIBLE_STEPS = 4.9e-5, 0.51  # s
_SLOW_STEP = 0.11  # s; rows so far apart may be a fast log in ms, even in torquefit's own layout
_RECENT_DATES = 1e9, 4e9  # s since 1970


@dataclass(frozen=True)
class Clock:
    """How a log's rows get their time in seconds."""

    column: str | None  # None where a rate is given
    factor: float  # seconds per unit, or per row
    steps: tuple[str, ...]
    nanoseconds: str | None = None  # a second column, where stamps are split as ROS splits them

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.column, self.nanoseconds) if name is not None]

    def seconds(self, columns: Columns) -> Floats:
        whole = columns[str(self.column)] * self.factor
        return whole + columns[self.nanoseconds] * 1e-9 if self.nanoseconds else whole


def time_columns(source: Source) -> list[str]:
    for exact in (["time"], source.seconds):
        if found := [name for name in exact if name in source.columns]:
            return found
    return [name for name in source.columns if time_unit(name)[0]]


def column_named(source: Source, key: str | int, setting: str) -> str:
    """A column by its name, or by its number from 1."""
    if isinstance(key, int):
        if not 1 <= key <= len(source.columns):
            cause = f"{setting} names column {key}, and it has {len(source.columns)}."
            raise InputError(source.name, cause, "Count columns from 1.", code="bad-setting")
        return source.columns[key - 1]
    if key not in source.columns:
        raise InputError(
            source.name,
            f"{setting} names '{key}', which it lacks.",
            suggest(key, source.columns),
            code="bad-setting",
        )
    return key


def find_clock(source: Source, setup: LogSetup, pair: tuple[str, str] | None = None) -> Clock:
    """`pair` is a position and its velocity, whose ratio can tell two plausible units apart."""
    if setup.rate is not None:
        if setup.rate <= 0:
            raise InputError(
                "[log] rate", f"It is {setup.rate:g}.", "Give the rows per second.", code="bad-setting"
            )
        return Clock(None, 1 / setup.rate, (f"Time is counted at {setup.rate:g} Hz.",))
    given = setup.time.column
    found = time_columns(source) if given is None else [column_named(source, given, "[log.time] column")]
    for fine in source.columns:
        whole = re.sub(r"(?i)(?<![a-z])(n|nano)(?=secs?$)", "", fine)
        if whole != fine and whole in source.columns and found and set(found) <= {whole, fine}:
            return Clock(whole, 1.0, (f"Time is '{whole}' plus '{fine}'.",), fine)
    if not found:
        mend = (
            "Set in your setup file either  [log]  rate = 100  or  "
            '[log.time]  column = "NAME"  (or its number).'
        )
        raise InputError(source.name, "It has no column for time.", mend, code="missing-signal")
    if len(found) > 1:
        cause = f"Its time could be any of: {', '.join(found)}."
        raise InputError(
            source.name,
            cause,
            f'Choose one in your setup file:  [log.time]  column = "{found[0]}"',
            code="ambiguous",
        )
    (column,) = found
    unit = setup.time.unit or ("s" if column in source.seconds else time_unit(column)[1])
    guessed, (unit, doubtful) = unit is None, (unit, False) if unit else _guess_unit(source, column, pair)
    note = f"Time is '{column}', in {unit}{', to judge by its values' if guessed else ''}."
    return Clock(
        column, FACTORS["time"][unit], () if (column, unit, doubtful) == ("time", "s", False) else (note,)
    )


def _guess_unit(source: Source, column: str, pair: tuple[str, str] | None) -> tuple[str, bool]:
    """And whether it is in doubt."""
    columns = source.parts[0]([column, *(pair or ())]).columns
    time = columns[column][np.abs(columns[column]) < 1e20]
    steps = np.diff(time)[np.diff(time) > 0]
    if not len(steps):
        return "s", False
    step, date = float(np.quantile(steps, 0.75)), float(np.median(time))
    units = [
        u
        for u, factor in FACTORS["time"].items()
        if _PLAUSIBLE_STEPS[0] < step * factor < _PLAUSIBLE_STEPS[1]
    ]
    if len(units) > 1:
        units = [u for u in units if _RECENT_DATES[0] < date * FACTORS["time"][u] < _RECENT_DATES[1]] or units
    if len(units) > 1 and pair:
        with np.errstate(all="ignore"):
            position, velocity = (columns[name] for name in pair)
            period = np.nansum(np.abs(np.diff(position))) / np.nansum(np.abs(velocity))
            units = [u for u in units if 0.1 < period / (step * FACTORS["time"][u]) < 10] or units
    if len(units) > 1 and (column, units[0]) != ("time", "s"):
        cause = f"'{column}' steps by {step:g}, which could be {units[0]} or {units[1]}."
        raise InputError(
            source.name,
            cause,
            f'Say which in your setup file:  [log.time]  unit = "{units[0]}"',
            code="ambiguous",
        )
    return units[0] if units else "s", len(units) > 1 and step > _SLOW_STEP
