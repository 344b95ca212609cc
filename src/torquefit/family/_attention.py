"""An encoder layer that trains faster on a processor when its heads are many and narrow.

PyTorch multiplies each head's tiny matrices on their own. Here the heads lie innermost, so that one vector
instruction serves several of them. Signals are (batch, steps, depth, heads), and the weights between steps
are (batch, steps, steps, heads).
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, linear

from torquefit.kernels import kernel

_FEWEST_HEADS = 16  # with fewer, PyTorch's own attention is as fast


class EncoderLayer(nn.TransformerEncoderLayer):
    """PyTorch's layer with the norm first. It has the same weights, and computes the same function."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__(width, heads, 2 * width, dropout, "gelu", batch_first=True, norm_first=True)

    def forward(self, tokens: Tensor) -> Tensor:  # type: ignore[override]
        if not (self.training and tokens.is_cpu and self.self_attn.num_heads >= _FEWEST_HEADS):
            return super().forward(tokens)
        tokens = tokens + self.dropout1(self._attend(self.norm1(tokens)))
        wide = self.dropout(self.activation(self.linear1(self.norm2(tokens))))
        return tokens + self.dropout2(self.linear2(wide))

    def _attend(self, tokens: Tensor) -> Tensor:
        own = self.self_attn
        order = torch.arange(own.embed_dim).view(own.num_heads, -1).T.flatten()
        query, key, value = (
            linear(tokens, weight[order], bias[order]).view(*tokens.shape[:2], -1, own.num_heads)
            for weight, bias in zip(own.in_proj_weight.chunk(3), own.in_proj_bias.chunk(3), strict=True)
        )
        weights = _Compare.apply(query * own.head_dim**-0.5, key)  # type: ignore[no-untyped-call]
        mixed = _Mix.apply(dropout(weights.softmax(dim=2), own.dropout), value)  # type: ignore[no-untyped-call]
        return linear(mixed.flatten(2), own.out_proj.weight[:, order], own.out_proj.bias)


class _Compare(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, query: Tensor, key: Tensor) -> Tensor:
        context.save_for_backward(query, key)
        return _run(_compare, query, key)

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor, Tensor]:
        query, key = context.saved_tensors
        return _run(_mix, slope, key, False), _run(_mix, slope, query, True)


class _Mix(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weights: Tensor, value: Tensor) -> Tensor:
        context.save_for_backward(weights, value)
        return _run(_mix, weights, value, False)

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor, Tensor]:
        weights, value = context.saved_tensors
        return _run(_compare, slope, value), _run(_mix, weights, slope, True)


def _run(compiled: Any, first: Tensor, second: Tensor, *options: bool) -> Tensor:
    return torch.from_numpy(compiled(*(x.detach().contiguous().numpy() for x in (first, second)), *options))


@kernel
def _compare(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Each step's product with each other step, summed over the depth."""
    batch, steps, depth, heads = first.shape
    products = np.zeros((batch, steps, steps, heads), first.dtype)
    for b, i, j in np.ndindex(batch, steps, steps):
        for d in range(depth):
            for h in range(heads):
                products[b, i, j, h] += first[b, i, d, h] * second[b, j, d, h]
    return products


@kernel
def _mix(weights: np.ndarray, signal: np.ndarray, transposed: bool) -> np.ndarray:
    """Each step's weighted sum of the signal's steps."""
    batch, steps, depth, heads = signal.shape
    sums = np.zeros_like(signal)
    for b, i, j in np.ndindex(batch, steps, steps):
        to, source = (j, i) if transposed else (i, j)
        for d in range(depth):
            for h in range(heads):
                sums[b, to, d, h] += weights[b, i, j, h] * signal[b, source, d, h]
    return sums
