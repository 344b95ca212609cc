"""A model evaluated one control tick at a time."""

import math

import numpy as np
from numpy.typing import ArrayLike

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.base.progress import notify
from torquefit.model._dynamics import Dynamics, History, Parts
from torquefit.model._graph import trace_tick
from torquefit.model._program import Program

_TICKS_TO_CHECK = 100


class Stream:
    """Causal prediction that keeps the model's memory. Make one with `Model.stream`."""

    def __init__(self, dynamics: Dynamics, parts: Parts, period: float, assumed: bool) -> None:
        self._arm, self._look_ahead, self._period = dynamics.drive.arm, dynamics.look_ahead, period
        self._ticks = (_CompiledTicks if dynamics.network else _Ticks)(dynamics, parts)
        self._watch = _PeriodWatch(period) if assumed else None
        # Loads the kernels now, so that the first tick is not late.
        self._ticks.step(period, *np.zeros((6 if self._look_ahead else 3, 1, len(self._arm.names))))
        self.reset()

    def step(
        self,
        q: ArrayLike,
        dq: ArrayLike,
        ddq: ArrayLike,
        dt: float | None = None,
        *,
        ahead: tuple[ArrayLike, ArrayLike, ArrayLike] | None = None,
    ) -> Floats:
        """The (n,) torque for this state, `dt` seconds after the last (by default, one period).

        A model that looks ahead also needs `ahead`: the q, dq and ddq that are planned for
        `Model.look_ahead` seconds later. A state that is not finite is refused, and leaves the memory
        as it was.
        """
        states = self._checked(q, dq, ddq)
        if self._look_ahead:
            if ahead is None or len(ahead) != 3:
                cause = f"The model's network looks {self._look_ahead:.3g} s ahead."
                mend = "Give the state planned for then as ahead=(q, dq, ddq), or fit a causal network."
                raise InputError("Stream.step", cause, mend)
            states += self._checked(*ahead)
        if dt is not None and not dt >= 0:
            raise InputError("Stream.step", f"dt is {dt}.", "Give the seconds since the last step.")
        if dt is None and self._watch and self._watch.finished(states[0][0], states[1][0]):
            self._watch = None
        return self._ticks.step(self._period if dt is None else dt, *states)

    def reset(self) -> None:
        """Forgets the motion so far."""
        self._ticks.reset()

    def _checked(self, q: ArrayLike, dq: ArrayLike, ddq: ArrayLike) -> tuple[Floats, ...]:
        shape, states = self._arm.flat_states(q, dq, ddq)
        if len(shape) != 1:
            mend = "Give one state a step, or use Model.predict."
            raise InputError("Stream.step", f"The state has shape {shape}.", mend)
        if not np.isfinite(states).all():
            raise InputError("Stream.step", "The state is not finite.", "Skip this tick, or stop the arm.")
        return states


class _Ticks:
    def __init__(self, dynamics: Dynamics, parts: Parts) -> None:
        self._dynamics, self._parts = dynamics, parts
        self._history: History = {}

    def step(self, dt: float, *states: Floats) -> Floats:
        q, dq, ddq = states
        return self._dynamics.torque((q, dq, ddq), self._parts, np.array([dt], dtype=float), self._history)[0]

    def reset(self) -> None:
        self._history = {}


class _CompiledTicks:
    """With a network, a tick of NumPy calls would take most of a fast control loop's period."""

    def __init__(self, dynamics: Dynamics, parts: Parts) -> None:
        self._program = Program(trace_tick(dynamics, parts)[0])

    def step(self, dt: float, *states: Floats) -> Floats:
        inputs, outputs = self._program.inputs, self._program.outputs
        inputs[1][:] = dt
        for place, value in zip(inputs[2:], states, strict=True):
            place[:] = value
        self._program.run()
        inputs[0][:] = outputs[-1]
        return outputs[0][0].copy()

    def reset(self) -> None:
        self._program.inputs[0][:] = 0.0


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
            mend = "Call model.stream(period=...)."
            notify([f"Stream.step: {cause}, so what depends on time is wrong. {mend}"])
        return True
