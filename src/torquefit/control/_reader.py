"""What the adapter and the contact observer ask of the model at each tick.

Each of their steps is a `Routine`: it forms a `Query`, the `Reader` answers with a `Reading`, and it works
on that. Python traces the three into one graph. In C, all routines share one reader and the model's tick.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.codegen import Compiled, Shape, trace
from torquefit.control._changes import DryFriction
from torquefit.control._ticks import Values, unusable
from torquefit.control._tool import Tool
from torquefit.model import Dynamics, Parts, Tick, newton_euler


class Query(NamedTuple):
    """One state, with each signal of shape (n,)."""

    q: Floats
    dq: Floats
    ddq: Floats
    smooth: Floats  # `ddq` without its noise, which terms that are not linear would turn into a bias
    dt: Floats
    continues: Any  # whether the model keeps its memory

    @classmethod
    def planned(cls, q: Floats, dq: Floats, ddq: Floats, dt: Floats) -> "Query":
        """Return the query for a state that has no noise."""
        return cls(q, dq, ddq, ddq, dt, 1.0)


class Reading(NamedTuple):
    """The model at one state."""

    physical: Floats  # (n,), at the smooth acceleration
    residual: Floats  # (n,), the network's
    features: Floats  # (width,), what its last layer saw
    inertial: Floats  # (n,), the torque of the rest of the acceleration
    regressor: Floats  # (n, 10), of a payload at the tool
    dry: Floats  # (n,), each motor's dry friction

    @property
    def torque(self) -> Floats:
        """The model's whole torque."""
        return self.physical + self.residual + self.inertial


class Routine(NamedTuple):
    """A step that reads the model once."""

    inputs: Mapping[str, Shape]
    signals: tuple[str, ...]  # the inputs that must be plausible
    ask: Callable[[Values], Query]
    finish: Callable[[Values, Reading, Parts], dict[str, Any]]

    def refuses(self, given: Values) -> Flags:
        """Return whether a tick is not to be taken."""
        return unusable(given["dt"], *(given[name] for name in self.signals))


class Reader:
    """The model's tick, with the parts of its torque that may change."""

    def __init__(self, dynamics: Dynamics, tool: Tool) -> None:
        self._dynamics, self.tool, network = dynamics, tool, dynamics.network
        self._tick = Tick(dynamics)
        self._dry = Tick(Dynamics(dynamics.drive, 0 * dynamics.links, DryFriction(dynamics).coefficients))
        self.width, joints = network.design.width if network else 1, (self._tick.joints,)
        self.inputs: dict[str, Shape] = {"state": (self._tick.size,), "rubbing": (self._dry.size,)}
        self.query_shapes = Query(joints, joints, joints, joints, (), ())._asdict()  # type: ignore[arg-type]
        self.shapes: dict[str, Shape] = dict.fromkeys(Reading._fields, joints)
        self.shapes |= {"features": (self.width,), "regressor": (*joints, 10)}

    def tick(self, state: Floats, q: Floats, dq: Floats, ddq: Floats, dt: Floats, parts: Parts) -> Values:
        """Return the fields of the model's own tick at (n,) signals."""
        return self._tick(state, (q[None], dq[None], ddq[None]), dt, parts)._asdict()

    def parts(self, rubbing: Floats, query: Query) -> Values:
        """Return the rest of a reading, and the dry friction's next memory."""
        dynamics, (q, dq, ddq, smooth, dt, _) = self._dynamics, query
        dry = self._dry(rubbing, (q[None], dq[None], smooth[None]), dt, Parts())
        tree, rest = dynamics.drive.arm.tree.weightless, (ddq - smooth)[None]
        rigid = newton_euler(tree, dynamics.links, q[None], np.zeros(rest.shape), rest)
        return {
            "inertial": (rigid + rest @ dynamics.rotor_matrix)[0],
            "regressor": self.tool.traced_regressor(q, dq, ddq),
            "dry": dynamics.drive.at_motors(dry.physical)[0],
            "rubbing": dry.state,
        }

    def __call__(self, given: Values, query: Query, parts: Parts) -> tuple[Reading, dict[str, Floats]]:
        """Return the reading, and the next values of `inputs`."""
        state, rubbing = (np.where(query.continues, given[name], 0.0) for name in self.inputs)
        found = {**self.tick(state, query.q, query.dq, query.smooth, query.dt, parts)}
        found |= self.parts(rubbing, query)
        reading = Reading(**{name: found[name].reshape(shape) for name, shape in self.shapes.items()})
        return reading, {name: found[name] for name in self.inputs}

    def compiled(self, routine: Routine, parts: Parts) -> Compiled:
        """Return a routine as machine code."""

        def step(**given: Floats) -> dict[str, Floats]:
            reading, memory = self(given, routine.ask(given), parts)
            return routine.finish(given, reading, parts) | memory

        return Compiled(trace(step, {**self.inputs, **routine.inputs}))
