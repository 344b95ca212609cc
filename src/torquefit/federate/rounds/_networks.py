"""The two networks that sites can train. Each ends as the arrays of an ordinary `model.Network`."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor
from torch.nn import Parameter
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from torquefit.base.arrays import Floats, Integers
from torquefit.federate.rounds._messages import GATE_INPUTS, Moments
from torquefit.federate.rounds._settings import Kind
from torquefit.model import WINDOW, Design, Fitted
from torquefit.residual.neural import (
    TICKS_PER_CYCLE,
    Ensemble,
    Examples,
    first_weights,
    focus,
    gru_states,
    scaled,
    scaling_arrays,
)
from torquefit.training import until_end

_WIDTH, _ORDER, _GRU_SIZE = 32, 8, 64
_INPUT_NOISE = 0.03  # in standard deviations
_TICKS_AT_ONCE = 256
_LINEAR = 1e-6  # tanh passes a signal this small unchanged, to twelve digits


def tick_of(fitted: Fitted) -> float:
    return 1 / (TICKS_PER_CYCLE * fitted.smoothing.band)


def design_of(kind: Kind, fitted: Fitted) -> Design:
    joints, tick = len(fitted.arm.names), tick_of(fitted)
    if kind == "gru":
        return Design("bigru", joints, 1, tick, joints, 2 * _GRU_SIZE, 1, 1, alone=True)
    return Design("mlp", joints, 1, tick, _WIDTH, 0, _ORDER, 1)


def shared_network(design: Design, moments: Moments, seed: int = 0) -> "SharedNetwork":
    return (_PlainGru if design.alone else _ResidualMlp)(design, moments, np.random.default_rng(seed))


class SharedNetwork(torch.nn.Module, ABC):
    """It works in units of each joint's deviation: torque = `offset` + `unit` · output."""

    batch: int
    decay: float

    def __init__(self, design: Design, moments: Moments) -> None:
        super().__init__()
        self.design, self.moments = design, moments
        self.fixed = scaling_arrays(design, *map(np.array, (moments.mean, moments.variance, moments.bank)))
        self.offset = np.array(moments.target_mean) * design.alone
        self.unit = np.sqrt(moments.target_variance) + 1e-9

    @abstractmethod
    def read(self, examples: Examples) -> None:
        """Takes in the motion whose ticks `forward` is given."""

    @abstractmethod
    def forward(self, ticks: Integers, random: np.random.Generator | None = None) -> Tensor:
        """(ticks, n). `random` is given in training."""

    @abstractmethod
    def arrays(self) -> dict[str, Floats]:
        """The weights as `Design.weights` lists them, with the output in `unit`s."""

    def torque(self, ticks: Integers) -> Floats:
        with torch.no_grad():
            pieces = [self(own).numpy() for own in np.array_split(ticks, len(ticks) // _TICKS_AT_ONCE + 1)]
        return self.offset + self.unit * np.concatenate(pieces)

    def vector(self) -> Floats:
        return parameters_to_vector(self.parameters()).detach().numpy()

    def assign(self, vector: Floats) -> None:
        vector_to_parameters(_tensor(vector), self.parameters())

    def gate_points(self, inputs: Floats) -> Floats:
        """Centres or inputs, in the units in which the gate measures distance."""
        count = GATE_INPUTS * self.design.joints
        mean, scale = (self.fixed[name][:count] for name in ("input_mean", "input_scale"))
        return (inputs[..., :count] - mean) / scale * focus(self.design)[:count]


class _ResidualMlp(SharedNetwork):
    """One narrow member of the ensemble that a fit trains."""

    batch, decay = 256, 0.1

    def __init__(self, design: Design, moments: Moments, random: np.random.Generator) -> None:
        super().__init__(design, moments)
        self.member = Ensemble(design, first_weights(design, random))

    def read(self, examples: Examples) -> None:
        self._signals = [x.astype(np.float32) for x in scaled(self.design, self.fixed, examples)]

    def forward(self, ticks: Integers, random: np.random.Generator | None = None) -> Tensor:
        signals = [x[None, ticks, None] for x in self._signals]
        if random:
            signals = [x + _INPUT_NOISE * random.standard_normal(x.shape, np.float32) for x in signals]
        return self.member(*map(torch.from_numpy, signals))[0, :, 0]

    def arrays(self) -> dict[str, Floats]:
        return self.member.arrays()


class _PlainGru(SharedNetwork):
    """Jimenez-Perera and colleagues': a GRU forward to a tick, one backward to it, and a linear layer.

    It reads sin q, cos q and dq, and knows nothing of the physical model.
    """

    batch, decay = 64, 0.0

    def __init__(self, design: Design, moments: Moments, random: np.random.Generator) -> None:
        super().__init__(design, moments)
        size, joints = _GRU_SIZE, design.joints
        self.inputs, self.state, self.head, self.bias = (
            Parameter(_tensor(random.uniform(-1, 1, shape) / np.sqrt(size)))
            for shape in ((3, 2, 3 * joints + 1, size), (3, 2, size, size), (2, size, joints), joints)
        )

    def read(self, examples: Examples) -> None:
        inputs = (examples.inputs - self.fixed["input_mean"]) / self.fixed["input_scale"]
        motion = inputs[:, : 3 * self.design.joints]
        self._signals = np.column_stack([motion, np.ones(len(motion))]).astype(np.float32)
        self._last = np.arange(len(motion)) + until_end(examples.starts)

    def forward(self, ticks: Integers, random: np.random.Generator | None = None) -> Tensor:
        steps = np.arange(WINDOW)[:, None]
        rows = np.array([ticks - WINDOW + steps, np.minimum(ticks + steps[::-1], self._last[ticks])])
        # The weights are by gate, then by direction. The signals' last column of ones gives the bias.
        inputs, state = (torch.cat(list(by_gate), 2) for by_gate in (self.inputs, self.state))
        fed = [own @ inputs for own in torch.from_numpy(self._signals[rows]).unbind(1)]
        return (gru_states(fed, state)[-1] @ self.head).sum(0) + self.bias

    def arrays(self) -> dict[str, Floats]:
        own = {name: x.detach().numpy().astype(float) for name, x in self.named_parameters()}
        arrays: dict[str, Floats] = {name: np.zeros(shape) for name, shape in self.design.weights().items()}
        for k, name in enumerate(("forward", "backward")):
            *inputs, arrays[f"{name}_bias"][:] = np.concatenate(own["inputs"][:, k], axis=1)
            arrays[f"{name}_input"][0, : len(inputs)] = inputs
            arrays[f"{name}_state"][0] = np.concatenate(own["state"][:, k], axis=1)
        # The model's perceptron stands in for the linear layer.
        arrays["context_weights"][0, self.design.bank :] = _LINEAR * np.concatenate(own["head"])
        arrays["second_weights"][0] = np.eye(self.design.joints)
        arrays["output_weights"][0] = np.eye(self.design.joints) / _LINEAR
        arrays["output_bias"][0] = own["bias"]
        return arrays


def _tensor(values: Floats) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)
