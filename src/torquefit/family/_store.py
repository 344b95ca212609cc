"""What the network reads of the training robots, held in memory where it fits."""

import numpy as np
import psutil

from torquefit.base.arrays import Integers
from torquefit.base.progress import track
from torquefit.family._folder import Family
from torquefit.family._network import GRAIN, STRIDE, Features, window

_MOST_OF_MEMORY = 0.25  # that is free


class FeatureStore:
    """Gives the features of windows. They are the same whether they are held or read from disk."""

    def __init__(self, family: Family, features: Features, places: list[int]) -> None:
        self._family, self._features = family, features
        counts = np.zeros(len(family.members), np.int64)
        counts[places] = [len(range(0, family.members[place].rows, GRAIN)) for place in places]
        self._first, self._held = np.cumsum(counts) - counts, None
        if 4 * counts.sum() * len(features.centre) < _MOST_OF_MEMORY * psutil.virtual_memory().available:
            self._held = np.empty((counts.sum(), len(features.centre)), np.float32)
            for place in track(places, "Reading"):
                signals = family.signals(place, slice(None, None, GRAIN))
                self._held[self._first[place] :][: len(signals)] = features(signals[None])[0]

    def __call__(self, places: Integers, starts: Integers, steps: Integers) -> np.ndarray:
        """(windows, kept, features), given each window's robot, first row, and (windows, kept) steps."""
        if self._held is not None:
            return self._held[self._first[places, None] + (starts[:, None] + STRIDE * steps) // GRAIN]
        windows = zip(places, starts, steps, strict=True)
        return self._features(np.array([self._family.signals(k, window(x))[own] for k, x, own in windows]))
