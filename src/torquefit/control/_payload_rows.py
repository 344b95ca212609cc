"""What a model leaves over on some logs, beside the columns that might explain it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.progress import track
from torquefit.control._tool import Tool
from torquefit.identify import MOVING, motions, too_short
from torquefit.logs import Recording
from torquefit.model import Fitted, Parts
from torquefit.prepare import load_samples
from torquefit.prepare.signals import Motion, RowFilter


@dataclass(frozen=True, eq=False)
class PayloadRows:
    """Filtered rows. Every array's first axis is the rows, and its second the joints or motors."""

    interval: Floats  # (rows, 1), the seconds that each stands for
    left: Floats  # measured less predicted torque
    payload: Floats  # (rows, n, 10)
    weight: Floats  # (rows, n): the torque of gravity on one kilogram, a hand's width from the tool
    load: Floats  # per motor, as are the rest
    friction: Floats  # the model's
    velocity: Floats
    direction: Floats

    @classmethod
    def of(cls, fitted: Fitted, tool: Tool, logs: Sequence[Recording]) -> "PayloadRows":
        arm, smoothing = fitted.arm, fitted.smoothing
        pieces = [
            _columns(fitted, tool, motion)
            for log, part in track([(log, part) for log in logs for part in log.parts], "Weighing")
            for motion in motions(load_samples(log, arm, part, smoothing.logged_velocity), arm, smoothing)
        ]
        if not pieces:
            raise too_short(logs[0].name, smoothing.band)
        return cls(*(np.concatenate(arrays) for arrays in zip(*pieces, strict=True)))


def _columns(fitted: Fitted, tool: Tool, motion: Motion) -> list[Floats]:
    assert motion.torque is not None
    dynamics, drive = fitted.dynamics, fitted.dynamics.drive
    states, dt = (motion.q, motion.dq, motion.ddq), np.full(len(motion.q), motion.step)
    predicted = dynamics.torque(states, elapsed=dt)
    velocity, still = motion.dq @ drive.arm.coupling.T, np.zeros_like(motion.q)
    hanging = tool.regressor(motion.q, still, still)
    signals = (
        motion.torque - predicted,
        tool.regressor(*states),
        np.hypot(hanging[..., 0], 0.05 * np.linalg.norm(hanging[..., 1:4], axis=2)),
        drive.at_motors(drive.arm.tree.torque(dynamics.links, *states)),
        drive.at_motors(predicted - dynamics.torque(states, Parts(friction=False), dt)),
        velocity,
        np.tanh(velocity / MOVING),
    )
    row_filter = RowFilter(fitted.smoothing.band, motion.step)
    rows = [row_filter(x.reshape(len(x), -1).T).T.reshape(-1, *x.shape[1:]) for x in signals]
    return [np.full((len(rows[0]), 1), row_filter.stride * motion.step), *rows]
