"""Finds the rows that cannot be true: garbage, glitches and freezes."""

import itertools

import numpy as np

from torquefit.base.arrays import Flags, Floats, Integers
from torquefit.logs._sampling import usual_step

ABSURD = 1e8  # in SI units
_SHORT_RUN = 32  # rows
_FAR = 1000  # usual steps
_NEAR = 20
LONGEST_HOLD = 0.021  # s; the smoothing bridges a shorter one


def stray_times(time: Floats) -> Flags:
    """Rows in short runs whose stamps are far from those of the long runs round them."""
    stray = np.zeros(len(time), dtype=bool)
    steps = np.diff(time)
    if not (steps > 0).any():
        return stray
    far = max(1.0, _FAR * float(np.median(steps[steps > 0])))
    runs = list(itertools.pairwise([0, *(np.flatnonzero(np.abs(steps) > far) + 1).tolist(), len(time)]))
    ends = np.array([k for a, b in runs if b - a >= _SHORT_RUN for k in (a, b - 1)])
    for a, b in runs if len(ends) else ():
        if b - a < _SHORT_RUN:
            after = int(np.searchsorted(ends, a))
            stray[a:b] = np.abs(time[ends[max(0, after - 1) : after + 1]] - time[a]).min() > far
    return stray


def glitches(position: Floats) -> Flags:
    """Single rows at which a position leaps away and straight back, and not by a whole turn."""
    found = np.zeros(len(position), dtype=bool)
    steps = np.diff(position, axis=0)
    if len(steps) < _SHORT_RUN:
        return found
    size = np.abs(steps)
    if size.max(initial=0) < 0.05:
        return found
    leaps = (size > np.maximum(0.05, 10 * np.quantile(size, 0.98, axis=0))) & (np.abs(size - 2 * np.pi) > 0.2)
    back = np.abs(steps[1:] + steps[:-1]) < 0.2 * size[1:]
    found[1:-1] = (leaps[1:] & leaps[:-1] & back).any(axis=1)
    return found


def unfilled(position: Floats, zeros: Flags) -> Flags:
    """The runs of a joint's `zeros` that it leaps into or out of, if every joint reads zero within them.

    An arm leaves its zero pose gently. Both arrays are (rows, joints).
    """
    found, everywhere = np.zeros(len(zeros), dtype=bool), np.asarray(zeros.all(axis=1))
    with np.errstate(all="ignore"):
        steps = np.nan_to_num(np.abs(np.diff(position, axis=0)))
    real = np.where(zeros[1:] | zeros[:-1], 0.0, steps).max(axis=1, initial=0)
    for own, jumps in zip(zeros.T, steps.T, strict=True) if real.any() else ():
        for first, stop in np.flatnonzero(np.diff(own, prepend=False, append=False)).reshape(-1, 2):
            edges = [jumps[k] for k in (first - 1, stop - 1) if 0 <= k < len(jumps)]
            if min(edges, default=0) > 0.02 and everywhere[first:stop].any():
                # A coarse encoder, or a log of still poses, steps as far elsewhere.
                found[first:stop] |= (
                    min(edges) > 4 * real[max(0, first - _SHORT_RUN) : stop + _SHORT_RUN].max()
                )
    return found


def held_runs(position: Floats) -> tuple[Integers, Integers]:
    """The first and last rows of each run of repeats that ends in a catching-up jump.

    An arm at rest repeats its rows too, but it starts again gently.
    """
    size = np.abs(np.diff(position, axis=0)).max(axis=1, initial=0)
    fresh = np.flatnonzero(size)
    if len(fresh) < 3 or len(fresh) == len(size):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    rows, jumps = np.diff(fresh), size[fresh[1:]]
    finest = np.abs(np.diff(position, axis=0))
    pace = np.maximum(size[fresh[:-1]] / np.diff(fresh, prepend=-1)[:-1], 1e-300)
    # It must be in motion before, by more than the encoder's flicker.
    held = (
        (rows > 1)
        & (size[fresh[:-1]] > 3.5 * finest[finest > 0].min())
        & (jumps > np.maximum(1.5, 0.2 * rows) * pace)
    )
    held &= jumps > 2e-4 * np.minimum(rows, 20)
    return fresh[:-1][held] + 2, fresh[1:][held]


def frozen(time: Floats, position: Floats) -> Flags:
    """The rows of holds that are too long to bridge."""
    marks = np.zeros(len(time) + 1, dtype=np.int64)
    first, last = held_runs(position)
    long = (time[last] - time[first - 1] > LONGEST_HOLD) & (last - first >= 2)
    marks[first[long]], marks[last[long] + 1] = 1, -1
    return np.cumsum(marks[:-1]) > 0


def time_order(time: Floats) -> Integers | None:
    """The order that sorts rows which arrived slightly late; None if none did, or the clock restarts."""
    steps = np.diff(time)
    if not (steps < 0).any() or -steps.min() > _NEAR * usual_step(time):
        return None
    return np.argsort(time, kind="stable")
