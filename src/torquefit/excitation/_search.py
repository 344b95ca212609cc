"""The search: L-BFGS on the criterion plus a penalty, which grows until a dense check passes.

A mild penalty at first finds far better motion than a stiff one, but lets the arm sweep through thin
obstacles, from which no gradient leads out. Such stretches are drawn back toward the start pose.
"""

import math

import numpy as np
from scipy.interpolate import BSpline
from scipy.optimize import minimize

from torquefit.base.arrays import Floats
from torquefit.base.progress import track
from torquefit.excitation._guard import Audit, Guard
from torquefit.excitation._information import Information
from torquefit.excitation._spline import Splines, states_of

_CHECK_RATE = 1000  # Hz
_CRITERION_SAMPLES, _PENALTY_SAMPLES = 5, 15  # per interval between knots
_FIRST_SIZE = 0.1  # of the random vector that the search starts from
_MILD, _STIFF = 30.0, 3000.0  # the penalty's weight
_ROUND, _REPAIR = 100, 30  # evaluations
_MOST_REPAIRS, _MOST_RETREATS = 8, 60
_ADDED_TIMES = 60  # about, per failed check


def dense_time(seconds: float) -> Floats:
    return np.linspace(0, seconds, math.ceil(seconds * _CHECK_RATE) + 1)


def search(splines: Splines, information: Information, guard: Guard, seed: int, evaluations: int) -> BSpline:
    """The best motion found that passes the check."""
    state = _Search(splines, information, guard, seed)
    rounds = max(3, evaluations // _ROUND)
    rising = max(3, rounds // 2)
    weights = [*np.geomspace(_MILD, _STIFF, rising), *[_STIFF] * (rounds - rising)]
    for k in track(range(rounds), "Designing"):
        if k >= rising - 1:
            state.retreat()
        state.descend(weights[k], evaluations // rounds)
    audit = state.audit()
    for k in track(range(_MOST_REPAIRS), "Checking"):
        if audit.fault:
            state.retreat()
            state.descend(_STIFF * 3.0 ** (k + 1), _REPAIR)
            audit = state.audit()
    if audit.fault:
        raise guard.error("No motion was found that keeps to the limits. In the last one tried,", audit)
    return splines.curve(state.vector)


class _Search:
    def __init__(self, splines: Splines, information: Information, guard: Guard, seed: int) -> None:
        self._splines, self._information, self._guard = splines, information, guard
        self.vector = _FIRST_SIZE * np.random.default_rng(seed).normal(size=splines.size)
        count = splines.intervals * _CRITERION_SAMPLES
        self._informing = splines.sampler((np.arange(count) + 0.5) * splines.seconds / count)
        self._watched = np.linspace(0, splines.seconds, splines.intervals * _PENALTY_SAMPLES + 1)
        self._dense = dense_time(splines.seconds)

    def descend(self, weight: float, evaluations: int) -> None:
        informing, watching = self._informing, self._splines.sampler(self._watched)

        def cost(vector: Floats) -> tuple[float, Floats]:
            control = self._splines.control(vector)
            shape = (3, -1, control.shape[1])
            value, slope = self._information.log_variance((informing @ control).reshape(shape))
            penalty, push = self._guard.penalty((watching @ control).reshape(shape))
            gradient = informing.T @ np.concatenate(slope) + weight * (watching.T @ np.concatenate(push))
            return value + weight * penalty, self._splines.pull_back(gradient)

        options = {"maxfun": evaluations, "maxcor": 30, "ftol": 0, "gtol": 0}
        self.vector = minimize(cost, self.vector, jac=True, method="L-BFGS-B", options=options).x

    def retreat(self) -> None:
        time, pairs = self._dense[::10], self._guard.pairs
        for _ in range(_MOST_RETREATS):
            gaps = pairs.distances.measure(self._splines.curve(self.vector)(time), np.zeros(len(pairs.names)))
            # A graze is left to the penalty.
            if not (deep := (gaps < -0.005).any(axis=0)).any():
                return
            self.vector = self._splines.shrunk(self.vector, time[deep])

    def audit(self) -> Audit:
        """From now on, the penalty also watches times at which this check fails."""
        audit = self._guard.audit(states_of(self._splines.curve(self.vector), self._dense))
        failing = self._dense[audit.faulty]
        self._watched = np.union1d(self._watched, failing[:: max(3, len(failing) // _ADDED_TIMES)])
        return audit
