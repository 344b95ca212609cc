"""URDFs and inertias."""

from torquefit.robot import _inertia as inertia
from torquefit.robot._packages import find_package
from torquefit.robot._robot import Arm, Robot, arm_of
from torquefit.robot._urdf import MOVABLE, Joint, origin_pose, read_urdf

__all__ = [
    "MOVABLE",
    "Arm",
    "Joint",
    "Robot",
    "arm_of",
    "find_package",
    "inertia",
    "origin_pose",
    "read_urdf",
]
