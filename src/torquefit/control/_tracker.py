"""Recursive least squares that forgets without winding up, and a choice between explanations of a change."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.control._changes import Changes
from torquefit.identify import invert_positive, solve_positive

# For a vector: None if it is possible, else (a, b) such that every possible x has a·x ≥ b and it has not.
Violation = Callable[[Floats], tuple[Floats, float] | None]
_MOST_CUTS = 40
_FIXED = 1e10  # the information of a parameter that is held, over its prior's
_SUPPORT = 5.0  # the log Bayes factor from which a payload counts: odds of 150 to 1
# What the payload alone needs beyond that, since friction too may change on the loaded joints alone.
_ALONE = 2.0
_LAYER_WIDTH = 3.0  # times a joint's error


@dataclass(frozen=True, eq=False)
class Posterior:
    """A Gaussian estimate of a linear model's parameters, in units of their prior's widths."""

    widths: Floats
    mean: Floats
    information: Floats
    evidence: float = 0.0  # the log-likelihood of the rows so far, each predicted before it was seen

    @classmethod
    def prior(cls, widths: Floats) -> "Posterior":
        return cls(widths, np.zeros(len(widths)), np.eye(len(widths)))

    @property
    def values(self) -> Floats:
        return self.mean * self.widths

    def updated(self, columns: Floats, target: Floats, weights: Floats, retained: float) -> "Posterior":
        """Forgetting returns to the prior's uncertainty and no further, and does not move the mean."""
        scaled, errors = columns * self.widths, target - columns @ self.values
        before = retained * self.information + (1 - retained) * np.eye(len(self.mean))
        after, gradient = before + (scaled.T * weights) @ scaled, scaled.T @ (weights * errors)
        step = solve_positive(after, gradient)
        growth = np.linalg.slogdet(after)[1] - np.linalg.slogdet(before)[1]
        likelihood = -(errors**2 @ weights - gradient @ step + growth) / 2
        return Posterior(self.widths, self.mean + step, after, retained * self.evidence + likelihood)

    def after_jump(self, jump: Floats) -> "Posterior":
        """After a sudden change with this covariance, and with no evidence yet."""
        covariance, jump = invert_positive(self.information), jump / np.outer(self.widths, self.widths)
        # Jumps that follow each other must not wind up the variance of what the motion hides.
        room = np.sqrt((1 - np.diag(covariance) / np.maximum(np.diag(jump), 1e-30)).clip(0))
        information = invert_positive(covariance + jump * np.outer(room, room))
        return replace(self, information=information, evidence=0.0)

    def bounded(self, violation: Violation, possible: Floats) -> Floats:
        """The values, stepped onto each broken bound in turn along what the data knows least."""
        values = self.values
        if violation(values) is None:
            return values
        covariance = invert_positive(self.information) * np.outer(self.widths, self.widths)
        for _ in range(_MOST_CUTS):
            if (broken := violation(values)) is None:
                return values
            direction = covariance @ broken[0]
            values = values + direction * (broken[1] - broken[0] @ values) / (broken[0] @ direction)
        # The possible vectors are a convex set.
        tried = (possible + share * (values - possible) for share in 0.7 ** np.arange(20))
        return next((x for x in tried if violation(x) is None), possible)


class ChangeTracker:
    """Follows three explanations of the latest change: friction alone, the payload alone, and both.

    Over a short motion, friction can pass for weight. So the values are those of friction alone, until
    the rows are far likelier with one of the other two.
    """

    def __init__(self, changes: Changes) -> None:
        self._changes = changes
        held = np.diag(np.where(np.diag(changes.payload_jump) > 0, _FIXED, 1.0))
        unchanged = replace(Posterior.prior(changes.widths), information=held)
        self._friction = self._payload = self._both = unchanged
        self._supported = False
        self.values = unchanged.values  # always possible
        self.restart()

    @property
    def likeliest(self) -> Posterior:
        return max(self._friction, self._payload, self._both, key=lambda x: x.evidence)

    @property
    def chosen(self) -> Posterior:
        return max(self._payload, self._both, key=lambda x: x.evidence) if self._supported else self._friction

    def restart(self, abrupt: bool = False, ongoing: bool = False) -> None:
        """Takes the rows from here on to follow a change.

        Unless it was `abrupt`, friction is likely to have had a part in it, so a payload earns nothing
        by explaining the rows alone. If it is `ongoing`, a payload that counted starts with its odds.
        """
        friction, payload, likeliest = self._changes.friction_jump, self._changes.payload_jump, self.likeliest
        self._friction = self.chosen.after_jump(friction)
        self._payload, self._both = likeliest.after_jump(payload), likeliest.after_jump(friction + payload)
        self._supported, self._abrupt = self._supported and ongoing, abrupt
        self._friction = replace(self._friction, evidence=-_SUPPORT * self._supported)

    def update(self, columns: Floats, target: Floats, weights: Floats, retained: float, fits: bool) -> None:
        """A payload starts to count only if the likeliest explanation `fits`, and is not just least wrong."""
        self._friction, self._payload, self._both = (
            x.updated(columns, target, weights, retained) for x in (self._friction, self._payload, self._both)
        )
        alone = self._payload.evidence - _ALONE if self._abrupt else -math.inf
        odds = max(self._both.evidence, alone) - self._friction.evidence
        self._supported = odds > 0 if self._supported else fits and odds > _SUPPORT
        self.values = self.chosen.bounded(self._changes.violation, self.values)


class LastLayer:
    """Changes to the output weights of a network: those of its ensemble's first member, for all."""

    def __init__(self, width: int, noise: Floats) -> None:
        widths = np.ones(width) * _LAYER_WIDTH / math.sqrt(max(width, 1))
        self._joints = [Posterior.prior(widths * size) for size in noise]
        self.weights = np.zeros((width, len(noise)))

    def update(
        self, features: Floats, target: Floats, weights: Floats, moving: Flags, retained: float
    ) -> None:
        for k in np.flatnonzero(moving) if len(features) else ():
            self._joints[k] = self._joints[k].updated(features[None], target[[k]], weights[[k]], retained)
            self.weights[:, k] = self._joints[k].values
