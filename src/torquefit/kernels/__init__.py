"""Compiled batch computations on plain arrays."""

from torquefit.kernels._runtime import in_shares, in_threads, kernel, thread_count
from torquefit.kernels._series import filter_and_decimate, relax
from torquefit.kernels._tree import Linkage, Tree

__all__ = [
    "Linkage",
    "Tree",
    "filter_and_decimate",
    "in_shares",
    "in_threads",
    "kernel",
    "relax",
    "thread_count",
]
