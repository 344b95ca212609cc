"""Simulator files. `existing_mjcf` loads MuJoCo, and so is imported on use."""

from torquefit.export._mjcf import mjcf_files, sensor_offsets_in, to_mjcf
from torquefit.export._urdf import to_urdf, urdf_files

__all__ = ["mjcf_files", "sensor_offsets_in", "to_mjcf", "to_urdf", "urdf_files"]
