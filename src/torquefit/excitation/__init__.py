"""Designs the motion to record."""

from torquefit.excitation._design import Design, design
from torquefit.excitation._distances import body_poses
from torquefit.excitation._formats import to_csv, to_ros_yaml
from torquefit.excitation._limits import QUANTITIES, unit_of
from torquefit.excitation._request import Request
from torquefit.excitation._shapes import Shape

__all__ = [
    "QUANTITIES",
    "Design",
    "Request",
    "Shape",
    "body_poses",
    "design",
    "to_csv",
    "to_ros_yaml",
    "unit_of",
]
