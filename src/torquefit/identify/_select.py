"""Chooses the priors' strengths and the drive terms by how they predict motion that was left out."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.identify._normal import Normal
from torquefit.identify._problem import Problem, corrections
from torquefit.identify._prune import Pruner
from torquefit.identify._rows import INDEPENDENT_PER_CYCLE
from torquefit.identify._solver import Prior, solve
from torquefit.identify._summary import Summary, total

# Factors on the links' prior and on the drive terms', from strong to weak.
_LINK_STRENGTHS = (100.0, 10.0, 2.0, 0.4, 0.08)
_DRIVE_STRENGTHS = (10.0, 1.0, 0.1)
# Held-out errors are noisy, so settings within about this share of the best are averaged, and
# those far from the usual ones need more evidence.
_TIE = 0.02
_USUAL_SPREAD = 1.7  # in natural logarithms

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
    method: Callable[[Normal], Floats] | None = (
        None  # gives the vector for a normal matrix, if `solve` does not
    )

    def refit(self, normal: Normal) -> Floats:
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
    whole, others = problem.leaving_out(folds)
    *per_fold, problem = [problem] * (len(folds) + 1) if barred is None else map(problem.barring, barred)
    prior, vector = problem.adapted(whole)
    settings = np.array(list(itertools.product(_LINK_STRENGTHS, _DRIVE_STRENGTHS)))
    errors, every = np.empty((len(settings), len(folds), problem.layout.joints)), np.arange(len(folds))

    def try_settings(k: int) -> tuple[Prior, Floats]:
        own, start = per_fold[k].adapted(others[k], vector)
        trial = start
        for s, setting in enumerate(settings):
            trial = solve(others[k], _scaled(own, setting), trial)
            errors[s, k] = problem.layout.squared_errors(folds[k].grams, trial)
        return own, start

    priors, vectors = map(list, zip(*problem.layout.each(try_settings, range(len(folds))), strict=True))
    chosen = _average_of_the_best(settings, errors)
    scaled = [_scaled(own, chosen) for own in priors]
    vectors = [solve(*arguments) for arguments in zip(others, scaled, vectors, strict=True)]
    pruner = Pruner(problem.layout, folds, others, scaled, vectors, optional)

    def final(normal: Normal, own: Prior, start: Floats, used_folds: np.ndarray) -> tuple[Prior, Floats]:
        own = _scaled(own, _average_of_the_best(settings, errors[:, used_folds]))
        own = replace(own, precision=np.where(pruner.useless(used_folds), np.inf, own.precision))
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
    layout, small, summary = problem.layout, corrections(problem.layout), total(folds)
    whole, others = problem.leaving_out(folds)
    *per_fold, problem = [problem] * (len(folds) + 1) if barred is None else map(problem.barring, barred)

    def mean(own: Problem, normal: Normal, prior: Prior, start: Floats) -> tuple[Prior, Floats]:
        widened = replace(prior, precision=np.where(small, own.prior.precision, prior.precision))
        _, sparse = replace(own, prior=widened).adapted(normal, start, 2, settled=~small)
        prior, dense = own.adapted(normal, sparse, 3)
        vector = (sparse + dense) / 2
        # What changes no torque would only cost the control loop time.
        effect = vector**2 * normal.diagonal() / (INDEPENDENT_PER_CYCLE * own.band * summary.seconds)
        vector[layout.link_count :][small & (effect[layout.link_count :] < _NEGLIGIBLE**2)] = 0
        return prior, vector

    jobs = [*zip(per_fold, others, chosen.held_out_priors, chosen.held_out, strict=True)]
    *fits, (prior, vector) = problem.layout.each(
        lambda x: mean(*x), [*jobs, (problem, whole, chosen.prior, chosen.vector)]
    )
    before, after = (
        np.array([layout.squared_errors(fold.grams, x) for fold, x in zip(folds, own, strict=True)])
        for own in (chosen.held_out, [x for _, x in fits])
    )
    closer = np.divide(*(layout.squared_errors(summary.grams, x) for x in (vector, chosen.vector)))
    closer = np.exp(np.log(closer[summary.measured]).mean() / 2)

    def helps(used: np.ndarray) -> bool:
        ratios = (after[used].sum(axis=0) / before[used].sum(axis=0))[summary.measured]
        return bool(closer < _CLEARLY_CLOSER or np.exp(np.log(ratios).mean() / 2) < 1 - _TIE / 2)

    every = np.arange(len(folds))
    if not helps(every):
        return chosen
    held_out = [fits[k][1] if helps(np.delete(every, k)) else chosen.held_out[k] for k in every]

    def refit(normal: Normal) -> Floats:
        return mean(problem, normal, chosen.prior, chosen.vector)[1]

    return Selection(problem, prior, chosen.drive_strength, vector, held_out, [x for x, _ in fits], refit)


def _scaled(prior: Prior, setting: Floats) -> Prior:
    return replace(prior, strength=float(setting[0]), precision=prior.precision * setting[1])


def _average_of_the_best(settings: Floats, errors: Floats) -> Floats:
    """`errors` is (settings, folds, joints)."""
    logs = np.log(settings)
    scores = np.log(errors.sum(axis=1)).mean(axis=1) / 2
    evidence = -scores / _TIE - ((logs / _USUAL_SPREAD) ** 2).sum(axis=1) / 2
    return np.exp(np.average(logs, axis=0, weights=np.exp(evidence - evidence.max())))
