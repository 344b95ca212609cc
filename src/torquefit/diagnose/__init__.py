"""Faults that only the arm's dynamics reveal, and motor gains from its weight."""

from torquefit.diagnose._gains import estimate_gains
from torquefit.diagnose._review import Review, review, unfit_reason

__all__ = ["Review", "estimate_gains", "review", "unfit_reason"]
