"""From a recorder's clock to an even one: gaps, holes, repeated and held rows."""

import itertools
import math

import numpy as np

from torquefit.base.arrays import Floats

# A step this many times the usual one has rows missing.
_HOLE = 3.5


def usual_step(time: Floats) -> float:
    """The longest step that is still ordinary. A median would be fooled by stamps in bursts."""
    steps = np.diff(time)
    forward = steps[steps > 0]
    if not len(forward):
        return math.inf
    return float(np.quantile(forward, 0.98, method="lower"))


def mean_step(time: Floats) -> float:
    """The mean of the ordinary steps."""
    steps = np.diff(time)
    ordinary = steps[(steps > 0) & (steps <= 1.75 * usual_step(time))]
    return float(ordinary.mean()) if len(ordinary) else math.inf


def stretches(time: Floats, longest_hole: float) -> list[slice]:
    """The runs of rows between gaps and backward steps of the clock."""
    steps = np.diff(time)
    cuts = np.flatnonzero((steps < 0) | (steps > max(longest_hole, _HOLE * usual_step(time)))) + 1
    return [slice(a, b) for a, b in itertools.pairwise([0, *cuts.tolist(), len(time)])]


def most_motion(position: Floats, count: int) -> tuple[slice, float]:
    """The `count` consecutive rows over which the joints travel furthest, and how far that is."""
    stride = max(1, min(count, len(position)) // 200)
    steps = np.abs(np.diff(position[::stride], axis=0))
    # A wrap or a restart is no travel.
    steps = np.minimum(steps, 5 * np.quantile(steps, 0.95) if steps.size else 0).sum(axis=1)
    travel, span = np.concatenate([[0.0], np.cumsum(steps)]), count // stride
    if len(position) <= count or len(travel) <= span:
        return slice(0, count), float(travel[-1])
    totals = travel[span:] - travel[:-span]
    return slice(start := stride * int(totals.argmax()), start + count), float(totals.max())


def without_holds(time: Floats, values: Floats, longest: float) -> Floats:
    """`values` with short runs of repeated rows interpolated. A long run is an arm at rest."""
    fresh = np.concatenate([[True], (values[1:] != values[:-1]).any(axis=1)])
    if fresh.all():
        return values
    starts = np.flatnonzero(fresh)
    brief = np.append(np.diff(time[starts]) <= longest, False)
    kept = fresh | ~brief[np.cumsum(fresh) - 1]
    return interpolate(time, time[kept], values[kept])


def resample(grid: Floats, time: Floats, values: Floats) -> Floats:
    """`values` at the times of `grid`; `time` must rise."""
    if len(grid) == len(time) and np.abs(grid - time).max() <= 1e-4 * (grid[-1] - grid[0]) / len(grid):
        return values
    result = interpolate(grid, time, values)
    # A chord across a hole would put a spike into the acceleration at each of its ends.
    for k in np.flatnonzero(np.diff(time) > _HOLE * mean_step(time)):
        start, length = time[k], time[k + 1] - time[k]
        first, last = np.searchsorted(time, [start - length, start + 2 * length])
        if k - first >= 2 and last - k >= 4:
            inside = slice(*np.searchsorted(grid, time[k : k + 2]))
            powers = np.vander((time[first:last] - start) / length, 5)
            fitted = np.linalg.lstsq(powers, values[first:last], rcond=1e-4)[0]
            result[inside] = np.vander((grid[inside] - start) / length, 5) @ fitted
    return result


def interpolate(at: Floats, time: Floats, values: Floats) -> Floats:
    """Return `values` (rows, k) interpolated linearly from `time` to `at`, constant beyond the ends."""
    place = np.interp(at, time, np.arange(len(time)))
    before = place.astype(np.int64)
    after = np.minimum(before + 1, len(time) - 1)
    start = values[before]
    return start + (place - before)[:, None] * (values[after] - start)
