"""Resampling, smoothing and derivatives."""

from torquefit.signals._band import choose_band
from torquefit.signals._clock import interpolate, liveliest, mean_step, stretches, usual_step
from torquefit.signals._filters import RowFilter
from torquefit.signals._motion import Motion, Samples, Smoothing, evenly_spaced

__all__ = [
    "Motion",
    "RowFilter",
    "Samples",
    "Smoothing",
    "choose_band",
    "evenly_spaced",
    "interpolate",
    "liveliest",
    "mean_step",
    "stretches",
    "usual_step",
]
