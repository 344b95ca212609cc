"""What a network fixes before it learns: the scale of its inputs, and its bank."""

from collections.abc import Mapping

import numpy as np
from scipy.signal import cont2discrete

from torquefit.base.arrays import Floats
from torquefit.model import MEMORY_SECONDS, WINDOW, Design, banked
from torquefit.residual.neural._examples import Examples
from torquefit.training import group_scale, since_start, until_end


def fixed_arrays(design: Design, examples: Examples) -> dict[str, Floats]:
    moments = examples.inputs.mean(axis=0), examples.inputs.var(axis=0)
    return scaling_arrays(design, *moments, bank_sizes(design, examples))


def scaling_arrays(design: Design, mean: Floats, variance: Floats, sizes: Floats) -> dict[str, Floats]:
    """From the inputs' moments and `bank_sizes`."""
    sine, cosine, speed, acceleration, load, *friction = np.split(variance, 8)
    position = group_scale(sine + cosine)
    scales = position, position, group_scale(speed), group_scale(acceleration), group_scale(load, 0.01)
    transition, inflow = _legendre(design.order, design.tick)
    return {
        "input_mean": mean,
        "input_scale": np.concatenate([*scales, np.ones(len(friction) * design.joints)]),
        "bank_transition": transition * sizes / sizes[:, None],
        "bank_inflow": inflow / sizes[:, None],
    }


def bank_sizes(design: Design, examples: Examples) -> Floats:
    """Higher coefficients are smaller. Each is stored in units of its own size, relative to the first's."""
    moments = examples.inputs.mean(axis=0), examples.inputs.var(axis=0)
    bank = scaled(design, scaling_arrays(design, *moments, np.ones(design.order)), examples)[1]
    sizes = group_scale(np.mean(bank.reshape(len(examples), design.order, -1) ** 2, axis=(0, 2)), 0.02)
    return sizes / sizes[0]


def scaled(design: Design, arrays: Mapping[str, Floats], examples: Examples) -> tuple[Floats, Floats]:
    """What is fed at each tick, and the bank that is read there."""
    fed = (examples.inputs - arrays["input_mean"]) / arrays["input_scale"]
    signals, ages = banked(fed, design.joints), since_start(examples.starts)
    bank = np.zeros((len(fed), design.order, signals.shape[1]))
    for k, age in enumerate(ages):
        if age < 2:
            bank[k, 0] = signals[k - age]
        else:
            bank[k] = arrays["bank_transition"] @ bank[k - 1] + arrays["bank_inflow"] * signals[k - 1]
    if design.look_ahead:
        ahead = np.arange(len(fed)) + np.minimum(until_end(examples.starts), WINDOW)
        fed = np.hstack([fed, fed[ahead, : design.inputs // 2]])
    return fed, bank.reshape(len(fed), -1)


def _legendre(order: int, tick: float) -> tuple[Floats, Floats]:
    """The linear system whose state is a sliding window's Legendre series (Voelker and others, 2019)."""
    row, column = np.ogrid[:order, :order]
    rates = (2 * row + 1) / MEMORY_SECONDS
    system = rates * np.where(row < column, -1.0, -((-1.0) ** (row - column))), rates * (-1.0) ** row
    transition, inflow, *_ = cont2discrete((*system, np.eye(order), np.zeros((order, 1))), tick)
    return transition, inflow
