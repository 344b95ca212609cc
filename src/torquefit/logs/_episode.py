"""One recording of an arm."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from torquefit._arrays import Floats
from torquefit.errors import DataError, InputError, suggest

SIGNALS = ("position", "velocity", "torque")
_ROWS_PER_PART = 100_000

Columns = dict[str, Floats]


@dataclass(frozen=True, eq=False)
class Recording:
    """What a reader gives: columns named `time` and `<joint>_<signal>`, in SI units.

    They come in parts that are loaded on demand, so that a fit never holds a long log whole.
    """

    name: str
    path: Path | None
    digest: str  # SHA-256 of the source
    columns: tuple[str, ...]
    parts: tuple[Callable[[Sequence[str]], Columns], ...]

    @cached_property
    def joints(self) -> tuple[str, ...]:
        split = (column.rpartition("_") for column in self.columns)
        return tuple(dict.fromkeys(joint for joint, _, signal in split if joint and signal in SIGNALS))

    def has(self, signal: str, joints: Sequence[str]) -> bool:
        return all(f"{joint}_{signal}" in self.columns for joint in joints)

    def require(self, signal: str, joints: Sequence[str]) -> None:
        for joint in joints:
            if not self.has(signal, [joint]):
                column = f"{joint}_{signal}"
                others = [c for c in self.columns if c != "time" and c.rpartition("_")[2] not in SIGNALS]
                mend = f"Add it, or rename the column that holds this joint's {signal}."
                hint = suggest(column, others) if others else ""
                mend += f" {hint}" if hint.startswith("Did") else ""
                raise InputError(self.name, f"It has no column '{column}'.", mend)

    def load(self, joints: Sequence[str], signals: Sequence[str], part: int | None = None) -> Columns:
        """`time`, and a (rows, joints) array per signal, of one part or else of all."""
        for signal in signals:
            self.require(signal, joints)
        wanted = ["time", *(f"{joint}_{signal}" for signal in signals for joint in joints)]

        def stacked(columns: Columns) -> Columns:
            tables = {s: np.column_stack([columns[f"{j}_{s}"] for j in joints]) for s in signals}
            return {"time": columns["time"], **tables}

        if part is not None:
            return stacked(self.parts[part](wanted))
        parts = [stacked(load(wanted)) for load in self.parts]
        return {key: np.concatenate([part.pop(key) for part in parts]) for key in ["time", *signals]}


class Episode:
    """One recording, in SI units. `torquefit.read` makes these from files.

    Build one from arrays with `time` of shape (rows,), and signals of shape (rows, joints).
    """

    def __init__(
        self,
        joints: Sequence[str],
        time: ArrayLike,
        position: ArrayLike,
        *,
        velocity: ArrayLike | None = None,
        torque: ArrayLike | None = None,
        name: str = "episode",
    ) -> None:
        if isinstance(joints, str) or not len(joints) or len(set(joints)) < len(joints):
            raise InputError(name, "Its joints are missing or repeated.", "Give a list of distinct names.")
        times = np.array(time, dtype=float)
        if times.ndim != 1 or not len(times):
            raise InputError(name, f"Its time has shape {times.shape}.", "Give one time per row.")
        columns = {"time": times}
        for signal, values in zip(SIGNALS, (position, velocity, torque), strict=True):
            if values is not None:
                table = np.array(values, dtype=float)
                if table.shape != (len(times), len(joints)):
                    mend = f"Give a row per time and a column per joint: {(len(times), len(joints))}."
                    raise InputError(name, f"Its {signal} has shape {table.shape}.", mend)
                columns |= {f"{joint}_{signal}": table[:, k] for k, joint in enumerate(joints)}
        digest = hashlib.sha256()
        for column, numbers in columns.items():
            if len(bad := np.flatnonzero(~np.isfinite(numbers))):
                raise not_finite(f"{name}, row {bad[0]}", column, str(numbers[bad[0]]))
            digest.update(numbers.tobytes())
        count = -(-len(times) // _ROWS_PER_PART)
        parts = tuple(partial(_share, columns, k, count) for k in range(count))
        self._recording = Recording(name, None, digest.hexdigest(), tuple(columns), parts)

    @classmethod
    def _of(cls, recording: Recording) -> "Episode":
        episode = cls.__new__(cls)
        episode._recording = recording
        return episode

    @property
    def name(self) -> str:
        return self._recording.name

    @property
    def joints(self) -> tuple[str, ...]:
        return self._recording.joints

    @cached_property
    def time(self) -> Floats:
        """(rows,), in seconds. Like the signals, it is read-only."""
        return _read_only(self._recording.load([], [])["time"])

    @cached_property
    def position(self) -> Floats:
        """(rows, joints), in rad or m."""
        return self._signal("position")

    @cached_property
    def velocity(self) -> Floats | None:
        """(rows, joints), or None unless every joint's was logged."""
        return self._signal("velocity") if self._recording.has("velocity", self.joints) else None

    @cached_property
    def torque(self) -> Floats | None:
        """(rows, joints) in N·m or N, or None unless every joint's was logged."""
        return self._signal("torque") if self._recording.has("torque", self.joints) else None

    def _signal(self, signal: str) -> Floats:
        return _read_only(self._recording.load(self.joints, [signal])[signal])

    def __repr__(self) -> str:
        return f"Episode({self.name!r}, joints={self.joints!r})"


Episodes = Episode | Sequence[Episode]


def recordings(episodes: Episodes) -> Iterator[Recording]:
    listed = [episodes] if isinstance(episodes, Episode | str | Path) else list(episodes)
    if not listed:
        raise InputError("episodes", "There are none.", "Give at least one.")
    for episode in listed:
        if not isinstance(episode, Episode):
            cause = f"A {type(episode).__name__} is not an episode."
            raise InputError("episodes", cause, "Read logs with torquefit.read(path) first.")
        yield episode._recording


def only_recording(episode: Episodes) -> Recording:
    first, *others = recordings(episode)
    if others:
        cause = f"It is one of {len(others) + 1} episodes, and a prediction is of one."
        raise InputError(first.name, cause, "Give one log at a time.")
    return first


def not_finite(place: str, column: str, shown: str) -> DataError:
    mend = "Remove that row; the gap that it leaves is handled."
    return DataError(place, f"'{column}' is {shown}, not a finite number.", mend)


def _share(columns: Columns, part: int, parts: int, wanted: Sequence[str]) -> Columns:
    return {name: np.array_split(columns[name], parts)[part] for name in wanted}


def _read_only(array: Floats) -> Floats:
    """An edit in place would not reach a fit, so it is refused."""
    array.flags.writeable = False
    return array
