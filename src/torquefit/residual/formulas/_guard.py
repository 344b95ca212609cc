"""Refuses formulas that have a pole, or that blow up a little outside the training motion."""

import numpy as np

from torquefit.model.terms.expressions import MOST_NODES, Expression, evaluate, is_bounded, signals, size
from torquefit.residual.formulas._leftover import Leftover

_PROBES = 2000
_MOST_GROWTH = 6.0  # a cube grows 2.7 times over the margin; a product of two signals can grow more


def is_tame(leftover: Leftover, expression: Expression) -> bool:
    """Whether it is bounded within its signals' limits, and not much larger there than in training."""
    if size(expression) > MOST_NODES or not signals(expression) or not is_bounded(expression):
        return False
    random, probes = np.random.default_rng(0), {}
    for signal in signals(expression):
        seen = leftover.samples(signal)
        low, high = signal.limits or (seen.min(), seen.max())
        # A third of the probes lie on the limits, where most formulas are largest.
        probes[signal] = low + (high - low) * random.uniform(-0.25, 1.25, _PROBES).clip(0, 1)
    seen = leftover.samples(expression)
    middle = seen.mean()
    beyond = np.abs(evaluate(expression, probes.__getitem__) - middle).max()
    return bool(0 < beyond <= _MOST_GROWTH * np.abs(seen - middle).max() < 1e12)
