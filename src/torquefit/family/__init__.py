"""Families of simulated robots, and Transformers that estimate their parameters.

What loads MuJoCo or PyTorch is imported on use, from its own module.
"""

from torquefit.family._folder import Spec, Spread
from torquefit.family._parameters import as_urdf
from torquefit.family._result import (
    OUTPUTS,
    described,
    estimate_text,
    kinematics,
    prior_files,
    read_prior,
    require_kinematics,
)

__all__ = [
    "OUTPUTS",
    "Spec",
    "Spread",
    "as_urdf",
    "described",
    "estimate_text",
    "kinematics",
    "prior_files",
    "read_prior",
    "require_kinematics",
]
