"""A DH table that was typed in one convention and declared as the other."""

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.findings import Finding
from torquefit.diagnose._points import Points
from torquefit.kernels import Tree
from torquefit.robot import Arm, read_urdf

_CLEARLY_LESS, _EXPLAINED = 0.6, 0.3
_FLOOR = 0.01  # of a torque's deviation; a smaller error is no better an explanation


def wrong_convention(arm: Arm, points: Points) -> Finding | None:
    """Return an error if the other convention explains the torques far better, whatever the masses."""
    if arm.urdf.other_convention is None:
        return None
    name, content = arm.urdf.other_convention
    other = Arm(read_urdf(content, arm.urdf.source), arm.setup, arm.setup_source).tree
    given, left = (_unexplained(tree, points) for tree in (arm.tree, other))
    ratios = (left + _FLOOR) / (given + _FLOOR)
    best = int(ratios.argmin())
    if ratios[best] > _CLEARLY_LESS or np.log(ratios).mean() > 0 or np.median(left) > _EXPLAINED:
        return None
    evidence = (
        f"The DH table seems to be in the {name} convention. As declared, any masses leave {given[best]:.0%} "
        f"of the torque of {np.array(arm.names)[points.moves][best]} unexplained; as {name}, "
        f'{left[best]:.0%}. If so, set in the table:  convention = "{name}"'
    )
    return Finding("kinematics", "error", "", None, evidence)


def _unexplained(tree: Tree, points: Points) -> Floats:
    """The share of each moving joint's torque that least squares leaves, with parameters of its own."""
    regressor = tree.regressor(points.q.T, points.dq.T, points.ddq.T)
    blocks, shares = np.split(regressor, 10 * np.cumsum(tree.carries.sum(axis=1))[:-1]), []
    for k in np.flatnonzero(points.moves):
        own = points.ddq[k], points.dq[k], np.ones_like(points.q[k]), *points.friction[k], points.torque[k]
        *columns, torque = np.vstack([blocks[k], *own]) * np.sqrt(points.weight[k])
        errors = torque - np.linalg.lstsq(np.transpose(columns), torque, rcond=1e-8)[0] @ columns
        shares.append(np.sqrt(np.mean(errors**2)) / points.spread[k])
    return np.array(shares)
