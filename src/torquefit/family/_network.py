"""Windows of a run, what is read at each of their steps, and the paper's encoder that reads them."""

from dataclasses import dataclass

import msgspec
import numpy as np
import torch
from torch import nn

from torquefit.base.arrays import Floats, Integers
from torquefit.family._attention import EncoderLayer
from torquefit.family._folder import PERIOD, SPAN
from torquefit.kernels import Tree

LENGTH = 64  # steps in a window
STRIDE = SPAN // LENGTH  # rows between them: 64 ms
GRAIN = 2  # rows; every step of every window lies on a multiple of this
_OFFSETS = range(0, STRIDE, GRAIN)  # the secondary sampling, at 0, 16, 32 and 48 ms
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


class Design(msgspec.Struct, frozen=True):
    informed: bool = False
    width: int = 128
    layers: int = 4
    heads: int = 32
    jacobians: bool = True


# Least squares has done most of its work, so a small encoder serves.
INFORMED = Design(informed=True, width=64, layers=2, heads=4)


class Encoder(nn.Module):
    def __init__(
        self, design: Design, features: int, statistics: int, outputs: int, dropout: float = 0.0
    ) -> None:
        super().__init__()
        width = design.width
        self.embed = nn.Linear(features, width)
        # As in the first Transformer, the inputs start out louder than the positions.
        nn.init.normal_(self.embed.weight, std=0.5)
        # Files store the weights by these attributes' names.
        self.embed_clues = nn.Linear(statistics, width) if design.informed else None
        self.layers = nn.ModuleList(EncoderLayer(width, design.heads, dropout) for _ in range(design.layers))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width + (width + statistics) * design.informed, outputs)
        # Untrained, it gives the family's mean, or what least squares found.
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        angles = torch.arange(LENGTH)[:, None] * 1e4 ** -(torch.arange(0, width, 2) / width)
        self.positions: torch.Tensor
        self.register_buffer("positions", torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1), False)

    def forward(
        self, windows: torch.Tensor, statistics: torch.Tensor, steps: torch.Tensor | None = None
    ) -> torch.Tensor:
        """(batch, steps, features) and (batch, statistics) → (batch, outputs).

        Of windows that are not whole, `steps` are the (batch, steps) places that were kept.
        """
        tokens = self.embed(windows) + (self.positions if steps is None else self.positions[steps])
        if self.embed_clues:
            tokens = torch.cat([tokens, self.embed_clues(statistics)[:, None]], dim=1)
        for layer in self.layers:
            tokens = layer(tokens)
        tokens = self.norm(tokens)
        pooled = tokens[:, : windows.shape[1]].mean(dim=1)
        return self.head(
            torch.cat([pooled, tokens[:, -1], statistics], dim=1) if self.embed_clues else pooled
        )
