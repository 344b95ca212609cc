"""The architectures in PyTorch, along whole windows. `model.Network` runs the same weights tick by tick.

The members are trained together: every tensor has them on its first axis, and (windows, ticks) next.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad, rms_norm

from torquefit.base.arrays import Floats
from torquefit.model import HEADS, LAYERS, WINDOW, Design

Weights = Mapping[str, Tensor]


class Ensemble(torch.nn.Module):
    """The members of a network as one PyTorch module, from the arrays that `design.weights()` lists."""

    def __init__(self, design: Design, arrays: Mapping[str, Floats]) -> None:
        super().__init__()
        self.design = design
        for name in design.weights():
            self.register_parameter(name, torch.nn.Parameter(torch.tensor(arrays[name], dtype=torch.float32)))

    def forward(self, fed: Tensor, bank: Tensor) -> Tensor:
        """Predict the residual at the last ticks of each window.

        Args:
            fed: Scaled inputs, of shape (members, windows, ticks, design.fed).
            bank: The fixed memory at the last ticks, of shape (members, windows, scored, design.bank).

        Returns:
            The outputs before the gate and the gains, of shape (members, windows, scored, n).
        """
        weights, scored = dict(self.named_parameters()), bank.shape[2]
        context = bank
        if core := _CORES.get(self.design.architecture):
            # The memory starts at the first tick without advancing, and is read one tick late.
            context = torch.cat([bank, core(self.design, weights, fed[:, :, 1:-1], scored)], 3)
        x = fed[:, :, -scored:, : self.design.inputs].flatten(1, 2)
        first = torch.baddbmm(weights["first_bias"], x, weights["input_weights"])
        first = torch.baddbmm(first, context.flatten(1, 2), weights["context_weights"]).tanh()
        second = torch.baddbmm(weights["second_bias"], first, weights["second_weights"]).tanh()
        output = torch.baddbmm(weights["output_bias"], second, weights["output_weights"])
        return torch.unflatten(output, 1, (-1, scored))

    def arrays(self) -> dict[str, Floats]:
        """Return the weights by name, in double precision."""
        return {name: value.detach().cpu().numpy().astype(float) for name, value in self.named_parameters()}


def first_weights(design: Design, random: np.random.Generator) -> dict[str, Floats]:
    """Return random weights whose output is zero, so that an untrained network changes nothing."""
    arrays: dict[str, Floats] = {}
    for name, shape in design.weights().items():
        inputs = design.inputs + design.context if name in ("input_weights", "context_weights") else shape[1]
        zero = name.endswith(("_bias", "_age", "output_weights"))
        arrays[name] = random.normal(0, 0 if zero else inputs**-0.5, shape)
    return arrays


def _times(x: Tensor, matrix: Tensor) -> Tensor:
    return torch.bmm(x.flatten(1, -2), matrix).view(*x.shape[:-1], -1)


def gru_states(steps: Sequence[Tensor], matrix: Tensor) -> list[Tensor]:
    """Run several GRUs at once from a state of zero, which `torch.nn.GRU` would do one at a time.

    The reset gate, the update gate and the candidate lie side by side, as in PyTorch's.

    Args:
        steps: The inputs after their weights and bias, each of shape (GRUs, rows, 3·size).
        matrix: The weights of the state, of shape (GRUs, size, 3·size).

    Returns:
        The first state and the one after each step, each of shape (GRUs, rows, size).
    """
    size = matrix.shape[1]
    states = [torch.zeros_like(steps[0][..., :size])]
    for step in steps:
        (new_gates, new), (old_gates, old) = (
            torch.split(x, 2 * size, 2) for x in (step, states[-1] @ matrix)
        )
        reset, update = (new_gates + old_gates).sigmoid().chunk(2, 2)
        states.append(torch.lerp(torch.addcmul(new, reset, old).tanh(), states[-1], update))
    return states


def _bigru(design: Design, weights: Weights, fed: Tensor, scored: int) -> Tensor:
    outputs = []
    for name, x in ("forward", fed[..., : design.inputs // 2]), ("backward", fed[..., design.inputs :]):
        x = _gate_inputs(weights, name, pad(x, (0, 0, WINDOW, 0))[:, :, 1 - WINDOW - scored :])
        steps = x.unfold(2, WINDOW, 1).flatten(1, 2).unbind(3)
        outputs.append(gru_states(steps if name == "forward" else steps[::-1], weights[f"{name}_state"])[-1])
    return torch.unflatten(torch.cat(outputs, 2), 1, (-1, scored))


def _gru(design: Design, weights: Weights, fed: Tensor, scored: int) -> Tensor:
    steps = _gate_inputs(weights, "gru", fed).unbind(2)
    return torch.stack(gru_states(steps, weights["gru_state"])[-scored:], 2)


def _gate_inputs(weights: Weights, name: str, x: Tensor) -> Tensor:
    return _times(x, weights[f"{name}_input"]) + weights[f"{name}_bias"][:, None]


def _by_head(x: Tensor) -> Tensor:
    return torch.unflatten(x, 3, (HEADS, -1)).transpose(2, 3)


def _transformer(design: Design, weights: Weights, fed: Tensor, scored: int) -> Tensor:
    size, ticks = design.hidden, torch.arange(fed.shape[2], device=fed.device)
    # A tick's window among the keys, which start with WINDOW − 1 empty ones.
    place = torch.arange(len(ticks) + WINDOW - 1, device=fed.device) - ticks[:, None]
    tokens = _times(fed, weights["embedding"])

    def normalised(x: Tensor) -> Tensor:
        return rms_norm(x, [size], eps=1e-6)

    for layer in (f"layer{k}_" for k in range(LAYERS)):
        x = normalised(tokens)
        query = _by_head(_times(x, weights[layer + "query"]))
        key, value = (
            _by_head(pad(_times(x, weights[layer + name]), (0, 0, WINDOW - 1, 0)))
            for name in ("key", "value")
        )
        bias = weights[layer + "age"][..., 0].mT[:, None, :, place.clamp(0, WINDOW - 1)]
        bias = bias.masked_fill((place < 0) | (place >= WINDOW), -torch.inf)
        attention = (query @ key.mT / (size / HEADS) ** 0.5 + bias).softmax(4)
        tokens = tokens + (attention @ value).transpose(2, 3).flatten(3)
        wide = _times(normalised(tokens), weights[layer + "up"]).relu()
        tokens = tokens + _times(wide, weights[layer + "down"])
    return normalised(tokens[:, :, -scored:])


_CORES: dict[str, Callable[[Design, Weights, Tensor, int], Tensor]] = {
    "gru": _gru,
    "bigru": _bigru,
    "transformer": _transformer,
}
