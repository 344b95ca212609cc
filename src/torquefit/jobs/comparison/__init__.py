"""Holds fits of one arm, or of a fleet, against each other."""

from torquefit.jobs.comparison._compare import compare

__all__ = ["compare"]
