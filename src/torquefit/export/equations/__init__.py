"""The whole model for people to read: as a NumPy module, and as a LaTeX document."""

from torquefit.export.equations._latex import to_latex
from torquefit.export.equations._python import to_python

__all__ = ["to_latex", "to_python"]
