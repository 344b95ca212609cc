"""Simulator files. Updating a user's own MJCF is in `_into`, which loads MuJoCo and so is imported on use."""

from torquefit.export._mjcf import to_mjcf
from torquefit.export._urdf import to_urdf

__all__ = ["to_mjcf", "to_urdf"]
