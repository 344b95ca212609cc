"""A site's logs as the networks learn from them, and the little that it tells of them."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.cluster.vq import kmeans2

from torquefit.base.arrays import Floats, Integers
from torquefit.base.errors import DataError
from torquefit.control import Tool
from torquefit.federate.rounds._messages import MOST_BOXES, MOST_PLACES, PLACED, Description, Moments, brief
from torquefit.federate.rounds._networks import learner_of, tick_of
from torquefit.identify import Stretch, stretches_of
from torquefit.logs import Recording
from torquefit.model import WINDOW, Design, Dynamics, Fitted
from torquefit.residual.neural import Examples, Ticks, bank_sizes
from torquefit.robot import Arm
from torquefit.training import since_start

GRID = 0.01  # metres; a box is rounded outward to this, so that it shows no logged position
_MOST_TICKS = 40_000
_FOLDS = 6  # the last is held out
_FEWEST_HELD_OUT = 10  # ticks
_FEWEST_IN_A_MEAN = 40  # ticks, eight cycles of the band


@dataclass(frozen=True, eq=False)
class Lessons:
    residual: Examples  # with one member, whose target is what the physical model leaves
    whole: Examples  # and the whole torque
    learned: Integers  # ticks
    held_out: Integers
    boxes: Floats  # (logs, 2, 3)

    @classmethod
    def of(cls, fitted: Fitted, logs: Sequence[Recording]) -> "Lessons":
        cause = "It has too little different motion to train on one part and judge on another."
        too_little = DataError(logs[0].name, cause, "Give this site 20 s or more that do not repeat.")
        tick = tick_of(fitted)
        if not (stretches := stretches_of(fitted, logs, _MOST_TICKS * tick)):
            raise too_little
        ticks = Ticks(stretches, fitted.dynamics.drive, tick)
        folds = ticks.folds(range(_FOLDS, _FOLDS + 1))[0]
        residual, whole = (
            replace(ticks.examples(0 * folds, [own], fitted.smoothing.band), folds=folds)
            for own in (fitted.dynamics, without_physics(fitted.dynamics))
        )
        usable = residual.usable(tick) & (since_start(residual.starts) > WINDOW)
        learned = np.flatnonzero(usable & residual.open_to(_FOLDS - 1, tick))
        held_out = np.flatnonzero(usable & (folds == _FOLDS - 1))
        if len(learned) < _FEWEST_IN_A_MEAN or len(held_out) < _FEWEST_HELD_OUT:
            raise too_little
        return cls(residual, whole, learned, held_out, _boxes(fitted.arm, stretches))

    def examples(self, design: Design) -> Examples:
        return self.whole if design.alone else self.residual

    def describe(self, design: Design) -> Description:
        examples = self.examples(design)
        inputs, targets = examples.inputs[self.learned], examples.targets[self.learned, 0]
        figures = inputs.mean(axis=0), inputs.var(axis=0), bank_sizes(design, examples)
        moments = Moments(*map(brief, (*figures, targets.mean(axis=0), targets.var(axis=0))))
        groups = _groups(learner_of(design, moments).placed(inputs))
        members = [inputs[groups == k, : PLACED * design.joints] for k in np.unique(groups)]
        places, counts = np.array([own.mean(axis=0) for own in members]), list(map(len, members))
        scatter = np.average([own.var(axis=0) for own in members], axis=0, weights=counts)
        return Description(len(inputs), moments, brief(self.boxes), brief(places), counts, brief(scatter))


def without_physics(dynamics: Dynamics) -> Dynamics:
    return Dynamics(dynamics.drive, np.zeros_like(dynamics.links), np.zeros_like(dynamics.coefficients))


def _boxes(arm: Arm, stretches: Sequence[Stretch]) -> Floats:
    tool, boxes = Tool(arm, None), []
    for log in list(dict.fromkeys(stretch.log for stretch in stretches))[:MOST_BOXES]:
        q = np.concatenate([stretch.motion.q for stretch in stretches if stretch.log == log])
        path = arm.tree.poses(q)[tool.body, :, :3] @ arm.frames[tool.name].in_body[:, 3]
        boxes.append([np.floor(path.min(axis=0) / GRID), np.ceil(path.max(axis=0) / GRID)])
    return GRID * np.array(boxes)


def _groups(points: Floats) -> Integers:
    """By k-means, with as many groups as leave none so small that its mean would show a moment's motion."""
    for count in range(min(MOST_PLACES, len(points) // _FEWEST_IN_A_MEAN), 1, -1):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # An empty group is simply not sent.
            groups = kmeans2(points, count, minit="points", rng=0)[1]
        if np.unique(groups, return_counts=True)[1].min() >= _FEWEST_IN_A_MEAN:
            return groups
    return np.zeros(len(points), np.int64)
