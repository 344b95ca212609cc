"""What is wrong with a log."""

from torquefit.checks._mend import composed, repaired
from torquefit.checks._reading import check_joint_names, guesses
from torquefit.checks._review import Review, review, unfit_reason
from torquefit.checks._units import units
from torquefit.checks._view import View
from torquefit.checks.dynamics import estimate_gains

__all__ = [
    "Review",
    "View",
    "check_joint_names",
    "composed",
    "estimate_gains",
    "guesses",
    "repaired",
    "review",
    "unfit_reason",
    "units",
]
