"""A model evaluated one control tick at a time."""

import math

import numpy as np
from numpy.typing import ArrayLike

from torquefit._arrays import Floats
from torquefit._progress import notify
from torquefit.errors import InputError
from torquefit.model._dynamics import Dynamics, History, Parts

_TICKS_TO_CHECK = 100


class Stream:
    """Causal prediction that keeps the friction's memory. Make one with `Model.stream`."""

    def __init__(self, dynamics: Dynamics, parts: Parts, period: float, assumed: bool) -> None:
        self._dynamics, self._parts, self._period = dynamics, parts, period
        self._history: History = {}
        self._watch = _PeriodWatch(period) if assumed else None

    def step(self, q: ArrayLike, dq: ArrayLike, ddq: ArrayLike, dt: float | None = None) -> Floats:
        """The (n,) torque for this state, `dt` seconds after the last (by default, one period).

        A state that is not finite is refused, and leaves the memory as it was.
        """
        shape, states = self._dynamics.drive.arm.flat_states(q, dq, ddq)
        if len(shape) != 1:
            mend = "Give one state a step, or use Model.predict."
            raise InputError("Stream.step", f"The state has shape {shape}.", mend)
        if not np.isfinite(states).all():
            raise InputError("Stream.step", "The state is not finite.", "Skip this tick, or stop the arm.")
        if dt is not None and not dt >= 0:
            raise InputError("Stream.step", f"dt is {dt}.", "Give the seconds since the last step.")
        if dt is None and self._watch and self._watch.finished(states[0][0], states[1][0]):
            self._watch = None
        elapsed = np.array([self._period if dt is None else dt], dtype=float)
        return self._dynamics.torque(states, self._parts, elapsed, self._history)[0]

    def reset(self) -> None:
        """Forgets the motion so far."""
        self._history = {}


class _PeriodWatch:
    """Says so if the first moving ticks do not come at the period that was assumed."""

    def __init__(self, period: float) -> None:
        self.period = period
        self.previous: Floats = np.empty(0)
        self.seen: list[float] = []

    def finished(self, q: Floats, dq: Floats) -> bool:
        if len(self.previous) and dq @ dq > 0.01:
            self.seen.append(float((q - self.previous) @ dq / (dq @ dq)))
        self.previous = q.copy()
        if len(self.seen) < _TICKS_TO_CHECK:
            return False
        period = float(np.median(self.seen))
        if not math.isclose(period, self.period, rel_tol=0.3):
            cause = f"The states come about {period:.2g} s apart, not {self.period:.2g} s as in training"
            notify([f"Stream.step: {cause}, so the lag term is off. Call model.stream(period=...)."])
        return True
