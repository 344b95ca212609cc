"""A formula as data: a small tree of numbers, signals and functions from a fixed list."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

MOST_NODES = 64

SignalName = Literal["q", "dq", "ddq", "load", "z"]
FunctionName = Literal["add", "multiply", "divide", "square", "cube", "abs", "sin", "cos", "tanh", "exp"]
_BINARY = ("add", "multiply", "divide")
_NUMPY: dict[FunctionName, Callable[..., Any]] = {
    "add": np.add,
    "multiply": np.multiply,
    "divide": np.divide,
    "square": np.square,
    "cube": lambda x: np.square(x) * x,
    "abs": np.absolute,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "exp": np.exp,
}


class _Node(msgspec.Struct, frozen=True, omit_defaults=True, tag_field="node", tag=str.lower):
    def __add__(self: Any, other: "Expression") -> "Call":
        return Call("add", (self, other))

    def __mul__(self: Any, other: "Expression") -> "Call":
        return Call("multiply", (self, other))

    def __rmul__(self: Any, other: float) -> "Call":
        return Call("multiply", (other, self))

    def __truediv__(self: Any, other: "Expression") -> "Call":
        return Call("divide", (self, other))


class Signal(_Node, frozen=True):
    """One channel's signal. Beyond its `limits` it is held, so that a formula stays bounded."""

    name: SignalName
    channel: Annotated[int, msgspec.Meta(ge=0)]
    limits: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if self.limits and not self.limits[0] <= self.limits[1]:
            raise ValueError("a signal's limits are not in order")


class Call(_Node, frozen=True):
    function: FunctionName
    arguments: "tuple[Expression, ...]"

    def __post_init__(self) -> None:
        if len(self.arguments) != 1 + (self.function in _BINARY):
            raise ValueError(f"{self.function} has {len(self.arguments)} arguments")


Expression = float | Signal | Call


def evaluate(
    expression: Expression,
    read: Callable[[Signal], Any],
    functions: Mapping[FunctionName, Callable[..., Any]] = _NUMPY,
) -> Any:
    """On whatever `read` gives: arrays, or symbols that the `functions` accept."""
    if isinstance(expression, Call):
        return functions[expression.function](*(evaluate(x, read, functions) for x in expression.arguments))
    return read(expression) if isinstance(expression, Signal) else expression


def nodes(expression: Expression) -> Iterator[Expression]:
    yield expression
    for argument in expression.arguments if isinstance(expression, Call) else ():
        yield from nodes(argument)


def signals(expression: Expression) -> list[Signal]:
    return list(dict.fromkeys(node for node in nodes(expression) if isinstance(node, Signal)))


def size(expression: Expression) -> int:
    return sum(1 for _ in nodes(expression))


Interval = tuple[float, float]
_EVERYTHING = (-math.inf, math.inf)


def is_bounded(expression: Expression) -> bool:
    """Whether it is finite for all signals within their limits. A proof, by interval arithmetic."""
    with np.errstate(all="ignore"):
        return all(map(math.isfinite, _bounds(expression)))


def _bounds(expression: Expression) -> Interval:
    """NaN where there may be a pole, since NaN survives every later step."""
    if isinstance(expression, Signal):
        return expression.limits or ((-1.0, 1.0) if expression.name == "z" else _EVERYTHING)
    if not isinstance(expression, Call):
        return expression, expression
    ends, name = np.array([_bounds(x) for x in expression.arguments]), expression.function
    spans_zero = ends[-1, 0] <= 0 <= ends[-1, 1]
    if np.isnan(ends).any() or (name == "divide" and spans_zero):
        return math.nan, math.nan
    if name in ("sin", "cos"):
        # An infinity here is a signal without limits, as a ripple's angle is.
        return -1.0, 1.0
    values = _NUMPY[name](*np.ix_(*ends))
    if np.isfinite(ends).all() and not np.isfinite(values).all():
        return math.nan, math.nan
    return 0.0 if name in ("square", "abs") and spans_zero else float(values.min()), float(values.max())
