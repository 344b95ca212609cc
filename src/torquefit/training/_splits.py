"""Folds that hold different motion, so that an error on one says how the others generalise."""

import numpy as np
from scipy.spatial.distance import cdist

from torquefit.base.arrays import Floats, Integers

_SAME = 0.15  # states within this RMS distance, in standard deviations, are the same
_MOSTLY = 0.9
_LARGEST_SHARE = 0.5  # of the different motion that one fold of whole episodes may hold


def group_scale(variance: Floats, least: float = 0.1) -> Floats:
    """Standard deviations of like signals. One that hardly varies is not blown up into noise."""
    deviation = np.sqrt(variance)
    return np.maximum(deviation, max(least * deviation.max(), 1e-6))


def different_motion(states: Floats, episodes: Integers, block: int, counts: range) -> tuple[Integers, bool]:
    """Each sample's fold, and whether the folds are whole episodes. Their number is in `counts`.

    `states` are scaled, and in order of time. Any `block` of them that repeats earlier motion goes
    to the folds of that motion. The rest is split by episode if there are enough, and else by time.
    """
    origin = _origins(states, block)
    new = np.flatnonzero(origin == np.arange(len(states)))
    sizes = np.bincount(episodes[new])
    count = min(counts[-1], int((sizes >= 0.2 * sizes.max()).sum()))
    of_episode, loads = np.zeros(len(sizes), np.int64), np.zeros(count)
    for episode in np.argsort(-sizes, kind="stable"):
        of_episode[episode] = loads.argmin()
        loads[of_episode[episode]] += sizes[episode]
    whole = count in counts and loads.max() <= _LARGEST_SHARE * len(new)
    folds = np.zeros(len(states), np.int64)
    folds[new] = of_episode[episodes[new]] if whole else np.arange(len(new)) * counts[-1] // len(new)
    return folds[origin], bool(whole)


def _origins(states: Floats, block: int) -> Integers:
    """The earlier sample that each one repeats, or itself."""
    origin, points = np.arange(len(states)), states.astype(np.float32)
    new = origin[:block]
    for start in range(block, len(states), block):
        own = np.arange(start, min(start + block, len(states)))
        # A few samples rule out most blocks.
        if all(_near(points[rows], points[new])[0] for rows in (own[:: block // 4 + 1], own)):
            origin[own] = new[_near(points[own], points[new])[1]]
        else:
            new = np.concatenate([new, own])
    return origin


def _near(points: Floats, others: Floats) -> tuple[bool, Integers]:
    distances = cdist(points, others) / np.sqrt(points.shape[1])
    return bool((distances.min(axis=1) < _SAME).mean() >= _MOSTLY), distances.argmin(axis=1)
