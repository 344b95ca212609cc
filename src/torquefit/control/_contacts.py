"""External torque from a momentum observer (De Luca and Mattone 2003), and contacts from its size."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from torquefit.base.arrays import Flags, Floats
from torquefit.control._changes import DryFriction, held_out_errors
from torquefit.control._feed import Feed
from torquefit.control._ticks import LowPass, SpikeFilter, causal, elapsed, one_row, per_joint, positive
from torquefit.control._tool import Tool
from torquefit.model import History, Model, Parts

# A model's errors have long tails: at rest, friction holds any torque within its band.
_ERRORS_PER_THRESHOLD = 10.0
_LEAST_THRESHOLD = 0.02  # of a joint's RMS torque; a fit to clean data is no better at a reversal
_ONSET, _RELEASE = 0.03, 0.15  # seconds above the threshold, and then below a share of it
_RELEASE_SHARE = 0.7
_SHORTEST_STEP = 1e-6  # s; over less, the velocity's noise would overflow as an acceleration
_CREEPING = 0.05  # rad/s
_WEAKEST_LEVER = 0.05  # of the strongest; along a direction with less, any error would be a huge force


class Contact(NamedTuple):
    """What acts on the arm at one tick."""

    torque: Floats  # (n,), on the joints
    force: Floats  # (3,), in N along the base's axes: the force at the tool that explains it best
    touching: bool


@dataclass
class Event:
    """One contact, with its times in s."""

    start: float
    end: float
    peak: float = 0.0  # the largest share of a threshold
    torque: Floats = field(default_factory=lambda: np.empty(0))  # at that peak
    q: Floats = field(default_factory=lambda: np.empty(0))


class ContactObserver:
    """Finds contacts one tick at a time, from measured positions, velocities and torques.

    Args:
        model: A fitted model of the arm, with whatever it carries.
        period: The control loop's period in s.
        thresholds: The external torque in N·m or N that is a contact: one number, or one for each
            joint. By default, ten times the model's held-out error.
        tool: The link at whose origin the force is given. By default, the outermost.

    Raises:
        InputError: If a setting is out of range, `tool` is no moving link, or the model looks ahead
            or was fitted without some joint's torque.
    """

    def __init__(
        self, model: Model, period: float, *, thresholds: ArrayLike | None = None, tool: str | None = None
    ) -> None:
        place = "ContactObserver"
        self._fitted = fitted = causal(model, place)
        self._period, self._tool = positive(place, "period", period), Tool(fitted.arm, tool)
        errors, sizes = held_out_errors(fitted, place)
        self._noise = np.maximum(errors, _LEAST_THRESHOLD / _ERRORS_PER_THRESHOLD * sizes)
        chosen = _ERRORS_PER_THRESHOLD * self._noise if thresholds is None else thresholds
        self._thresholds = per_joint(place, "thresholds", chosen, len(self._noise))
        self._dry = DryFriction(fitted.dynamics)
        self._stiction = self._dry.level(_CREEPING)
        self.reset()
        still = np.zeros(len(self._noise))
        self.step(still, still, still)  # Loads the kernels now, so that the first tick is not late.
        self.reset()

    @property
    def tool(self) -> str:
        """The name of the link at which the force is given."""
        return self._tool.name

    @property
    def thresholds(self) -> Floats:
        """The external torque in N·m or N that is a contact, of shape (n,)."""
        return self._thresholds.copy()

    def reset(self) -> None:
        """Forget the motion so far."""
        band = self._fitted.smoothing.band
        self._acceleration, self._residual = LowPass(band), LowPass(band / 2)
        self._feed = Feed(self._fitted.dynamics, Parts())
        self._dry_history: History = {}
        self._friction_filter = LowPass(band / 2)
        self._spikes = SpikeFilter(0.0)
        self._velocity: Floats | None = None
        self._clock = 0.0
        self._event: Event | None = None
        self._touching = False

    def step(self, q: ArrayLike, dq: ArrayLike, torque: ArrayLike, dt: float | None = None) -> Contact:
        """Take one tick's measurements, and return what acts on the arm from outside.

        Args:
            q: Joint positions in rad or m, of shape (n,).
            dq: Joint velocities in rad/s or m/s, of shape (n,).
            torque: The whole measured torque in N·m or N, gravity included, of shape (n,).
            dt: The seconds since the last step. By default, one period.

        Returns:
            The external torque (n,), the force at the tool (3,), and whether there is a contact.

        Raises:
            InputError: If a shape is wrong, a value is NaN or reaches 10⁶ in size, or `dt` is not
                above zero. The observer is then left as it was.
        """
        place = "ContactObserver.step"
        position, velocity, measured = one_row(place, len(self._noise), q=q, dq=dq, torque=torque)
        step = elapsed(place, dt, self._period)
        external, in_stiction = self._external(position, velocity, measured, self._after_gap(step))
        self._detect(self._clock + step, position, external, in_stiction)
        return Contact(external[0], self._force(position, external)[0], self._touching)

    def _after_gap(self, dt: Floats) -> Floats:
        """Starts anew if these rows do not follow the last closely."""
        if 0 < dt[0] < max(0.5 / self._fitted.smoothing.band, 3.5 * self._period):
            return dt
        self.reset()
        return np.append(self._period, dt[1:])

    def _external(self, q: Floats, dq: Floats, torque: Floats, dt: Floats) -> tuple[Floats, Flags]:
        """r = K·(p − ∫(τ + Cᵀ·dq − g − friction + r)) with p = M·dq; and where stiction explains it.

        Since dp/dt − Cᵀ·dq = M·ddq + C·dq, a tick of that integral is a low-pass of the inverse dynamics at
        the velocity's change. The changes cancel in the sum, so their noise is not amplified.
        """
        q, dq, torque = self._spikes(q, dq, torque)
        before = dq[:1] if self._velocity is None else self._velocity
        change = np.diff(dq, axis=0, prepend=before) / np.maximum(dt, _SHORTEST_STEP)[:, None]
        self._velocity = dq[-1:]
        smooth, drive = self._acceleration(change, dt), self._fitted.dynamics.drive
        external = self._residual(self._feed.measured(q, dq, change, smooth, dt) - torque, dt)
        # A motor that hardly turns holds any torque within its friction, whatever the model expects.
        motors = drive.channels((q, dq, smooth), dt, self._dry_history)["motor"]
        signals = np.stack([self._dry.torque(motors), motors.velocity], axis=1)
        expected, speed = self._friction_filter(signals, dt).swapaxes(0, 1)
        stuck = (np.abs(speed) < _CREEPING) & (np.abs(expected - drive.at_motors(external)) < self._stiction)
        return external, stuck @ (drive.arm.coupling != 0)

    def _force(self, q: Floats, external: Floats) -> Floats:
        jacobian = self._tool.jacobian(q)[0][..., :3]
        squares, directions = np.linalg.eigh(jacobian.swapaxes(1, 2) @ jacobian)
        felt = directions * (squares > _WEAKEST_LEVER**2 * squares[:, -1:] + 1e-12)[:, None]
        inverse = np.linalg.pinv(jacobian @ felt / self._noise[:, None])
        return (felt @ inverse @ (external / self._noise)[..., None])[..., 0]

    def _detect(self, time: Floats, q: Floats, external: Floats, in_stiction: Flags) -> list[Event]:
        """The contacts that began in these rows. One that goes on is updated by later calls."""
        begun = []
        shares = np.abs(external) / self._thresholds
        largest = shares.max(axis=1).tolist(), np.where(in_stiction, 0.0, shares).max(axis=1).tolist()
        for row, (share, unexplained) in enumerate(zip(*largest, strict=True)):
            now = self._clock = float(time[row])
            if share > _RELEASE_SHARE if self._touching else unexplained > 1:
                event = self._event = self._event or Event(now, now)
                event.end = now
                if share > event.peak:
                    event.peak, event.torque, event.q = share, external[row], q[row]
                if not self._touching and now - event.start >= _ONSET - 1e-9:
                    self._touching = True
                    begun.append(event)
            elif self._event and (not self._touching or now - self._event.end >= _RELEASE):
                self._event, self._touching = None, False
        return begun
