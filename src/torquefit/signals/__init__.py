"""Resampling, smoothing and derivatives."""

from torquefit.signals._band import choose_band
from torquefit.signals._clock import interpolate, liveliest, mean_step, stretches, usual_step
from torquefit.signals._filters import RowFilter, smooth
from torquefit.signals._motion import Derivatives, Motion, Samples, Smoothing, evenly_spaced
from torquefit.signals._variation import total_variation

__all__ = [
    "Derivatives",
    "Motion",
    "RowFilter",
    "Samples",
    "Smoothing",
    "choose_band",
    "evenly_spaced",
    "interpolate",
    "liveliest",
    "mean_step",
    "smooth",
    "stretches",
    "total_variation",
    "usual_step",
]
