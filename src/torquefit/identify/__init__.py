"""The recipe, the summaries, the solver and the selection."""

from torquefit.identify._apart import Apart, Stretch, stretches_of
from torquefit.identify._errors import Excerpt, assess
from torquefit.identify._identify import identify

__all__ = ["Apart", "Excerpt", "Stretch", "assess", "identify", "stretches_of"]
