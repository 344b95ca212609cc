"""One tick of each architecture's learned memory.

A core takes its state, (members, 1, size), and what is fed, (1, fed). It returns its new state in
pieces, of which the first is what the perceptron reads.
"""

from collections.abc import Callable, Mapping

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.model._network_design import HEADS, LAYERS, WINDOW, Design

Arrays = Mapping[str, Floats]


def _none(design: Design, arrays: Arrays, state: Floats, fed: Floats) -> list[Floats]:
    return []


def _gru(design: Design, arrays: Arrays, state: Floats, fed: Floats) -> list[Floats]:
    return [_gru_cell(arrays, "gru", state, fed, design.hidden)]


def _gru_cell(arrays: Arrays, name: str, state: Floats, x: Floats, size: int) -> Floats:
    """The reset gate, the update gate and the candidate lie side by side, as in PyTorch's GRU."""
    new, old = x @ arrays[f"{name}_input"] + arrays[f"{name}_bias"], state @ arrays[f"{name}_state"]
    gates = 0.5 + 0.5 * np.tanh(0.5 * (new[..., : 2 * size] + old[..., : 2 * size]))
    candidate = np.tanh(new[..., 2 * size :] + gates[..., :size] * old[..., 2 * size :])
    return candidate + gates[..., size:] * (state - candidate)


def _bigru(design: Design, arrays: Arrays, state: Floats, fed: Floats) -> list[Floats]:
    """One GRU runs forward through the last ticks, and one backward through the planned ones."""
    size, width = design.hidden // 2, design.inputs // 2
    outputs, windows = [], []
    sources = ("forward", fed[:, :width], 1), ("backward", fed[:, design.inputs :], -1)
    for k, (name, newest, direction) in enumerate(sources):
        start = design.hidden + k * WINDOW * width
        window = _pushed(design, state[..., start : start + WINDOW * width], newest, width)
        output: Floats = np.zeros((design.members, 1, size))
        for place in range(0, WINDOW * width, width)[::direction]:
            output = _gru_cell(arrays, name, output, window[..., place : place + width], size)
        outputs.append(output)
        windows.append(window)
    return [*outputs, *windows]


def _transformer(design: Design, arrays: Arrays, state: Floats, fed: Floats) -> list[Floats]:
    """Each layer keeps its last inputs, and attends to them with a learned bias for each one's age."""
    members, size = design.members, design.hidden
    token, windows = fed @ arrays["embedding"], []
    for layer in range(LAYERS):
        own = {key: arrays[f"layer{layer}_{key}"] for key in ("query", "key", "value", "age", "up", "down")}
        start, newest = size * (1 + layer * WINDOW), _normalised(token)
        windows.append(_pushed(design, state[..., start : start + WINDOW * size], newest, size))
        window = windows[-1].reshape(members, WINDOW, size)
        products = ((newest @ own["query"]) * (window @ own["key"])).reshape(members, WINDOW, HEADS, -1)
        scores = np.sum(products, axis=3, keepdims=True) / np.sqrt(size / HEADS) + own["age"]
        weights = np.exp(scores - np.max(scores, axis=1, keepdims=True))
        values = (window @ own["value"]).reshape(members, WINDOW, HEADS, -1)
        token = token + (np.sum(weights * values, axis=1) / np.sum(weights, axis=1)).reshape(members, 1, size)
        token = token + np.maximum(_normalised(token) @ own["up"], 0.0) @ own["down"]
    return [_normalised(token), *windows]


def _pushed(design: Design, window: Floats, newest: Floats, width: int) -> Floats:
    return np.concatenate([window[..., width:], newest + np.zeros((design.members, 1, 1))], axis=2)


def _normalised(token: Floats) -> Floats:
    return token / np.sqrt(np.mean(np.square(token), axis=2, keepdims=True) + 1e-6)


CORES: dict[str, Callable[[Design, Arrays, Floats, Floats], list[Floats]]] = {
    "mlp": _none,
    "gru": _gru,
    "bigru": _bigru,
    "transformer": _transformer,
}
