"""The bodies of the C functions: the rigid body, and one tick of the physical model with its memory."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from torquefit.base.arrays import Floats
from torquefit.export.c._rigid import rigid_torque
from torquefit.export.c._tape import Scalar, Tape, apply, objects
from torquefit.model import Channels, Dynamics, terms


class _Traced(NDArrayOperatorsMixin):
    """An array of the tape's scalars, on which NumPy's functions record themselves."""

    def __init__(self, scalars: Any) -> None:
        self.scalars = np.asarray(scalars, dtype=object)
        self.shape = self.scalars.shape

    def __getitem__(self, index: Any) -> "_Traced":
        return _Traced(self.scalars[index])

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> "_Traced":
        return _Traced(np.frompyfunc(partial(apply, ufunc.__name__), ufunc.nin, 1)(*map(_bare, inputs)))

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> "_Traced":
        return _Traced(function(*map(_bare, inputs), **options))


def _bare(array: Any) -> Any:
    if isinstance(array, list):
        return list(map(_bare, array))
    return array.scalars if isinstance(array, _Traced) else array


class _Memory:
    """The caller's `memory` array. Its names are shared by every function that is traced on it."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.names: list[str] = []

    def first(self, name: str) -> int:
        if name not in self.names:
            self.names.append(name)
        return self.names.index(name) * self.count


@dataclass(frozen=True, eq=False, kw_only=True)
class _TracedChannels(Channels):
    side: str
    tape: Tape
    memory: _Memory

    def _change(self, name: str, signal: Floats) -> Floats:
        self.after[name] = signal[0]
        return signal - self._recall(name, signal[0])

    def _follow(self, name: str, target: Floats, retained: Floats, start: Floats) -> Floats:
        self._known[name] = target + (self._recall(name, start) - target) * retained
        self.after[name] = self._known[name][0]
        return self._known[name]

    def _recall(self, name: str, start: Floats) -> Floats:
        kept = self.tape.inputs("memory", self.memory.count, self.memory.first(f"{self.side} {name}"))
        started = self.tape.record("started")
        chosen = [apply("where", started, *pair) for pair in zip(kept, _bare(start), strict=True)]
        return cast(Floats, _Traced(objects(chosen)))


class Bodies:
    """Lines of C, by function."""

    def __init__(self, dynamics: Dynamics) -> None:
        self._dynamics, self._tree = dynamics, dynamics.drive.arm.tree
        self._count = count = len(dynamics.links)
        self._zero, self._memory = np.zeros(count, dtype=object), _Memory(count)
        self.rigid, self.gravity, self.mass_matrix = self._rigid(), self._gravity(), self._mass_matrix()
        self.step, self.weightless_step = self._step(gravity=True), self._step(gravity=False)
        self.memory_size = max(1, len(self._memory.names) * count)

    def _states(self, tape: Tape) -> list[Any]:
        return [tape.inputs(name, self._count) for name in ("q", "dq", "ddq")]

    def _rigid(self) -> list[str]:
        torque = rigid_torque(self._tree, self._dynamics.links, *self._states(tape := Tape()))
        return tape.lines(_entries("torque", torque))

    def _gravity(self) -> list[str]:
        q = self._states(tape := Tape())[0]
        torque = rigid_torque(self._tree, self._dynamics.links, q, self._zero, self._zero)
        return tape.lines(_entries("torque", torque))

    def _mass_matrix(self) -> list[str]:
        q, links, count = self._states(tape := Tape())[0], self._dynamics.links, self._count
        coupling = self._dynamics.drive.arm.coupling
        rotors = (coupling.T * self._dynamics.coefficient(terms.RotorInertia)) @ coupling
        columns = [
            rigid_torque(self._tree, links, q, self._zero, x, gravity=False) for x in np.eye(count).tolist()
        ]
        pairs = [sorted((row, column)) for row in range(count) for column in range(count)]
        return tape.lines(_entries("matrix", objects(columns[a][b] + float(rotors[a, b]) for a, b in pairs)))

    def _step(self, gravity: bool) -> list[str]:
        dynamics, drive, tape = self._dynamics, self._dynamics.drive, Tape()
        states, coupling = self._states(tape), drive.arm.coupling.astype(object)
        load = rigid_torque(self._tree, drive.reference, *states)
        felt = rigid_torque(self._tree, drive.reference, *states, gravity=gravity)  # what the gain scales

        def on(side: str) -> tuple[_TracedChannels, _TracedChannels]:
            signals, loads, centre = states, [load, felt], drive.centre
            if side == "motor":
                signals, centre = [coupling @ x for x in states], drive.arm.coupling @ centre
                loads = [drive.at_motors(x) for x in loads]
            q, dq, ddq, whole, scaled = (cast(Floats, _Traced(x[None])) for x in (*signals, *loads))
            elapsed = cast(Floats, _Traced([[tape.record("dt")]]))
            own = _TracedChannels(
                q, dq, ddq, whole, centre, elapsed, {}, side=side, tape=tape, memory=self._memory
            )
            return own, replace(own, load=scaled)

        sides = {"joint": on("joint")}
        sides["motor"] = on("motor") if drive.coupled else sides["joint"]
        sums = dict.fromkeys(("other", "friction", "offset"), self._zero)
        for term, values in dynamics.used():
            column = _bare(term.column(sides[term.side][term.part == "gain"]))[0] * values.astype(object)
            part = term.part if term.part in sums else "other"
            sums[part] = sums[part] + (column @ coupling if term.side == "motor" else column)
        torque = rigid_torque(self._tree, dynamics.links, *states, gravity=gravity) + sums["other"]
        torque = torque + sums["friction"] * tape.record("friction") + sums["offset"] * tape.record("offsets")

        outputs = _entries("torque", torque)
        if dynamics.network:
            outputs |= _entries("fed", _bare(dynamics.network.scaled(sides["joint"][0]))[0])
        for channels, _ in sides.values():
            for name, kept in channels.after.items():
                outputs |= _entries("memory", _bare(kept), self._memory.first(f"{channels.side} {name}"))
        return tape.lines(outputs)


def _entries(name: str, scalars: Any, first: int = 0) -> dict[str, Scalar]:
    return {f"{name}[{first + k}]": scalar for k, scalar in enumerate(scalars)}
