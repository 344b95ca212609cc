"""The two GRUs of the plain network, with their gradient written out.

On batches this small, PyTorch's GRU spends most of its time between operations. The cell is that of
`model.Network`. Arrays have the three gates (reset, update, candidate), then the two directions, first.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torquefit.base.arrays import Floats


def last_states(windows: Floats, inputs: Tensor, state: Tensor) -> Tensor:
    """(2, batch, size), after `windows` of (2, steps, batch, signals).

    `inputs` is (3, 2, signals, size), and `state` is (3, 2, size, size). A constant signal gives the bias.
    """
    return _Recurrence.apply(windows, inputs, state)  # type: ignore[no-untyped-call]


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(kept: Any, windows: Floats, inputs: Tensor, state: Tensor) -> Tensor:
        from_inputs, from_state = inputs.detach().numpy(), state.detach().numpy()
        hidden = np.zeros((2, windows.shape[2], from_state.shape[2]), windows.dtype)
        kept.from_state, kept.steps = from_state, []
        for x in windows.swapaxes(0, 1):
            new, old = x @ from_inputs, hidden @ from_state
            gates = 0.5 + 0.5 * np.tanh(0.5 * (new[:2] + old[:2]))
            candidate = np.tanh(new[2] + gates[0] * old[2])
            retained = gates[1] * (hidden - candidate)
            kept.steps.append((x, hidden, gates, old[2], candidate, retained))
            hidden = candidate + retained
        return torch.from_numpy(hidden)

    @staticmethod
    def backward(kept: Any, *slopes: Tensor) -> tuple[None, Tensor, Tensor]:
        slope, back = slopes[0].numpy(), np.ascontiguousarray(kept.from_state.mT)
        of_inputs = of_state = np.zeros((), slope.dtype)
        sums = np.empty((3, *slope.shape), slope.dtype)  # the slopes of what goes into each gate
        for x, hidden, (reset, update), old, candidate, retained in reversed(kept.steps):
            renewed = slope * (1 - update)
            sums[2] = renewed * (1 - candidate * candidate)
            through_reset = sums[2] * reset
            sums[0], sums[1] = through_reset * old * (1 - reset), renewed * retained
            of_inputs = of_inputs + x.mT @ sums
            sums[2] = through_reset
            of_state = of_state + hidden.mT @ sums
            slope = slope * update + (sums @ back).sum(axis=0)
        return None, torch.from_numpy(of_inputs), torch.from_numpy(of_state)
