"""Fits settings to their rollouts, and scores them on the folds that a fit leaves out.

The objective is a robust likelihood with each joint's scale profiled out, plus the prior. Friction makes it
rough, so the slopes are secants, and each iteration tries many Levenberg-Marquardt steps in one rollout.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, Protocol, TypeVar

import numpy as np

from torquefit.base.arrays import Flags, Floats, Integers
from torquefit.kernels.servos import LANES
from torquefit.twin._settings import Prior

# A twin's errors last about half a second, and what its model lacks does not average out at all.
_INDEPENDENT_PER_SECOND, _MOST_INDEPENDENT = 2.0, 150.0
_LONG = 100.0  # s
_SECANT = 0.025  # of a prior's usual spread
_RESTRAINTS = np.repeat([0.0, 1.0, 5.0, 25.0, 150.0, 1e3, 1e4, 3e5], 2)[:LANES]
_LENGTHS = np.resize([1.0, 2.5], LANES) * np.where(_RESTRAINTS, 1, 0.4)
_LONGEST_STEP = 0.8  # spreads of the prior


class Motion(Protocol):
    """Logged positions of one joint or several, end to end, and the rollouts that should match them."""

    @property
    def logged(self) -> Floats:
        """(rows,)"""

    @property
    def weights(self) -> Floats:
        """(joints, rows): the seconds that a row stands for at its own joint, and zero at the others."""

    @property
    def folds(self) -> Integers:
        """(rows,)"""

    def played(self, x: Floats, used: Flags) -> Floats:
        """Return (rows, sets) positions under (sets, settings) x."""


AnyMotion = TypeVar("AnyMotion", bound=Motion)


@dataclass(frozen=True, eq=False)
class Solution:
    """Settings as the fit moves them."""

    x: Floats
    used: Flags
    cost: float = np.inf


@dataclass(frozen=True, eq=False)
class Problem(Generic[AnyMotion]):
    """Some motion with a prior, and for each joint the error beyond which a row counts ever less."""

    motion: AnyMotion
    prior: Prior
    outlier: Floats  # (joints,), in rad or m
    resolution: Floats  # (joints,); no error is taken to be smaller
    left_out: int | None = None  # a fold

    @cached_property
    def shares(self) -> Floats:
        """(joints, rows): weights that add up to one for each joint."""
        weights = self._weights
        return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)

    def errors(self, x: Floats, used: Flags) -> Floats:
        """Return played less logged positions for (sets, settings) x, of shape (rows, sets)."""
        return self.motion.played(x, used) - self.motion.logged[:, None]

    def misfit(self, errors: Floats) -> Floats:
        """Return each joint's mean of Cauchy's loss, which is the square of a small error: (joints, sets)."""
        # Only in single precision is NumPy's logarithm vectorised on most machines.
        scaled = errors.astype(np.float32) * self._per_outlier
        losses = self.shares @ np.log(1 + scaled * scaled)
        return np.asarray(self.outlier[:, None] ** 2 * losses + self.resolution[:, None] ** 2)

    def costs(self, x: Floats, used: Flags) -> Floats:
        """Return the negative log posterior of each of (sets, settings) x."""
        return self._costs(x, used, self.errors(x, used))

    def solved(self, start: Solution, iterations: int, tolerance: float = 0.002) -> Solution:
        """Return the solution after so many iterations, or once two gain under this share of the error."""
        x, used, idle, cost = start.x.clip(self.prior.low, self.prior.high), start.used, 0, np.inf
        for iteration in range(iterations):
            normal, pull = self._normal(x, used, *self._linearised(x, used, (-1.0) ** iteration))
            stuck = ((x <= self.prior.low)[used] & (pull < 0)) | ((x >= self.prior.high)[used] & (pull > 0))
            normal = normal * np.outer(~stuck, ~stuck) + np.diag(1.0 * stuck)
            steps = np.linalg.solve(normal + _RESTRAINTS[:, None, None] * np.eye(len(pull)), pull * ~stuck)
            steps *= _LENGTHS[:, None]
            steps[-1] = 0
            trials = self._moved(x, used, steps)
            costs = self.costs(trials, used)
            idle = idle + 1 if costs.min() > costs[-1] - tolerance * self._independent.sum() else 0
            x, cost = trials[costs.argmin()], costs.min()
            if idle == 2:
                break
        return Solution(x, used, float(cost))

    def fold_fits(self, solution: Solution) -> Floats:
        """Return the (folds, settings) x of fits that leave each fold out, by one Gauss-Newton step."""
        x, used = solution.x, solution.used
        errors, slopes, precision = self._linearised(x, used)
        _, whole = self._normal(x, used, errors, slopes, precision)
        systems = [self._normal(x, used, errors, slopes, precision * ~rows) for rows in self._members]
        steps = np.array([np.linalg.solve(own, pull - whole) for own, pull in systems])
        # Where friction or a limit makes the slopes mislead, a shorter step fits the other folds better.
        trials = self._moved(x, used, np.concatenate([steps, 0.3 * steps, 0 * steps[:1]]))
        errors, count, fits = self.errors(trials, used), len(steps), []
        for k, fold in enumerate(np.unique(self.motion.folds)):
            own = [k, count + k, -1]
            fits.append(
                trials[own][replace(self, left_out=fold)._costs(trials[own], used, errors[:, own]).argmin()]
            )
        return np.array(fits)

    def refits(self, solution: Solution) -> Floats:
        """Return `fold_fits`, solved on until each has forgotten its fold. In long motion one step does."""
        fits = self.fold_fits(solution)
        if self._weights.sum(axis=1).max() > _LONG:
            return fits
        pairs = zip(np.unique(self.motion.folds), fits, strict=True)
        return np.array([replace(self, left_out=k).solved(Solution(x, solution.used), 8).x for k, x in pairs])

    def held_out(self, fits: Floats, used: Flags) -> Floats:
        """Return each row's error under that of (folds, settings) `fits` which left it out, as (rows, 1)."""
        return np.asarray((self.errors(fits, used) * self._members.T).sum(axis=1, keepdims=True))

    def score(self, solution: Solution) -> float:
        """Return the held-out error: the geometric mean over the joints."""
        errors = self.held_out(self.fold_fits(solution), solution.used)
        return float(np.exp(np.log(self.misfit(errors)).mean() / 2))

    def covariance(self, solution: Solution) -> Floats:
        """Return that of x: the posterior's, and the jackknife's over the folds for what the model lacks."""
        x, used, fits = solution.x, solution.used, self.fold_fits(solution)
        covariance, spread = np.cov(fits.T, bias=True) * (len(fits) - 1), self.prior.spread[used]
        normal, _ = self._normal(x, used, *self._linearised(x, used))
        covariance[np.ix_(used, used)] += np.linalg.inv(normal) * np.outer(spread, spread)
        return np.asarray(covariance)

    @cached_property
    def _weights(self) -> Floats:
        return np.asarray(self.motion.weights * (self.motion.folds != self.left_out))

    @cached_property
    def _independent(self) -> Floats:
        count = _INDEPENDENT_PER_SECOND * self._weights.sum(axis=1)
        return np.asarray(count / (1 + count / _MOST_INDEPENDENT))

    @cached_property
    def _members(self) -> Flags:
        return np.asarray(np.unique(self.motion.folds)[:, None] == self.motion.folds)

    @cached_property
    def _outlier_by_row(self) -> Floats:
        return self.outlier[self.motion.weights.argmax(axis=0)]

    @cached_property
    def _per_outlier(self) -> Floats:
        return np.asarray(1 / self._outlier_by_row[:, None], np.float32)

    def _costs(self, x: Floats, used: Flags, errors: Floats) -> Floats:
        scores = (x - self.prior.centre) / self.prior.spread * used
        doubled = self._independent @ np.log(self.misfit(errors)) + (scores**2).sum(axis=1)
        return np.fmin(doubled / 2, 1e300)

    def _linearised(self, x: Floats, used: Flags, way: float = 1.0) -> tuple[Floats, Floats, Floats]:
        """The errors, their slopes by the used settings in spreads of the prior, and the rows' precisions."""
        secants = _SECANT * self.prior.usual_spread
        secants = secants * np.where(x - secants < self.prior.low, 1, way)
        errors = self.errors(x + np.vstack([0 * secants, np.diag(secants)[used]]), used)
        own, slopes = errors[:, 0], (errors[:, 1:] - errors[:, :1]) * (self.prior.spread / secants)[used]
        precision = self._independent / self.misfit(errors[:, :1])[:, 0] @ self.shares
        return own, slopes, precision / (1 + (own / self._outlier_by_row) ** 2)

    def _normal(
        self, x: Floats, used: Flags, errors: Floats, slopes: Floats, precision: Floats
    ) -> tuple[Floats, Floats]:
        weighted, scores = slopes.T * precision, ((x - self.prior.centre) / self.prior.spread)[used]
        return weighted @ slopes + np.eye(len(scores)), -weighted @ errors - scores

    def _moved(self, x: Floats, used: Flags, steps: Floats) -> Floats:
        moved, steps = np.tile(x, (len(steps), 1)), steps * self.prior.spread[used]
        lengths = np.abs(steps / self.prior.usual_spread[used]).max(axis=1, keepdims=True)
        moved[:, used] += steps / np.maximum(1, lengths / _LONGEST_STEP)
        return moved.clip(self.prior.low, self.prior.high)
