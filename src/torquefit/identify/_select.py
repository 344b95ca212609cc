"""Chooses the priors' strengths and the drive terms by how they predict motion that was left out."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.identify._problem import Problem
from torquefit.identify._prune import Pruner
from torquefit.identify._solver import Prior, solve
from torquefit.identify._summary import Summary

# Factors on the links' prior and on the drive terms', from strong to weak.
_LINK_STRENGTHS = (100.0, 10.0, 2.0, 0.4, 0.08)
_DRIVE_STRENGTHS = (10.0, 1.0, 0.1)
# Held-out errors are noisy, so settings within about this share of the best are averaged, and
# those far from the usual ones need more evidence.
_TIE = 0.02
_USUAL_SPREAD = 1.7  # in natural logarithms


@dataclass(frozen=True, eq=False)
class Choice:
    problem: Problem
    prior: Prior
    drive_strength: float
    vector: Floats
    held_out: list[Floats]  # per fold, a fit whose data and choices both leave that fold out


def select(problem: Problem, folds: Sequence[Summary], barred: Flags | None = None) -> Choice:
    """`barred` is (folds + 1, coefficients): what each fold's own fit, and then the whole, may not use."""
    optional = np.isfinite(problem.prior.precision) & problem.layout.where(lambda term: not term.basic)
    normals = [problem.normal(fold) for fold in folds]
    whole = np.sum(normals, axis=0)
    others = [without(whole, normal) for normal in normals]
    *apart, problem = [problem] * (len(folds) + 1) if barred is None else map(problem.barring, barred)
    prior, vector = problem.adapted(whole)
    fits = [own.adapted(normal, vector) for own, normal in zip(apart, others, strict=True)]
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

    def final(normal: Floats, own: Prior, start: Floats, judges: np.ndarray) -> tuple[Prior, Floats]:
        own = _scaled(own, _average_of_the_best(settings, errors[:, judges]))
        own = replace(own, precision=np.where(pruner.useless(optional, judges), np.inf, own.precision))
        return own, solve(normal, own, start)

    held_out = [final(others[k], priors[k], vectors[k], np.delete(every, k))[1] for k in every]
    prior, vector = final(whole, prior, vector, every)
    return Choice(problem, prior, float(chosen[1]), vector, held_out)


def without(whole: Floats, fold: Floats) -> Floats:
    """Not quite all is subtracted, or the entries that only the fold filled might round below zero."""
    return whole - fold * (1 - 1e-12)


def _scaled(prior: Prior, setting: Floats) -> Prior:
    return replace(prior, strength=float(setting[0]), precision=prior.precision * setting[1])


def _average_of_the_best(settings: Floats, errors: Floats) -> Floats:
    """`errors` is (settings, folds, joints)."""
    logs = np.log(settings)
    scores = np.log(errors.sum(axis=1)).mean(axis=1) / 2
    evidence = -scores / _TIE - ((logs / _USUAL_SPREAD) ** 2).sum(axis=1) / 2
    return np.exp(np.average(logs, axis=0, weights=np.exp(evidence - evidence.max())))
