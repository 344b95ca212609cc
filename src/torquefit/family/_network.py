"""The paper's encoder. The informed variant reads the least-squares summary as one more token."""

import msgspec
import torch
from torch import nn

from torquefit.family._features import LENGTH


class Design(msgspec.Struct, frozen=True):
    informed: bool = False
    width: int = 128
    layers: int = 4
    heads: int = 32
    jacobians: bool = True


# Least squares has done most of its work, so a small encoder serves.
INFORMED = Design(informed=True, width=64, layers=2, heads=4)


class Encoder(nn.Module):
    def __init__(self, design: Design, features: int, clues: int, outputs: int, dropout: float = 0.0) -> None:
        super().__init__()
        width = design.width
        self.embed = nn.Linear(features, width)
        # As in the first Transformer, the inputs start out louder than the positions.
        nn.init.normal_(self.embed.weight, std=0.5)
        self.embed_clues = nn.Linear(clues, width) if design.informed else None
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, design.heads, 2 * width, dropout, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(design.layers)
        )
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width + (width + clues) * design.informed, outputs)
        # Untrained, it gives the family's mean, or what least squares found.
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        angles = torch.arange(LENGTH)[:, None] * 1e4 ** -(torch.arange(0, width, 2) / width)
        self.positions: torch.Tensor
        self.register_buffer("positions", torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1), False)

    def forward(
        self, windows: torch.Tensor, clues: torch.Tensor, steps: torch.Tensor | None = None
    ) -> torch.Tensor:
        """(batch, steps, features) and (batch, clues) → (batch, outputs).

        Of windows that are not whole, `steps` are the (batch, steps) places that were kept.
        """
        tokens = self.embed(windows) + (self.positions if steps is None else self.positions[steps])
        if self.embed_clues:
            tokens = torch.cat([tokens, self.embed_clues(clues)[:, None]], dim=1)
        for layer in self.layers:
            tokens = layer(tokens)
        tokens = self.norm(tokens)
        pooled = tokens[:, : windows.shape[1]].mean(dim=1)
        return self.head(torch.cat([pooled, tokens[:, -1], clues], dim=1) if self.embed_clues else pooled)
