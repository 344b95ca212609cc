"""The recipe, the summaries, the solver and the selection."""

from torquefit.identify._errors import Excerpt, assess
from torquefit.identify._identify import complete, identify
from torquefit.identify._layout import Layout
from torquefit.identify._pilot import Pilot, run_pilot
from torquefit.identify._problem import INDEPENDENT_PER_CYCLE, Problem, own_terms, still_joints
from torquefit.identify._rows import Rows
from torquefit.identify._select import select, without
from torquefit.identify._solver import curvature, solve, solve_positive
from torquefit.identify._summary import Summary, total

__all__ = [
    "INDEPENDENT_PER_CYCLE",
    "Excerpt",
    "Layout",
    "Pilot",
    "Problem",
    "Rows",
    "Summary",
    "assess",
    "complete",
    "curvature",
    "identify",
    "own_terms",
    "run_pilot",
    "select",
    "solve",
    "solve_positive",
    "still_joints",
    "total",
    "without",
]
