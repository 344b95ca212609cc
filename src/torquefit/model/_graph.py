"""One control tick of a whole model with a network, as a graph whose state is explicit."""

import json
import math
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.model._channels import Channels
from torquefit.model._dynamics import Dynamics, Parts, States
from torquefit.model._network import Past
from torquefit.model._onnx import encode_graph
from torquefit.model._spatial import spatial_torque
from torquefit.model._tracing import Graph, Shape, trace

_VERSION = 1


class _State:
    """One row of numbers, shared out among whatever asks for a part of it."""

    def __init__(self, row: Floats | None = None) -> None:
        self._row, self.size = row, 0
        self.kept: list[Floats] = [np.ones((1, 1))]
        self.started = self.read(1, 1) > 0.5

    def read(self, *shape: int) -> Floats:
        """The next part. Its new value must be the next that is appended to `kept`."""
        start, self.size = self.size, self.size + math.prod(shape)
        return np.zeros(shape) if self._row is None else self._row[:, start : self.size].reshape(*shape)


@dataclass(frozen=True, eq=False)
class _OneSample(Channels):
    state: _State = field(kw_only=True)

    def _change(self, name: str, signal: Floats) -> Floats:
        if name not in self._known:
            self._known[name] = signal - np.where(self.state.started, self.state.read(*signal.shape), signal)
            self.state.kept.append(signal)
        return self._known[name]

    def _follow(self, name: str, target: Floats, retained: Floats, start: Floats) -> Floats:
        previous = np.where(self.state.started, self.state.read(*target.shape), start)
        self._known[name] = target + (previous - target) * retained
        self.state.kept.append(self._known[name])
        return self._known[name]


def _step(
    dynamics: Dynamics, parts: Parts, state: _State, states: States, elapsed: Floats, ahead: States | None
) -> list[Floats]:
    drive, network = dynamics.drive, dynamics.network
    assert network
    rigid, design = partial(spatial_torque, drive.arm.tree), network.design
    load = rigid(drive.reference, *states)
    joint = motor = _OneSample(*states, load, drive.centre, elapsed, {}, state=state)
    if drive.coupled:
        q, dq, ddq, centre = (x @ drive.arm.coupling.T for x in (*states, drive.centre))
        motor = _OneSample(q, dq, ddq, drive.at_motors(load), centre, elapsed, {}, state=state)
    physical = dynamics.physical({"joint": joint, "motor": motor}, parts, rigid)
    fed = network.scaled(joint, ahead)
    memories = (state.read(design.members, 1, size) for size in (design.context, design.memory))
    past = Past(state.read(1, 1), state.read(1, design.fed), *memories)
    residual, uncertainty, past = network.step(past, fed, np.where(state.started, elapsed, np.inf))
    row = np.concatenate([part.reshape(1, -1) for part in (*state.kept, *past)], axis=1)
    return [physical + residual, residual, uncertainty, row]


def trace_tick(dynamics: Dynamics, parts: Parts) -> tuple[Graph, dict[str, Shape]]:
    """The graph, and its inputs' names and shapes. A state of zeros is the start."""

    def step(row: Floats, dt: Floats, q: Floats, dq: Floats, ddq: Floats, *plan: Floats) -> list[Floats]:
        ahead = (plan[0], plan[1], plan[2]) if plan else None
        return _step(dynamics, parts, _State(row), (q, dq, ddq), dt, ahead)

    # A dry run finds the state's size.
    state, still = _State(), (np.zeros((1, len(dynamics.links))),) * 3
    _step(dynamics, parts, state, still, np.ones((1, 1)), still if dynamics.look_ahead else None)
    signals = ["q", "dq", "ddq", *(["q_ahead", "dq_ahead", "ddq_ahead"] if dynamics.look_ahead else [])]
    inputs: dict[str, Shape] = {"state": (1, state.size), "dt": (1, 1)}
    inputs |= dict.fromkeys(signals, still[0].shape)
    return trace(step, inputs), inputs


def to_onnx(dynamics: Dynamics) -> bytes:
    graph, inputs = trace_tick(dynamics, Parts())
    outputs = dict.fromkeys(("torque", "residual", "uncertainty"), inputs["q"]) | {
        "next_state": inputs["state"]
    }
    facts = {"version": _VERSION, "joints": dynamics.drive.arm.names, "look_ahead": dynamics.look_ahead}
    return encode_graph(
        graph, inputs, outputs, {f"torquefit.{key}": json.dumps(x) for key, x in facts.items()}
    )
