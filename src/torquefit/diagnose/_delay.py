"""How much later than the position the torque was logged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from torquefit.diagnose._points import FilteredLogs, Points
from torquefit.diagnose._prior import LinkPrior
from torquefit.diagnose._refit import ErrorModel, Hypothesis, Refit, refit

_ERROR_MODEL = ErrorModel(weight=4, floor=0.005)
_POINTS = 500
# Seconds. Drives, filters and elastic joints log_odds or lag by less, and a fit models that.
_EARLIEST, _LATEST = -0.03, 0.021
_FEWEST_SECONDS = 2.0  # in one or two strokes, a shift in time can mimic almost anything
_FEWEST_SAMPLES = 16
_TRIED = (0.0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.6, 1.0)  # s, either way
_MARGIN = 12.0
_SLIDING = 0.1  # rad/s
_GAIN = 0.92  # of the error; a smaller gain may come from anything that the refit lacks
# So long a shift pairs the torque with other strokes, which may help a little by chance.
_LONG, _LONG_GAIN = 0.2, 0.5
_SHORT_MEMORY = 2  # friction shapes
_LONG_MEMORY_GAIN = 0.9  # of the error


@dataclass(frozen=True)
class Delay:
    """How much later than the position the torque was logged."""

    seconds: float
    error_ratio: float  # with it undone, against without
    sure: bool = True  # unless friction, or chance, may explain the logs as well


def find_delay(prior: LinkPrior, filtered: FilteredLogs, logs: Sequence[int] | None) -> Delay | None:
    """Find how late the torque was logged, or None if it is on time.

    Friction that turns round slowly looks like a late torque, so it is tried as the explanation too.
    """

    @cache
    def points_at(delay: float) -> Points:
        points = filtered.points(_POINTS, delay, logs)
        if points is None:
            raise np.linalg.LinAlgError("No torque varies.")
        return points

    @cache
    def fit(delay: float, shapes: int | None, sliding: bool = False) -> Refit:
        # A shift must not gain by changing what the errors are measured against.
        points = replace(points_at(0.0), torque=points_at(delay).torque)
        if sliding:
            weight = points.weight * (np.tanh(points.dq / _SLIDING) ** 4 + 1e-4)
            points = replace(points, weight=weight / np.maximum(weight.mean(axis=1), 1e-300)[:, None])
        return refit(
            prior,
            Hypothesis.plain(prior, replace(points, friction=points.friction[:, :shapes])),
            _ERROR_MODEL,
        )

    def ratio(a: Refit, b: Refit) -> float:
        return a.error_against(b, points_at(0.0).moves)

    def shown(delay: float, shapes: int | None) -> Delay | None:
        if _EARLIEST < delay < _LATEST or fit(0.0, shapes).cost - fit(delay, shapes).cost < _MARGIN:
            return None
        # A joint that sticks gets its torque before it moves. A true delay shows while it slides, too.
        in_motion = fit(0.0, shapes, True).cost - fit(delay, shapes, True).cost
        if in_motion < 0:
            return None
        left = ratio(fit(delay, shapes), fit(0.0, shapes))
        return Delay(
            round(delay, 3),
            left,
            in_motion > _MARGIN and left < (_GAIN if abs(delay) < _LONG else _LONG_GAIN),
        )

    if points_at(0.0).samples < _FEWEST_SAMPLES or points_at(0.0).seconds < _FEWEST_SECONDS:
        return None
    best = _minimum(lambda delay: fit(delay, _SHORT_MEMORY).cost)
    if best is None or _EARLIEST < best < _LATEST:
        return None
    other = _minimum(lambda delay: fit(delay, None).cost)
    if other is not None and ratio(fit(other, None), fit(best, _SHORT_MEMORY)) < _LONG_MEMORY_GAIN:
        doubted = shown(best, _SHORT_MEMORY)
        return shown(other, None) or (doubted and replace(doubted, sure=False))
    return shown(best, _SHORT_MEMORY)


def _minimum(cost: Callable[[float], float]) -> float | None:
    """The first minimum downhill from zero: a later one may be the next period of the motion."""
    grid = [-delay for delay in _TRIED[:0:-1]] + list(_TRIED)
    k = len(_TRIED) - 1
    way = 1 if cost(grid[k + 1]) < cost(grid[k - 1]) else -1
    while cost(grid[k + way]) < cost(grid[k]):
        k += way
        if k in (0, len(grid) - 1):
            return None
    low, best, high = grid[k - 1 : k + 2]
    while high - low > 0.003 and (low <= _EARLIEST or high >= _LATEST):
        probe = best + 0.382 * (high - best if high - best > best - low else low - best)
        if cost(probe) < cost(best):
            best, probe = probe, best
        low, high = (probe, high) if probe < best else (low, probe)
    return best
