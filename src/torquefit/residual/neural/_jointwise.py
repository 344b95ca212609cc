"""One small perceptron that serves every joint, and reads only that joint's own motion.

Drives are alike, so each joint's few reversals teach the others. That suits logs which are too short for
a network of the whole arm. Its weights are stored as the diagonal blocks of an ordinary `mlp`.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import Parameter

from torquefit.base.arrays import Floats
from torquefit.model import Design

UNITS = 16  # of each joint, in each hidden layer
_READ = slice(2, 8)  # of a joint's inputs: dq, ddq, the load, and friction's three
_GENTLE = (0.5, 0.5, 0.5, 1.0, 1.0, 1.0)  # factors at which tanh passes those on, little bent
# Friction turns near a reversal, early or late. Each pair is a lead in s, and a width in rad/s.
_LEADS = (0.03, 0.02), (0.08, 0.05), (0.2, 0.1)
_TURNS = (0.0, 0.01), (0.0, 0.25), *_LEADS, *((-lead, width) for lead, width in _LEADS)
_SPEEDING = 0.3  # rad/s²
_OWN_BIAS, _OWN_OUTPUT = 3.0, 0.5  # how fast a joint's own weights learn, against the shared ones


class Jointwise(torch.nn.Module):
    """The members of such a network, to be trained in the place of an `Ensemble`.

    The second layer's units come in pairs with opposite biases, so mirrored inputs give the opposite torque.
    """

    first: Tensor
    centre: Tensor

    def __init__(self, design: Design, arrays: Mapping[str, Floats], random: np.random.Generator) -> None:
        super().__init__()
        self.design, members, joints, pairs = design, design.members, design.joints, UNITS // 2
        mean, scale = (arrays[name].reshape(-1, joints)[_READ] for name in ("input_mean", "input_scale"))
        self.register_buffer("first", torch.tensor(_first_layer(mean, scale)).float(), False)
        self.register_buffer("centre", torch.tensor((mean / scale).T).float(), False)
        _, signals, features = self.first.shape

        def drawn(deviation: float, *shape: int) -> Parameter:
            return Parameter(torch.tensor(random.normal(0, deviation, (members, *shape))).float())

        self.stretch, self.second = drawn(0, 1, signals, features), drawn(0.5, 1, features, pairs)
        self.bias, self.own_bias = drawn(0.5, 1, 1, pairs), drawn(0, joints, 1, pairs)
        self.output, self.own_output = drawn(0, 1, pairs, 1), drawn(0, joints, pairs, 1)

    def forward(self, fed: Tensor, bank: Tensor) -> Tensor:
        """As `Ensemble.forward`, for windows of one tick. It has no use for the bank."""
        first, second, bias, output = self._layers()
        signals = torch.unflatten(fed[:, :, -1], 2, (-1, self.design.joints))[:, :, _READ]
        hidden = ((signals.permute(0, 3, 1, 2) + self.centre[:, None]) @ first).tanh() @ second
        return (((hidden + bias).tanh() + (hidden - bias).tanh()) @ output).permute(0, 2, 3, 1)

    def arrays(self) -> dict[str, Floats]:
        """Return the weights of the `mlp` that gives the same outputs."""
        design, joints = self.design, self.design.joints
        centre, first, second, bias, output = (
            x.detach().cpu().numpy().astype(float) for x in (self.centre, *self._layers())
        )
        arrays: dict[str, Floats] = {name: np.zeros(shape) for name, shape in design.weights().items()}
        for k, units in enumerate(np.split(np.arange(design.width), joints)):
            inputs, features = np.arange(k, design.inputs, joints)[_READ], units[: first.shape[3]]
            arrays["input_weights"][:, inputs[:, None], features] = first[:, k]
            arrays["first_bias"][:, 0, features] = centre[k] @ first[:, k]
            arrays["second_weights"][:, features[:, None], units] = np.tile(second[:, 0], 2)
            arrays["second_bias"][..., units] = np.concatenate([bias[:, k], -bias[:, k]], axis=2)
            arrays["output_weights"][:, units, k] = np.tile(output[:, k, :, 0], 2)
        return arrays

    def _layers(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """By member and joint. The first layer's weights differ a hundredfold, so each learns a factor."""
        bias, output = self.bias + _OWN_BIAS * self.own_bias, self.output + _OWN_OUTPUT * self.own_output
        return self.first * self.stretch.exp(), self.second, bias, output / 2


def _first_layer(mean: Floats, scale: Floats) -> Floats:
    """(n, 6, features), for inputs that are divided by their (6, n) `scale` but not centred."""
    # A speed is to mean the same at every joint, and a load is relative to that joint's.
    size = np.ones_like(scale)
    size[:2], size[2] = np.sqrt(np.mean(scale[:2] ** 2, axis=1, keepdims=True)), np.hypot(mean[2], scale[2])
    sharp = np.zeros((len(scale), len(_TURNS) + 1))
    sharp[:2] = np.transpose([*((1 / width, lead / width) for lead, width in _TURNS), (0, 1 / _SPEEDING)])
    return scale.T[..., None] * np.array([np.hstack([np.diag(_GENTLE / own), sharp]) for own in size.T])
