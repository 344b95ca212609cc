"""One control tick of a whole model, as a function of explicit state.

`Model.stream`, the guard, the C export and the ONNX export all trace this one function.
"""

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from torquefit import codegen
from torquefit.base.arrays import Flags, Floats
from torquefit.codegen import Graph, Shape
from torquefit.model._dynamics import Dynamics, History, Parts, States
from torquefit.model._network import NetworkState
from torquefit.model._newton_euler import newton_euler

ABSURD = 1e6  # no state or torque is this large, and the dynamics of one that is may overflow
SIGNALS, PLANNED = ("q", "dq", "ddq"), ("q_ahead", "dq_ahead", "ddq_ahead")
_ONNX_VERSION = 1


def plausible(*signals: Floats) -> Flags:
    """Return whether every entry is a number that an arm could have. NaN is not."""
    return np.all(np.abs(np.concatenate([x.reshape(-1) for x in signals])) < ABSURD)  # type: ignore[return-value]


class StateLayout:
    """Named arrays, laid end to end in one vector."""

    def __init__(self, shapes: Mapping[str, Shape]) -> None:
        self._shapes = dict(shapes)
        self._ends = np.cumsum([math.prod(shape) for shape in shapes.values()]).tolist()
        self.size: int = self._ends[-1]

    def unpack(self, vector: Floats) -> dict[str, Floats]:
        places = zip(self._shapes.items(), [0, *self._ends], self._ends, strict=False)
        return {name: vector[start:end].reshape(shape) for (name, shape), start, end in places}

    def pack(self, arrays: Mapping[str, Any]) -> Floats:
        return np.concatenate([np.reshape(arrays[name], -1) for name in self._shapes])


class TickResult(NamedTuple):
    """The torques and the band are (1, n)."""

    torque: Floats  # physical + residual, or zero if the tick is refused
    physical: Floats
    residual: Floats  # the network's
    uncertainty: Floats  # the half-width of the 90% band
    refused: Flags  # an input is not plausible, or the torque is not finite
    state: Floats
    features: Floats  # (width,), of the network's last layer, for an adapter; one zero without a network


class Tick:
    """(state, q, dq, ddq, dt) → (state, torque). The state is a vector of `size` numbers, zero at the start.

    A tick with an implausible input leaves the state as it was. A part of the model whose result is not
    finite starts afresh at the next tick.
    """

    def __init__(self, dynamics: Dynamics) -> None:
        self._dynamics, self.joints = dynamics, len(dynamics.drive.arm.names)
        # The terms keep whatever memory they need, so one run on a resting arm shows what that is.
        history: History = {}
        still = np.zeros((1, self.joints))
        channels = dynamics.drive.channels((still, still, still), np.ones(1), history, newton_euler)
        dynamics.physical(channels, Parts(), newton_euler)
        shapes: dict[str, Shape] = {"started": ()}
        if network := dynamics.network:
            network.scaled(channels["joint"])
            shapes |= {"network started": (), **NetworkState.shapes(network.design)}
        self._layout = StateLayout(shapes | {name: x.shape for name, x in _flattened(history).items()})
        self.size = self._layout.size

    def __call__(
        self, state: Floats, states: States, dt: Floats, parts: Parts, ahead: States | None = None
    ) -> TickResult:
        """The states are (1, n), and `dt` has no axes."""
        dynamics, old = self._dynamics, self._layout.unpack(state)
        accepted = (dt >= 0) & plausible(*states, *(ahead or ()))
        elapsed = np.where(accepted, dt, 0.0).reshape(1)  # It sets the length of the network's loop.

        def recall(owner: str, name: str, first: Floats) -> Floats:
            return np.where(old["started"], old[f"{owner} {name}"], first)

        history: History = {}
        channels = dynamics.drive.channels(states, elapsed, history, newton_euler, recall)
        physical = dynamics.physical(channels, parts, newton_euler)
        new: dict[str, Any] = {"started": np.all(np.isfinite(physical))}
        residual: Floats = np.zeros((1, self.joints))
        features: Floats = np.zeros((1, 1))
        own_band = None
        if network := dynamics.network:
            past = NetworkState(*(old[name] for name in NetworkState._fields))
            since = np.where(old["network started"], elapsed[None], np.inf)
            residual, own_band, features, past = network.step(
                past, network.scaled(channels["joint"], ahead), since
            )
            new |= {"network started": new["started"] & np.all(np.isfinite(residual)), **past._asdict()}
        uncertainty = dynamics.half_width(channels["joint"], own_band)
        good = accepted & new.get("network started", new["started"])
        state = np.where(accepted, self._layout.pack(old | new | _flattened(history)), state)
        return TickResult(
            np.where(good, physical + residual, 0.0),
            physical,
            residual,
            uncertainty,
            ~good,
            state,
            features[0],
        )


def trace_tick(dynamics: Dynamics, parts: Parts) -> Graph:
    """Return the graph from `state`, `dt` and (n,) signals to `torque`, its band and the next `state`."""
    tick = Tick(dynamics)

    def step(state: Floats, dt: Floats, **signals: Floats) -> dict[str, Floats]:
        now, ahead = _rows(signals, (1, tick.joints))
        result = tick(state, now, dt, parts, ahead)
        outputs: dict[str, Any] = {"refused": result.refused, "state": result.state}
        return outputs | {"torque": result.torque[0], "uncertainty": result.uncertainty[0]}

    return codegen.trace(step, {"state": (tick.size,), "dt": (), **_signals(dynamics, (tick.joints,))})


def to_onnx(dynamics: Dynamics) -> bytes:
    """Return the tick as an ONNX model, whose inputs and outputs all have a first axis of one."""
    tick = Tick(dynamics)

    def step(state: Floats, dt: Floats, **signals: Floats) -> dict[str, Floats]:
        now, ahead = _rows(signals, (1, tick.joints))
        result = tick(state[0], now, dt[0, 0], Parts(), ahead)
        return {
            "torque": result.torque,
            "residual": np.where(result.refused, 0.0, result.residual),
            "uncertainty": np.where(result.refused, ABSURD, result.uncertainty),
            "next_state": result.state[None],
        }

    graph = codegen.trace(
        step, {"state": (1, tick.size), "dt": (1, 1), **_signals(dynamics, (1, tick.joints))}
    )
    facts = {"version": _ONNX_VERSION, "joints": dynamics.drive.arm.names, "look_ahead": dynamics.look_ahead}
    return codegen.to_onnx(graph, {f"torquefit.{key}": json.dumps(x) for key, x in facts.items()})


def _signals(dynamics: Dynamics, shape: Shape) -> dict[str, Shape]:
    return dict.fromkeys(SIGNALS + PLANNED if dynamics.look_ahead else SIGNALS, shape)


def _rows(signals: Mapping[str, Floats], shape: Shape) -> tuple[States, States | None]:
    q, dq, ddq, *plan = (x.reshape(shape) for x in signals.values())
    return (q, dq, ddq), (plan[0], plan[1], plan[2]) if plan else None


def _flattened(history: History) -> dict[str, Floats]:
    return {f"{owner} {name}": x for owner, memory in history.items() for name, x in memory.items()}
