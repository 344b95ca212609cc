"""Designs the motion to record."""

from torquefit.excitation._design import Design, design
from torquefit.excitation._distances import body_poses
from torquefit.excitation._limits import QUANTITIES, unit_of
from torquefit.excitation._request import Request

__all__ = ["QUANTITIES", "Design", "Request", "body_poses", "design", "unit_of"]
