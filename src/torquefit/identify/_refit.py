"""Fits a simulator file's few terms, with the links held as near to the model's as its error allows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.identify._layout import Layout
from torquefit.identify._normal import Normal
from torquefit.identify._problem import Problem
from torquefit.identify._prune import Pruner
from torquefit.identify._select import Selection
from torquefit.identify._solver import Prior, solve
from torquefit.identify._summary import Summary
from torquefit.model import terms
from torquefit.robot import probe_states

# The pull of the model's links, from strong to weak, each with the `Prior.anchor` that fixes the masses.
_PULLS = [(strength, 1e8 / strength) for strength in (1000.0, 100.0, 10.0, 1.0)]
_FREE_MASSES = (1.0, 20.0)
_CENTRE_SPREAD = 0.01  # m
_TIE = 0.02  # a weaker pull has to lower the held-out error by more than this share
# A motor's LuGre damping over its inertia, in 1/s. MuJoCo's step errs by this times its length.
_FASTEST_DAMPING = 50.0


def refit(problem: Problem, folds: Sequence[Summary], model: Selection) -> Selection:
    """Return the fit of a format's terms, which `problem` has, about the links of the `model`.

    A fit that leaves out some motion is held to the links that the model has without that motion.
    """
    layout, every = problem.layout, np.arange(len(folds))
    whole, others = problem.leaving_out(folds)
    # The links stand in for missing rotors: by their inertias and not their centres, but a slide's by mass.
    lacking = _lacking_rotors(problem, model.vector)
    centred = partial(_centred, layout, _CENTRE_SPREAD if lacking.any() else np.inf)
    slides = [joint.kind == "prismatic" for joint in layout.drive.arm.joints]
    pulls = _PULLS + [_FREE_MASSES] * bool(lacking[slides].any())
    others = list(map(centred, others, model.held_out))
    whole = centred(whole, model.vector)
    # A simulator's spring must pull back.
    passive = problem.prior.nonnegative | layout.where(lambda term: isinstance(term, terms.Spring))
    usual = _pulled(replace(problem.prior, nonnegative=passive), pulls[1])

    def about(prior: Prior, vector: Floats) -> Prior:
        return replace(prior, links=vector[: layout.link_count].reshape(-1, 10))

    usual, _ = _steppable(layout, whole, about(usual, model.vector), model.vector)

    def adapted(normal: Normal, start: Floats) -> tuple[Prior, Floats]:
        return replace(problem, prior=about(usual, start)).adapted(normal, start)

    errors = np.empty((len(pulls), len(folds), layout.joints))

    def try_pulls(k: int) -> tuple[Prior, Floats]:
        own, start = adapted(others[k], model.held_out[k])
        trial = start
        for p, pull in enumerate(pulls):
            trial = solve(others[k], _pulled(own, pull), trial)
            errors[p, k] = layout.squared_errors(folds[k].grams, trial)
        return own, start

    priors, vectors = map(list, zip(*layout.each(try_pulls, range(len(folds))), strict=True))
    basic = layout.where(lambda term: term.basic or isinstance(term, terms.FrictionLoss))
    pruner = Pruner(layout, folds, others, priors, vectors, np.isfinite(usual.precision) & ~basic)

    def final(normal: Normal, own: Prior, start: Floats, used_folds: np.ndarray) -> tuple[Prior, Floats]:
        scores = np.log(errors[:, used_folds].sum(axis=1)).mean(axis=1) / 2
        own = _pulled(own, pulls[int(np.argmax(scores <= scores.min() + _TIE))])
        own = replace(own, precision=np.where(pruner.useless(used_folds), np.inf, own.precision))
        return _steppable(layout, normal, own, start)

    held_out = [final(others[k], priors[k], vectors[k], np.delete(every, k)) for k in every]
    prior, vector = final(whole, *adapted(whole, model.vector), every)

    def on_other_motion(normal: Normal) -> Floats:
        start = solve(normal, model.prior, model.vector)
        return solve(centred(normal, start), about(prior, start), start)

    return Selection(
        problem, prior, 1.0, vector, [x for _, x in held_out], [x for x, _ in held_out], on_other_motion
    )


def _centred(layout: Layout, spread: float, normal: Normal, model: Floats) -> Normal:
    """The normal matrix with the model's centres of mass as further measurements, good to `spread` m."""
    moments = np.arange(layout.link_count).reshape(-1, 10)[:, 1:4].ravel()
    weights = np.repeat(spread * model[: layout.link_count : 10], 3) ** -2
    normal = replace(normal, values=normal.values.copy())
    links = normal.links
    links[moments, moments] += weights
    links[moments, -1] = links[-1, moments] = links[moments, -1] + weights * model[moments]
    return normal


def _pulled(prior: Prior, pull: tuple[float, float]) -> Prior:
    return replace(prior, strength=pull[0], anchor=pull[1])


def _lacking_rotors(problem: Problem, model: Floats) -> Flags:
    """(n,): the joints at which the model has a rotor's inertia, and the format cannot."""
    layout = problem.layout
    rotors = layout.where(lambda term: isinstance(term, terms.RotorInertia)) & (
        model[layout.link_count :] > 0
    )
    return np.asarray(layout.directions[rotors & np.isinf(problem.prior.precision)].any(axis=0))


def _steppable(layout: Layout, normal: Normal, prior: Prior, start: Floats) -> tuple[Prior, Floats]:
    """Solves, and bars each motor's stiffest friction element until MuJoCo can step those that are left."""
    arm, motors = layout.drive.arm, np.arange(layout.joints)
    slopes = layout.per_coefficient(terms.lugre_damping).reshape(-1, layout.joints)
    vector = solve(normal, prior, start)
    while True:
        dynamics = layout.dynamics(vector)
        damping = slopes * dynamics.coefficients
        if not damping.any():
            return prior, vector
        inertia = arm.tree.mass_matrix(dynamics.links, probe_states(arm.joints)[0]) + dynamics.rotor_matrix
        # The other joints give way, so a motor feels less than the diagonal of the inertia.
        mobility = np.einsum("mi,sij,mj->sm", arm.coupling, np.linalg.inv(inertia), arm.coupling).max(axis=0)
        stiff = damping.sum(axis=0) * mobility > _FASTEST_DAMPING
        if not stiff.any():
            return prior, vector
        barred = stiff & (slopes >= slopes[damping.argmax(axis=0), motors])
        prior = replace(prior, precision=np.where(barred.ravel(), np.inf, prior.precision))
        vector = solve(normal, prior, vector)
