"""The C functions whose bodies are traced: the rigid body, the model's tick and the guard's rules."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.codegen import CSource, Shape, trace
from torquefit.control import GuardRules
from torquefit.model import Dynamics, Parts, Tick, newton_euler, terms


class Functions:
    """The lines of each function, and the tables that they share. Every argument is a flat array."""

    def __init__(self, dynamics: Dynamics, rules: GuardRules) -> None:
        self._dynamics, self._rules, self._source = _in_single_precision(dynamics), rules, CSource()
        self._tick, row = Tick(self._dynamics), (1, len(dynamics.drive.arm.names))
        self.state_size, self.tables = self._tick.size, self._source.tables

        states = dict.fromkeys(("q", "dq", "ddq"), row)
        self.rigid = self._body(self._rigid, states)
        self.gravity = self._body(partial(self._rigid, dq=np.zeros(row), ddq=np.zeros(row)), {"q": row})
        self.mass_matrix = self._body(self._mass_matrix, {"q": row})
        inputs = {"state": (self.state_size,), **states, "dt": (), "friction": (), "offsets": ()}
        self.ticks = {
            "with_weight": self._body(partial(self._step, True), inputs),
            "without_weight": self._body(partial(self._step, False), inputs),
        }
        self.continued = self._body(rules.continued, {"memory": rules.inputs["memory"], "torque": row[1:]})
        self.screen = self._body(self._screen, rules.inputs)
        torques = dict.fromkeys(("physical", "residual", "weight"), row[1:])
        self.command = self._body(self._command, {**rules.inputs, **torques})

    def _body(self, function: Callable[..., Mapping[str, Any]], inputs: Mapping[str, Shape]) -> list[str]:
        return self._source.body(trace(function, inputs))

    def _rigid(self, q: Floats, dq: Floats, ddq: Floats) -> dict[str, Floats]:
        return {"torque": newton_euler(self._dynamics.drive.arm.tree, self._dynamics.links, q, dq, ddq)}

    def _mass_matrix(self, q: Floats) -> dict[str, Floats]:
        """Row k is the torque of joint k's unit acceleration. What that leaves at zero drops out of the C."""
        dynamics, arm, count = self._dynamics, self._dynamics.drive.arm, self._tick.joints
        tree, units = arm.tree.weightless, np.eye(count)[:, None]
        rows = np.concatenate([newton_euler(tree, dynamics.links, q, 0 * unit, unit) for unit in units])
        rotors = (arm.coupling.T * dynamics.coefficient(terms.RotorInertia)) @ arm.coupling
        return {"matrix": rows[tuple(np.sort(np.indices((count, count)), axis=0))] + rotors}

    def _step(self, gravity: bool, state: Floats, dt: Floats, **given: Any) -> dict[str, Any]:
        parts = Parts(gravity, given["friction"], given["offsets"])
        return self._tick(state, (given["q"], given["dq"], given["ddq"]), dt, parts)._asdict()

    def _screen(self, **given: Floats) -> dict[str, Floats]:
        screened = self._rules.screen(given)
        return {
            f"screened_{name}": getattr(screened, name) for name in ("q", "dq", "ddq", "dt", "seen", "blind")
        }

    def _command(
        self, physical: Floats, residual: Floats, weight: Floats, **given: Floats
    ) -> dict[str, Floats]:
        return self._rules.command(given, self._rules.screen(given), physical, residual, weight)


def _in_single_precision(dynamics: Dynamics) -> Dynamics:
    """Weights that a float holds exactly are stored as floats, which take half the processor's cache."""
    if not (network := dynamics.network):
        return dynamics
    large = [*network.design.weights(), "landmarks"]
    rounded = {name: network.arrays[name].astype(np.float32).astype(float) for name in large}
    return replace(dynamics, network=replace(network, arrays=network.arrays | rounded))
