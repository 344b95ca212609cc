"""Folds that are long enough to leave a site.

A Gram matrix of fewer rows than columns gives away the space that its rows span, and so the rows.
So does the difference between two matrices whose rows or weights nearly agree. A site therefore
shares one set of folds, with no row in two of them, and neither blocks of time nor unweighted sums.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torquefit._arrays import Integers
from torquefit.identify import MOVING, Layout, Regions, Rows, Summary

ROWS_PER_CYCLE = 4  # of the band, at least, in a log that is fast enough
_ROWS_PER_COLUMN = 2


def least_seconds(layout: Layout, band: float) -> float:
    """How long some joint must move within a fold. Rows at rest repeat each other, and hide nothing."""
    return _ROWS_PER_COLUMN * layout.index.shape[1] / (ROWS_PER_CYCLE * band)


def moving_seconds(fold: Summary) -> float:
    return float(fold.moving.sum(axis=0).max())


@dataclass(frozen=True, eq=False)
class LongRegions(Regions):
    """A region that a part of a log visits too briefly gives its rows to the nearest other ones.

    That depends on the part alone, so the folds are the same however the logs are spread over sites.
    """

    least: float  # seconds

    def of(self, rows: Rows) -> Integers:
        moving = rows.interval[:, None] * (np.abs(rows.dq) > MOVING)
        kept = np.arange(len(self.centres))
        while True:
            labels = kept[Regions(self.scale, self.centres[kept]).of(rows)]
            seconds = ((labels == kept[:, None]) @ moving).max(axis=1)
            if len(kept) == 1 or seconds.min() >= self.least:
                return labels
            kept = np.delete(kept, seconds.argmin())


def long_enough(folds: Sequence[Summary], least: float) -> dict[int, Summary]:
    """By region. Very short logs can still leave a short fold, which joins the next shortest."""
    kept = {region: fold for region, fold in enumerate(folds) if fold.seconds}
    while len(kept) > 1:
        shortest, second, *_ = sorted(kept, key=lambda region: moving_seconds(kept[region]))
        if moving_seconds(kept[shortest]) >= least:
            break
        kept[second] += kept.pop(shortest)
    return kept
