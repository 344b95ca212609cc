"""Chooses the priors' strengths and the drive terms by how they predict motion that was left out."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.identify._layout import Layout
from torquefit.identify._problem import INDEPENDENT_PER_CYCLE, Problem, corrections
from torquefit.identify._solver import Prior, curvature, invert_positive, solve
from torquefit.identify._summary import Summary, total

# Factors on the links' prior and on the drive terms', from strong to weak.
_LINK_STRENGTHS = (100.0, 10.0, 2.0, 0.4, 0.08)
_DRIVE_STRENGTHS = (10.0, 1.0, 0.1)
# Held-out errors are noisy, so settings within about this share of the best are averaged, and
# those far from the usual ones need more evidence.
_TIE = 0.02
_USUAL_SPREAD = 1.7  # in natural logarithms

# A coefficient stays if, without it, a joint's held-out squared error would grow by this share.
_WORTH = 0.005
# Held-out errors are noisy, so one that stands clear of zero goes only if it does real harm there:
# it gets this credit for each squared standard score, up to a limit.
_CREDIT, _CLEAR = 0.02, 9.0

# The corrections cannot bring the fit this much closer by following noise alone.
_CLEARLY_CLOSER = 0.95
_NEGLIGIBLE = 0.01  # of a joint's error


@dataclass(frozen=True, eq=False)
class Selection:
    """The prior that cross-validation chose, and the parameter vectors that it gives."""

    problem: Problem
    prior: Prior
    drive_strength: float
    vector: Floats
    held_out: list[Floats]  # per fold, a fit whose data and selections both leave that fold out
    held_out_priors: list[Prior]
    method: Callable[[Floats], Floats] | None = (
        None  # gives the vector for a normal matrix, if `solve` does not
    )

    def refit(self, normal: Floats) -> Floats:
        """Return the parameter vector that the same choices give on other motion."""
        return self.method(normal) if self.method else solve(normal, self.prior, self.vector)


def select(problem: Problem, folds: Sequence[Summary], barred: Flags | None = None) -> Selection:
    """Choose the priors' strengths and the drive terms by cross-validation, and solve with them.

    Args:
        problem: The weights and the prior to start from.
        folds: A summary of each fold.
        barred: The coefficients that each fold's own fit, and then the whole, may not use. The shape is
            (folds + 1, coefficients).
    """
    optional = np.isfinite(problem.prior.precision) & problem.layout.where(lambda term: not term.basic)
    normals = [problem.normal(fold) for fold in folds]
    whole = np.sum(normals, axis=0)
    others = [without(whole, normal) for normal in normals]
    *per_fold, problem = [problem] * (len(folds) + 1) if barred is None else map(problem.barring, barred)
    prior, vector = problem.adapted(whole)
    fits = [own.adapted(normal, vector) for own, normal in zip(per_fold, others, strict=True)]
    priors, vectors = map(list, zip(*fits, strict=True))

    settings = np.array(list(itertools.product(_LINK_STRENGTHS, _DRIVE_STRENGTHS)))
    errors = np.empty((len(settings), len(folds), problem.layout.joints))
    for k, fold in enumerate(folds):
        trial = vectors[k]
        for s, setting in enumerate(settings):
            trial = solve(others[k], _scaled(priors[k], setting), trial)
            errors[s, k] = problem.layout.squared_errors(fold.grams, trial)

    chosen = _average_of_the_best(settings, errors)
    scaled = [_scaled(own, chosen) for own in priors]
    vectors = [solve(*arguments) for arguments in zip(others, scaled, vectors, strict=True)]
    pruner = Pruner(problem.layout, folds, others, scaled, vectors)
    every = np.arange(len(folds))

    def final(normal: Floats, own: Prior, start: Floats, used_folds: np.ndarray) -> tuple[Prior, Floats]:
        own = _scaled(own, _average_of_the_best(settings, errors[:, used_folds]))
        own = replace(own, precision=np.where(pruner.useless(optional, used_folds), np.inf, own.precision))
        return own, solve(normal, own, start)

    held_out = [final(others[k], priors[k], vectors[k], np.delete(every, k)) for k in every]
    prior, vector = final(whole, prior, vector, every)
    return Selection(
        problem, prior, float(chosen[1]), vector, [x for _, x in held_out], [x for x, _ in held_out]
    )


def averaged(
    chosen: Selection, problem: Problem, folds: Sequence[Summary], barred: Flags | None
) -> Selection:
    """Return the mean of two models with the small corrections, if it beats the `chosen` one without them.

    One has the terms that cross-validation chose, and the other has all, each held by its own evidence.
    Neither choice is reliable on a short log, and they err differently. `problem` has every coefficient.
    """
    layout, small = problem.layout, corrections(problem.layout)
    normals = [problem.normal(fold) for fold in folds]
    whole = np.sum(normals, axis=0)
    *per_fold, problem = [problem] * (len(folds) + 1) if barred is None else map(problem.barring, barred)

    def mean(own: Problem, normal: Floats, prior: Prior, start: Floats) -> tuple[Prior, Floats]:
        widened = replace(prior, precision=np.where(small, own.prior.precision, prior.precision))
        _, sparse = replace(own, prior=widened).adapted(normal, start, 2, settled=~small)
        prior, dense = own.adapted(normal, sparse, 3)
        vector = (sparse + dense) / 2
        # What changes no torque would only cost the control loop time.
        effect = vector**2 * np.diag(normal)[:-1] / (INDEPENDENT_PER_CYCLE * own.band * total(folds).seconds)
        vector[layout.link_count :][small & (effect[layout.link_count :] < _NEGLIGIBLE**2)] = 0
        return prior, vector

    others = [without(whole, normal) for normal in normals]
    fits = list(map(mean, per_fold, others, chosen.held_out_priors, chosen.held_out))
    before, after = (
        np.array([layout.squared_errors(fold.grams, x) for fold, x in zip(folds, own, strict=True)])
        for own in (chosen.held_out, [x for _, x in fits])
    )
    prior, vector = mean(problem, whole, chosen.prior, chosen.vector)
    summary = total(folds)
    closer = np.divide(*(layout.squared_errors(summary.grams, x) for x in (vector, chosen.vector)))
    closer = np.exp(np.log(closer[summary.measured]).mean() / 2)

    def helps(used: np.ndarray) -> bool:
        ratios = (after[used].sum(axis=0) / before[used].sum(axis=0))[summary.measured]
        return bool(closer < _CLEARLY_CLOSER or np.exp(np.log(ratios).mean() / 2) < 1 - _TIE / 2)

    every = np.arange(len(folds))
    if not helps(every):
        return chosen
    held_out = [fits[k][1] if helps(np.delete(every, k)) else chosen.held_out[k] for k in every]

    def refit(normal: Floats) -> Floats:
        return mean(problem, normal, chosen.prior, chosen.vector)[1]

    return Selection(problem, prior, chosen.drive_strength, vector, held_out, [x for x, _ in fits], refit)


def without(whole: Floats, fold: Floats) -> Floats:
    """Return a normal matrix less one fold's."""
    # Not quite all is subtracted, or the entries that only the fold filled might round below zero.
    return whole - fold * (1 - 1e-12)


def _scaled(prior: Prior, setting: Floats) -> Prior:
    return replace(prior, strength=float(setting[0]), precision=prior.precision * setting[1])


def _average_of_the_best(settings: Floats, errors: Floats) -> Floats:
    """`errors` is (settings, folds, joints)."""
    logs = np.log(settings)
    scores = np.log(errors.sum(axis=1)).mean(axis=1) / 2
    evidence = -scores / _TIE - ((logs / _USUAL_SPREAD) ** 2).sum(axis=1) / 2
    return np.exp(np.average(logs, axis=0, weights=np.exp(evidence - evidence.max())))


class Pruner:
    """Removes, one at a time, the drive coefficients that do not help on held-out motion.

    Near a solution the problem is quadratic, so removing a coefficient is a rank-one update.
    """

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

    def useless(self, optional: Flags, used_folds: np.ndarray) -> Flags:
        """Return which of the `optional` coefficients to remove, by the errors on `used_folds`."""
        places = np.flatnonzero(optional)
        values, slope = (x[np.ix_(used_folds, places)] for x in (self._values, self._slope))
        covariance, bend = (x[np.ix_(used_folds, places, places)] for x in (self._covariance, self._bend))
        variance, own_bend = (np.diagonal(x, axis1=1, axis2=2).copy() for x in (covariance, bend))
        # The updates so far are kept as factors, since each step needs only one row of their sum.
        columns, pulls, shares = np.zeros((3, len(used_folds), len(places), len(places)))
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
