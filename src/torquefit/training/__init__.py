"""The one PyTorch loop, and what feeds it. Importing this loads PyTorch."""

from torquefit.training._checkpoint import Checkpoint
from torquefit.training._device import choose_device
from torquefit.training._loop import Schedule, TrainingHistory, isolated, seconds_per_step, train
from torquefit.training._splits import different_motion, group_scale
from torquefit.training._windows import Windows, run_starts, since_start, until_end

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
