"""Prints a model's equations by running each term's own code on symbols in place of arrays."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from torquefit.model._channels import Channels
from torquefit.model._dynamics import Dynamics
from torquefit.model.terms import SLIP_DISTANCE, Formula, Term, expressions
from torquefit.robot import Arm

LEGEND = (
    "rigid is the torque of the fitted links, and load that of the reference links. z(w) is the friction "
    "state, which turns toward the sign of motion over a distance w. "
    "rate(load, T) is smoothed over T seconds."
)

# Each operator's sign, and how tightly it binds.
_OPERATORS = {"add": (" + ", 1), "subtract": (" − ", 1), "multiply": ("·", 2), "divide": ("/", 2)}
_POWER, _ATOM = 3, 4


class _Symbol(NDArrayOperatorsMixin):
    def __init__(self, text: str, binding: int = _ATOM) -> None:
        self.text, self.binding = text, binding

    def within(self, binding: int) -> str:
        return f"({self.text})" if self.binding < binding else self.text

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> "_Symbol":
        operands = [x if isinstance(x, _Symbol) else _Symbol(f"{x:g}".replace("-", "−")) for x in inputs]
        if ufunc is np.multiply and operands[0].text == f"{operands[1].within(_ATOM)}²":
            return _Symbol(f"{operands[1].within(_ATOM)}³", _POWER)
        if ufunc is np.add and operands[1].text.startswith("−"):
            return _Symbol(f"{operands[0].text} − {operands[1].text[1:]}", 1)
        if ufunc.__name__ in _OPERATORS:
            sign, binding = _OPERATORS[ufunc.__name__]
            return _Symbol(operands[0].within(binding) + sign + operands[1].within(binding + 1), binding)
        if ufunc is np.square:
            return _Symbol(f"{operands[0].within(_ATOM)}²", _POWER)
        inside = ", ".join(operand.text for operand in operands)
        return _Symbol(f"|{inside}|" if ufunc is np.absolute else f"{ufunc.__name__}({inside})")

    def __array_function__(self, function: Any, *arguments: Any) -> "_Symbol":
        return _Symbol("1") if function is np.ones_like else NotImplemented


class _SymbolicChannels:
    position, velocity, acceleration, load = map(_Symbol, ("q", "dq", "ddq", "load"))

    def __init__(self, centre: str) -> None:
        self.centre = _Symbol(centre)

    def slip(self, distance: float) -> _Symbol:
        return _Symbol(f"z({distance:g})")

    def load_rate(self, time: float) -> _Symbol:
        return _Symbol(f"rate(load, {time:g})")


def formula(term: Term, centre: str = "q₀") -> str:
    """A term's column, as a factor."""
    return cast(_Symbol, term.column(cast(Channels, _SymbolicChannels(centre)))).within(2)


def spelled(expression: expressions.Expression, names: Sequence[str]) -> str:
    """A discovered formula as a factor, with each signal's channel named and its limits left out."""

    def symbol(signal: expressions.Signal) -> _Symbol:
        distance = f"({SLIP_DISTANCE:g})" if signal.name == "z" else ""
        return _Symbol(f"{signal.name}[{names[signal.channel]}]{distance}")

    return cast(_Symbol, expressions.evaluate(expression, symbol)).within(2)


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


def equations(dynamics: Dynamics) -> list[tuple[str, str]]:
    """(name, right-hand side) for each joint, then for each motor that joints share."""
    arm = dynamics.drive.arm
    motors = motor_names(arm)
    summands: dict[str, list[str]] = {name: ["rigid"] for name in arm.names}
    for term, values in dynamics.used():
        centres = dynamics.drive.directions(term) @ dynamics.drive.centre
        names = motors if term.side == "motor" else arm.names
        for channel in np.flatnonzero(values):
            if isinstance(term, Formula):
                column = spelled(term.expression, names)
            else:
                column = formula(term, f"{centres[channel]:.3g}").replace("− -", "+ ")
            summands.setdefault(names[channel], []).append(_product(values[channel], column))
    for motor, row in zip(motors, arm.coupling, strict=True):
        if motor in summands and motor not in arm.names:
            for joint in np.flatnonzero(row):
                summands[arm.names[joint]].append(_product(row[joint], f"τ[{motor}]"))
    return [(name, _sum(parts)) for name, parts in summands.items()]


def _product(coefficient: float, factor: str) -> str:
    return f"{coefficient:.3g}" if factor == "1" else f"{coefficient:.3g}·{factor}"


def _sum(summands: list[str]) -> str:
    return summands[0] + "".join(f" − {s[1:]}" if s[0] == "-" else f" + {s}" for s in summands[1:])
