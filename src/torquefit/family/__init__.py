"""Families of simulated robots, and Transformers that estimate their parameters.

The steps load MuJoCo or PyTorch, so each is a module to import on use: `generation`, `training`,
`estimator` (the trained network and its file) and `estimation`.
"""

from torquefit.family._folder import Spec, Spread
from torquefit.family._parameters import as_dynamics, as_urdf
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
    "as_dynamics",
    "as_urdf",
    "described",
    "estimate_text",
    "kinematics",
    "prior_files",
    "read_prior",
    "require_kinematics",
]
