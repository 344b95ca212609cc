"""A wrist force sensor's readings in a log."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.errors import DataError, InputError, suggest
from torquefit.base.progress import notify
from torquefit.control._tool import Tool
from torquefit.logs import Recording, interpolate
from torquefit.robot import Arm

_COMPONENT = re.compile(r"(.*?)[\W_]*(?:(f|force|t|torque|m|moment)[\W_]*([xyz])|\[([0-5])\])", re.IGNORECASE)
_LONGEST_HOLE = 0.25  # s


@dataclass(frozen=True, eq=False)
class Wrench:
    """A force sensor's readings over time, and the link at which it measures."""

    place: str
    sensor: Tool
    time: Floats
    values: Floats  # (rows, 6): force, then moment, on the sensor's link along its axes

    def torque(self, time: Floats, q: Floats) -> Floats:
        """Return the (rows, n) joint torques of the wrench, at (rows,) times in s and (rows, n) poses."""
        after = np.searchsorted(self.time, time).clip(1, len(self.time) - 1)
        apart = np.minimum(np.abs(self.time[after] - time), np.abs(self.time[after - 1] - time))
        if apart.max() > _LONGEST_HOLE:
            cause = f"It has no reading near {time[apart.argmax()]:.2f} s."
            raise DataError(
                self.place, cause, "Cut the log to where the sensor ran, or give --wrench none.", code="gap"
            )
        return self.sensor.torque_of(q, interpolate(time, self.time, self.values))


def find_wrench(log: Recording, arm: Arm, name: str | None, link: str | None) -> Wrench | None:
    """Return a log's force sensor, or None if it has none.

    Args:
        log: The log to search.
        arm: The arm whose link carries the sensor.
        name: A topic, six columns' prefix, or "none". By default, the one sensor whose frame is a link.
        link: The link in whose frame it measures, if the log does not say.

    Raises:
        InputError: If the named sensor is missing, or it is unclear which signals or which frame to take.
        DataError: If the sensor has no readings, or its clock steps back.
    """
    if name == "none":
        return None
    place = log.source.name
    streams = {key: six for key, x in log.source.streams.items() for six in _sixes(x).values()}
    tables = _sixes(log.others)
    frames = {key: log.source.facts.get(f"frame:{key}", "").lstrip("/") for key in (*streams, *tables)}
    # Six numbered columns may be anything, such as a pose.
    likely = [
        key
        for key, six in (streams | tables).items()
        if "[" not in six[0] or re.search("wrench|force", key, re.I)
    ]
    if name is None:
        placed = [
            key for key in likely if link or (frames[key] in arm.frames and arm.frames[frames[key]].body >= 0)
        ]
        if not likely and not link:
            return None
        if not likely:
            cause = "No force sensor was found in it."
            raise InputError(place, cause, "Name it with --wrench.", code="missing-signal")
        if len(placed) != 1:
            cause = f"{', '.join(likely)} may be a force sensor, and a push would pass for a payload."
            mend = "Give --wrench NAME and --sensor LINK to take it out of the torque, or --wrench none."
            raise InputError(place, cause, mend, code="ambiguous")
        (name,) = placed
    elif name not in frames:
        mend = (
            suggest(name, frames)
            if frames
            else "Log them as NAME_fx, NAME_fy, … NAME_tz, or as NAME[0] to NAME[5]."
        )
        raise InputError(
            place, f"It has no six signals of force and moment named '{name}'.", mend, code="missing-signal"
        )
    if not (link or frames[name]):
        raise InputError(
            place,
            f"It does not say in which frame '{name}' is.",
            "Name that link with --sensor.",
            code="ambiguous",
        )
    sensor = Tool(arm, link or frames[name], "sensor")
    if name in streams:
        time, values = (
            log.source.streams[name]["time"],
            [log.source.streams[name][key] for key in streams[name]],
        )
    else:
        rows, raw = log.load(arm.names, ["position"]), log.source.load(tables[name])
        time, values = (
            rows["time"],
            [raw.columns[key][np.searchsorted(raw.numbers, rows["numbers"])] for key in tables[name]],
        )
    table = np.column_stack([time, *values])
    table = table[np.isfinite(table).all(axis=1)]
    if (np.diff(table[:, 0]) < -_LONGEST_HOLE).any():
        raise DataError(
            place,
            f"The clock of '{name}' steps back.",
            "Split the log there, or give --wrench none.",
            code="time-order",
        )
    table = table[np.unique(table[:, 0], return_index=True)[1]]
    if len(table) < 2:
        raise DataError(place, f"'{name}' holds no readings.", "Give --wrench none.", code="missing-signal")
    notify(
        [f"{log.name}: The force and moment in '{name}', at '{sensor.name}', are taken out of the torque."]
    )
    return Wrench(f"{place}, {name}", sensor, table[:, 0], table[:, 1:])


def _sixes(columns: Iterable[str]) -> dict[str, list[str]]:
    """By the start of their names: sets of columns that could be a force and a moment, in that order."""
    found: dict[str, dict[int, str]] = {}
    for column in columns:
        if match := _COMPONENT.fullmatch(column):
            start, kind, axis, number = match.groups()
            place = int(number) if number else "xyz".index(axis.lower()) + 3 * (kind[0] not in "fF")
            found.setdefault(start or "wrench", {})[place] = column
    return {start: [own[k] for k in range(6)] for start, own in found.items() if len(own) == 6}
