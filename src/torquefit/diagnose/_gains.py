"""Motor gains from the URDF's gravity torque."""

from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from torquefit.diagnose._belief import belief_in
from torquefit.diagnose._points import trace_of
from torquefit.diagnose._slopes import slopes
from torquefit.prepare.signals import Samples
from torquefit.robot import Arm

_POINTS = 4000
_LARGEST_ERROR = 0.1  # of the gain
_LEAST_LOAD = 0.15  # gravity's share of the current's deviation


def estimate_gains(
    arm: Arm, excerpts: Sequence[tuple[str, Samples]]
) -> dict[str, tuple[float, float] | None]:
    """Each joint's N·m/A and its standard error, from excerpts whose `torque` holds currents.

    None where gravity loads a joint too little. A gain is only as right as the URDF's masses, and the
    error leaves theirs out. It is negative where the current's sign is opposite to the joint's.
    """
    gains: dict[str, tuple[float, float] | None] = dict.fromkeys(arm.names)
    with threadpool_limits(1):
        trace = trace_of(arm, [samples for _, samples in excerpts])
        points = trace.points(_POINTS) if trace else None
        if points is None:
            return gains
        rest = np.zeros_like(points.q.T)
        weight = arm.tree.torque(arm.prior, points.q.T, rest, rest).T
        inertial = arm.tree.torque(arm.prior, points.q.T, points.dq.T, points.ddq.T).T - weight
        slope, error = slopes(points, weight, arm.coupling, inertial)
    loaded = np.abs(slope) * weight.std(axis=1) > _LEAST_LOAD * points.spread
    for joint in np.flatnonzero(loaded & belief_in(arm).weighed & (error < _LARGEST_ERROR * np.abs(slope))):
        gains[arm.names[joint]] = float(1 / slope[joint]), float(error[joint] / slope[joint] ** 2)
    return gains
