"""The C functions whose bodies are traced: the model's own, and those of what runs beside it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.codegen import CSource, Shape, trace
from torquefit.control import (
    AdapterRules,
    ContactRules,
    FilterRules,
    GuardRules,
    Query,
    Reader,
    Reading,
    Routine,
    Tool,
)
from torquefit.model import Dynamics, Fitted, Parts, inertia_matrix, newton_euler

_SWITCHES: dict[str, Shape] = {"friction": (), "offsets": ()}


class Functions:
    """The lines of each function, and the tables that they share. Every argument is a flat array."""

    def __init__(self, fitted: Fitted, rules: GuardRules, tool: Tool, sensor: Tool) -> None:
        self._dynamics, self._rules, self._source = _in_single_precision(fitted.dynamics), rules, CSource()
        fitted = replace(fitted, variants={"model": self._dynamics})
        self.reader, row = Reader(self._dynamics, tool), (1, len(fitted.arm.names))
        (self.state_size,), self.tables = self.reader.inputs["state"], self._source.tables

        states = dict.fromkeys(("q", "dq", "ddq"), row)
        self.rigid = self._body(self._rigid, states)
        self.gravity = self._body(partial(self._rigid, dq=np.zeros(row), ddq=np.zeros(row)), {"q": row})
        self.mass_matrix = self._body(self._mass_matrix, {"q": row})
        inputs = {"state": (self.state_size,), **dict.fromkeys(states, row[1:]), "dt": (), **_SWITCHES}
        self.ticks = {
            "with_weight": self._body(partial(self._step, True), inputs),
            "without_weight": self._body(partial(self._step, False), inputs),
        }
        self.continued = self._body(rules.continued, {"memory": rules.inputs["memory"], "torque": row[1:]})
        self.screen = self._body(self._screen, rules.inputs)
        torques = dict.fromkeys(("physical", "residual", "weight"), row[1:])
        self.command = self._body(self._command, {**rules.inputs, **torques})
        self.filter_rules = FilterRules(fitted)
        self.filter = self._body(self.filter_rules.step, self.filter_rules.inputs)
        self.own_tables = len(self.tables)  # The later ones are left out with the adapter and the observer.
        self.follows = not fitted.results.validation.unmeasured  # They need every joint's held-out error.
        if self.follows:
            self._add_followers(AdapterRules(fitted, tool, sensor), ContactRules(fitted, tool))

    def _add_followers(self, adapter: AdapterRules, contacts: ContactRules) -> None:
        reader, self.adapter, self.contacts = self.reader, adapter, contacts
        self.parts = self._body(
            lambda rubbing, **query: reader.parts(rubbing, Query(**query)),
            {"rubbing": reader.inputs["rubbing"], **reader.query_shapes},
        )
        self.sense, self.adapted_step = self._routine(adapter.sense), self._routine(adapter.step)
        self.observe = self._routine(contacts.step)
        self.learn = self._body(adapter.learn, adapter.learning_inputs)
        values, joints = {"values": adapter.estimates["values"]}, reader.shapes["physical"]
        self.reported = self._body(adapter.reported, values)
        self.payload_weight = self._body(
            lambda weight, values, screened_seen: {
                "weight": weight + adapter.payload_weight(values, screened_seen)
            },
            {"weight": joints, **values, "screened_seen": joints},
        )

        def adapted(given: Mapping[str, Floats], reading: Reading, parts: Parts) -> dict[str, Floats]:
            physical, residual = adapter.adapted(given, given["screened_dq"], reading, parts)
            return {"physical": physical, "residual": residual}

        self.adapted = self._after_reading(adapted, {**adapter.estimates, "screened_dq": joints})

    def _routine(self, routine: Routine) -> dict[str, list[str]]:
        """The lines that fill a query, and those that work on its reading."""

        def ask(**given: Floats) -> dict[str, Any]:
            query = {f"query_{name}": x for name, x in routine.ask(given)._asdict().items()}
            return query | {"refused": routine.refuses(given)}

        finish = self._after_reading(routine.finish, routine.inputs)
        return {"ask": self._body(ask, routine.inputs), "finish": finish}

    def _after_reading(self, function: Callable[..., Any], inputs: Mapping[str, Shape]) -> list[str]:
        def finish(**given: Any) -> Any:
            reading = Reading(*(given[name] for name in Reading._fields))
            return function(given, reading, Parts(True, given["friction"], given["offsets"]))

        return self._body(finish, {**inputs, **self.reader.shapes, **_SWITCHES})

    def _body(self, function: Callable[..., Mapping[str, Any]], inputs: Mapping[str, Shape]) -> list[str]:
        return self._source.body(trace(function, inputs))

    def _rigid(self, q: Floats, dq: Floats, ddq: Floats) -> dict[str, Floats]:
        return {"torque": newton_euler(self._dynamics.drive.arm.tree, self._dynamics.links, q, dq, ddq)}

    def _mass_matrix(self, q: Floats) -> dict[str, Floats]:
        dynamics = self._dynamics
        return {"matrix": inertia_matrix(dynamics.drive.arm.tree, dynamics.links, q) + dynamics.rotor_matrix}

    def _step(self, gravity: bool, friction: Any, offsets: Any, **given: Floats) -> Mapping[str, Floats]:
        return self.reader.tick(**given, parts=Parts(gravity, friction, offsets))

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
