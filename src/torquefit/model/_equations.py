"""Prints a model's equations by tracing each term's own code."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.codegen import PLAIN, Notation, symbol, to_text
from torquefit.model._channels import Channels, direction_of
from torquefit.model._dynamics import Drive, Dynamics
from torquefit.model.terms import SLIP_DISTANCE, Correction, Formula, Term, expressions
from torquefit.robot import Arm, inertia

LEGEND = (
    "rigid is the torque of the fitted links, and load that of the reference links; neither is that of the "
    "written URDF. z(w) is the friction state, which turns toward the sign of motion over a distance w. "
    "rate(load, T) and recent(x, T) are smoothed over T seconds. x[j-1] is of the joint before, and x[j+1] "
    "of the next. Numbers are rounded: `torquefit export --to python` or `--to latex` gives the whole model."
)


class Symbols(NamedTuple):
    """How a notation writes each member of `Channels`, as format strings of that member's arguments."""

    notation: Notation = PLAIN
    signals: tuple[str, ...] = ("q", "dq", "ddq", "load")
    centre: str = "q₀"
    slip: str = "z({distance:g})"
    load_rate: str = "rate(load, {time:g})"
    recent: str = "recent({signal}, {time:g})"
    neighbour: str = "{signal}[j{places:+d}]"
    of: str = "{signal}[{channel}]"


class _SymbolicChannels:
    """Stands in for `Channels`, with a name for each signal."""

    def __init__(self, symbols: Symbols) -> None:
        self._symbols, self.centre, self.elapsed = symbols, symbol(symbols.centre), symbol("dt")
        self.position, self.velocity, self.acceleration, self.load = map(symbol, symbols.signals)
        self.direction = direction_of(self.velocity)

    def slip(self, distance: float) -> Floats:
        return symbol(self._symbols.slip.format(distance=distance))

    def load_rate(self, time: float) -> Floats:
        return symbol(self._symbols.load_rate.format(time=time))

    def recent(self, name: str, signal: Floats, time: float) -> Floats:
        return self._applied(self._symbols.recent, signal, name=name, time=time)

    def neighbour(self, signal: Floats, places: int) -> Floats:
        return self._applied(self._symbols.neighbour, signal, places=places)

    def of(self, signal: Floats, channel: int) -> Floats:
        return self._applied(self._symbols.of, signal, channel=channel, number=channel + 1)

    def _applied(self, form: str, signal: Floats, **arguments: object) -> Floats:
        return symbol(form.format(signal=to_text(signal, self._symbols.notation), **arguments))


def formula(term: Term, symbols: Symbols, alone: bool = False) -> str:
    """A term's column, as a factor unless it is to stand `alone`."""
    return to_text(term.column(cast(Channels, _SymbolicChannels(symbols))), symbols.notation, alone)


def spelled(expression: expressions.Expression, names: Sequence[str]) -> str:
    """A discovered formula as a factor, with each signal's channel named and its limits left out."""

    def named(signal: expressions.Signal) -> Floats:
        distance = f"({SLIP_DISTANCE:g})" if signal.name == "z" else ""
        return symbol(f"{signal.name}[{names[signal.channel]}]{distance}")

    return to_text(expressions.evaluate(expression, named))


def spelled_sum(products: Sequence[tuple[float, str]]) -> str:
    """Of coefficients and their factors."""
    return _sum([_product(*product) for product in products])


def motor_names(arm: Arm) -> list[str]:
    """A motor that turns one joint goes by that joint's name; a coupled one by its angle."""
    names = []
    for row in arm.coupling:
        factors = [(gain, name) for gain, name in zip(row, arm.names, strict=True) if gain]
        angle = _sum([_product(gain, name) if gain != 1 else name for gain, name in factors])
        names.append(angle if len(factors) == 1 else f"motor({angle})")
    return names


def parameter_names(drive: Drive) -> list[tuple[str, str, str]]:
    """Return (joint or motor, parameter, unit) for each link parameter, and then each drive coefficient."""
    arm = drive.arm
    owners = {"joint": arm.names, "motor": motor_names(arm)}
    parameters = list(zip(inertia.PARAMETER_NAMES, inertia.PARAMETER_UNITS, strict=True))
    names = [(joint, name, unit) for joint in arm.tree_joints for name, unit in parameters]
    for term in drive.terms:
        pairs = zip(owners[term.side], arm.joints, strict=True)
        names += [(owner, term.label, term.unit_at(joint)) for owner, joint in pairs]
    return names


def equations(dynamics: Dynamics) -> list[tuple[str, str]]:
    """(name, right-hand side) for each joint, then for each motor that joints share, then the corrections."""
    arm = dynamics.drive.arm
    motors = motor_names(arm)
    summands: dict[str, list[str]] = {name: ["rigid"] for name in arm.names}
    corrections: dict[str, list[str]] = {}
    for term, values in dynamics.used():
        centres = dynamics.drive.directions(term) @ dynamics.drive.centre
        names = motors if term.side == "motor" else arm.names
        for channel in np.flatnonzero(values):
            if isinstance(term, Formula):
                column = spelled(term.expression, names)
            else:
                column = formula(term, Symbols(centre=f"{centres[channel]:.3g}")).replace("− -", "+ ")
            group = corrections if isinstance(term, Correction) else summands
            group.setdefault(names[channel], []).append(_product(values[channel], column))
    for name in (name for name in dict.fromkeys([*arm.names, *motors]) if name in corrections):
        summands.setdefault(name, []).append(f"τ[small terms of {name}]")
        summands[f"small terms of {name}"] = corrections[name]
    for motor, row in zip(motors, arm.coupling, strict=True):
        if motor in summands and motor not in arm.names:
            for joint in np.flatnonzero(row):
                summands[arm.names[joint]].append(_product(row[joint], f"τ[{motor}]"))
    return [(name, _sum(parts)) for name, parts in summands.items()]


def _product(coefficient: float, factor: str) -> str:
    return f"{coefficient:.3g}" if factor == "1" else f"{coefficient:.3g}·{factor}"


def _sum(summands: list[str]) -> str:
    return summands[0] + "".join(f" − {s[1:]}" if s[0] == "-" else f" + {s}" for s in summands[1:])
