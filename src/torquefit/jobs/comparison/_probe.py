"""States that every fit has seen, at which their torques are compared."""

import math
from collections.abc import Sequence

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.errors import DataError
from torquefit.jobs.comparison._fits import Fit

_SAMPLES = 2000
_USUAL = 0.6  # of a range; a motion spends little time near its ends
_NEAR = 0.1  # rad or m; ranges that miss each other by less meet in the middle
_SLIDING, _BOTH_WAYS = 0.05, 0.5  # rad/s, and seconds in each direction, for friction to be known


class Probe:
    """Random states within the ranges that the fits share.

    Attributes:
        q: Positions of shape (samples, n).
        dq: Velocities.
        ddq: Accelerations.
        lowest: The shared range of each joint, of shape (n,).
        highest: Its other end.
        top_speed: That of each motor, or zero if some fit did not see it slide both ways.

    Raises:
        DataError: If a joint has no position in common.
    """

    def __init__(self, fits: Sequence[Fit]) -> None:
        arm, self._random = fits[0].fitted.arm, np.random.default_rng(0)
        seen = [
            [(x.lowest, x.highest, x.top_speed, min(x.seconds_forward, x.seconds_backward)) for x in own]
            for own in (fit.fitted.results.coverage for fit in fits)
        ]
        low, high, speeds, seconds = np.transpose(seen, (2, 0, 1))
        middles, endless = (low + high) / 2, [joint.kind == "continuous" for joint in arm.joints]
        self._turns = dict(
            zip(fits, math.tau * np.round((middles - middles[0]) / math.tau) * endless, strict=True)
        )
        low, high = (x - np.array(list(self._turns.values())) for x in (low, high))
        self.lowest, self.highest, speed = low.max(axis=0), high.min(axis=0), speeds.min(axis=0)
        for k in np.flatnonzero(self.lowest - self.highest > _NEAR):
            above, below = fits[low[:, k].argmax()].name, fits[high[:, k].argmin()].name
            cause = (
                f"It stays above {self.lowest[k]:.3g} in '{above}', and below {self.highest[k]:.3g} "
                f"in '{below}', so the fits have no pose in common."
            )
            raise DataError(arm.names[k], cause, "Record the same motion for each fit.", code="excitation")
        middle, reach = (self.lowest + self.highest) / 2, np.maximum(self.highest - self.lowest, 0.0) / 2
        self.q, self.dq = middle + self._within(reach), self._within(speed)
        # As a swing over the whole range at that speed has.
        self.ddq = self._within(np.min(speeds**2 / np.maximum((high - low) / 2, _NEAR), axis=0))
        slides = (speed > _SLIDING) & (seconds.min(axis=0) > _BOTH_WAYS)
        self.top_speed = np.max(np.abs(arm.coupling) * speed * slides, axis=1)
        self.directions = np.sign(self._within(np.ones(len(speed))))

    def torque(self, fit: Fit, dq: Floats, ddq: Floats) -> Floats:
        """Return a fit's (samples, n) torque at the probe's positions, in the turn in which it saw them."""
        return fit.torque(self.q + self._turns[fit], dq, ddq)

    def _within(self, reach: Floats) -> Floats:
        return _USUAL * reach * self._random.uniform(-1, 1, (_SAMPLES, len(reach)))
