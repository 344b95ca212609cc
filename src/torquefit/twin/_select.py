"""Finds one joint's servo: the basic settings, the rows in contact, and the effects that help elsewhere."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.twin._contacts import without_contacts, without_stalls
from torquefit.twin._pieces import JointMotion, Piece
from torquefit.twin._settings import BASIC, DAMPING, EFFECTS, OFFSET, Prior, among, effects_in, to_values
from torquefit.twin._solver import Problem, Solution

_STARTS = 96
_OUTLIER = 4.0  # usual errors
# An effect must take this much off the cost, and leave no more than this of the held-out error.
_EVIDENCE, _WORTH = 2.0, 0.98
_FEW_STALLS, _AS_CLOSE = 0.02, 1.5  # of the rows, and times the error
_TRIAL_ITERATIONS, _FINALISTS = 2, 3
_SHORT = 60.0  # s of motion, up to which an effect is tried from more starts


@dataclass(frozen=True, eq=False)
class JointFit:
    """A joint's problem, and its solution so far."""

    problem: Problem[JointMotion]
    solution: Solution

    @classmethod
    def first(cls, motion: JointMotion, prior: Prior, seed: int) -> "JointFit":
        """Return the fit of the basic settings, from the best of many starts."""
        motion = without_stalls(motion, prior.usual_spread[OFFSET])
        steps, used = np.abs(np.diff(motion.logged)), among(*BASIC)
        resolution = (
            0.3 * np.min(steps[steps > 0], initial=prior.spread[OFFSET]) + 1e-4 * prior.spread[OFFSET]
        )
        wide = (motion.logged - motion.joined("command")).std() + resolution
        problem = Problem(motion, prior, np.array([wide]), np.array([resolution]))
        starts = prior.centre + prior.spread * np.random.default_rng(seed).uniform(
            -1, 1, (_STARTS, len(used))
        )
        starts[:, OFFSET] = 0
        return cls(
            problem, _best(problem, _ranked(problem, starts, Solution(prior.centre, used))[:3])
        ).refitted(15)

    @property
    def values(self) -> Floats:
        """(settings,), in SI units."""
        return to_values(self.solution.x, self.solution.used)

    @cached_property
    def errors(self) -> Floats:
        """(rows,): played less logged positions."""
        return self.problem.errors(self.solution.x[None], self.solution.used)[:, 0]

    @cached_property
    def own_covariance(self) -> Floats:
        """That of x by this joint's motion alone, without what other joints lent it."""
        return replace(self.problem, prior=self.problem.prior.wide).covariance(self.solution)

    @property
    def own_variances(self) -> Floats:
        """(settings,): the diagonal of `own_covariance`."""
        return np.diag(self.own_covariance)

    @property
    def usual_error(self) -> float:
        """From a high quantile, since a joint may rest for most of the time, with no error at all."""
        weights = self.problem.shares[0] + 1e-300
        usual = np.quantile(np.abs(self.errors), 0.75, weights=weights, method="inverted_cdf") / 1.15
        return float(np.hypot(usual, self.problem.resolution[0]))

    def refitted(self, iterations: int, prior: Prior | None = None) -> "JointFit":
        """Return it solved again, with its outliers judged by its own errors."""
        outlier = np.array([_OUTLIER * self.usual_error])
        problem = replace(self.problem, outlier=outlier, prior=prior or self.problem.prior)
        return JointFit(problem, problem.solved(self.solution, iterations))

    def on(self, pieces: Iterable[Piece]) -> "JointFit":
        """Return it with other pieces to fit."""
        motion = replace(self.problem.motion, pieces=list(pieces))
        return JointFit(replace(self.problem, motion=motion), self.solution)

    def without_contacts(self) -> "JointFit":
        """Return it with no weight on the rows where something holds the joint back."""
        # The usual error is that of the last fit, since a long contact among new pieces would become it.
        motion, usual = self.problem.motion, float(self.problem.outlier[0]) / _OUTLIER
        return self.on(without_contacts(motion, motion.by_piece(self.errors), usual).pieces)

    def with_stalls_explained(self) -> "JointFit":
        """Return a fit of the rows in contact too, if a weak servo explains them at no cost to the others."""
        motion = self.problem.motion
        if motion.joined("touching").mean() < _FEW_STALLS:
            return self
        whole = self.on(replace(x, touching=np.zeros_like(x.touching)) for x in motion.pieces)
        whole = whole.refitted(10).refitted(10).with_effects(["load friction", "torque limit"])
        own, theirs = (self.problem.shares[0] @ fit.errors**2 for fit in (self, whole))
        before, after = (np.abs(x.errors[motion.joined("touching") > 0]).mean() for x in (self, whole))
        explained = theirs < _AS_CLOSE**2 * own and after < before / 2
        return whole.without_contacts().refitted(8) if explained else self

    def with_effects(self, effects: Iterable[str]) -> "JointFit":
        """Return it with those `effects` that lower its held-out error, the best supported first."""
        fit, tried = self, list(effects)
        while left := [name for name in tried if name not in effects_in(fit.solution.used)]:
            problem, old = fit.problem, fit.solution
            trials = _trials(problem, old, left)
            trials = sorted((x for x in trials if x.cost < old.cost - _EVIDENCE), key=lambda x: x.cost)
            needed = _WORTH * problem.score(old)
            if (best := next((x for x in trials if problem.score(x) < needed), None)) is None:
                break
            fit = JointFit(problem, best).refitted(10)
        return fit

    def pruned(self) -> "JointFit":
        """Return it without the effects that only stood in for one which was found later."""
        fit = self
        for effect in effects_in(self.solution.used)[::-1]:
            if len(effects := effects_in(fit.solution.used)) > 1 and effect in effects:
                fewer = fit.with_only(x for x in effects if x != effect)
                fewer = JointFit(fit.problem, fit.problem.solved(fewer.solution, 10, 0.005))
                fit = fewer if fewer.cost_beside(fit) < _EVIDENCE else fit
        return fit

    def cost_beside(self, other: "JointFit") -> float:
        """Return its cost less that of another fit to the same rows, with outliers judged alike."""
        own, theirs = (
            replace(x.problem, outlier=other.problem.outlier).costs(x.solution.x[None], x.solution.used)[0]
            for x in (self, other)
        )
        return float(own - theirs)

    def with_only(self, effects: Iterable[str]) -> "JointFit":
        """Return it without its other effects."""
        kept = among(*BASIC, *(name for effect in effects for name in EFFECTS[effect]))
        return JointFit(self.problem, replace(self.solution, used=self.solution.used & kept))


def _with(solution: Solution, effect: str) -> Solution:
    return Solution(solution.x, solution.used | among(*EFFECTS[effect]))


def _ranked(problem: Problem[JointMotion], starts: Floats, like: Solution) -> list[Solution]:
    starts = starts.clip(problem.prior.low, problem.prior.high)
    return [Solution(x, like.used) for x in starts[np.argsort(problem.costs(starts, like.used))]]


def _best(problem: Problem[JointMotion], starts: Iterable[Solution]) -> Solution:
    return min((problem.solved(x, 10, 0.005) for x in starts), key=lambda own: own.cost)


def _trials(problem: Problem[JointMotion], old: Solution, effects: Iterable[str]) -> list[Solution]:
    """A fit with each effect that looks best after a few iterations."""
    tries = 2 if problem.motion.weights.sum() < _SHORT else 1
    starts = [_ranked(problem, np.array(list(_starts(problem, old, x))), _with(old, x)) for x in effects]
    begun = [[problem.solved(first, _TRIAL_ITERATIONS), *others[: tries - 1]] for first, *others in starts]
    return [_best(problem, own) for own in sorted(begun, key=lambda own: own[0].cost)[:_FINALISTS]]


def _starts(problem: Problem[JointMotion], solution: Solution, effect: str) -> Iterator[Floats]:
    """The basic settings stood in for the effect, so some starts take back a part of them."""
    prior, motion, new = problem.prior, problem.motion, among(*EFFECTS[effect]) & ~solution.used
    values = prior.centre + np.linspace(-1.5, 1.5, 8)[:, None] * prior.spread
    # A limit that the motion never reached has no slope, and one far below it has the wrong one.
    trailing = np.quantile(np.abs(motion.joined("command") - motion.logged)[motion.weights[0] > 0], 0.998)
    values[:, among("torque_limit")] = np.log(np.geomspace(0.15, 1, 8) * trailing + 1e-9)[:, None]
    for x in np.where(new, values, solution.x):
        if effect == "derivative gain":
            x = np.where(among("derivative_gain"), x[DAMPING], x - 2 * among("damping"))
        yield x
        yield x - 2 * among("friction")
        yield x - x * among("delay") / 2 - among("damping") / 2
        yield x + among("delay") * np.exp(x[DAMPING]) / 2 + among("damping") / 2
