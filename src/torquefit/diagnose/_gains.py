"""How much logged torque, or current, goes with one N·m of the URDF's torque; and so the motors' gains."""

from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from torquefit.base.arrays import Floats
from torquefit.diagnose._points import DriveColumns, Points, filter_logs
from torquefit.diagnose._prior import link_prior
from torquefit.model import terms
from torquefit.prepare.signals import Samples
from torquefit.robot import Arm

_POINTS = 4000
_LARGEST_ERROR = 0.1  # of the gain
_LEAST_LOAD = 0.15  # gravity's share of the current's deviation


def estimate_gains(
    arm: Arm, excerpts: Sequence[tuple[str, Samples]]
) -> dict[str, tuple[float, float] | None]:
    """Estimate each motor's gain from the URDF's gravity torque.

    Args:
        arm: The arm as its description gives it. A gain is only as right as its masses.
        excerpts: Each log's name and some of its rows, whose `torque` holds currents in A.

    Returns:
        By joint, N·m/A and its standard error, which leaves the masses' error out; None where gravity loads
        the joint too little. A gain is negative where the current's sign is opposite to the joint's.
    """
    gains: dict[str, tuple[float, float] | None] = dict.fromkeys(arm.names)
    with threadpool_limits(1):
        filtered = filter_logs(arm, [samples for _, samples in excerpts])
        points = filtered.points(_POINTS) if filtered else None
        if points is None:
            return gains
        rest = np.zeros_like(points.q.T)
        weight = arm.tree.torque(arm.prior, points.q.T, rest, rest).T
        inertial = arm.tree.torque(arm.prior, points.q.T, points.dq.T, points.ddq.T).T - weight
        slope, error = slopes(points, weight, inertial)
    loaded = np.abs(slope) * weight.std(axis=1) > _LEAST_LOAD * points.spread
    for joint in np.flatnonzero(loaded & link_prior(arm).has_mass & (error < _LARGEST_ERROR * np.abs(slope))):
        gains[arm.names[joint]] = float(1 / slope[joint]), float(error[joint] / slope[joint] ** 2)
    return gains


def slopes(points: Points, load: Floats, *beside: Floats) -> tuple[Floats, Floats]:
    """Return each logged torque's slope against `load`, and its standard error.

    An offset, the drive's terms and the columns `beside` are fitted alongside. Columns are (joints, points).
    """
    drive = DriveColumns(points, load)
    motors = [column for _, column in (*drive.smooth(), *drive.coupled())]
    others = [drive(terms.Offset()), drive(terms.LoadFriction()), *motors, *beside]
    tables = np.concatenate([np.stack(others, axis=1), points.friction], axis=1)
    slope, error = np.zeros(len(load)), np.full(len(load), np.inf)
    for joint in np.flatnonzero(points.moves):
        root = np.sqrt(points.weight[joint])[:, None]
        columns, pair = root * tables[joint].T, root * np.column_stack([load[joint], points.torque[joint]])
        x, y = (pair - columns @ np.linalg.lstsq(columns, pair, rcond=1e-8)[0]).T
        if x @ x > 1e-12 * len(x):
            slope[joint] = x @ y / (x @ x)
            rest = y - slope[joint] * x
            variance = (rest @ rest + 1e-12 * (y @ y)) / (x @ x) / points.samples
            error[joint] = np.sqrt(variance) or np.inf
    return slope, error
