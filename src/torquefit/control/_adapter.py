"""Follows a changing payload and friction while the arm runs."""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from torquefit.base.arrays import Flags, Floats
from torquefit.control._changes import PAYLOAD, Changes
from torquefit.control._feed import Feed
from torquefit.control._ticks import LowPass, SpikeFilter, causal, elapsed, one_row, positive
from torquefit.control._tool import Tool
from torquefit.control._tracker import ChangeTracker, LastLayer
from torquefit.identify import INDEPENDENT_PER_CYCLE, MOVING
from torquefit.model import History, Model, Parts

_UPDATES_PER_CYCLE = 8
_MOVES = 3 * MOVING  # above the noise of a velocity at rest
_SUDDEN = 4.0  # standard deviations of error, at a joint or along the payload's mass, that show a jump
_STATE_SPIKE = (0.5, 2.0, 300.0)  # a jump in q, dq or ddq that no arm makes within a tick
_TORQUE_SPIKE = 5.0  # times a joint's RMS
_ONGOING = 1.0  # s; jumps that follow closer are one change, such as a load that comes on gradually
_NOISE_MEMORY = 3.0  # seconds of motion


class Adapter:
    """A model that follows its arm. Call `update` with each tick's measurements, and `step` for feed-forward.

    It forgets gradually, and at once when the payload or the friction jumps. At rest it learns and
    forgets nothing. A payload counts only once the motion has told it from a change of friction.

    Args:
        model: A fitted model of the arm.
        period: The control loop's period in s.
        memory: The seconds of motion over which it forgets.
        tool: The link on which the payload hangs. By default, the outermost.
        sensor: The link at which a force sensor measures. By default, the tool.
        gravity: Whether `step` includes the arm's own weight. The payload's is always included.
        friction: Whether `step` includes friction.
        offsets: Whether `step` includes the torque sensors' offsets.

    Raises:
        InputError: If a setting is out of range, a link does not move, or the model looks ahead or
            was fitted without some joint's torque.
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
        """Return to the model as it was fitted."""
        network = self._fitted.dynamics.network
        self._tracker = ChangeTracker(self._changes)
        self._layer = LastLayer(network.design.width if network else 0, self._changes.noise)
        self._own = AdaptedFeed(self, self._parts)
        self._waiting: list[tuple[Floats, ...]] = []
        self._variance = self._changes.noise**2
        self._errors: deque[Floats] = deque(maxlen=_UPDATES_PER_CYCLE // 2 + 1)
        self._waited, self._since_jump = 0.0, math.inf
        self._bias: Floats = np.zeros(self._count + 1)
        self._forget_motion()

    def _forget_motion(self) -> None:
        band, sizes = self._fitted.smoothing.band, self._changes.torque_size
        limits = np.vstack([np.outer(_STATE_SPIKE, np.ones(self._count)), _TORQUE_SPIKE * sizes])
        self._spikes, self._acceleration, self._speed = SpikeFilter(limits), LowPass(2 * band), LowPass(band)
        self._table_filter, self._feature_filter, self._error_filter = (_Smoother(band) for _ in range(3))
        self._seen = Feed(self._fitted.dynamics, Parts())
        self._seen_dry: History = {}

    @property
    def tool(self) -> str:
        """The name of the link on which the payload hangs."""
        return self._changes.tool.name

    @property
    def mass(self) -> float:
        """What the tool carries beyond what the model was fitted with, in kg."""
        return float(self._tracker.values[0])

    @property
    def inertial_parameters(self) -> Floats:
        """The payload's ten parameters in SI units and Pinocchio's order, about the tool frame's origin."""
        return self._tracker.values[PAYLOAD].copy()

    @property
    def dry_friction(self) -> Floats:
        """Each motor's dry friction when it slides, in N·m or N, of shape (n,)."""
        return self._changes.base_dry + self._tracker.values[self._changes.dry]

    @property
    def viscous_friction(self) -> Floats:
        """Each motor's viscous friction in N·m·s/rad or N·s/m, of shape (n,)."""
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
        """Learn from one tick's measurements.

        Args:
            q: Joint positions in rad or m, of shape (n,).
            dq: Joint velocities in rad/s or m/s, of shape (n,).
            ddq: Joint accelerations in rad/s² or m/s², of shape (n,). A noisy difference will do.
            torque: The whole measured torque in N·m or N, gravity included, of shape (n,).
            dt: The seconds since the last update. By default, one period.
            wrench: The force in N and the moment in N·m that the surroundings put on the sensor's
                link, along its axes, of shape (6,).

        Raises:
            InputError: If a shape is wrong, a value is NaN or reaches 10⁶ in size, or `dt` is not
                above zero. The adapter is then left as it was.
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
        """Return the adapted torque for a planned state, as `Stream.step` does the fitted one.

        Args:
            q: Joint positions in rad or m, of shape (n,).
            dq: Joint velocities in rad/s or m/s, of shape (n,).
            ddq: Joint accelerations in rad/s² or m/s², of shape (n,).
            dt: The seconds since the last step. By default, one period.

        Returns:
            The feed-forward in N·m or N, of shape (n,).

        Raises:
            InputError: As `update` does. The adapter is then left as it was.
        """
        position, velocity, acceleration = one_row("Adapter.step", self._count, q=q, dq=dq, ddq=ddq)
        physical, learned = self._own.along(
            position, velocity, acceleration, elapsed("Adapter.step", dt, self._period)
        )
        return physical[0] + learned[0]

    def _follow(
        self, q: Floats, dq: Floats, ddq: Floats, torque: Floats, dt: Floats
    ) -> Iterator[tuple[int, Floats]]:
        """Learns from rows in turn.

        At each update it yields the row, and (2, n) filtered errors: the fitted model's, and the adapted
        one's before it saw each row.
        """
        q, dq, ddq, torque = self._spikes(q, dq, ddq, torque)
        smooth = self._acceleration(ddq, dt)
        left = torque - self._seen.measured(q, dq, ddq, smooth, dt)
        table = np.concatenate(
            [self._changes.columns(q, dq, ddq, smooth, dt, self._seen_dry), left[..., None]], axis=2
        )
        features: Floats = self._seen.features if self._fitted.dynamics.network else np.empty((len(q), 0))
        coupling = self._fitted.arm.coupling
        turning = np.abs(self._speed(dq @ coupling.T, dt)) > _MOVES
        # At rest a joint's torque may lie anywhere within its friction.
        moving, first = ~(~turning @ (coupling != 0)), 0
        for row, step in enumerate(dt.tolist()):
            self._waited += step
            if not (due := self._waited >= self._interval) and row < len(dt) - 1:
                continue
            rows, first = slice(first, row + 1), row + 1
            adapted = table[rows, :, :-1] @ self._tracker.values + features[rows] @ self._layer.weights
            errors = self._error_filter(np.stack([left[rows], left[rows] - adapted], axis=1), dt[rows])
            latest = self._table_filter(table[rows], dt[rows]), self._feature_filter(features[rows], dt[rows])
            # What a broken network gave must not reach the estimates.
            if not np.isfinite(errors).all():
                self._forget_motion()
            elif due and moving[row].any():
                self._learn(*latest, moving[row], min(self._waited, 4 * self._interval))
            if due:
                self._waited = 0.0
                yield row, errors

    def _learn(self, table: Floats, features: Floats, moving: Flags, seconds: float) -> None:
        band, tracker = self._fitted.smoothing.band, self._tracker
        columns, target = table[:, :-1], table[:, -1]
        physical, precision = target - features @ self._layer.weights, moving / self._variance
        weights = precision * seconds * INDEPENDENT_PER_CYCLE * band
        retained = math.exp(-seconds / self._memory)
        self._errors.append(physical - columns @ tracker.likeliest.values)
        # What even the likeliest explanation cannot take up. A row that shows a jump is not learned.
        errors = physical - columns @ tracker.likeliest.updated(columns, physical, weights, retained).values
        along = columns[:, 0] * precision @ errors / math.sqrt(columns[:, 0] ** 2 @ precision + 1e-30)
        scores = np.append(errors * np.sqrt(precision), along)
        self._bias += (scores - self._bias) * -math.expm1(-2 * band * seconds)
        self._since_jump += seconds
        if (misfit := np.abs(self._bias).max()) > _SUDDEN:
            # Started anew, the filters hold no mixture of the arm before and after the change.
            self._table_filter, self._feature_filter = _Smoother(band), _Smoother(band)
            ongoing = self._since_jump < _ONGOING
            if not (abrupt := ongoing or bool(np.abs(scores).max() > 1.5 * _SUDDEN)):
                # An error that crept up is one that no explanation has a column for, so it is noise too.
                self._variance = self._variance * _SUDDEN**2
            self._since_jump, self._bias = 0.0, np.zeros_like(scores)
            tracker.restart(abrupt, ongoing)
            return
        tracker.update(columns, physical, weights, retained, fits=misfit < _SUDDEN / 2)
        if self._since_jump >= 1 / band:
            # Live accelerations are noisier than a fit's. Only what changes within half a cycle is noise,
            # or a load that comes on slowly would pass for it. One large error counts as a moderate one.
            seen = np.clip((self._errors[-1] - self._errors[0]) ** 2 / 2, 0, 9 * self._variance)
            drawn = self._variance + moving * (seen - self._variance) * seconds / _NOISE_MEMORY
            self._variance = np.maximum(drawn, self._changes.noise**2)
            # The network gets only what the payload and the friction leave over.
            self._layer.update(features, target - columns @ tracker.values, weights, moving, retained)


class _Smoother:
    """Two first-order low-pass filters in series. A call gives the last of its rows."""

    def __init__(self, hertz: float) -> None:
        self._first, self._second = LowPass(hertz), LowPass(hertz)

    def __call__(self, signal: Floats, dt: Floats) -> Floats:
        return self._second(self._first(signal, dt), dt)[-1]


class AdaptedFeed(Feed):
    """A feed-forward that takes the adapter's latest estimates at each call."""

    def __init__(self, adapter: Adapter, parts: Parts) -> None:
        super().__init__(adapter._fitted.dynamics, parts)
        self._adapter = adapter
        self._values: Floats = np.empty(0)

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
