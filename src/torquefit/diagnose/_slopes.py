"""How much logged torque, or current, goes with one N·m of the URDF's torque."""

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.diagnose._points import MOVING, Points


def slopes(points: Points, load: Floats, coupling: Floats, *beside: Floats) -> tuple[Floats, Floats]:
    """Each logged torque's slope against `load`, beside an offset and the drive's terms; and its error."""
    speed, rate = coupling @ points.dq, coupling @ points.ddq
    motors = [coupling.T @ x for x in (speed, rate, np.tanh(speed / MOVING))]
    direction = points.friction[:, 0]
    others = [np.ones_like(load), points.dq, points.ddq, direction * np.abs(load), *motors, *beside]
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
