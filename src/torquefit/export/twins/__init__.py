"""A twin's files for MuJoCo, mjlab and Isaac Lab."""

from torquefit.export.twins._limits import limitations
from torquefit.export.twins._mjcf import twin_into_mjcf, twin_mjcf
from torquefit.export.twins._python import twin_python

__all__ = ["limitations", "twin_into_mjcf", "twin_mjcf", "twin_python"]
