"""Removes, one at a time, the drive coefficients that do not help on held-out motion.

Near a solution the problem is quadratic, so removing a coefficient is a rank-one update.
"""

from collections.abc import Sequence

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.identify._layout import Layout
from torquefit.identify._solver import Prior, curvature, invert_positive
from torquefit.identify._summary import Summary

# A coefficient stays if, without it, a joint's held-out squared error would grow by this share.
_WORTH = 0.005
# Held-out errors are noisy, so one that stands clear of zero goes only if it does real harm there:
# it gets this credit for each squared standard score, up to a limit.
_CREDIT, _CLEAR = 0.02, 9.0


class Pruner:
    def __init__(
        self,
        layout: Layout,
        folds: Sequence[Summary],
        normals: Sequence[Floats],
        priors: Sequence[Prior],
        vectors: Sequence[Floats],
    ) -> None:
        """`normals`, `priors` and `vectors` are those of the fits that leave out each fold."""
        size, count = layout.link_count, layout.size - layout.link_count
        errors = np.sum(
            [layout.squared_errors(f.grams, x) for f, x in zip(folds, vectors, strict=True)], axis=0
        )
        self._values = np.array(vectors)[:, size:]
        self._covariance = np.zeros((len(folds), count, count))
        # Moving a fit by covariance·a changes its fold's relative error by 2·slope·a + a·bend·a.
        self._slope = np.zeros((len(folds), count))
        self._bend = np.zeros((len(folds), count, count))
        for k, (fold, normal, prior, vector) in enumerate(zip(folds, normals, priors, vectors, strict=True)):
            free, prior_bend = curvature(prior, vector)
            used = free[size:] - size
            moves = invert_positive(normal[np.ix_(free, free)] + prior_bend)[:, size:]
            held_out = layout.normal_matrix(fold.grams, 1 / errors)[free]
            self._covariance[k][np.ix_(used, used)] = moves[size:]
            self._slope[k, used] = held_out @ np.append(vector, -1.0) @ moves
            self._bend[k][np.ix_(used, used)] = moves.T @ held_out[:, free] @ moves

    def useless(self, optional: Flags, judges: np.ndarray) -> Flags:
        """Per coefficient, as the folds in `judges` see it."""
        places = np.flatnonzero(optional)
        values, slope = (x[np.ix_(judges, places)] for x in (self._values, self._slope))
        covariance, bend = (x[np.ix_(judges, places, places)] for x in (self._covariance, self._bend))
        variance, own_bend = (np.diagonal(x, axis1=1, axis2=2).copy() for x in (covariance, bend))
        # The updates so far are kept as factors, since each step needs only one row of their sum.
        columns, pulls, shares = np.zeros((3, len(judges), len(places), len(places)))
        removed = np.zeros(len(optional), dtype=bool)
        for done in range(len(places)):
            inverse = np.divide(1, variance, out=np.zeros_like(variance), where=variance > 0)
            push = -values * inverse
            cost = np.where(removed[places], np.inf, (push * (2 * slope + push * own_bend)).sum(axis=0))
            cost += _CREDIT * np.minimum(np.median(-push * values, axis=0), _CLEAR)
            i = int(cost.argmin())
            if cost[i] > _WORTH:
                break
            removed[places[i]] = True
            past_shares, past_pulls = shares[:, :done], pulls[:, :done]
            column = covariance[:, i] - (past_shares[:, None, :, i] @ columns[:, :done])[:, 0]
            row = (
                bend[:, i]
                - (past_shares[:, None, :, i] @ past_pulls + past_pulls[:, None, :, i] @ past_shares)[:, 0]
            )
            share = column * inverse[:, i, None]
            values = values + push[:, i, None] * column
            slope = slope + push[:, i, None] * row
            slope -= share * slope[:, i, None]
            columns[:, done], shares[:, done], pulls[:, done] = (
                column,
                share,
                row - share * row[:, i, None] / 2,
            )
            variance -= share * column
            own_bend -= 2 * share * pulls[:, done]
        return removed
