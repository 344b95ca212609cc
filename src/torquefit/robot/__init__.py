"""Robot descriptions: their joints, inertias and shapes."""

from torquefit.robot import _inertia as inertia
from torquefit.robot._description import read_geometry
from torquefit.robot._geometry import MESH_NOT_FOUND, MESH_UNREADABLE, NO_SHAPE, Geom
from torquefit.robot._robot import Arm, Robot, arm_of
from torquefit.robot._urdf import MOVABLE, Joint, Urdf, origin_pose, read_urdf

__all__ = [
    "MESH_NOT_FOUND",
    "MESH_UNREADABLE",
    "MOVABLE",
    "NO_SHAPE",
    "Arm",
    "Geom",
    "Joint",
    "Robot",
    "Urdf",
    "arm_of",
    "inertia",
    "origin_pose",
    "read_geometry",
    "read_urdf",
]
