"""Recursions and filters along time."""

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.kernels._runtime import kernel, summing_kernel


@summing_kernel
def filter_and_decimate(columns: Floats, taps: Floats, stride: int) -> Floats:
    """Every `stride`-th output of a filter over (columns, samples), where all its taps fit."""
    count = max(0, (columns.shape[1] - len(taps)) // stride + 1)
    rows = np.empty((len(columns), count))
    for column in range(len(columns)):
        for row in range(count):
            window = columns[column, row * stride :]
            total = 0.0
            for tap in range(len(taps)):
                total += taps[tap] * window[tap]
            rows[column, row] = total
    return rows


@kernel
def relax(targets: Floats, retained: Floats, start: Floats) -> Floats:
    """z ← target + (z − target)·retained, down the rows of (samples, channels) arrays."""
    states = np.empty_like(targets)
    previous = start
    for s in range(len(targets)):
        for c in range(targets.shape[1]):
            states[s, c] = targets[s, c] + (previous[c] - targets[s, c]) * retained[s, c]
        previous = states[s]
    return states
