"""Designs the motion to record."""

from torquefit.excitation._design import Design, design, without_grippers
from torquefit.excitation._formats import to_csv, to_ros_yaml
from torquefit.excitation._limits import QUANTITIES, unit_of
from torquefit.excitation._pairs import find_pairs
from torquefit.excitation._request import Request
from torquefit.excitation._shapes import Shape, find_shapes

__all__ = [
    "QUANTITIES",
    "Design",
    "Request",
    "Shape",
    "design",
    "find_pairs",
    "find_shapes",
    "to_csv",
    "to_ros_yaml",
    "unit_of",
    "without_grippers",
]
