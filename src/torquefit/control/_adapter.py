"""Follows a changing payload and friction while the arm runs."""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from torquefit.base.arrays import Flags, Floats
from torquefit.control._changes import PAYLOAD, Changes
from torquefit.control._feed import Feed
from torquefit.control._last_layer import LastLayer
from torquefit.control._ticks import LowPass, SpikeFilter, causal, elapsed, one_row, positive
from torquefit.control._tool import Tool
from torquefit.control._tracker import Tracker
from torquefit.identify import INDEPENDENT_PER_CYCLE, MOVING
from torquefit.model import History, Model, Parts

_UPDATES_PER_CYCLE = 8
_MOVES = 3 * MOVING  # above the noise of a velocity at rest
_SURPRISE = 4.0  # standard deviations along the payload's mass, which say that it changed at once
_WILD_STATE = (0.5, 2.0, 300.0)  # a jump in q, dq or ddq that no arm makes within a tick
_WILD_TORQUE = 5.0  # times a joint's RMS
_NOISE_MEMORY = 3.0  # seconds of motion


class Adapter:
    """A model that follows its arm. Call `update` with each tick's measurements, and `step` for feed-forward.

    It forgets over `memory` seconds of motion, and at once when the payload jumps. At rest it learns and
    forgets nothing. The payload hangs on the link `tool`, and a force sensor measures at the link `sensor`.
    """

    def __init__(
        self,
        model: Model,
        period: float,
        *,
        memory: float = 20.0,
        tool: str | None = None,
        sensor: str | None = None,
        gravity: bool = True,
        friction: bool = True,
        offsets: bool = True,
    ) -> None:
        self._fitted = fitted = causal(model, "Adapter")
        self._period, self._memory = (
            positive("Adapter", "period", period),
            positive("Adapter", "memory", memory),
        )
        self._interval = (1 - 1e-9) / (_UPDATES_PER_CYCLE * fitted.smoothing.band)
        self._changes = Changes(fitted, Tool(fitted.arm, tool))
        self._sensor = self._changes.tool if sensor is None else Tool(fitted.arm, sensor, "sensor")
        self._parts, self._count = Parts(gravity, friction, offsets), len(model.joints)
        self.reset()
        # Loads the kernels now, so that the first tick is not late.
        still = np.zeros(self._count)
        self.update(still, still, still, still, dt=1.0)
        self.reset()

    def reset(self) -> None:
        """Returns to the model as it was fitted."""
        network = self._fitted.dynamics.network
        self._tracker = Tracker(self._changes.doubts, self._changes.violation)
        self._layer = LastLayer(network.design.width if network else 0, self._changes.noise)
        self._own = AdaptedFeed(self, self._parts)
        self._waiting: list[tuple[Floats, ...]] = []
        self._variance = self._changes.noise**2
        self._errors: deque[Floats] = deque(maxlen=_UPDATES_PER_CYCLE // 2 + 1)
        self._waited = self._surprise = self._unsettled = 0.0
        self._forget_motion()

    def _forget_motion(self) -> None:
        band, sizes = self._fitted.smoothing.band, np.array(self._fitted.results.validation.torque)
        limits = np.vstack([np.outer(_WILD_STATE, np.ones(self._count)), _WILD_TORQUE * sizes])
        self._spikes, self._acceleration, self._speed = SpikeFilter(limits), LowPass(2 * band), LowPass(band)
        self._filters = [(LowPass(band), LowPass(band)) for _ in range(2)]
        self._seen = Feed(self._fitted.dynamics, Parts())
        self._seen_dry: History = {}

    @property
    def tool(self) -> str:
        return self._changes.tool.name

    @property
    def mass(self) -> float:
        """What the tool carries beyond what the model was fitted with, in kg."""
        return float(self._tracker.values[0])

    @property
    def inertial_parameters(self) -> Floats:
        """The payload's ten, in Pinocchio's order, about the origin of the tool's frame."""
        return self._tracker.values[PAYLOAD].copy()

    @property
    def dry_friction(self) -> Floats:
        """(n,): each motor's, when it slides, in N·m or N."""
        return self._changes.base_dry + self._tracker.values[self._changes.dry]

    @property
    def viscous_friction(self) -> Floats:
        return self._changes.base_viscous + self._tracker.values[self._changes.viscous]

    def update(
        self,
        q: ArrayLike,
        dq: ArrayLike,
        ddq: ArrayLike,
        torque: ArrayLike,
        dt: float | None = None,
        wrench: ArrayLike | None = None,
    ) -> None:
        """Takes one tick's measured state and whole torque. A number that is not finite is refused.

        `wrench` is the force and moment that the surroundings put on the sensor's link, along its axes.
        """
        place = "Adapter.update"
        position, velocity, acceleration, measured = one_row(
            place, self._count, q=q, dq=dq, ddq=ddq, torque=torque
        )
        step = elapsed(place, dt, self._period)
        if wrench is not None:
            measured += self._sensor.torque_of(position, one_row(place, 6, wrench=wrench)[0])
        # Many rows cost little more than one, and nothing is learned between updates.
        self._waiting.append((position, velocity, acceleration, measured, step))
        if sum(row[-1][0] for row in self._waiting) >= self._interval:
            rows, self._waiting = map(np.concatenate, zip(*self._waiting, strict=True)), []
            deque(self._follow(*rows), maxlen=0)

    def step(self, q: ArrayLike, dq: ArrayLike, ddq: ArrayLike, dt: float | None = None) -> Floats:
        """The adapted (n,) torque for a planned state, as `Stream.step` gives the fitted one."""
        position, velocity, acceleration = one_row("Adapter.step", self._count, q=q, dq=dq, ddq=ddq)
        physical, learned = self._own.along(
            position, velocity, acceleration, elapsed("Adapter.step", dt, self._period)
        )
        return physical[0] + learned[0]

    def _follow(
        self, q: Floats, dq: Floats, ddq: Floats, torque: Floats, dt: Floats
    ) -> Iterator[tuple[int, Floats]]:
        """Learns from rows in turn. At each update it yields the row, and (2, n) errors from before it
        saw that row: the fitted model's and the adapted one's."""
        q, dq, ddq, torque = self._spikes(q, dq, ddq, torque)
        smooth = self._acceleration(ddq, dt)
        left = torque - self._seen.measured(q, dq, ddq, smooth, dt)
        table = np.concatenate(
            [self._changes.columns(q, dq, ddq, smooth, dt, self._seen_dry), left[..., None]], axis=2
        )
        features: Floats = self._seen.features if self._fitted.dynamics.network else np.empty((len(q), 0))
        for first, second in self._filters:
            table, features = first(table, dt), second(features, dt)
        coupling = self._fitted.arm.coupling
        turning = np.abs(self._speed(dq @ coupling.T, dt)) > _MOVES
        # At rest a joint's torque may lie anywhere within its friction.
        moving = ~(~turning @ (coupling != 0))
        for row, step in enumerate(dt.tolist()):
            self._waited += step
            if self._waited >= self._interval:
                columns, target = table[row, :, :-1], table[row, :, -1]
                adapted = columns @ self._tracker.values + features[row] @ self._layer.weights
                errors = np.array([target, target - adapted])
                # What a broken network gave must not reach the estimates.
                if not np.isfinite(errors).all():
                    self._forget_motion()
                elif moving[row].any():
                    self._learn(
                        columns, features[row], target, moving[row], min(self._waited, 4 * self._interval)
                    )
                self._waited = 0.0
                yield row, errors

    def _learn(
        self, columns: Floats, features: Floats, target: Floats, moving: Flags, seconds: float
    ) -> None:
        band, tracker = self._fitted.smoothing.band, self._tracker
        physical = target - features @ self._layer.weights
        errors, weights = tracker.errors(columns, physical), moving / self._variance
        self._errors.append(errors)
        along = columns[:, 0] * weights @ errors / math.sqrt(columns[:, 0] ** 2 @ weights + 1e-30)
        self._surprise += (along - self._surprise) * -math.expm1(-2 * band * seconds)
        if abs(self._surprise) > _SURPRISE:
            # The filters hold a mixture of both payloads for about a cycle.
            self._unsettled, self._surprise = 1 / band, 0.0
        if self._unsettled > 0:
            self._unsettled -= seconds
            tracker.reopen(PAYLOAD)
        else:
            # Live accelerations are noisier than a fit's. Only what changes within half a cycle is noise,
            # or a load that comes on slowly would pass for it. One large error counts as a moderate one.
            seen = np.clip((errors - self._errors[0]) ** 2 / 2, 0, 9 * self._variance)
            drawn = self._variance + moving * (seen - self._variance) * seconds / _NOISE_MEMORY
            self._variance = np.maximum(drawn, self._changes.noise**2)
        weights, retained = (
            weights * seconds * INDEPENDENT_PER_CYCLE * band,
            math.exp(-seconds / self._memory),
        )
        tracker.update(columns, physical, weights, retained)
        # The network gets only what the payload and the friction leave over.
        if self._unsettled <= 0:
            self._layer.update(features, target - columns @ tracker.values, weights, moving, retained)


class AdaptedFeed(Feed):
    def __init__(self, adapter: Adapter, parts: Parts) -> None:
        super().__init__(adapter._fitted.dynamics, parts)
        self._adapter, self._values = adapter, np.empty(0)

    def along(self, q: Floats, dq: Floats, ddq: Floats, dt: Floats) -> tuple[Floats, Floats]:
        adapter = self._adapter
        if self._values is not adapter._tracker.values:
            self._values = adapter._tracker.values
            self.dynamics = adapter._changes.applied(self._values)
        physical, learned = super().along(q, dq, ddq, dt)
        if self.dynamics.network:
            learned = learned + self.features @ adapter._layer.weights
        return physical if self.parts.gravity else physical + self.weight(q), learned

    def weight(self, q: Floats) -> Floats:
        """A controller that adds gravity itself knows nothing of the payload, so that weight stays in."""
        if self.parts.gravity:
            return super().weight(q)
        still = np.zeros_like(q)
        return self._adapter._changes.tool.regressor(q, still, still) @ self._adapter.inertial_parameters
