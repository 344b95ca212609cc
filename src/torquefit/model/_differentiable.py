"""A model as functions that CasADi, JAX or PyTorch can differentiate."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.codegen import casadi_function, jax_function, trace
from torquefit.model._dynamics import Dynamics, Parts
from torquefit.model._forward import trace_refinement, trace_search
from torquefit.model._newton_euler import newton_euler
from torquefit.model._tick import SIGNALS, Tick


class Differentiable:
    """A model in another library's arithmetic. `Model.to_casadi`, `to_jax` and `to_torch` make one.

    With CasADi, `torque`, `acceleration` and `step` are each a `casadi.Function` of columns. With JAX and
    PyTorch they take arrays of shape (..., n). Each is built when it is first used.
    """

    def __init__(self, dynamics: Dynamics, parts: Parts, back_end: Callable[..., Any]) -> None:
        self._dynamics, self._parts, self._back_end = dynamics, parts, back_end
        self._signals = dict.fromkeys(SIGNALS, dynamics.drive.centre.shape)

    @cached_property
    def torque(self) -> Any:
        """(q, dq, ddq) → torque, as `Model.torque`: friction memory is at its steady value."""

        def steady(q: Floats, dq: Floats, ddq: Floats) -> dict[str, Floats]:
            channels = self._dynamics.drive.channels((q[None], dq[None], ddq[None]), None, {}, newton_euler)
            return {"torque": self._dynamics.physical(channels, self._parts, newton_euler)[0]}

        return self._back_end(trace(steady, self._signals))

    @cached_property
    def acceleration(self) -> Any:
        """(q, dq, torque) → ddq, as `Model.acceleration`. Where that raises an error, this gives NaN."""
        search = self._back_end(trace_search(self._dynamics, self._parts), differentiable=False)
        if self._back_end is jax_function:
            import jax

            return jax.jit(partial(_jax_root, self.torque, search))
        refine = self._back_end(trace_refinement(self._dynamics, self._parts))
        if self._back_end is casadi_function:
            import casadi

            given = [casadi.SX.sym(name, len(self._dynamics.drive.centre)) for name in refine.name_in()[:3]]
            ddq = refine(*given, search(*given))
            return casadi.Function("acceleration", given, [ddq], refine.name_in()[:3], ["ddq"])
        return lambda q, dq, torque: refine(q, dq, torque, search(q, dq, torque))

    @cached_property
    def step(self) -> Any:
        """(state, q, dq, ddq, dt) → (torque, next state), as a stream: with friction memory and lag.

        The first state is `state_size` zeros. Where a stream raises an error, the torque is NaN.
        """

        def step(state: Floats, q: Floats, dq: Floats, ddq: Floats, dt: Floats) -> dict[str, Floats]:
            result = self._tick(state, (q[None], dq[None], ddq[None]), dt, self._parts)
            return {"torque": np.where(result.refused, np.nan, result.physical[0]), "next": result.state}

        return self._back_end(trace(step, {"state": (self.state_size,), **self._signals, "dt": ()}))

    @property
    def state_size(self) -> int:
        """The length of `step`'s state."""
        return self._tick.size

    @cached_property
    def _tick(self) -> Tick:
        return Tick(self._dynamics)


def _jax_root(inverse_dynamics: Any, search: Any, q: Any, dq: Any, torque: Any) -> Any:
    """JAX differentiates a root by itself, and compiles that much sooner than the refinement."""
    import jax

    xp = jax.numpy

    def divided(slope: Callable[[Any], Any], right: Any) -> Any:
        matrix = jax.vmap(lambda unit: slope(xp.broadcast_to(unit, right.shape)), out_axes=-1)
        return xp.linalg.solve(matrix(xp.eye(right.shape[-1], dtype=right.dtype)), right[..., None])[..., 0]

    found, torque = search(q, dq, torque), xp.asarray(torque, float)
    return jax.lax.custom_root(lambda x: inverse_dynamics(q, dq, x) - torque, found, lambda _, x: x, divided)
