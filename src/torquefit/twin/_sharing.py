"""Where a joint's prior comes from: the description, the other joints, and a torque model.

Positions fix a gain only where gravity or inertia loads the joint, so a vertical axis has to borrow its own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.kernels.servos import GRAVITY, INERTIA
from torquefit.robot import Arm
from torquefit.twin._estimates import KNOWN
from torquefit.twin._pieces import Piece
from torquefit.twin._select import JointFit
from torquefit.twin._settings import ARMATURE, DELAY, FRICTION, GAIN, OFFSET, Prior, size_of

_ALIKE = 0.15  # of a setting's usual spread: how much two servos of one type differ at least
_SAME_CLOCK = 0.01  # s, likewise for their delays
_UNLIKE, _BY_MODEL = 1.0, 0.3  # in a gain's logarithm
_USUAL_SAG, _USUAL_FREQUENCY = 0.1, 14.0  # rad, and rad/s


def first_priors(arm: Arm, pieces: Sequence[Sequence[Piece]]) -> list[Prior]:
    """Return priors round a gain that reaches the effort limit at one radian, if that suits the load."""
    sizes = np.array([size_of(joint) for joint in arm.joints])
    loads = np.array([np.max([np.abs(piece.rest).max(axis=0) for piece in own], axis=0) for own in pieces])
    needed = np.maximum(loads[:, GRAVITY] / (_USUAL_SAG * sizes), loads[:, INERTIA] * _USUAL_FREQUENCY**2)
    priors = []
    for joint, size, turns in zip(arm.joints, sizes, arm.turning, strict=True):
        # A light wrist or finger has much the same servo as the joints that carry it.
        usual = (needed * sizes**2)[arm.turning].max(initial=0.0) / size**2 or needed.max()
        stated = joint.effort / size or usual
        priors.append(Prior.of(size, np.clip(stated, usual / (30 if turns else 300), 10 * usual)))
    return priors


def alike(arm: Arm, joint: int, among: Mapping[int, object]) -> list[int]:
    """Return the others `among` these joints to which the description gives the same kind and limits."""

    def make(k: int) -> tuple[bool, float, float]:
        return bool(arm.turning[k]), arm.joints[k].effort, arm.joints[k].top_speed

    return [k for k in among if k != joint and make(k) == make(joint)]


def shared_prior(arm: Arm, joint: int, fits: Mapping[int, JointFit], first: Sequence[Prior]) -> Prior:
    """Return a joint's `first` prior, narrowed by the other joints' fits."""
    prior, others = first[joint], alike(arm, joint, fits)
    scaled = [k for k in fits if k != joint and fits[k].own_variances[GAIN] < KNOWN**2]
    if of_its_kind := [k for k in scaled if arm.turning[k] == arm.turning[joint]]:
        shift = np.mean([fits[k].solution.x[GAIN] - first[k].centre[GAIN] for k in of_its_kind])
        prior = prior.with_gain(prior.centre[GAIN] + float(shift), _UNLIKE)
    centre, spread, least = prior.centre.copy(), prior.spread.copy(), _ALIKE * prior.usual_spread
    least[DELAY] = _SAME_CLOCK
    for k in (k for k in range(len(centre)) if k != OFFSET):
        having = [
            fits[j]
            for j in others
            if fits[j].solution.used[k]
            and (j in scaled if k == GAIN else fits[j].own_variances[k] < (prior.usual_spread[k] / 2) ** 2)
        ]
        if having:
            values = np.array([fit.solution.x[k] for fit in having])
            weights = 1 / (np.array([fit.own_variances[k] for fit in having]) + least[k] ** 2)
            centre[k] = np.average(values, weights=weights)
            scatter = np.average((values - centre[k]) ** 2, weights=weights)
            spread[k] = min(spread[k], np.sqrt(max(scatter, least[k] ** 2) + 1 / weights.sum()))
    return replace(prior, centre=centre, spread=spread)


def scaled_by_model(prior: Prior, fit: JointFit, drive: Floats) -> Prior:
    """Return the prior with the gain that a torque model's armature or friction implies.

    `drive` is that model's, as a servo's settings. The fit knows the ratio of each to the gain.
    """
    known = [k for k in (ARMATURE, FRICTION) if drive[k] > 0 and fit.own_variances[k] < KNOWN**2]
    if not known:
        return prior
    best = min(known, key=lambda k: fit.own_variances[k])
    spread = float(np.sqrt(fit.own_variances[best] + _BY_MODEL**2))
    return prior.with_gain(np.log(drive[best]) - fit.solution.x[best], spread)
