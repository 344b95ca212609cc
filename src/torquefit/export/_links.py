"""The fitted bodies, handed back to the URDF's own links."""

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.model import Dynamics
from torquefit.robot import inertia


def link_inertias(dynamics: Dynamics) -> dict[str, Floats]:
    """The pseudo-inertia of each moving link that has mass, in its own frame."""
    arm, result = dynamics.drive.arm, {}
    for body, whole in enumerate(inertia.to_pseudo(dynamics.links)):
        poses = {name: arm.frames[name].in_body for name in arm.repaired if arm.frames[name].body == body}
        parts = inertia.share_out([inertia.moved(arm.repaired[name], poses[name]) for name in poses], whole)
        for (name, pose), part in zip(poses.items(), parts, strict=True):
            result[name] = clear_of_the_edge(inertia.moved(part, np.linalg.inv(pose)))
    return result


def clear_of_the_edge(pseudo: Floats) -> Floats:
    """MuJoCo refuses an inertia that breaks the triangle inequality, even by rounding."""
    return inertia.thickened(pseudo, 1e-9)
