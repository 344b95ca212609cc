"""Ranges for randomising a twin, wide enough that its samples enclose held-out motion, and no wider.

Each setting is drawn evenly within a half-width, on its own scale. Half of a joint's variance is shared
equally among its basic settings. The other half goes to those whose effect looks most like the errors.
"""

import numpy as np
from scipy.optimize import nnls

from torquefit.base.arrays import Floats
from torquefit.kernels.servos import SETTINGS
from torquefit.twin._settings import BASIC, LOGARITHMIC, OFFSET, shifted, size_of
from torquefit.twin._whole_arm import ArmMotion

_LEVEL = 0.9
# New motion is further from the training motion than its folds are from each other, so more is enclosed.
_ENCLOSED = 0.95
_SAMPLES, _ROUNDS = 32, 3
_WIDEST = np.array([1.0, 1.0, 1.0, 1.5, 0.05, 0.2])  # logarithms, then s and rad


def sampled(servos: Floats, widths: Floats, count: int, random: np.random.Generator) -> Floats:
    """Return (count, n, settings) servos, each setting in a shuffled order of `count` even strata."""
    shape = (count, *servos.shape)
    strata = random.random(shape).argsort(axis=0) + random.random(shape)
    return shifted(servos, widths * (2 * strata / count - 1))


def half_widths(motion: ArmMotion, errors: Floats, seed: int) -> Floats:
    """Return the (n, settings) half-widths for a motion's plant, given its (rows,) held-out errors."""
    plant, joints = motion.plant, len(motion.pieces)
    widest = np.zeros(plant.servos.shape)
    widest[plant.driven, : len(BASIC)] = _WIDEST
    widest[:, OFFSET] *= [size_of(joint) for joint in plant.arm.joints]
    weights, errors = motion.weights.sum(axis=0).reshape(joints, -1) + 1e-300, errors.reshape(joints, -1)

    def moves(servos: Floats) -> Floats:
        """(joints, rows, sets), from the plant's own positions."""
        every = np.array([plant.servos, *servos])
        impedances = np.tile(plant.impedance, (len(every), 1))
        played = motion.play(every, impedances) if impedances.any() else motion.play_apart(every)
        return np.asarray(played[:, 1:] - played[:, :1]).reshape(joints, -1, len(servos))

    # The joints hardly feel each other's settings, so all are nudged in one rollout.
    nudges = 0.1 * widest * np.eye(len(SETTINGS))[: len(BASIC), None]
    slopes, widths = moves(shifted(plant.servos, nudges)) / 0.1, np.zeros(plant.servos.shape)
    widths[plant.driven, : len(BASIC)] = list(map(_shares, slopes, errors, weights))
    widths = np.minimum(widths, 1.0) * widest
    for _ in range(_ROUNDS):
        servos = sampled(plant.servos, widths, _SAMPLES - 1, np.random.default_rng(seed))
        low, high = np.quantile(moves(servos), [(1 - _LEVEL) / 2, (1 + _LEVEL) / 2], axis=2)
        # No width moves a joint that friction holds where it started, so such rows must not ask for more.
        least = 0.1 * np.average(high - low, axis=1, weights=weights)[:, None] + 1e-12
        needed = np.abs(errors) / np.maximum(np.where(errors > 0, -low, high), least)
        factors = np.quantile(needed, _ENCLOSED, axis=1, weights=weights, method="inverted_cdf")
        widths[plant.driven] *= factors.clip(0.3, 2.0)[:, None]
        widths = np.minimum(widths, widest)
    # A joint that happened to be tried gently is no more constant than the arm's others are.
    return np.maximum(widths, np.median(widths[plant.driven], axis=0) * LOGARITHMIC * (widest > 0))


def _shares(slopes: Floats, errors: Floats, weights: Floats) -> Floats:
    """Of each setting's widest range. An even draw within ±w has the variance w²/3."""
    shares = weights / weights.sum()
    power = shares @ slopes**2
    power = power + 1e-6 * power.max() + 1e-30
    squares = np.minimum(errors**2, 9 * shares @ errors**2)
    fitted, _ = nnls(slopes**2 / power * np.sqrt(shares)[:, None], squares * np.sqrt(shares))
    return np.asarray(np.sqrt(3 * (fitted + shares @ squares / len(power)) / 2 / power))
