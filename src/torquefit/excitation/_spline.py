"""The family of motions that a design is chosen from: cubic B-splines from rest to rest.

Every member starts and ends at the start pose, and has a slow pass for each joint.
"""

import numpy as np
from scipy.interpolate import BPoly, BSpline
from scipy.linalg import cholesky, solve_triangular
from scipy.sparse import csr_array, vstack

from torquefit.base.arrays import Floats
from torquefit.excitation._limits import Limits

_KNOT_SECONDS = 0.4
_DEGREE = 3  # so the acceleration is continuous, and three equal control points are a rest
_SLOW_SHARE = 0.13  # of the time
_SLOW_SPEEDS = (0.1, 0.01)  # of the speed limit, from the start of a slow pass to its reversal


class Splines:
    """Control points are linear in a vector, scaled so that each of its entries strains the limits alike."""

    def __init__(self, seconds: float, start: Floats, limits: Limits) -> None:
        self.seconds, self.intervals = seconds, round(seconds / _KNOT_SECONDS)
        step = seconds / self.intervals
        self._knots = np.arange(-_DEGREE, self.intervals + _DEGREE + 1) * step
        count = self.intervals + _DEGREE
        half_pass = max(3, round(_SLOW_SHARE * self.intervals / 2))
        slowing = np.geomspace(*_SLOW_SPEEDS, half_pass)
        there_and_back = np.cumsum([0, *slowing, *-slowing[::-1]]) * step
        # The passes take turns, so that the other joints go on revealing inertias meanwhile.
        firsts = np.linspace(_DEGREE, count - _DEGREE - len(there_and_back), len(start) + 2)[1:-1]

        self._fixed = np.tile(start, (count, 1))
        maps = []
        for k, first in enumerate(firsts.round().astype(int)):
            span = limits.upper[k] - limits.lower[k]
            rates = limits.velocity[k], 2 * step * limits.acceleration[k], 2 * step**2 * limits.jerk[k]
            speed = min(*rates, span / 10 / there_and_back.max())
            inward = 1.0 if start[k] <= limits.middle[k] else -1.0
            rows = slice(first, first + len(there_and_back))
            self._fixed[rows, k] += inward * speed * there_and_back
            free = np.eye(count)
            free[rows, first] = 1  # A pass moves as one piece.
            free = np.delete(free, np.s_[first + 1 : rows.stop], axis=1)[:, _DEGREE:-_DEGREE]
            scales = np.array([span / 2, limits.velocity[k], limits.acceleration[k], limits.jerk[k]])
            scales *= step ** np.arange(4)
            strains = np.vstack([np.diff(free, order, axis=0) / scale for order, scale in enumerate(scales)])
            maps.append(solve_triangular(cholesky(strains.T @ strains), free.T, trans="T").T)
        self._maps = np.array(maps)  # (n, control points, entries per joint)
        self._inverse_maps = np.linalg.pinv(self._maps)
        self.size = len(start) * self._maps.shape[2]

    def control(self, vector: Floats) -> Floats:
        """(control points, n)."""
        return self._fixed + (self._maps @ vector.reshape(len(self._maps), -1, 1))[..., 0].T

    def pull_back(self, gradient: Floats) -> Floats:
        """A gradient by the control points, as one by the vector."""
        return (gradient.T[:, None] @ self._maps).ravel()

    def shrunk(self, vector: Floats, times: Floats) -> Floats:
        """The vector of a motion that stays a little nearer the start pose for a second round `times`."""
        centres = self._knots[2 : 2 + len(self._fixed)]
        nearness = np.exp(-(np.abs(centres[:, None] - times).min(axis=1) ** 2) / 2)
        wanted = (self.control(vector) - self._fixed) * (1 - 0.15 * nearness[:, None])
        return (self._inverse_maps @ wanted.T[..., None]).ravel()

    def curve(self, vector: Floats) -> BSpline:
        """The positions as a function of time."""
        return BSpline(self._knots, self.control(vector), _DEGREE)

    def sampler(self, time: Floats, orders: int) -> csr_array:
        """The matrix from control points to the positions at `time`, then the velocities, and so on."""
        unit = BSpline(self._knots, np.eye(len(self._fixed)), _DEGREE)
        return vstack([csr_array(unit(time, order)) for order in range(orders)], format="csr")


def states_of(curve: BSpline | BPoly, time: Floats) -> Floats:
    """(4, samples, n): position, velocity, acceleration and jerk."""
    return np.array([curve(time, order) for order in range(4)])
