"""How wide a family is, and how wide an estimator's intervals must be."""

from dataclasses import dataclass

import numpy as np

from torquefit.base.arrays import Flags, Floats

LEVEL = 0.9  # of the intervals


@dataclass(frozen=True, eq=False)
class Population:
    """Of each entry of the table, over the family."""

    mean: Floats  # (n, 12)
    deviation: Floats  # zero for what is the same in every robot
    low: Floats  # as many lie between these as an interval should hold
    high: Floats

    @classmethod
    def of(cls, tables: Floats) -> "Population":
        low, high = np.quantile(tables, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
        return cls(tables.mean(axis=0), np.where(high - low > 1e-14, tables.std(axis=0), 0), low, high)

    @property
    def varies(self) -> Flags:
        return self.deviation > 0


@dataclass(frozen=True, eq=False)
class Calibration:
    """Split conformal intervals, for logs of a few lengths."""

    seconds: Floats  # (lengths,), rising
    factors: Floats  # (lengths, n, 12), from a deviation to half an interval

    def factor(self, seconds: float) -> Floats:
        weights = [np.interp(seconds, self.seconds, own) for own in np.eye(len(self.seconds))]
        return np.tensordot(weights, self.factors, 1)

    @staticmethod
    def warnings(robots: int) -> list[str]:
        """Even the largest of a few errors is exceeded too often."""
        if (share := robots / (robots + 1)) >= LEVEL:
            return []
        cause = f"Only {robots} robots calibrated the intervals, so they hold {share:.0%}, not {LEVEL:.0%}."
        return [f"{cause} Train on a family of hundreds."]

    @staticmethod
    def needed(errors: Floats) -> Floats:
        """(n, 12), from (robots, n, 12) errors in deviations."""
        rank = min(len(errors), int(np.ceil(LEVEL * (len(errors) + 1))))
        return np.sort(np.abs(errors), axis=0)[rank - 1]
