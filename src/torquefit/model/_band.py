"""The 90% band round a physical model's torque. It has no memory, and is traced with the tick."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.model._channels import Channels
from torquefit.model._results import Coverage, Errors

SOURCES = 6  # of error within the training motion; `Band.sources` lists them
DEVIATIONS = 1.645  # of normal noise, which hold nine samples in ten
UNKNOWN = 1e6  # the reach of a signal whose range was not kept
_RESTING, _REVERSING = 0.03, 0.05  # rad/s
# A joint that hardly moved is not infinitely far from every other motion.
_LEAST_REACH = np.array([[0.3], [0.2], [1.0]])  # rad, rad/s and rad/s²
_FAR = 3.0  # squared reaches, beyond which the band grows as the square of the distance, as torques do
_WITHOUT_ROWS = 2.5  # stated errors, for a band that no rows calibrated


@dataclass(frozen=True, eq=False)
class Band:
    """The half-width's square is a weighted sum of the error's sources, and of the distance outside."""

    weights: Floats  # (SOURCES + 1, n)
    middle: Floats  # (3, n), of the training motion's q, dq and ddq
    reach: Floats  # (3, n), half of their ranges
    turning: Flags  # (n,), which joints are the same a whole turn later

    @classmethod
    def from_errors(cls, errors: Errors, coverage: Sequence[Coverage], dry: Floats, turning: Flags) -> "Band":
        """Return the band that a fit's stated errors allow, with no rows. `dry` is each joint's friction."""
        stated = np.array(errors.usual, dtype=float)
        # A joint whose torque was never logged is untested, and may be as far off as any torque is large.
        stated[np.isnan(stated)] = np.nanmax(np.array(errors.torque, dtype=float))
        weights = np.zeros((SOURCES + 1, len(stated)))
        weights[[0, 1, -1]] = np.square([_WITHOUT_ROWS * stated, 0.5 * dry, stated])
        low, high, speed = np.array([(x.lowest, x.highest, x.top_speed) for x in coverage]).T
        middle = np.array([(low + high) / 2, 0 * low, 0 * low])
        return cls(weights, middle, np.array([(high - low) / 2, speed, 0 * low + UNKNOWN]), turning)

    def with_noise(self, noise: Floats) -> "Band":
        """Return it wider by (n,) RMS errors that its stated errors, being filtered, do not hold."""
        weights = self.weights.copy()
        weights[0] += np.square(DEVIATIONS * noise)
        return replace(self, weights=weights)

    def including(self, q: Floats, dq: Floats, ddq: Floats) -> "Band":
        """Return it with ranges that hold these (samples, n) states too."""
        states = np.array([q, np.abs(dq), np.abs(ddq)])
        low = np.minimum(self.middle - self.reach, states.min(axis=1))
        high = np.maximum(self.middle + self.reach, states.max(axis=1))
        low[1:] = -high[1:]
        return replace(self, middle=(low + high) / 2, reach=(high - low) / 2)

    def half_width(self, joints: Channels) -> Floats:
        """Return (samples, n) half-widths in N·m or N."""
        outside = self.outside(joints.position, joints.velocity, joints.acceleration)
        sources = *self.sources(joints), np.sqrt(outside) + np.square(outside / _FAR)
        squares = (weight * x for weight, x in zip(self.weights, sources, strict=True))
        return np.sqrt(sum(squares, np.zeros(joints.position.shape)))

    def sources(self, joints: Channels) -> list[Floats]:
        """Return what the squared error grows with: 1, rest, reversal, speed, acceleration and load."""
        dq, ddq = np.square(joints.velocity), np.square(joints.acceleration)
        at_rest, reversing = 1 / (1 + dq / _RESTING**2), ddq / (1 + dq / _REVERSING**2)
        # What lies beyond the training motion is counted once, as a distance.
        dq, ddq = np.minimum(dq, self.reach[1] ** 2), np.minimum(ddq, self.reach[2] ** 2)
        return [np.ones((1, 1)), at_rest, reversing, dq, ddq, np.square(joints.load)]

    def outside(self, q: Floats, dq: Floats, ddq: Floats) -> Floats:
        """Return the (samples, 1) squared distance outside the training motion's ranges, in reaches."""
        away = q - self.middle[0]
        away = away - math.tau * self.turning * np.floor(away / math.tau + 0.5)
        scale, squares = np.maximum(self.reach, _LEAST_REACH), np.zeros(q.shape)
        for k, signal in enumerate((away, dq, ddq)):
            squares = squares + np.square(np.maximum(np.abs(signal) - self.reach[k], 0.0) / scale[k])
        return np.sum(squares, axis=1, keepdims=True)

    def beyond(self, q: Floats, dq: Floats, ddq: Floats) -> Flags:
        """Return which samples lie outside the training motion by over a twentieth of its ranges."""
        return self.outside(q, dq, ddq)[:, 0] > 0.1**2
