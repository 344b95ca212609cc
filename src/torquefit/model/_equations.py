"""Prints a model's equations by tracing each term's own code."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.codegen import symbol, to_text
from torquefit.model._channels import Channels
from torquefit.model._dynamics import Drive, Dynamics
from torquefit.model.terms import SLIP_DISTANCE, Correction, Formula, Term, expressions
from torquefit.robot import Arm, inertia

LEGEND = (
    "rigid is the torque of the fitted links, and load that of the reference links. z(w) is the friction "
    "state, which turns toward the sign of motion over a distance w. "
    "rate(load, T) and recent(x, T) are smoothed over T seconds. x[j-1] is of the joint before, and x[j+1] "
    "of the next."
)


class _SymbolicChannels:
    """Stands in for `Channels`, with a name for each signal."""

    position, velocity, acceleration, load = map(symbol, ("q", "dq", "ddq", "load"))

    def __init__(self, centre: str) -> None:
        self.centre, self.elapsed = symbol(centre), symbol("dt")

    def slip(self, distance: float) -> Floats:
        return symbol(f"z({distance:g})")

    def load_rate(self, time: float) -> Floats:
        return symbol(f"rate(load, {time:g})")

    def recent(self, name: str, signal: Floats, time: float) -> Floats:
        return symbol(f"recent({to_text(signal)}, {time:g})")

    def neighbour(self, signal: Floats, places: int) -> Floats:
        return symbol(f"{to_text(signal)}[j{places:+d}]")


def formula(term: Term, centre: str = "q₀") -> str:
    """A term's column, as a factor."""
    return to_text(term.column(cast(Channels, _SymbolicChannels(centre))))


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
                column = formula(term, f"{centres[channel]:.3g}").replace("− -", "+ ")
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
