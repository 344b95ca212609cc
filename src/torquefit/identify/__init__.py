"""The recipe, the summaries, the solver and the selection."""

from torquefit.identify._errors import Excerpt, assess
from torquefit.identify._identify import identify
from torquefit.identify._recipe import outlier_weights, scatter
from torquefit.identify._rows import MOVING, motions, shortest_stretch
from torquefit.identify._solver import Prior, curvature, invert_positive, solve, solve_positive

__all__ = ["MOVING", "Excerpt", "Prior", "assess", "curvature", "identify", "invert_positive", "motions", "outlier_weights", "scatter", "shortest_stretch", "solve", "solve_positive"]
