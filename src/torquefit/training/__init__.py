"""The one PyTorch loop, and what feeds it. Importing this loads PyTorch."""

from torquefit.training._checkpoint import Checkpoint
from torquefit.training._loop import (
    Schedule,
    TrainingHistory,
    choose_device,
    isolated,
    seconds_per_step,
    train,
)
from torquefit.training._sequences import (
    Windows,
    different_motion,
    group_scale,
    run_starts,
    since_start,
    until_end,
)

__all__ = [
    "Checkpoint",
    "Schedule",
    "TrainingHistory",
    "Windows",
    "choose_device",
    "different_motion",
    "group_scale",
    "isolated",
    "run_starts",
    "seconds_per_step",
    "since_start",
    "train",
    "until_end",
]
