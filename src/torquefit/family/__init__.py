"""Families of simulated robots, and Transformers that estimate their parameters.

What loads MuJoCo or PyTorch is imported on use, from its own module.
"""

from torquefit.family._folder import Spec, Spread
from torquefit.family._parameters import as_urdf
from torquefit.family._result import (
    described,
    estimate_text,
    kinematics,
    prior_file,
    prior_links,
    require_kinematics,
)

__all__ = [
    "Spec",
    "Spread",
    "as_urdf",
    "described",
    "estimate_text",
    "kinematics",
    "prior_file",
    "prior_links",
    "require_kinematics",
]
