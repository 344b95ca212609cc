"""Joins a model's feed-forward to a PID controller, within limits."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.codegen import Compiled, trace
from torquefit.control._adapter import Adapter
from torquefit.control._adapter_rules import AdapterRules
from torquefit.control._guard_rules import FULL_SWINGS, GUARD_SIGNALS, REASONS, STALE_PERIODS, GuardRules
from torquefit.control._reader import Query
from torquefit.control._ticks import causal, one_row, per_joint, positive
from torquefit.model import Dynamics, Model, Parts, Tick, newton_euler


class Guarded(NamedTuple):
    torque: Floats  # (n,), always finite and within the limits
    reasons: tuple[str, ...]  # why the guard intervened; empty if it did not


class Guard:
    """τ = physical model + a bounded share of its network + PID. It is no certified safety function.

    Gains and limits are one number, or one per joint. Torques are in N·m, or N for a sliding joint.

    Args:
        model: A causal model; or an `Adapter`, whose current estimates are then fed forward.
        period: Seconds between the loop's steps.
        kp: Torque per unit of position error.
        kd: Torque per unit of velocity error.
        ki: Torque per unit of position error and second.
        torque_limit: By default, the description's effort limits.
        rate_limit: The torque's largest change per second. By default, 50 times the torque limit.
        learned_limit: The network's largest torque. By default, half the RMS torque in training.
        max_age: Seconds after which a measurement is stale. By default, five periods.
        gravity: False for a robot that adds gravity itself.
        friction: False for one that adds friction.
        offsets: False to leave out the sensors' offsets.

    Raises:
        InputError: If a setting is negative or not finite, or a joint has no torque limit.
    """

    def __init__(
        self,
        model: Model | Adapter,
        period: float,
        *,
        kp: ArrayLike,
        kd: ArrayLike,
        ki: ArrayLike = 0.0,
        torque_limit: ArrayLike | None = None,
        rate_limit: ArrayLike | None = None,
        learned_limit: ArrayLike | None = None,
        max_age: float | None = None,
        gravity: bool = True,
        friction: bool = True,
        offsets: bool = True,
    ) -> None:
        fitted = model._fitted if isinstance(model, Adapter) else causal(model, "Guard")
        self._rules = rules = GuardRules(fitted)
        self._count = len(fitted.arm.names)
        self._period = positive("Guard", "period", period)
        if torque_limit is None and not rules.effort.all():
            cause = f"The URDF gives '{fitted.arm.names[rules.effort.argmin()]}' no effort limit."
            raise InputError("Guard", cause, "Give torque_limit.", code="missing-limit")

        def chosen(
            name: str, given: ArrayLike | None, usual: ArrayLike = np.nan, zero: bool = True
        ) -> Floats:
            return per_joint("Guard", name, usual if given is None else given, self._count, zero)

        limit = chosen("torque_limit", torque_limit, rules.effort, zero=False)
        settings: dict[str, ArrayLike] = {
            **{name: chosen(name, gain) for name, gain in (("kp", kp), ("kd", kd), ("ki", ki))},
            "torque_limit": limit,
            "rate_limit": chosen("rate_limit", rate_limit, FULL_SWINGS * limit, zero=False),
            "learned_limit": chosen("learned_limit", learned_limit, rules.learned_limit),
            "period": self._period,
            "max_age": positive("Guard", "max_age", STALE_PERIODS * period if max_age is None else max_age),
        }
        self._adapter = model if isinstance(model, Adapter) else None
        own = self._adapter._parts if self._adapter else Parts()
        parts = Parts(gravity and own.gravity, friction and own.friction, offsets and own.offsets)
        self._tick = (
            _adapted(rules, self._adapter._rules, fitted.dynamics, parts)
            if self._adapter
            else _compiled(rules, fitted.dynamics, parts)
        )
        for name, value in settings.items():
            self._tick.arrays[name][...] = value
        self.step(*np.zeros((5, self._count)))  # Loads the kernels now, so that the first tick is not late.
        self.reset()

    def reset(self, torque: ArrayLike | None = None) -> None:
        """Forget the motion so far.

        Args:
            torque: The (n,) torque that was last commanded. Without it, the next is not limited in its rate.
        """
        memory = np.zeros_like(self._tick.arrays["memory"])
        if torque is not None:
            (last,) = one_row("Guard.reset", self._count, torque=torque)
            memory = self._rules.continued(memory, last[0])["memory"]
        self._tick.arrays["memory"][:] = memory
        for name in self._tick.arrays.keys() & {"state", "rubbing"}:
            self._tick.arrays[name][:] = 0.0

    def step(
        self,
        q_wanted: ArrayLike,
        dq_wanted: ArrayLike,
        ddq_wanted: ArrayLike,
        q: ArrayLike,
        dq: ArrayLike,
        dt: float | None = None,
        age: float = 0.0,
    ) -> Guarded:
        """Return this tick's torque, and the reasons for which the guard intervened.

        Args:
            q_wanted: The reference's positions in rad or m, of shape (n,).
            dq_wanted: Its velocities.
            ddq_wanted: Its accelerations.
            q: The measured positions.
            dq: The measured velocities.
            dt: Seconds since the last step. By default, the period.
            age: Seconds since `q` and `dq` were measured.

        Raises:
            InputError: If a signal has another shape. No value raises an error.
        """
        arrays, signals = self._tick.arrays, (q_wanted, dq_wanted, ddq_wanted, q, dq)
        for name, signal in zip(GUARD_SIGNALS, signals, strict=True):
            arrays[name][:] = one_row("Guard.step", self._count, False, **{name: signal})[0]
        arrays["dt"][()], arrays["age"][()] = self._period if dt is None else dt, age
        if self._adapter:
            self._adapter._share(arrays)
        self._tick.run()
        return Guarded(arrays["torque"].copy(), _reasons(int(arrays["reasons"])))


def _compiled(rules: GuardRules, dynamics: Dynamics, parts: Parts) -> Compiled:
    """The guard and the model's tick as one graph."""
    tick, rigid = Tick(dynamics), partial(newton_euler, dynamics.drive.arm.tree, dynamics.links)

    def step(state: Floats, **given: Floats) -> dict[str, Floats]:
        screened, still = rules.screen(given), np.zeros((1, tick.joints))
        model = tick(state, (screened.q[None], screened.dq[None], screened.ddq[None]), screened.dt, parts)
        weight = parts.gravity * rigid(screened.seen[None], still, still)
        command = rules.command(given, screened, model.physical[0], model.residual[0], weight[0])
        return command | {"state": model.state}

    return Compiled(trace(step, {"state": (tick.size,), **rules.inputs}))


def _adapted(rules: GuardRules, adapter: AdapterRules, dynamics: Dynamics, parts: Parts) -> Compiled:
    """Likewise, with an adapter's estimates as further inputs."""
    rigid = partial(newton_euler, dynamics.drive.arm.tree, dynamics.links)

    def step(**given: Floats) -> dict[str, Floats]:
        screened, still = rules.screen(given), np.zeros((1, len(given["q"])))
        reading, memory = adapter.reader(given, Query.planned(*screened[:4]), parts)
        torques = adapter.adapted(given, screened.dq, reading, parts)
        weight = parts.gravity * rigid(screened.seen[None], still, still)[0]
        weight = weight + adapter.payload_weight(given["values"], screened.seen)
        return rules.command(given, screened, *torques, weight) | memory

    return Compiled(trace(step, {**adapter.reader.inputs, **adapter.estimates, **rules.inputs}))


@cache
def _reasons(bits: int) -> tuple[str, ...]:
    return tuple(reason for k, reason in enumerate(REASONS) if bits >> k & 1)
