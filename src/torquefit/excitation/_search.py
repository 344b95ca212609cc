"""The search: L-BFGS on the criterion plus a growing penalty, with a dense check after every round."""

import math

import numpy as np
from scipy.interpolate import BSpline
from scipy.optimize import minimize

from torquefit._arrays import Floats
from torquefit._progress import track
from torquefit.excitation._guard import Guard
from torquefit.excitation._information import Information
from torquefit.excitation._spline import Splines, states_of

CHECK_RATE = 1000  # Hz
_CRITERION_SAMPLES, _PENALTY_SAMPLES = 5, 15  # per interval between knots
_ROUND = 100  # evaluations
_WEIGHTS = (30.0, 3000.0)
_REPAIRS = 8
_FIRST_SIZE = 0.1


def dense_time(seconds: float) -> Floats:
    return np.linspace(0, seconds, math.ceil(seconds * CHECK_RATE) + 1)


def search(
    splines: Splines, information: Information, guard: Guard, random: np.random.Generator, evaluations: int
) -> BSpline:
    dense = dense_time(splines.seconds)
    count = splines.intervals * _CRITERION_SAMPLES
    informed = splines.sampler((np.arange(count) + 0.5) * splines.seconds / count)
    watched = np.linspace(0, splines.seconds, splines.intervals * _PENALTY_SAMPLES + 1)

    def descend(vector: Floats, weight: float, budget: int) -> Floats:
        guarded = splines.sampler(watched)

        def cost(vector: Floats) -> tuple[float, Floats]:
            control = splines.control(vector)
            shape = (3, -1, control.shape[1])
            value, slope = information.log_variance((informed @ control).reshape(shape))
            penalty, push = guard.penalty((guarded @ control).reshape(shape))
            gradient = informed.T @ np.concatenate(slope) + weight * (guarded.T @ np.concatenate(push))
            return value + weight * penalty, splines.pull_back(gradient)

        options = {"maxfun": budget, "maxiter": budget, "maxcor": 30, "ftol": 0, "gtol": 0}
        return minimize(cost, vector, jac=True, method="L-BFGS-B", options=options).x

    vector = _FIRST_SIZE * random.normal(size=splines.size)
    rounds = max(3, evaluations // _ROUND)
    for k, weight in enumerate(track(np.geomspace(*_WEIGHTS, rounds).tolist(), "Designing")):
        vector = descend(vector, weight, evaluations // rounds)
        audit = guard.audit(states_of(splines.curve(vector), dense))
        print(k, weight, information.variance(states_of(splines.curve(vector), dense[::20]))**.5, audit.faulty.sum(), audit.fault and audit.fault[0], __import__("time").process_time())
    for _ in range(_REPAIRS):
        if not audit.fault:
            return splines.curve(vector)
        weight *= 3
        watched = np.union1d(watched, dense[audit.faulty][::5])
        vector = descend(vector, weight, 30)
        audit = guard.audit(states_of(splines.curve(vector), dense))
        print(weight, information.variance(states_of(splines.curve(vector), dense[::20]))**.5, audit.faulty.sum(), audit.fault and audit.fault[0], __import__("time").process_time())
    raise guard.error("No motion was found that keeps to the limits. In the last one tried,", audit)
