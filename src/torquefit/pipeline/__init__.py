"""Whole jobs. The demo loads MuJoCo, so it is imported on use."""

from torquefit.pipeline._check import check, find
from torquefit.pipeline._fit import OUTPUTS, fit
from torquefit.pipeline._use import evaluate, export_mjcf, export_urdf, measure, write_prediction

__all__ = [
    "OUTPUTS",
    "check",
    "evaluate",
    "export_mjcf",
    "export_urdf",
    "find",
    "fit",
    "measure",
    "write_prediction",
]
