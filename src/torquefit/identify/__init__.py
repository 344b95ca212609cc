"""The recipe, the summaries, the solver and the selection."""

from torquefit.identify._errors import Excerpt, assess
from torquefit.identify._identify import identify

__all__ = ["Excerpt", "assess", "identify"]
