"""Simulator files. `existing_mjcf` loads MuJoCo, and so is imported on use."""

from torquefit.export._meshes import with_meshes
from torquefit.export._mjcf import to_mjcf
from torquefit.export._urdf import to_urdf, urdf_files

__all__ = ["to_mjcf", "to_urdf", "urdf_files", "with_meshes"]
