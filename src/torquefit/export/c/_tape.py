"""Records arithmetic on scalars as straight-line C. Constants are folded, and nothing is computed twice."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

# By NumPy's name for the function. The templates define the functions that libm lacks or is slow at.
FORMS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "-{}",
    "absolute": "fabs({})",
    "sqrt": "sqrt({})",
    "exp": "exp({})",
    "tanh": "quick_tanh({})",
    "sin": "quick_sin({})",
    "cos": "quick_cos({})",
    "sign": "sign_of({})",
    "minimum": "lesser({}, {})",
    "maximum": "greater({}, {})",
    "where": "{} ? {} : {}",
}


class Value:
    """A double that is known only when the C code runs."""

    def __init__(self, tape: "Tape", form: str, operands: tuple["Scalar", ...]) -> None:
        self.tape, self.form, self.operands, self.number = tape, form, operands, len(tape.values)
        # The exponentials that must come first, one after another. Those of one depth are taken together.
        self.depth: int = max((x.depth for x in operands if isinstance(x, Value)), default=0)
        self.depth += form == FORMS["exp"]

    def __add__(self, other: "Scalar") -> "Scalar":
        return apply("add", self, other)

    def __sub__(self, other: "Scalar") -> "Scalar":
        return apply("subtract", self, other)

    def __rsub__(self, other: "Scalar") -> "Scalar":
        return apply("subtract", other, self)

    def __mul__(self, other: "Scalar") -> "Scalar":
        return apply("multiply", self, other)

    def __neg__(self) -> "Scalar":
        return apply("negative", self)

    __radd__, __rmul__ = __add__, __mul__


Scalar = Value | float


class Tape:
    """The body of one C function."""

    def __init__(self) -> None:
        self.values: dict[tuple[str, tuple[Scalar, ...]], Value] = {}

    def record(self, form: str, *operands: Scalar) -> Value:
        """With no operands, `form` is an input such as q[0]."""
        if (form, operands) not in self.values:
            self.values[form, operands] = Value(self, form, operands)
        return self.values[form, operands]

    def inputs(self, name: str, count: int, first: int = 0) -> Any:
        return objects(self.record(f"{name}[{first + k}]") for k in range(count))

    def lines(self, outputs: Mapping[str, Scalar]) -> list[str]:
        """Every input is read before any output is written, so a caller's arrays may overlap."""
        needed = {x for x in outputs.values() if isinstance(x, Value)}
        for value in reversed(self.values.values()):
            if value in needed:
                needed.update(x for x in value.operands if isinstance(x, Value))
        used = [value for value in self.values.values() if value in needed]
        names = {value: f"x{k}" for k, value in enumerate(used)}

        def spelled(scalar: Scalar) -> str:
            return names[scalar] if isinstance(scalar, Value) else literal(scalar)

        lines = []
        for depth in sorted({x.depth for x in used}):
            stage = [x for x in used if x.depth == depth]
            if powers := [x for x in stage if x.form == FORMS["exp"]]:
                exponents, count = ", ".join(spelled(x.operands[0]) for x in powers), len(powers)
                lines += [
                    f"const double exponents{depth}[] = {{{exponents}}};",
                    f"double powers{depth}[{count}];",
                    f"exp_of_each(exponents{depth}, powers{depth}, {count});",
                ]
                names |= {x: f"powers{depth}[{k}]" for k, x in enumerate(powers)}
            for x in stage:
                if x.form != FORMS["exp"]:
                    lines.append(f"const double {names[x]} = {x.form.format(*map(spelled, x.operands))};")
        return lines + [f"{target} = {spelled(scalar)};" for target, scalar in outputs.items()]


def objects(scalars: Iterable[Scalar]) -> Any:
    return np.array(list(scalars), dtype=object)


def literal(number: float) -> str:
    """Python's shortest digits give the same double in C."""
    return repr(float(number) + 0.0).replace("inf", "HUGE_VAL").replace("nan", "NAN")


def apply(function: str, *operands: Any) -> Any:
    """NumPy's function of this name on scalars."""
    if any(isinstance(x, np.ndarray) for x in operands):
        return NotImplemented  # The array then applies it to each of its entries.
    tape = next((x.tape for x in operands if isinstance(x, Value)), None)
    if tape is None:
        return float(getattr(np, function)(*map(float, operands)))
    if function == "square":
        return apply("multiply", operands[0], operands[0])
    if function in ("add", "multiply"):
        # One order for both, with a constant last.
        operands = tuple(sorted(operands, key=lambda x: x.number if isinstance(x, Value) else math.inf))
    first, last = operands[0], operands[-1]
    if function == "negative" and first.form == FORMS["negative"]:
        return first.operands[0]
    if function == "subtract" and not isinstance(first, Value) and first == 0:
        return -last
    if not isinstance(last, Value):
        if function == "divide":
            return first * (1 / last)
        if (function in ("add", "subtract") and last == 0) or (function == "multiply" and last == 1):
            return first
        if function == "multiply" and last in (0, -1):
            return -first if last else 0.0
    return tape.record(FORMS[function], *(x if isinstance(x, Value) else float(x) for x in operands))
