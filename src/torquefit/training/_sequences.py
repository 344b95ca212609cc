"""How logged sequences are cut for training: into folds of different motion, and into windows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from torquefit.base.arrays import Flags, Floats, Integers

_SAME = 0.15  # states within this RMS distance, in standard deviations, are the same
_MOSTLY = 0.9
_LARGEST_SHARE = 0.5  # of the different motion that one fold of whole episodes may hold


def group_scale(variance: Floats, least: float = 0.1) -> Floats:
    """Return the standard deviations of like signals, so that one which hardly varies is not blown up.

    Args:
        variance: Of each signal, of shape (signals,).
        least: The smallest result, as a share of the largest.
    """
    deviation = np.sqrt(variance)
    return np.maximum(deviation, max(least * deviation.max(), 1e-6))


def different_motion(states: Floats, episodes: Integers, block: int, counts: range) -> tuple[Integers, bool]:
    """Cut motion into folds that differ, so that an error on one says how the others generalise.

    A block that repeats earlier motion goes to the folds of that motion. The rest is split by episode
    if there are enough, and else by time.

    Args:
        states: In standard deviations and in order of time, of shape (samples, signals).
        episodes: Each sample's episode, from zero.
        block: The number of samples that are compared at a time.
        counts: The numbers of folds that are allowed.

    Returns:
        Each sample's fold, and whether the folds are whole episodes.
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


def run_starts(starts: Flags) -> Integers:
    """Return for each sample the last place up to it at which `starts` is true."""
    return np.maximum.accumulate(np.where(starts, np.arange(len(starts)), 0))


def since_start(starts: Flags) -> Integers:
    """Return for each sample how many came before it since the last start."""
    return np.arange(len(starts)) - run_starts(starts)


def until_end(starts: Flags) -> Integers:
    """Return for each sample how many more follow before the next start."""
    return since_start(np.append(True, starts[:0:-1]))[::-1]


@dataclass(frozen=True, eq=False)
class Windows:
    """A window reaches back from its end. Where it meets the start of its sequence, it repeats that."""

    first: Integers  # (members, samples): the earliest sample that a window ending here may hold
    ends: Sequence[Integers]  # per member, where its windows may end

    def draw(self, random: np.random.Generator, count: int, length: int) -> tuple[Integers, Flags]:
        """Return random windows' samples, and which are no repeats; both are (members, count, length)."""
        return self._back(np.array([own[random.integers(len(own), size=count)] for own in self.ends]), length)

    def cover(self, length: int, scored: int) -> tuple[Integers, Flags]:
        """Return windows whose last `scored` places hold every end, and flags that pick each end once."""
        chosen = []
        for first, ends in zip(self.first, self.ends, strict=True):
            starts = np.append(True, (np.diff(ends) > 1) | (np.diff(first[ends]) > 0))
            chosen.append(ends[until_end(starts) % scored == 0])
        count = max(map(len, chosen))
        samples, real = self._back(np.array([np.resize(own, count) for own in chosen]), length)
        real[..., :-scored] = False
        for k, ends in enumerate(self.ends):
            places = np.flatnonzero(real[k] & np.isin(samples[k], ends))
            real[k] = False
            real[k].flat[places[np.unique(samples[k].flat[places], return_index=True)[1]]] = True
        return samples, real

    def _back(self, ends: Integers, length: int) -> tuple[Integers, Flags]:
        samples = ends[..., None] + np.arange(1 - length, 1)
        first = np.take_along_axis(self.first, ends, axis=1)[..., None]
        return np.maximum(samples, first), samples >= first
