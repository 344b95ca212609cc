"""The error to expect on other motion: the larger of two cross-validations, by region and by run."""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from torquefit.base.arrays import Floats
from torquefit.identify._errors import errors_of, root_mean
from torquefit.identify._layout import Layout
from torquefit.identify._pilot import FOLDS
from torquefit.identify._segments import Segment, by_source
from torquefit.identify._select import Selection
from torquefit.identify._summary import Summaries, Summary, joined, total
from torquefit.model import Errors

_LARGEST_SHARE = 0.6  # of the seconds; without a longer run, too little would be left to fit
_STRETCHES = 3
_LEAST_LEFT = 0.25  # of a joint's motion; a run that has more of it than the rest cannot be predicted
_LONG_SECONDS = 300.0
_MARGIN = 2.0  # standard errors of the mean square over the regions


def stated_errors(
    selections: Mapping[str, Selection], summaries: Summaries, segments: Sequence[Segment], on: str
) -> Errors:
    """Return each variant's held-out errors. `on` says what the summaries' folds are."""
    problem = selections["model"].problem
    held_out = {name: own.held_out for name, own in selections.items()}
    errors = errors_of(problem.layout, problem.band, summaries.plain, held_out, on)
    bounds = {name: _upper_bound(problem.layout, summaries.plain, own) for name, own in held_out.items()}
    on = f"{on}, with a margin for their spread"
    errors = msgspec.structs.replace(errors, on=on, measured=errors.model, **bounds)
    runs = by_source(segments)
    apart = max(run.seconds for run in runs) <= _LARGEST_SHARE * errors.seconds
    groups = joined(runs, FOLDS) if apart else joined(segments, _STRETCHES)
    lone = len(runs) == 1 and errors.seconds < _LONG_SECONDS
    if len(groups) < 2:
        return msgspec.structs.replace(errors, lower_bound=lone)
    whole = total(group.summary for group in groups)
    moving = np.array([group.summary.moving.sum(axis=0) for group in groups])
    weight = np.array([group.plain.weight for group in groups])
    counts = (moving <= (1 - _LEAST_LEFT) * whole.moving.sum(axis=0)) & (weight < weight.sum(axis=0))

    def squares(own: Selection) -> Floats:
        normal = own.problem.normal(whole)
        fits = problem.layout.each(lambda x: own.refit(normal.without(own.problem.normal(x.summary))), groups)
        pairs = zip(groups, fits, strict=True)
        return (
            np.array([problem.layout.squared_errors(x.plain.grams, vector) for x, vector in pairs]) * counts
        )

    def larger(values: Sequence[float | None], others: Floats) -> list[float | None]:
        return [x if x is None else max(x, float(other)) for x, other in zip(values, others, strict=True)]

    sums = {name: squares(own) for name, own in selections.items()}
    seconds = np.maximum((weight * counts).sum(axis=0), 1e-9)
    by_run = {name: np.sqrt(x.sum(axis=0) / seconds) for name, x in sums.items()}
    stated = {name: larger(getattr(errors, name), x) for name, x in by_run.items()}
    stated["measured"] = larger(errors.measured, by_run["model"])
    worst = larger(stated["model"], np.sqrt(sums["model"] / np.maximum(weight, 1e-9)).max(axis=0))
    on = f"{on}; or each of {len(groups)} {'runs' if apart else 'stretches'} if that error is larger"
    return msgspec.structs.replace(errors, on=on, worst=worst, lower_bound=lone, **stated)


def _upper_bound(layout: Layout, folds: Sequence[Summary], vectors: Sequence[Floats]) -> list[float | None]:
    """Other motion mixes the regions in other shares, which matters as far as their errors differ."""
    squares = np.array([layout.squared_errors(x.grams, y) for x, y in zip(folds, vectors, strict=True)])
    whole, weights = total(folds), np.array([fold.weight for fold in folds])
    count = np.maximum((weights > 0).sum(axis=0), 2)
    strays = squares - weights * whole.mean(squares.sum(axis=0))
    spread = np.sqrt((strays**2).sum(axis=0) * count / (count - 1))
    return root_mean(squares.sum(axis=0) + _MARGIN * spread, whole)
