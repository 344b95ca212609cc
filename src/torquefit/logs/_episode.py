"""One recording of an arm, as users hold it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.logs._recording import Recording
from torquefit.logs._source import Source

_SIGNALS = ("position", "velocity", "torque", "command")


class Episode:
    """One recording of an arm, in SI units and without its bad rows.

    `torquefit.read` makes these from files. One that is built from arrays counts as a log too, so the
    `[log]` keys of a robot's setup apply to it.

    Args:
        joints: The joints' distinct names.
        time: Times in s, of shape (rows,).
        position: Positions in rad or m, of shape (rows, joints).
        velocity: Velocities in rad/s or m/s, of the same shape.
        torque: Torques in N·m or N, of the same shape.
        command: The positions that were asked for, of the same shape.
        name: What messages and reports call it.

    Raises:
        InputError: If the joints repeat, or an array has another shape.
    """

    def __init__(
        self,
        joints: Sequence[str],
        time: ArrayLike,
        position: ArrayLike,
        velocity: ArrayLike | None = None,
        torque: ArrayLike | None = None,
        *,
        command: ArrayLike | None = None,
        name: str = "episode",
    ) -> None:
        if isinstance(joints, str) or not len(joints) or len(set(joints)) < len(joints):
            raise InputError(
                name,
                "Its joints are missing or repeated.",
                "Give a list of distinct names.",
                code="bad-argument",
            )
        times = np.array(time, dtype=float)
        if times.ndim != 1 or not len(times):
            raise InputError(
                name, f"Its time has shape {times.shape}.", "Give one time per row.", code="bad-shape"
            )
        columns = {"time": times}
        for signal, values in zip(_SIGNALS, (position, velocity, torque, command), strict=True):
            if values is not None:
                table = np.array(values, dtype=float)
                if table.shape != (len(times), len(joints)):
                    mend = f"Give a row per time and a column per joint: {(len(times), len(joints))}."
                    raise InputError(name, f"Its {signal} has shape {table.shape}.", mend, code="bad-shape")
                columns |= {f"{joint}_{signal}": table[:, k] for k, joint in enumerate(joints)}
        self._recording = Recording(Source.of(name, "arrays", (), columns, seconds=("time",)))

    @classmethod
    def _of(cls, recording: Recording) -> "Episode":
        episode = cls.__new__(cls)
        episode._recording = recording
        return episode

    @property
    def name(self) -> str:
        """What messages call it: its path, or the name that it was built with."""
        return self._recording.name

    @property
    def joints(self) -> tuple[str, ...]:
        """The joints' names, in the order of the signals' columns."""
        return self._recording.joints

    @property
    def time(self) -> Floats:
        """(rows,), in seconds. Like the signals, it is read-only."""
        return self._arrays["time"]

    @property
    def position(self) -> Floats:
        """(rows, joints), in rad or m."""
        return self._arrays["position"]

    @property
    def velocity(self) -> Floats | None:
        """(rows, joints), or None unless every joint's was logged."""
        return self._arrays.get("velocity")

    @property
    def torque(self) -> Floats | None:
        """(rows, joints) in N·m or N, or None unless every joint's was logged."""
        return self._arrays.get("torque")

    @property
    def command(self) -> Floats | None:
        """(rows, joints), the positions that were asked for, or None unless every joint's was logged."""
        return self._arrays.get("command")

    @cached_property
    def _arrays(self) -> dict[str, Floats]:
        signals = [s for s in _SIGNALS if self._recording.has(s, self.joints)]
        arrays = self._recording.load(self.joints, signals)
        for array in arrays.values():
            array.flags.writeable = False  # An edit in place would not reach a fit.
        return arrays

    def __reduce__(self) -> tuple[Any, ...]:
        """The rows go along, so that the copy needs no file."""
        return Episode._of, (replace(self._recording, source=self._recording.source.loaded()),)

    def __repr__(self) -> str:
        return f"Episode({self.name!r})"
