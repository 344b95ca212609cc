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
        squares = (self.raw - gain * self.output) ** 2
        typical, band = squares.clip(max=np.quantile(squares, 0.98, axis=0)), np.empty((4, len(gain)))
        for joint, spread in enumerate(self.spread.T):
            columns = np.column_stack([np.ones(len(spread)), spread, self.distance**2])
            sizes = columns.mean(axis=0) + 1e-100
            band[:3, joint] = nnls(columns / sizes, typical[:, joint])[0] / sizes
        band[0] = np.maximum(band[0], 0.1 * typical.mean(axis=0) + 1e-100)
        # Where the gate is shut, the error regains what the network had taken off.
        band[3] = np.mean((gain * self.output) ** 2, axis=0)
        return band * np.quantile(squares / self.width(band) ** 2, _COVERAGE, axis=0)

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
    """(3, n): the sums of target², target · output and output². They give the error at any gain."""
    return np.sum([target**2, target * output, output**2], axis=1)


def squared_error(sums: Floats, gain: Floats) -> Floats:
    """(n,), from `products`."""
    return np.maximum(sums[0] - 2 * gain * sums[1] + gain**2 * sums[2], 0.0)


def safe_gain(by_fold: Floats) -> Floats:
    """(n,): the least-squares factor, less its doubt between folds; zero where it hardly helps."""
    sums = by_fold.sum(axis=0)
    others = np.array([_best_gain(sums - own) for own in by_fold])
    error = np.sqrt(len(by_fold) - 1) * others.std(axis=0)  # the jackknife's
    gain = np.clip(_best_gain(sums) - _STANDARD_ERRORS * error, 0, 1)
    left = _left(sums, gain)
    # Among several joints, one will often seem to gain a little by chance.
    helps_overall = np.exp(np.log(left).mean()) < 1 - _LEAST_OVERALL_HELP
    return np.where(helps_overall & (left < 1 - _LEAST_HELP), gain, 0.0)


def left_at_best_gain(target: Floats, output: Floats) -> Floats:
    """(n,): the share of the target's RMS that remains."""
    sums = products(target, output)
    return _left(sums, _best_gain(sums).clip(0, 1))


def reach_of(distance: Floats, least: float = 1e-3) -> Floats:
    """The residual is used as far from the training motion as it was tried, and little further."""
    return max(float(np.quantile(distance, _NEAR)), least) * np.array([1.0, _FAR])


def _best_gain(sums: Floats) -> Floats:
    return sums[1] / (sums[2] + 1e-100)


def _left(sums: Floats, gain: Floats) -> Floats:
    return np.sqrt((squared_error(sums, gain) + 1e-100) / (sums[0] + 1e-100))
