"""What a network fixes before it learns: the scale of its inputs, and its bank."""

import numpy as np
from scipy.signal import cont2discrete

from torquefit._arrays import Floats
from torquefit.model import MEMORY_SECONDS, WINDOW, Design, banked
from torquefit.neural._examples import Examples
from torquefit.training import group_scale, since_start, until_end


def fixed_arrays(design: Design, examples: Examples) -> dict[str, Floats]:
    sine, cosine, speed, acceleration, load, *friction = np.split(examples.inputs.var(axis=0), 8)
    position = group_scale(sine + cosine)
    scales = position, position, group_scale(speed), group_scale(acceleration), group_scale(load, 0.01)
    arrays = {
        "input_mean": examples.inputs.mean(axis=0),
        "input_scale": np.concatenate([*scales, np.ones(len(friction) * design.joints)]),
        **_legendre(design.order, design.tick),
    }
    # Higher coefficients are smaller. Each is stored in units of its own size, relative to the first's.
    bank = scaled(design, arrays, examples)[1].reshape(len(examples), design.order, -1)
    sizes = group_scale(np.mean(bank**2, axis=(0, 2)), 0.02)[:, None]
    sizes /= sizes[0]
    arrays["bank_transition"] = arrays["bank_transition"] * sizes.T / sizes
    arrays["bank_inflow"] = arrays["bank_inflow"] / sizes
    return arrays


def scaled(design: Design, arrays: dict[str, Floats], examples: Examples) -> tuple[Floats, Floats]:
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


def _legendre(order: int, tick: float) -> dict[str, Floats]:
    """The linear system whose state is a sliding window's Legendre series (Voelker and others, 2019)."""
    row, column = np.ogrid[:order, :order]
    rates = (2 * row + 1) / MEMORY_SECONDS
    system = rates * np.where(row < column, -1.0, -((-1.0) ** (row - column))), rates * (-1.0) ** row
    transition, inflow, *_ = cont2discrete((*system, np.eye(order), np.zeros((order, 1))), tick)
    return {"bank_transition": transition, "bank_inflow": inflow}
