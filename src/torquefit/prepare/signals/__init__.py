"""Resampling, smoothing and derivatives."""

from torquefit.prepare.signals._band import choose_band
from torquefit.prepare.signals._filters import RowFilter, smooth
from torquefit.prepare.signals._motion import Derivatives, Motion, Samples, Smoothing, evenly_spaced
from torquefit.prepare.signals._variation import total_variation

__all__ = [
    "Derivatives",
    "Motion",
    "RowFilter",
    "Samples",
    "Smoothing",
    "choose_band",
    "evenly_spaced",
    "smooth",
    "total_variation",
]
