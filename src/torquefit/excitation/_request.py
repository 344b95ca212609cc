"""What a caller chose about a designed motion."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.model import Model

_RANGES = {"seconds": (8, 120), "rate": (10, 2000), "slow": (1, 10)}


@dataclass(frozen=True)
class Request:
    seconds: float = 30.0
    rate: float = 100.0  # Hz, of the rows that are written
    slow: float = 1.0  # how many times longer the same path takes
    after: Model | None = None
    seed: int = 0
    evaluations: int = 800  # of the criterion and its gradient

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            if not isinstance(value := getattr(self, name), Real) or not low <= float(value) <= high:
                raise InputError(name, f"It is {value!r}.", f"Give a number from {low} to {high}.")
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise InputError("seed", f"It is {self.seed!r}.", "Give a whole number, zero or more.")
        if self.after is not None and not isinstance(self.after, Model):
            raise InputError("after", "It is not a model.", "Read one with torquefit.load(path).")

    def time(self) -> Floats:
        """Of the rows. The last is at the motion's end, or just after it."""
        return np.arange(math.ceil(round(self.seconds * self.slow * self.rate, 6)) + 1) / self.rate
