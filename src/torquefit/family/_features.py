"""Windows of a run, and what the network reads at each of their steps."""

from dataclasses import dataclass

import numpy as np

from torquefit.base.arrays import Floats, Integers
from torquefit.family._folder import PERIOD, SPAN
from torquefit.kernels import Tree

LENGTH = 64  # steps in a window
STRIDE = SPAN // LENGTH  # rows between them: 64 ms
_OFFSETS = (0, 2, 4, 6)  # rows: the secondary sampling, at 0, 16, 32 and 48 ms
SECONDS = SPAN * PERIOD
_FARTHEST = 6.0  # standard deviations
# The Jacobians only restate the positions, and at full size their many entries drown the torques.
_JACOBIAN_WEIGHT = 0.2


def window_starts(rows: int, secondary: bool = False) -> Integers:
    """Windows overlap by half. Secondary sampling reads each again, between its first steps."""
    firsts = np.arange(0, rows - SPAN + 1, SPAN // 2)
    return (firsts[:, None] + (_OFFSETS if secondary else [0])).ravel()


def window(start: int) -> slice:
    return slice(start, start + SPAN - STRIDE + 1, STRIDE)


def varying_entries(tree: Tree, jacobians: bool) -> Integers:
    """Of the flattened link Jacobians."""
    if not jacobians:
        return np.empty(0, np.int64)
    q = np.random.default_rng(0).uniform(-1, 1, (16, len(tree.parents)))
    return np.flatnonzero(np.ptp(tree.jacobians(q).reshape(len(q), -1), axis=0) > 1e-9)


@dataclass(frozen=True, eq=False)
class Features:
    tree: Tree
    entries: Integers
    centre: Floats  # (features,)
    scale: Floats

    @classmethod
    def of(cls, tree: Tree, jacobians: bool, signals: Floats) -> "Features":
        """Scaled to some (samples, 3, n) signals of the training robots."""
        entries = varying_entries(tree, jacobians)
        raw = _raw(tree, entries, signals)
        scale = np.maximum(raw.std(axis=0), 1e-9)
        scale[signals[0].size :] /= _JACOBIAN_WEIGHT
        return cls(tree, entries, raw.mean(axis=0), scale)

    def __call__(self, windows: Floats) -> np.ndarray:
        """(windows, steps, 3, n) → (windows, steps, features)."""
        raw = _raw(self.tree, self.entries, windows.reshape(-1, *windows.shape[2:]))
        scaled = np.clip((raw - self.centre) / self.scale, -_FARTHEST, _FARTHEST)
        return scaled.reshape(*windows.shape[:2], -1).astype(np.float32)


def _raw(tree: Tree, entries: Integers, signals: Floats) -> Floats:
    flat = signals.reshape(len(signals), -1)
    if not len(entries):
        return flat
    return np.hstack([flat, tree.jacobians(signals[:, 0]).reshape(len(signals), -1)[:, entries]])
