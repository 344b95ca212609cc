"""Faults that only the arm's dynamics reveal, and motor gains from its weight."""

from torquefit.checks.dynamics._diagnose import diagnose
from torquefit.checks.dynamics._gains import estimate_gains

__all__ = ["diagnose", "estimate_gains"]
