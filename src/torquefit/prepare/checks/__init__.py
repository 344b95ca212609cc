"""What is wrong with a log."""

from torquefit.prepare.checks._mend import composed, repaired
from torquefit.prepare.checks._reading import check_joint_names, guesses
from torquefit.prepare.checks._units import units
from torquefit.prepare.checks._view import View

__all__ = [
    "View",
    "check_joint_names",
    "composed",
    "guesses",
    "repaired",
    "units",
]
