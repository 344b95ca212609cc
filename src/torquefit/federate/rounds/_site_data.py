"""A site's logs as the networks learn from them, and the little that it tells of them."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.cluster.vq import kmeans2

from torquefit.base.arrays import Floats, Integers
from torquefit.base.errors import DataError
from torquefit.base.progress import notify
from torquefit.control import Tool
from torquefit.federate.rounds._messages import (
    GATE_INPUTS,
    MOST_BOXES,
    MOST_CENTRES,
    Moments,
    SiteDescription,
    five_digits,
)
from torquefit.federate.rounds._networks import shared_network, tick_of
from torquefit.identify import MOVING, Stretch, as_shared, stretches_of
from torquefit.logs import Recording
from torquefit.model import WINDOW, Design, Dynamics, Fitted
from torquefit.residual.neural import Examples, Ticks, bank_sizes
from torquefit.robot import Arm
from torquefit.training import since_start

_ANGLE_STEP = 0.125  # of a mean sine or cosine
BOX_GRID = 0.01  # metres; a box is rounded outward to this, so that it shows no logged position
_MOST_TICKS = 40_000
_FOLDS = 6  # the last is held out
_FEWEST_HELD_OUT = 10  # ticks
_FEWEST_IN_A_MEAN = 40  # ticks, eight cycles of the band


@dataclass(frozen=True, eq=False)
class SiteData:
    residual: Examples  # with one member, whose target is what the physical model leaves
    whole: Examples  # and the whole torque
    training: Integers  # ticks
    moving: Integers  # those of `training` at which some joint moves
    held_out: Integers
    boxes: Floats  # (logs, 2, 3)

    @classmethod
    def of(cls, fitted: Fitted, logs: Sequence[Recording], accept: Sequence[str] = ()) -> "SiteData":
        cause = "It has too little different motion to train on one part and judge on another."
        mend = "Give this site 20 s or more that do not repeat."
        too_little = DataError(logs[0].source.name, cause, mend, code="too-little-data")
        tick = tick_of(fitted)
        if not (stretches := stretches_of(fitted, logs, _MOST_TICKS * tick)):
            raise too_little
        stretches, findings = as_shared(fitted, stretches, accept)
        notify(map(str, findings))
        ticks = Ticks(stretches, fitted.dynamics.drive, tick)
        folds = ticks.folds(range(_FOLDS, _FOLDS + 1))[0]
        residual, whole = (
            replace(ticks.examples(0 * folds, [own], fitted.smoothing.band), folds=folds)
            for own in (fitted.dynamics, without_physics(fitted.dynamics))
        )
        usable = residual.usable(tick) & (since_start(residual.starts) > WINDOW)
        training = np.flatnonzero(usable & residual.open_to(_FOLDS - 1, tick))
        held_out = np.flatnonzero(usable & (folds == _FOLDS - 1))
        speeds = np.split(residual.inputs[training], 8, axis=1)[2]
        moving = training[np.abs(speeds).max(axis=1) > MOVING]
        if len(moving) < _FEWEST_IN_A_MEAN or len(held_out) < _FEWEST_HELD_OUT:
            raise too_little
        return cls(residual, whole, training, moving, held_out, _boxes(fitted.arm, stretches))

    def examples(self, design: Design) -> Examples:
        return self.whole if design.alone else self.residual

    def describe(self, design: Design, with_boxes: bool) -> SiteDescription:
        """Rests are left out and means are rounded, since the mean of a rest or a straight move is a pose."""
        examples, count = self.examples(design), GATE_INPUTS * design.joints
        inputs, targets = examples.inputs[self.moving], examples.targets[self.moving, 0]
        mean, variance = inputs.mean(axis=0), inputs.var(axis=0)
        target_mean, target_variance = targets.mean(axis=0), targets.var(axis=0)
        steps = _input_steps(mean, variance)
        moments = Moments(
            mean=five_digits(_rounded(mean, steps)),
            variance=five_digits(variance),
            bank=five_digits(bank_sizes(design, examples)),
            target_mean=five_digits(_rounded(target_mean, _steps(target_mean, target_variance))),
            target_variance=five_digits(target_variance),
        )
        groups = _groups(shared_network(design, moments).gate_points(inputs))
        members = [inputs[groups == k, :count] for k in np.unique(groups)]
        centres = _rounded(np.array([own.mean(axis=0) for own in members]), steps[:count])
        counts = list(map(len, members))
        # With the rounding's expected share, since its actual share would give the exact centres back.
        scatter = (
            np.average([own.var(axis=0) for own in members], axis=0, weights=counts) + steps[:count] ** 2 / 12
        )
        boxes = five_digits(self.boxes) if with_boxes else []
        return SiteDescription(
            len(self.training), moments, boxes, five_digits(centres), counts, five_digits(scatter)
        )


def coarse_centres(site: SiteDescription) -> list[list[float]]:
    """The centres of a description, rounded as `SiteData.describe` rounds them."""
    steps = _input_steps(np.array(site.moments.mean), np.array(site.moments.variance))
    return five_digits(_rounded(np.array(site.centres), steps[: len(site.scatter)]))


def _input_steps(mean: Floats, variance: Floats) -> Floats:
    steps = _steps(mean, variance)
    steps[: len(steps) // 4] = _ANGLE_STEP
    return steps


def _steps(mean: Floats, variance: Floats) -> Floats:
    """Powers of two, so that a step tells little itself. Loads need them too, since they follow the pose."""
    return 2 ** np.round(np.log2(np.maximum(np.sqrt(variance) / 4, np.abs(mean) / 16) + 1e-6))


def _rounded(values: Floats, steps: Floats) -> Floats:
    return steps * np.round(values / steps)


def without_physics(dynamics: Dynamics) -> Dynamics:
    return Dynamics(dynamics.drive, np.zeros_like(dynamics.links), np.zeros_like(dynamics.coefficients))


def _boxes(arm: Arm, stretches: Sequence[Stretch]) -> Floats:
    tool, boxes = Tool(arm, None), []
    for log in list(dict.fromkeys(stretch.log for stretch in stretches))[:MOST_BOXES]:
        q = np.concatenate([stretch.motion.q for stretch in stretches if stretch.log == log])
        path = arm.tree.poses(q)[tool.body, :, :3] @ arm.frames[tool.name].in_body[:, 3]
        boxes.append([np.floor(path.min(axis=0) / BOX_GRID), np.ceil(path.max(axis=0) / BOX_GRID)])
    return BOX_GRID * np.array(boxes)


def _groups(points: Floats) -> Integers:
    """By k-means, with as many groups as leave none so small that its mean would show a moment's motion."""
    for count in range(min(MOST_CENTRES, len(points) // _FEWEST_IN_A_MEAN), 1, -1):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # An empty group is simply not sent.
            groups = kmeans2(points, count, minit="points", rng=0)[1]
        if np.unique(groups, return_counts=True)[1].min() >= _FEWEST_IN_A_MEAN:
            return groups
    return np.zeros(len(points), np.int64)
