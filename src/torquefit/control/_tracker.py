"""Recursive least squares that forgets without winding up, and a choice between explanations of a change.

All of it can be traced, so every case is computed and `np.where` chooses.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.codegen import Shape, repeat
from torquefit.control._changes import Changes

_MOST_CUTS, _MOST_RETREATS = 40, 20
_FIXED = 1e-10  # the variance of a parameter that is held, over its prior's
_SHARPEST = 1e-12  # of the prior's variance; a row that left less would lose the rest to rounding
_SUPPORT = 5.0  # the log Bayes factor from which a payload counts: odds of 150 to 1
# What the payload alone needs beyond that, since friction too may change on the loaded joints alone.
_ALONE = 2.0
_FRICTION, _PAYLOAD, _BOTH = range(3)


class Posteriors(NamedTuple):
    """Gaussian estimates of several linear models' parameters, in units of their priors' widths."""

    mean: Floats  # (models, size)
    covariance: Floats  # (models, size, size)
    evidence: Floats  # (models,), the log-likelihood of the rows so far, each predicted before it was seen

    def updated(self, rows: Floats, targets: Floats, ageing: Floats, count: Floats) -> "Posteriors":
        """Return them after rows of unit noise.

        Forgetting returns to the prior's uncertainty and no further, and does not move the mean. To give
        the prior's information back to every parameter at once would take an inverse, so they take turns.

        Args:
            rows: Of shape (rows, models or 1, size).
            targets: Of shape (rows, models or 1).
            ageing: The time since the last update over the memory, of shape (models or 1,).
            count: The number of updates so far, which says whose turn it is.
        """
        mean, size = self.mean, self.mean.shape[1]
        retained = np.exp(-np.minimum(ageing, 1 / size))
        turn = np.arange(size) == count - size * np.floor((count + 0.5) / size)
        restored = np.sqrt(size * (1 - retained))[:, None] * turn
        covariance = _narrowed(self.covariance * (1 / retained)[:, None, None], restored)[0]
        evidence = retained * self.evidence
        for row, target in zip(rows, targets, strict=True):
            covariance, gain, variance = _narrowed(covariance, row)
            error = target - np.sum(row * mean, axis=1)
            mean = mean + gain * error[:, None]
            evidence = evidence - (error * error / variance + np.log(variance)) / 2
        return Posteriors(mean, covariance, evidence)


def _narrowed(covariance: Floats, row: Floats) -> tuple[Floats, Floats, Floats]:
    """The covariance after one row, exactly symmetric; Kalman's gain; and the variance of the row's error."""
    along = (row[:, None] @ covariance)[:, 0]
    variance = 1 + np.sum(row * (along + _SHARPEST * row), axis=1)
    root = along * (1 / np.sqrt(variance))[:, None]
    return covariance - root[:, :, None] * root[:, None], along * (1 / variance)[:, None], variance


class Explanations(NamedTuple):
    """Three accounts of the latest change: friction alone, the payload alone, and both."""

    mean: Floats
    covariance: Floats
    evidence: Floats
    supported: Any  # whether a payload counts
    abrupt: Any  # whether the change was

    @property
    def posteriors(self) -> Posteriors:
        return Posteriors(self.mean, self.covariance, self.evidence)

    def likeliest(self, each: Floats) -> Floats:
        """Of three values, that of the account with the most evidence."""
        return self._either(np.max(self.evidence[_PAYLOAD:]) > self.evidence[_FRICTION], each)

    def chosen(self, each: Floats) -> Floats:
        """Of three values, that of the account in use."""
        return self._either(self.supported, each)

    def _either(self, loaded: Flags, each: Floats) -> Floats:
        both = self.evidence[_BOTH] > self.evidence[_PAYLOAD]
        return np.where(loaded, np.where(both, each[_BOTH], each[_PAYLOAD]), each[_FRICTION])


class ChangeTracker:
    """Follows the explanations of the latest change.

    Over a short motion, friction can pass for weight. So the values are those of friction alone, until
    the rows are far likelier with one of the other two.
    """

    def __init__(self, changes: Changes) -> None:
        self._changes, size = changes, len(changes.widths)
        scale = np.outer(changes.widths, changes.widths)
        friction, payload = changes.friction_jump / scale, changes.payload_jump / scale
        self._jumps = np.array([friction, payload, friction + payload])
        held = np.array([np.diag(np.where(np.diag(payload) > 0, _FIXED, 1.0))] * 3)
        no = np.zeros((), dtype=bool)
        self.first = self.restarted(Explanations(np.zeros((3, size)), held, np.zeros(3), no, no), no, no)
        self.shapes: dict[str, Shape] = {name: np.shape(x) for name, x in self.first._asdict().items()}

    def restarted(self, old: Explanations, abrupt: Flags, ongoing: Flags) -> Explanations:
        """Take the rows from here on to follow a change.

        Unless it was `abrupt`, friction is likely to have had a part in it, so a payload earns nothing
        by explaining the rows alone. If it is `ongoing`, a payload that counted starts with its odds.
        """
        mean, covariance = (np.stack([old.chosen(x), *[old.likeliest(x)] * 2]) for x in old[:2])
        diagonal: Any = (slice(None), *np.diag_indices(mean.shape[1]))
        # Jumps that follow each other must not wind up the variance of what the motion hides.
        room = np.sqrt(np.maximum(1 - covariance[diagonal] / np.maximum(self._jumps[diagonal], 1e-30), 0.0))
        covariance = covariance + self._jumps * (room[:, :, None] * room[:, None])
        supported = old.supported & ongoing
        return Explanations(mean, covariance, np.array([-_SUPPORT, 0, 0]) * supported, supported, abrupt)

    def judged(self, old: Explanations, new: Posteriors, fits: Flags) -> Explanations:
        """A payload starts to count only if the likeliest explanation `fits`, and is not just least wrong."""
        friction, payload, both = new.evidence
        odds = np.where(old.abrupt, np.maximum(both, payload - _ALONE), both) - friction
        return Explanations(*new, np.where(old.supported, odds > 0, fits & (odds > _SUPPORT)), old.abrupt)

    def bounded(self, accounts: Explanations, possible: Floats) -> Floats:
        """The chosen values, stepped onto each broken bound in turn along what the data knows least."""
        widths, covariance = self._changes.widths, accounts.chosen(accounts.covariance)

        def mend(values: Floats, passes: Floats, _: Floats) -> Sequence[Any]:
            broken, factors, bound = self._changes.violation(values)
            direction = (factors * widths) @ covariance * widths
            cut = values + direction * ((bound - factors @ values) / (factors @ direction))
            # The possible vectors are a convex set.
            nearer = np.where(passes < _MOST_CUTS, cut, possible + 0.7 * (values - possible))
            return np.where(broken, nearer, values), passes + 1, broken

        def while_broken(values: Floats, passes: Floats, broken: Floats) -> Sequence[Floats]:
            return repeat(broken, mend, values, passes, broken)

        start = accounts.chosen(accounts.mean) * widths, np.zeros(()), np.ones(())
        # A count that is traced gives a loop, where a plain number would give copies of its body.
        values, _, broken = repeat(_MOST_CUTS + _MOST_RETREATS + 0 * possible[0], while_broken, *start)
        return np.where(broken, possible, values)
