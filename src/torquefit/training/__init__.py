"""The one PyTorch loop, and what feeds it. Importing this loads PyTorch."""

from torquefit.training._checkpoint import Checkpoint
from torquefit.training._device import choose_device
from torquefit.training._loop import Course, Schedule, isolated, seconds_per_step, train
from torquefit.training._splits import different_motion, group_scale, joined_folds
from torquefit.training._windows import Windows, run_starts, since_start, until_end

__all__ = [
    "Checkpoint",
    "Course",
    "Schedule",
    "Windows",
    "choose_device",
    "different_motion",
    "group_scale",
    "isolated",
    "joined_folds",
    "run_starts",
    "seconds_per_step",
    "since_start",
    "train",
    "until_end",
]
