"""Removes the drive coefficients that do not help on held-out motion."""

from collections.abc import Sequence

import numpy as np

from torquefit.base.arrays import Flags, Floats, Integers
from torquefit.identify._layout import Layout
from torquefit.identify._normal import Normal
from torquefit.identify._solver import Posterior, Prior
from torquefit.identify._summary import Summary

# A coefficient stays if, without it, a joint's held-out squared error would grow by this share.
_WORTH = 0.005
# Held-out errors are noisy, so one that stands clear of zero goes only if it does real harm there:
# it gets this credit for each squared standard score, up to a limit.
_CREDIT, _CLEAR = 0.02, 9.0


class Pruner:
    """Removes coefficients one at a time from each joint, or from each group of joints that share a motor.

    Near a solution the problem is quadratic, so removing a coefficient is a rank-one update. Its effect on
    every joint's error counts. Its slight effect on the worth of another group's coefficients does not.
    """

    def __init__(
        self,
        layout: Layout,
        folds: Sequence[Summary],
        normals: Sequence[Normal],
        priors: Sequence[Prior],
        vectors: Sequence[Floats],
        optional: Flags,
    ) -> None:
        """`normals`, `priors` and `vectors` are those of the fits that leave out each fold."""
        self._size, self._optional = layout.link_count, optional
        groups = [own[optional[own - self._size]] for own, _ in layout.sparsity.blocks]
        # The groups are worked side by side, so the shorter are padded.
        self._real = np.arange(max(1, *map(len, groups))) < np.array([len(own) for own in groups])[:, None]
        self._places = np.concatenate(groups)
        pairs = zip(folds, vectors, strict=True)
        errors = np.sum([layout.squared_errors(fold.grams, x) for fold, x in pairs], axis=0)

        def quadratic(k: int) -> tuple[Floats, ...]:
            # Moving a fit by covariance·a changes its fold's relative error by 2·slope·a + a·bend·a.
            posterior = Posterior(normals[k], priors[k], vectors[k])
            held_out = layout.normal_matrix(folds[k].grams, 1 / errors)
            values, slope = np.zeros((2, *self._real.shape))
            covariance, bend = np.zeros((2, *self._real.shape, self._real.shape[1]))
            values[self._real] = vectors[k][self._places]
            slope[self._real] = (posterior @ (held_out @ np.append(vectors[k], -1.0))[:-1])[self._places]
            used = self._places[posterior.free[self._places]]
            moves = posterior.columns(used)
            pushed = (held_out @ np.pad(moves, ((0, 1), (0, 0))))[:-1]
            for group, own in enumerate(groups):
                free, columns = np.flatnonzero(posterior.free[own]), np.isin(used, own)
                covariance[group][np.ix_(free, free)] = moves[np.ix_(own[free], columns)]
                bend[group][np.ix_(free, free)] = moves[:, columns].T @ pushed[:, columns]
            return values, slope, covariance, bend

        self._quadratics = [np.array(x) for x in zip(*layout.each(quadratic, range(len(folds))), strict=True)]

    def useless(self, used_folds: Integers) -> Flags:
        """Return which of the optional coefficients to remove, by the errors on `used_folds`."""
        values, slope, covariance, bend = (x[used_folds] for x in self._quadratics)
        removed, groups = ~self._real, np.arange(len(self._real))
        while True:
            variance, own_bend = (np.diagonal(x, axis1=2, axis2=3) for x in (covariance, bend))
            inverse = np.divide(1, variance, out=np.zeros(variance.shape), where=variance > 0)
            push = -values * inverse
            cost = np.where(removed, np.inf, (push * (2 * slope + push * own_bend)).sum(axis=0))
            cost += _CREDIT * np.minimum(np.median(-push * values, axis=0), _CLEAR)
            # One that no fit uses changes nothing, so those go together.
            removed = removed | ~covariance.any(axis=(0, 3))
            best = np.where(removed, np.inf, cost).argmin(axis=1)
            going = ~removed[groups, best] & (cost[groups, best] <= _WORTH)
            if not going.any():
                break
            removed[groups, best] |= going
            column, row = covariance[:, groups, best] * going[:, None], bend[:, groups, best] * going[:, None]
            share, step = column * inverse[:, groups, best, None], push[:, groups, best, None]
            values, slope = values + step * column, slope + step * row
            slope -= share * slope[:, groups, best, None]
            pull = (row - share * row[:, groups, best, None] / 2)[..., None] * share[..., None, :]
            covariance = covariance - column[..., None] * share[..., None, :]
            bend = bend - pull - pull.swapaxes(2, 3)
        useless = np.zeros_like(self._optional)
        useless[self._places - self._size] = removed[self._real]
        return useless
