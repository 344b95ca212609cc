"""A model evaluated one control tick at a time."""

import copy
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from torquefit.base.arrays import Floats
from torquefit.base.errors import DataError, InputError, TorquefitError
from torquefit.codegen import Compiled
from torquefit.model._dynamics import Dynamics, Parts
from torquefit.model._tick import ABSURD, PLANNED, SIGNALS, plausible, trace_tick

_PLACE = "Stream.step"


class Stream:
    """Causal prediction that keeps the model's memory, in machine code. Make one with `Model.stream`."""

    def __init__(self, dynamics: Dynamics, parts: Parts, period: float | None) -> None:
        self._arm, self._look_ahead = dynamics.drive.arm, dynamics.look_ahead
        self._count = len(self._arm.names)
        # Any period gives the same torques if nothing in the model depends on time.
        self._period = period or (None if dynamics.depends_on_time else 1.0)
        self._tick = copy.copy(_compiled(dynamics, parts))

    def step(
        self,
        q: ArrayLike,
        dq: ArrayLike,
        ddq: ArrayLike,
        dt: float | None = None,
        *,
        ahead: tuple[ArrayLike, ArrayLike, ArrayLike] | None = None,
    ) -> Floats:
        """Return the torque for one state, and advance the model's memory.

        Args:
            q: Positions in rad or m, of shape (n,). An angle may wrap.
            dq: Velocities.
            ddq: Accelerations.
            dt: Seconds since the last step. By default, the stream's period.
            ahead: For a model that looks ahead, the q, dq and ddq that are planned for `Model.look_ahead`
                seconds later.

        Returns:
            Torques in N·m or N, of shape (n,).

        Raises:
            InputError: If a value is NaN or beyond ±1e6, if `dt` is negative, or if the model depends on
                time and neither `dt` nor a period was given. The memory stays as it was.
            DataError: If the model gives no finite torque. Its memory starts afresh.
        """
        arrays = self._tick.arrays
        if dt is None and (dt := self._period) is None:
            mend = "Give the loop's period, as in model.stream(0.001), or dt with each step."
            raise InputError(_PLACE, "This model's torque depends on time.", mend, code="missing-period")
        try:
            # Checking costs more than the tick, so only a state that does not fit as it is gets checked.
            arrays["q"][:], arrays["dq"][:], arrays["ddq"][:] = q, dq, ddq
            fits = len(q) == len(dq) == len(ddq) == self._count  # type: ignore[arg-type]
        except (TypeError, ValueError):
            fits = False
        if not fits:
            self._enter(SIGNALS, q, dq, ddq)
        if self._look_ahead:
            if ahead is None or len(ahead) != 3:
                cause = f"The model's network looks {self._look_ahead:.3g} s ahead."
                mend = "Give the state planned for then as ahead=(q, dq, ddq), or fit a causal network."
                raise InputError(_PLACE, cause, mend, code="missing-signal")
            self._enter(PLANNED, *ahead)
        arrays["dt"][()] = dt
        self._tick.run()
        if arrays["refused"]:
            raise self._refusal()
        return arrays["torque"].copy()

    @property
    def uncertainty(self) -> Floats:
        """The half-widths of the 90% band round the last step's torques, of shape (n,)."""
        arrays = self._tick.arrays
        return np.full(self._count, ABSURD) if arrays["refused"] else arrays["uncertainty"].copy()

    def reset(self) -> None:
        """Forget the motion so far."""
        self._tick.arrays["state"][:] = 0.0

    def _enter(self, names: tuple[str, ...], q: ArrayLike, dq: ArrayLike, ddq: ArrayLike) -> None:
        shape, states = self._arm.flat_states(q, dq, ddq)
        if len(shape) != 1:
            mend = "Give one state a step, or use Model.predict."
            raise InputError(_PLACE, f"The state has shape {shape}.", mend, code="bad-shape")
        for name, values in zip(names, states, strict=True):
            self._tick.arrays[name][:] = values

    def _refusal(self) -> TorquefitError:
        arrays, mend = self._tick.arrays, "Skip this tick, or stop the arm."
        if not arrays["dt"] >= 0:
            mend = "Give the seconds since the last step."
            return InputError(_PLACE, f"dt is {arrays['dt']}.", mend, code="bad-argument")
        for name in (*SIGNALS, *PLANNED):
            if name in arrays and not plausible(arrays[name]):
                joint = int(np.argmin(np.abs(arrays[name]) < ABSURD))
                value = f"{name} of {self._arm.names[joint]} is {arrays[name][joint]:g}"
                return InputError(_PLACE, f"{value}: not finite, or absurdly large.", mend, code="not-finite")
        return DataError(_PLACE, "The model gives no finite torque for this state.", mend, code="not-finite")


@lru_cache(maxsize=8)
def _compiled(dynamics: Dynamics, parts: Parts) -> Compiled:
    return Compiled(trace_tick(dynamics, parts))
