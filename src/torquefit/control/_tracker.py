"""Recursive least squares that forgets without winding up, within linear bounds."""

from collections.abc import Callable

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.identify import invert_positive

# For a vector: None if it is possible, else (a, b) such that every possible x has a·x ≥ b and it has not.
Violation = Callable[[Floats], tuple[Floats, float] | None]
_MOST_CUTS = 40


class Tracker:
    """Forgetting returns to the prior's uncertainty and no further, and does not move the estimate."""

    def __init__(self, doubts: Floats, violation: Violation) -> None:
        self._doubts, self._violation = doubts, violation
        # Both are in units of the prior's widths.
        self._information: Floats = np.eye(len(doubts))
        self._free = np.zeros(len(doubts))  # the estimate without its bounds
        self.values = np.zeros(len(doubts))  # always possible

    def errors(self, columns: Floats, target: Floats) -> Floats:
        return target - columns @ (self._free * self._doubts)

    def update(self, columns: Floats, target: Floats, weights: Floats, retained: float) -> None:
        scaled = columns * self._doubts
        self._information = retained * self._information + (1 - retained) * np.eye(len(self._free))
        self._information += (scaled.T * weights) @ scaled
        covariance = invert_positive(self._information)
        self._free = self._free + covariance @ (scaled.T @ (weights * self.errors(columns, target)))
        self._bound(covariance * np.outer(self._doubts, self._doubts))

    def reopen(self, places: slice) -> None:
        """Makes these parameters as uncertain as they were at first."""
        added = np.zeros(len(self._free))
        added[places] = 1.0
        covariance = invert_positive(self._information)
        self._information = invert_positive(covariance + np.diag(added * (1 - np.diag(covariance))).clip(0))

    def _bound(self, covariance: Floats) -> None:
        """Steps onto each broken bound in turn, along what the data knows least."""
        values = self._free * self._doubts
        for _ in range(_MOST_CUTS):
            if (broken := self._violation(values)) is None:
                self.values = values
                return
            direction = covariance @ broken[0]
            values = values + direction * (broken[1] - broken[0] @ values) / (broken[0] @ direction)
        # The possible vectors are a convex set, which holds the last one.
        for share in 0.7 ** np.arange(20):
            if self._violation(tried := self.values + share * (values - self.values)) is None:
                self.values = tried
                return
