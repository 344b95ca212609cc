"""Windows into sequences that lie end to end. They are rows of indices, so nothing is copied before use."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torquefit.base.arrays import Flags, Integers


def run_starts(starts: Flags) -> Integers:
    """For each sample, the last place up to it at which `starts` is true."""
    return np.maximum.accumulate(np.where(starts, np.arange(len(starts)), 0))


def since_start(starts: Flags) -> Integers:
    return np.arange(len(starts)) - run_starts(starts)


def until_end(starts: Flags) -> Integers:
    """For each sample, how many more follow before the next start."""
    return since_start(np.append(True, starts[:0:-1]))[::-1]


@dataclass(frozen=True, eq=False)
class Windows:
    """A window reaches back from its end. Where it meets the start of its sequence, it repeats that."""

    first: Integers  # (members, samples): the earliest sample that a window ending here may hold
    ends: Sequence[Integers]  # per member, where its windows may end

    def draw(self, random: np.random.Generator, count: int, length: int) -> tuple[Integers, Flags]:
        """(members, count, length) twice: the samples, and which of them are no repeats."""
        return self._back(np.array([own[random.integers(len(own), size=count)] for own in self.ends]), length)

    def cover(self, length: int, scored: int) -> tuple[Integers, Flags]:
        """Windows whose last `scored` places together hold every end, and flags that pick each end once."""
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
