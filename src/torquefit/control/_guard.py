"""Joins a model's feed-forward to a PID controller, within limits. The C export has the same rules."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.control._adapter import AdaptedFeed, Adapter
from torquefit.control._feed import Feed
from torquefit.control._ticks import ABSURD, causal, one_row, per_joint, positive
from torquefit.model import Fitted, Model, Parts

REASONS = (
    *("bad-reference", "bad-measurement", "stale", "bad-clock"),
    *("bad-network", "learned-limit", "out-of-range", "torque-limit", "rate-limit"),
)
FADE_OUT, FADE_IN = 0.1, 1.0  # seconds over which the network's share is taken away, and given back
STALE_PERIODS = 5
_FULL_SWINGS = 50.0  # a second, from zero to the torque limit
_LEARNED_SHARE = 0.5  # of a joint's RMS torque in training
RANGE_MARGIN = 0.1  # of the training range; this far beyond it, the network counts for nothing


@dataclass(frozen=True, eq=False)
class Bounds:
    """What a model itself says of a guard's limits. Each is (n,)."""

    torque_limit: Floats  # zero where the URDF gives none
    rate_limit: Floats
    learned_limit: Floats
    middle: Floats  # of the training motion
    reach: Floats  # from there
    top_speed: Floats
    endless: Floats  # one for a joint whose angle may wrap

    @classmethod
    def of(cls, fitted: Fitted) -> "Bounds":
        effort, results = np.array([joint.effort for joint in fitted.arm.joints]).clip(0), fitted.results
        lowest, highest, speed = np.array([(x.lowest, x.highest, x.top_speed) for x in results.coverage]).T
        learned = _LEARNED_SHARE * np.array(results.validation.torque)
        endless = np.array([joint.kind == "continuous" for joint in fitted.arm.joints])
        reach = np.where(endless, ABSURD, np.maximum((highest - lowest) / 2, 0.05))
        return cls(
            effort,
            _FULL_SWINGS * effort,
            learned,
            (lowest + highest) / 2,
            reach,
            np.maximum(speed, 0.05),
            endless * 1.0,
        )


class Guarded(NamedTuple):
    torque: Floats  # (n,), always finite and within the limits
    reasons: tuple[str, ...]  # why the guard intervened; empty if it did not


class Guard:
    """τ = physical model + a bounded share of its network + PID. It is no certified safety function.

    Gains and limits are one number or one per joint. Given an `Adapter`, it feeds forward as that does.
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
        self._adapter = model if isinstance(model, Adapter) else None
        self._fitted = fitted = model._fitted if isinstance(model, Adapter) else causal(model, "Guard")
        self._parts, self._count = Parts(gravity, friction, offsets), len(fitted.arm.names)
        if self._adapter:
            own = self._adapter._parts
            self._parts = Parts(gravity and own.gravity, friction and own.friction, offsets and own.offsets)
        self._period = positive("Guard", "period", period)
        self._max_age = STALE_PERIODS * period if max_age is None else positive("Guard", "max_age", max_age)
        self._kp, self._kd, self._ki = (
            per_joint("Guard", name, x, self._count, zero=True)
            for name, x in (("kp", kp), ("kd", kd), ("ki", ki))
        )
        bounds = Bounds.of(fitted)
        if torque_limit is None and not bounds.torque_limit.all():
            cause = f"The URDF gives '{fitted.arm.names[bounds.torque_limit.argmin()]}' no effort limit."
            raise InputError("Guard", cause, "Give torque_limit.")

        def chosen(name: str, given: ArrayLike | None, usual: Floats, zero: bool = False) -> Floats:
            return usual if given is None else per_joint("Guard", name, given, self._count, zero)

        limit = chosen("torque_limit", torque_limit, bounds.torque_limit)
        self._bounds = replace(
            bounds,
            torque_limit=limit,
            rate_limit=chosen("rate_limit", rate_limit, _FULL_SWINGS * limit),
            learned_limit=chosen("learned_limit", learned_limit, bounds.learned_limit, zero=True),
        )
        self.reset()
        self.step(*np.zeros((5, self._count)))  # Loads the kernels now, so that the first tick is not late.
        self.reset()

    def reset(self) -> None:
        """Forgets the motion so far. The next torque is not limited in its rate."""
        self._feed = (
            AdaptedFeed(self._adapter, self._parts)
            if self._adapter
            else Feed(self._fitted.dynamics, self._parts)
        )
        self._integral, self._learned = np.zeros((2, self._count))
        self._trust = self._barred = 0.0
        self._last_wanted: Floats | None = None
        self._last_seen: Floats | None = None
        self._last_torque: Floats | None = None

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
        """The torque for this tick. `age` is the seconds since `q` and `dq` were measured."""
        signals = {"q_wanted": q_wanted, "dq_wanted": dq_wanted, "ddq_wanted": ddq_wanted, "q": q, "dq": dq}
        rows = np.concatenate(one_row("Guard.step", self._count, finite=False, **signals))
        wanted, seen = rows[:3], rows[3:]
        reasons = set()
        if not abs(age) <= self._max_age:
            reasons.add("stale")
        if not (np.abs(seen) < ABSURD).all():
            reasons.add("bad-measurement")
        blind = bool(reasons)
        dt = self._period if dt is None else dt
        if not 0 < dt <= max(self._max_age, self._period):
            # A late tick must not be allowed a large step, and its measurement is still good.
            reasons.add("bad-clock")
            dt = self._period
        if not blind:
            self._last_seen = seen[0]
        if (np.abs(wanted) < ABSURD).all():
            self._last_wanted = wanted[0]
        else:
            reasons.add("bad-reference")
            self._last_wanted = self._last_seen if self._last_wanted is None else self._last_wanted
            wanted = np.zeros_like(wanted)
            wanted[0] = 0.0 if self._last_wanted is None else self._last_wanted

        physical, learned = (
            x[0] for x in self._feed.along(wanted[:1], wanted[1:2], wanted[2:], np.array([dt]))
        )
        learned = self._share(learned, wanted, dt, reasons)
        if not np.isfinite(physical).all():
            reasons.add("bad-reference")
            self._feed.history.clear()
        if blind or not np.isfinite(physical).all():
            return self._limited(self._holding(), dt, reasons)
        error = wanted[0] - seen[0]
        error -= self._bounds.endless * math.tau * np.floor(error / math.tau + 0.5)
        integral = np.clip(
            self._integral + self._ki * error * dt, -self._bounds.torque_limit, self._bounds.torque_limit
        )
        asked = physical + learned + self._kp * error + self._kd * (wanted[1] - seen[1]) + integral
        result = self._limited(asked, dt, reasons)
        # The integral does not wind up against a limit.
        self._integral = np.where((asked - result.torque) * error > 0, self._integral, integral)
        return result

    def _share(self, learned: Floats, wanted: Floats, dt: float, reasons: set[str]) -> Floats:
        bounds = self._bounds
        if not self._fitted.dynamics.network:
            return learned
        shares = np.abs(wanted[0] - bounds.middle) / bounds.reach, np.abs(wanted[1]) / bounds.top_speed
        deserved = float(np.clip(1 - (np.max(shares) - 1) / RANGE_MARGIN, 0, 1))
        if deserved < 1:
            reasons.add("out-of-range")
        if not np.isfinite(learned).all():
            self._feed.restart_network()
            # A restarted network is finite for a while, even if it is broken for good.
            self._barred = FADE_IN
        if self._barred > 0:
            reasons.add("bad-network")
            self._barred, deserved = self._barred - dt, 0.0
        else:
            self._learned = np.clip(learned, -bounds.learned_limit, bounds.learned_limit)
            if (self._learned != learned).any():
                reasons.add("learned-limit")
                deserved = 0.0
        self._trust += min(max(deserved - self._trust, -dt / FADE_OUT), dt / FADE_IN)
        return self._trust * self._learned

    def _holding(self) -> Floats:
        """With no measurement there is no feedback: only the arm's weight, where it was last seen."""
        if self._last_seen is None:
            return np.zeros(self._count)
        return self._feed.weight(self._last_seen[None])[0]

    def _limited(self, asked: Floats, dt: float, reasons: set[str]) -> Guarded:
        bounded = torque = np.clip(asked, -self._bounds.torque_limit, self._bounds.torque_limit)
        if (bounded != asked).any():
            reasons.add("torque-limit")
        if self._last_torque is not None:
            step = self._bounds.rate_limit * dt
            torque = np.clip(bounded, self._last_torque - step, self._last_torque + step)
            if (torque != bounded).any():
                reasons.add("rate-limit")
        self._last_torque = torque
        return Guarded(torque.copy(), tuple(reason for reason in REASONS if reason in reasons))
