"""Reduces whole logs to summaries."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from torquefit.base import cluster
from torquefit.base.arrays import Floats
from torquefit.identify._corrected import Corrector
from torquefit.identify._recipe import Recipe
from torquefit.identify._rows import Rows, too_short
from torquefit.identify._scan import PartRows, scan
from torquefit.identify._segments import (
    MOST_SEGMENTS,
    Segment,
    segments_of,
    with_neighbours_joined,
    with_segment,
)
from torquefit.identify._summary import BLOCKS, Summaries, joined
from torquefit.logs import Recording

_OUTLIERS_WORTH_A_NOTICE = 0.01
_STICKING = 0.1  # rad/s; the filter spreads a breakaway over speeds up to this


@dataclass(frozen=True, eq=False)
class Summarised:
    """Whole logs under one recipe."""

    summaries: Summaries
    segments: list[Segment]  # by the names of their runs
    notices: list[str]  # of what was left out or weighted down


@dataclass(eq=False)
class _Sums:
    """What some parts in a row leave."""

    summaries: Summaries | None = None
    segments: list[Segment] = field(default_factory=list)
    outliers: dict[str, Floats] = field(default_factory=dict)  # by log: their seconds, and all seconds

    def add(self, other: "_Sums", recipe: Recipe) -> None:
        if other.summaries:
            self.summaries = self.summaries + other.summaries if self.summaries else other.summaries
        for segment in other.segments:
            self.segments = with_segment(self.segments, segment, recipe)
        self.outliers |= {log: x + self.outliers.get(log, 0.0) for log, x in other.outliers.items()}

    def coarsen(self, share: float) -> None:
        """Join the blocks and segments that are too fine to be kept, if these parts are a `share` of all."""
        if self.summaries:
            blocks = joined(self.summaries.blocks, math.ceil(2 * share * BLOCKS))
            self.summaries = replace(self.summaries, blocks=blocks)
        self.segments = with_neighbours_joined(self.segments, math.ceil(share * MOST_SEGMENTS))


def summarise(logs: Sequence[Recording], recipe: Recipe, correct: Corrector = Corrector()) -> Summarised:
    """Summarise whole logs under a recipe, once `correct` has taken their runs' differences out.

    Raises:
        DataError: If no stretch is long enough for the recipe's filter.
    """
    parts = sum(len(log.parts) for log in logs)
    # A part's sums are larger than its rows, so a cluster's workers add several before they answer.
    batch = cluster.batch_size(parts)

    def summarise_batch(found: Iterator[PartRows]) -> _Sums:
        sums = _Sums()
        for part in found:
            sums.add(_sums_of(part, recipe, parts), recipe)
            if batch > 1:
                sums.coarsen(batch / parts)
        return sums

    whole, layout, smoothing = _Sums(), recipe.layout, recipe.smoothing
    collect, scheduler = partial(whole.add, recipe=recipe), cluster.in_use.get()
    notices = scan(
        logs, layout, smoothing, summarise_batch, collect, "Summarising", None, scheduler, correct, batch
    )
    if not whole.summaries:
        raise too_short(logs[0].name, smoothing.band)
    for log, (odd, seconds) in whole.outliers.items():
        if odd > _OUTLIERS_WORTH_A_NOTICE * seconds:
            cause = "the torque is far from any that the model explains, as in a bump"
            notices.append(f"{log}: For {odd:.1f} of {seconds:.0f} s {cause}. Those rows count less.")
    return Summarised(whole.summaries, whole.segments, notices)


def _sums_of(part: PartRows, recipe: Recipe, parts: int) -> _Sums:
    pieces = part.stretches
    rows = Rows.joined([rows for _, rows in pieces])
    inliers = recipe.inlier_weights(rows)
    # Stiction makes the torque stray at rest and at reversals, which is no news.
    sliding = (rows.motion_weights(recipe.layout.drive.arm) > 0.999) & (np.abs(rows.dq.T) > _STICKING)
    large = np.abs(rows.errors(recipe.layout, recipe.reference)) > 0.3 * rows.torque.std(axis=1)[:, None]
    odd = ((inliers < 0.2) & sliding & large).any(axis=0)
    names = np.repeat([name for name, _ in pieces], [len(own) for _, own in pieces])
    runs = {name: rows if (names == name).all() else rows[names == name] for name, _ in pieces}
    cut = [segment for name, own in runs.items() for segment in segments_of(name, own, recipe, parts)]
    outliers = {part.log: np.array([rows.interval @ odd, rows.interval.sum()])}
    return _Sums(recipe.summarise(rows, inliers), cut, outliers)
