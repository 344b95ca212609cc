"""A stand-in for the motion that a model was fitted on, since the model does not keep it."""

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.model import Results


def earlier_states(results: Results, count: int) -> tuple[Floats, float]:
    """(3, count, n) states with each joint's range, top speed and time in each direction; and the seconds."""
    random = np.random.default_rng(0)
    seconds = max(seen.seconds_forward + seen.seconds_backward for seen in results.coverage)
    states = np.zeros((3, count, len(results.coverage)))
    for k, seen in enumerate(results.coverage):
        # A joint is seldom near its extremes: they are taken as two and a half deviations.
        spread = np.clip(random.normal(0, 0.4, (3, count)), -1, 1)
        reach = (seen.highest - seen.lowest) / 2
        turn = random.uniform(0, seconds, count)
        direction = (turn < seen.seconds_forward) * 1.0 - (turn > seconds - seen.seconds_backward)
        states[0, :, k] = seen.lowest + reach * (1 + spread[0])
        states[1, :, k] = direction * seen.top_speed * np.abs(spread[1])
        # As in a sine of that reach and speed.
        states[2, :, k] = np.abs(direction) * seen.top_speed**2 / max(reach, 0.01) * spread[2]
    return states, seconds
