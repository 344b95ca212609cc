"""Tells a run that went wrong from one that merely tracks badly."""

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.errors import DataError
from torquefit.sim._plans import TIMESTEP
from torquefit.sim._run import Run, Trace

_LOST = 1.0  # rad or m from the command
_SWINGS, _SWING_SECONDS = 16, 2.0
_MEND = "Slow the motion, lighten the load, shorten the delay, or change the gains."


def diverged(run: Run, step: int, cause: str) -> DataError:
    return DataError(run.name, f"The simulation diverged at {step * TIMESTEP:.3f} s: {cause}.", _MEND)


def check_following(run: Run, q: Floats, first: int) -> None:
    """Of (steps, n) positions from step `first` on."""
    wanted = run.plan.q[first : first + len(q)]
    lost = ~(np.abs(q[: len(wanted)] - wanted) < _LOST)
    if lost.any():
        step, k = np.argwhere(lost)[0]
        joint = run.plant.arm.joints[k]
        cause = f"{joint.name} was more than {_LOST:g} {joint.position_unit} from its command"
        raise diverged(run, first + step, cause)


def check_calm(run: Run, trace: Trace) -> None:
    """An unstable servo with an effort limit stays near its command, and swings to that limit and away."""
    share = np.abs(trace.torque) / run.plant.effort
    for k in np.flatnonzero((share >= 1).any(axis=0)):
        steps = np.flatnonzero((share[:, k] >= 1) | (share[:, k] < 0.75))
        side = np.sign(trace.torque[steps, k]) * (share[steps, k] >= 1)
        swings = steps[1:][np.diff(side) != 0]
        quick = np.flatnonzero((swings[_SWINGS:] - swings[:-_SWINGS]) * TIMESTEP < _SWING_SECONDS)
        if len(quick):
            cause = f"the torque of {run.plant.arm.names[k]} kept swinging to its limit"
            raise diverged(run, swings[quick[0]], cause)
