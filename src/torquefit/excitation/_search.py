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
from torquefit.excitation._constraints import Check, Constraints
from torquefit.excitation._information import Information
from torquefit.excitation._spline import Splines, states_of

_CHECK_RATE = 1000  # Hz
_CRITERION_SAMPLES, _PENALTY_SAMPLES = 5, 15  # per interval between knots
_FIRST_SIZE = 0.1  # of the random vector that the search starts from
_MILD, _STIFF = 30.0, 3000.0  # the penalty's weight
_ROUND, _REPAIR = 100, 30  # evaluations
_MOST_REPAIRS, _MOST_DRAWINGS_BACK = 8, 60
_ADDED_TIMES = 60  # about, per failed check


def dense_time(seconds: float) -> Floats:
    """The times in s at which a motion is checked."""
    return np.linspace(0, seconds, math.ceil(seconds * _CHECK_RATE) + 1)


def search(
    splines: Splines, information: Information, constraints: Constraints, seed: int, evaluations: int
) -> BSpline:
    """The best motion found that passes the check."""
    state = _Search(splines, information, constraints, seed)
    rounds = max(3, evaluations // _ROUND)
    rising = max(3, rounds // 2)
    weights = [*np.geomspace(_MILD, _STIFF, rising), *[_STIFF] * (rounds - rising)]
    for k in track(range(rounds), "Designing"):
        if k >= rising - 1:
            state.draw_back()
        state.descend(weights[k], evaluations // rounds)
    check = state.check()
    for k in track(range(_MOST_REPAIRS), "Checking"):
        if check.violation:
            state.draw_back()
            state.descend(_STIFF * 3.0 ** (k + 1), _REPAIR)
            check = state.check()
    if check.violation:
        raise constraints.error("No motion was found that keeps to the limits. In the last one tried,", check)
    return splines.curve(state.vector)


class _Search:
    def __init__(
        self, splines: Splines, information: Information, constraints: Constraints, seed: int
    ) -> None:
        self._splines, self._information, self._constraints = splines, information, constraints
        self.vector = _FIRST_SIZE * np.random.default_rng(seed).normal(size=splines.size)
        count = splines.intervals * _CRITERION_SAMPLES
        self._criterion_sampler = splines.sampler((np.arange(count) + 0.5) * splines.seconds / count, 3)
        self._penalty_times = np.linspace(0, splines.seconds, splines.intervals * _PENALTY_SAMPLES + 1)
        self._dense = dense_time(splines.seconds)

    def descend(self, weight: float, evaluations: int) -> None:
        criterion_sampler, penalty_sampler = (
            self._criterion_sampler,
            self._splines.sampler(self._penalty_times, 4),
        )

        def cost(vector: Floats) -> tuple[float, Floats]:
            control = self._splines.control(vector)
            joints = control.shape[1]
            value, slope = self._information.log_variance(
                (criterion_sampler @ control).reshape(3, -1, joints)
            )
            penalty, push = self._constraints.penalty((penalty_sampler @ control).reshape(4, -1, joints))
            gradient = criterion_sampler.T @ np.concatenate(slope) + weight * (
                penalty_sampler.T @ np.concatenate(push)
            )
            return value + weight * penalty, self._splines.pull_back(gradient)

        options = {"maxfun": evaluations, "maxcor": 30, "ftol": 0, "gtol": 0}
        self.vector = minimize(cost, self.vector, jac=True, method="L-BFGS-B", options=options).x

    def draw_back(self) -> None:
        time, pairs = self._dense[::10], self._constraints.pairs
        for _ in range(_MOST_DRAWINGS_BACK):
            gaps = pairs.distances.measure(self._splines.curve(self.vector)(time), np.zeros(len(pairs.names)))
            # A graze is left to the penalty.
            if not (deep := (gaps < -0.005).any(axis=0)).any():
                return
            self.vector = self._splines.shrunk(self.vector, time[deep])

    def check(self) -> Check:
        """From now on, the penalty also covers times at which this check fails."""
        check = self._constraints.check(states_of(self._splines.curve(self.vector), self._dense))
        failing = self._dense[check.violating]
        self._penalty_times = np.union1d(
            self._penalty_times, failing[:: max(3, len(failing) // _ADDED_TIMES)]
        )
        return check
