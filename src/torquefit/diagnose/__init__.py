"""Faults that only the arm's dynamics reveal, and motor gains from its weight."""

from torquefit.diagnose._diagnose import diagnose
from torquefit.diagnose._gains import estimate_gains

__all__ = ["diagnose", "estimate_gains"]
