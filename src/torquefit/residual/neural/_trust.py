"""How far to trust a network: its gate, gains and band, each from predictions of motion that was left out."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from torquefit.base.arrays import Flags, Floats, Integers
from torquefit.model import half_width

_NEAR, _FAR = 0.95, 2.0  # a quantile of the held-out distances, and a multiple of that
_STANDARD_ERRORS = 1.5  # standard errors that are taken off a gain
_LEAST_HELP, _LEAST_OVERALL_HELP = 0.02, 0.03
_COVERAGE = 0.9
_LEAST_REACH = 1e-3
_UNKNOWN = 1e6  # N·m or N: the band of a joint that had no torque. A file holds no infinity.


@dataclass(frozen=True, eq=False)
class HeldOutPredictions:
    """Per tick, what the member that left it out made of it."""

    folds: Integers
    weights: Floats  # (ticks,), in the gains
    target: Floats  # (ticks, n), the filtered residual
    raw: Floats
    output: Floats  # through the gate, but without the gain
    spread: Floats  # the variance among all the members
    distance: Floats  # (ticks, 1), from the other folds' landmarks
    opening: Floats  # (ticks, 1), of the gate
    reach: Floats  # (2,)

    def __getitem__(self, ticks: Flags) -> "HeldOutPredictions":
        return replace(self, **{name: x[ticks] for name, x in vars(self).items() if name != "reach"})

    def gain(self) -> Floats:
        target, output = (x * np.sqrt(self.weights[:, None]) for x in (self.target, self.output))
        folds = (self.folds == k for k in np.unique(self.folds))
        return safe_gain(np.array([products(target[own], output[own]) for own in folds]))

    def band(self, gain: Floats) -> Floats:
        """(4, n), for `half_width`: shaped by a regression of the squared errors, sized by their quantile."""
        band, squares = np.zeros((4, len(gain))), (self.raw - gain * self.output) ** 2
        known = ~np.isnan(squares)
        measured, band[0] = np.flatnonzero(known.any(axis=0)), _UNKNOWN**2
        for joint in measured:
            own = squares[known[:, joint], joint]
            typical = own.clip(max=np.quantile(own, 0.98))
            columns = np.column_stack([np.ones(len(squares)), self.spread[:, joint], self.distance**2])
            columns = columns[known[:, joint]]
            sizes = columns.mean(axis=0) + 1e-100
            band[:3, joint] = nnls(columns / sizes, typical)[0] / sizes
            band[0, joint] = max(band[0, joint], 0.1 * typical.mean() + 1e-100)
        # Where the gate is shut, the error regains what the network had taken off.
        band[3] = np.mean((gain * self.output) ** 2, axis=0)
        band[:, measured] *= np.nanquantile((squares / self.width(band) ** 2)[:, measured], _COVERAGE, axis=0)
        return band

    def width(self, band: Floats) -> Floats:
        return half_width(band, self.reach, self.spread, self.distance, self.opening)

    def nested(self, usable: Flags) -> tuple[Floats, Floats]:
        """(ticks, n) twice: the residual and its band, each fold's by the `usable` of the other folds."""
        residual, width = np.empty((2, *self.target.shape))
        for fold in np.unique(self.folds):
            own, others = self.folds == fold, self[usable & (self.folds != fold)]
            gain = others.gain()
            residual[own], width[own] = gain * self.output[own], self[own].width(others.band(gain))
        return residual, width


def products(target: Floats, output: Floats) -> Floats:
    """Return the sums that give the error at any gain.

    Args:
        target: The residual torque in N·m, of shape (ticks, n). Where it is NaN, the tick is left out.
        output: What the network predicts for it.

    Returns:
        The sums of target², target · output and output², of shape (3, n).
    """
    return np.nansum([target**2, target * output, output**2 + 0 * target], axis=1)


def squared_error(sums: Floats, gain: Floats) -> Floats:
    """Return each joint's sum of squared errors at these (n,) gains, from the (3, n) `products`."""
    return np.maximum(sums[0] - 2 * gain * sums[1] + gain**2 * sums[2], 0.0)


def safe_gain(by_fold: Floats) -> Floats:
    """Return the factor by which each joint uses the network.

    Args:
        by_fold: Each held-out fold's `products`, of shape (folds, 3, n).

    Returns:
        The (n,) least-squares factors less 1.5 standard errors, within 0 and 1; zero where they hardly help.
    """
    sums = by_fold.sum(axis=0)
    others = np.array([_best_gain(sums - own) for own in by_fold])
    error = np.sqrt(len(by_fold) - 1) * others.std(axis=0)  # the jackknife's
    gain = np.clip(_best_gain(sums) - _STANDARD_ERRORS * error, 0, 1)
    left = _left(sums, gain)
    # Among several joints, one will often seem to gain a little by chance.
    helps_overall = np.exp(np.log(left).sum() / max(np.count_nonzero(sums[0]), 1)) < 1 - _LEAST_OVERALL_HELP
    return np.where(helps_overall & (left < 1 - _LEAST_HELP), gain, 0.0)


def left_at_best_gain(target: Floats, output: Floats) -> Floats:
    """(n,): the share of the target's RMS that remains."""
    sums = products(target, output)
    return _left(sums, _best_gain(sums).clip(0, 1))


def reach_of(distance: Floats) -> Floats:
    """The residual is used as far from the training motion as it was tried, and little further."""
    return max(float(np.quantile(distance, _NEAR)), _LEAST_REACH) * np.array([1.0, _FAR])


def _best_gain(sums: Floats) -> Floats:
    return sums[1] / (sums[2] + 1e-100)


def _left(sums: Floats, gain: Floats) -> Floats:
    return np.sqrt((squared_error(sums, gain) + 1e-100) / (sums[0] + 1e-100))
