"""Joins a model's feed-forward to a PID controller, within limits."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.codegen import Compiled, trace
from torquefit.control._adapter import AdaptedFeed, Adapter
from torquefit.control._guard_rules import FULL_SWINGS, GUARD_SIGNALS, REASONS, STALE_PERIODS, GuardRules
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
        parts = Parts(gravity, friction, offsets)
        self._tick: Compiled | _AdaptedTick = (
            _AdaptedTick(rules, model, parts)
            if isinstance(model, Adapter)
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
        if isinstance(self._tick, Compiled):
            self._tick.arrays["state"][:] = 0.0
        else:
            self._tick.restart()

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


class _AdaptedTick:
    """The same rules, not compiled, since an adapter changes its model between the ticks."""

    def __init__(self, rules: GuardRules, adapter: Adapter, parts: Parts) -> None:
        own = adapter._parts
        parts = Parts(
            parts.gravity and own.gravity, parts.friction and own.friction, parts.offsets and own.offsets
        )
        self._rules, self._feed = rules, AdaptedFeed(adapter, parts)
        self.arrays: dict[str, Floats] = {name: np.zeros(shape) for name, shape in rules.inputs.items()}

    def run(self) -> None:
        with np.errstate(all="ignore"):  # The rules compute with bad values too, and then discard them.
            screened = self._rules.screen(self.arrays)
            physical, residual = self._feed.along(*(x[None] for x in screened[:4]))
            weight = self._feed.weight(screened.seen[None])
            self.arrays |= self._rules.command(self.arrays, screened, physical[0], residual[0], weight[0])
        if not np.isfinite(physical).all():
            self.restart()
        elif not np.isfinite(residual).all():
            self._feed.restart_network()

    def restart(self) -> None:
        self._feed.history.clear()


@cache
def _reasons(bits: int) -> tuple[str, ...]:
    return tuple(reason for k, reason in enumerate(REASONS) if bits >> k & 1)
