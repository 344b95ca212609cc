"""Changes to the output weights of a network: those of its ensemble's first member, for all."""

import math

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.control._tracker import Tracker

_REACH = 3.0  # times a joint's error


class LastLayer:
    def __init__(self, width: int, noise: Floats) -> None:
        doubts = np.ones(width) * _REACH / math.sqrt(max(width, 1))
        self._trackers = [Tracker(doubts * size, lambda values: None) for size in noise]
        self.weights = np.zeros((width, len(noise)))

    def update(
        self, features: Floats, target: Floats, weights: Floats, moving: Flags, retained: float
    ) -> None:
        for joint in np.flatnonzero(moving) if len(features) else ():
            tracker = self._trackers[joint]
            tracker.update(features[None], target[[joint]], weights[[joint]], retained)
            self.weights[:, joint] = tracker.values
