"""Finds one joint's servo: the basic settings, the rows in contact, and the effects that help elsewhere."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import binary_dilation, binary_propagation

from torquefit.base.arrays import Flags, Floats
from torquefit.twin._pieces import JointMotion, Piece
from torquefit.twin._settings import BASIC, DAMPING, EFFECTS, OFFSET, Prior, among, effects_in, to_values
from torquefit.twin._solver import Problem, Solution

_STARTS = 96
_OUTLIER = 4.0  # usual errors
# An effect must take this much off the cost, and leave no more than this of the held-out error.
_EVIDENCE, _WORTH = 2.0, 0.98
_CONTACT, _AROUND_CONTACT = 8.0, 0.3  # usual errors, and s
_SHORT = 60.0  # s of motion, up to which an effect is tried from more starts


@dataclass(frozen=True, eq=False)
class JointFit:
    """A joint's problem, and its solution so far."""

    problem: Problem[JointMotion]
    solution: Solution

    @classmethod
    def first(cls, motion: JointMotion, prior: Prior, seed: int) -> "JointFit":
        """Return the fit of the basic settings, from the best of many starts."""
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
        return cls(problem, _best(problem, starts, Solution(prior.centre, used), 3)).refitted(15)

    @property
    def values(self) -> Floats:
        """(settings,), in SI units."""
        return to_values(self.solution.x, self.solution.used)

    @cached_property
    def errors(self) -> Floats:
        """(rows,): played less logged positions."""
        return self.problem.errors(self.solution.x[None], self.solution.used)[:, 0]

    @cached_property
    def own_variances(self) -> Floats:
        """(settings,): those of x by this joint's motion alone, without what other joints lent it."""
        return np.diag(replace(self.problem, prior=self.problem.prior.wide).covariance(self.solution))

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
        motion, usual = self.problem.motion, self.usual_error
        return self.on(
            replace(x, touching=in_contact(x.time, x.position, x.command, errors, usual))
            for x, errors in zip(motion.pieces, motion.by_piece(self.errors), strict=True)
        )

    def with_effects(self, effects: Iterable[str]) -> "JointFit":
        """Return it with those `effects` that lower its held-out error, the best supported first."""
        fit, tried = self, list(effects)
        while left := [name for name in tried if name not in effects_in(fit.solution.used)]:
            problem, old = fit.problem, fit.solution
            tries = 2 if problem.motion.weights.sum() < _SHORT else 1
            trials = [
                _best(problem, np.array(list(_starts(problem, old, name))), _with(old, name), tries)
                for name in left
            ]
            trials = sorted((x for x in trials if x.cost < old.cost - _EVIDENCE), key=lambda x: x.cost)
            needed = _WORTH * problem.score(old)
            if (best := next((x for x in trials if problem.score(x) < needed), None)) is None:
                break
            fit = JointFit(problem, best).refitted(10)
        return fit

    def beats(self, other: "JointFit") -> bool:
        """Tell whether it is the likelier of two fits to the same motion."""
        own, theirs = (other.problem.costs(x.x[None], x.used)[0] for x in (self.solution, other.solution))
        return bool(own < theirs)

    def with_only(self, effects: Iterable[str]) -> "JointFit":
        """Return it without its other effects."""
        kept = among(*BASIC, *(name for effect in effects for name in EFFECTS[effect]))
        return JointFit(self.problem, replace(self.solution, used=self.solution.used & kept))


def in_contact(time: Floats, position: Floats, command: Floats, errors: Floats, usual: float) -> Flags:
    """Return the rows near which a joint stands still, far short of where the twin follows its command."""
    rows = max(1, round(_AROUND_CONTACT * len(time) / max(float(np.ptp(time)), _AROUND_CONTACT)))
    padded = np.pad(position, rows, mode="edge")
    still = np.abs(padded[2 * rows :] - padded[: -2 * rows]) < 0.25 * np.abs(errors)
    short = errors * np.sign(command - position) > _CONTACT * usual
    return np.asarray(binary_dilation(binary_propagation(short & still, mask=short), iterations=rows))


def _with(solution: Solution, effect: str) -> Solution:
    return Solution(solution.x, solution.used | among(*EFFECTS[effect]))


def _best(problem: Problem[JointMotion], starts: Floats, like: Solution, tries: int) -> Solution:
    starts = starts.clip(problem.prior.low, problem.prior.high)
    best = starts[np.argsort(problem.costs(starts, like.used))[:tries]]
    return min((problem.solved(Solution(x, like.used), 10, 0.005) for x in best), key=lambda own: own.cost)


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
