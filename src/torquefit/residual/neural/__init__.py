"""Trains a residual network, and decides how far to trust it. Importing this loads PyTorch."""

from torquefit.residual.neural._ensemble import Ensemble, first_weights, gru_states
from torquefit.residual.neural._examples import (
    TICKS_PER_CYCLE,
    Examples,
    Ticks,
    bank_sizes,
    scaled,
    scaling_arrays,
)
from torquefit.residual.neural._fit import TooLittleMotionError, add_network, continue_network
from torquefit.residual.neural._landmarks import focus
from torquefit.residual.neural._train import Options, relative_error
from torquefit.residual.neural._trust import products, safe_gain, squared_error

__all__ = [
    "TICKS_PER_CYCLE",
    "Ensemble",
    "Examples",
    "Options",
    "Ticks",
    "TooLittleMotionError",
    "add_network",
    "bank_sizes",
    "continue_network",
    "first_weights",
    "focus",
    "gru_states",
    "products",
    "relative_error",
    "safe_gain",
    "scaled",
    "scaling_arrays",
    "squared_error",
]
