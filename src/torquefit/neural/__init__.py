"""Trains a residual network, and decides how far to trust it. Importing this loads PyTorch."""

from torquefit.neural._learn import Options
from torquefit.neural._residual import TooLittleMotionError, add_network, continue_network

__all__ = ["Options", "TooLittleMotionError", "add_network", "continue_network"]
