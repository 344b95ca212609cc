"""The graph's arithmetic as LLVM instructions, on one double or on a vector of them."""

import math
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

DOUBLE = ir.DoubleType()
_ARITHMETIC = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_COMPARISONS = {"greater": ">", "greater_equal": ">=", "equal": "=="}
_INSTRUCTIONS = {"sqrt": "sqrt", "floor": "floor", "absolute": "fabs", "multiply_add": "fmuladd"}
_LIBRARY = {
    **{name: f"llvm.{name}.f64" for name in ("exp", "log", "sin", "cos")},
    **{"power": "llvm.pow.f64", "arctan": "atan", "log1p": "log1p", "expm1": "expm1"},
}
_EXP_SERIES = [1 / math.factorial(k) for k in range(13)]
_SINE_SERIES = [(-1) ** k / math.factorial(2 * k + 1) for k in range(11)]


def number(kind: Any, value: float) -> Any:
    return kind([value] * kind.count if isinstance(kind, ir.VectorType) else value)


def lanes_of(builder: Any, value: Any) -> list[Any]:
    if value.type == DOUBLE:
        return [value]
    return [builder.extract_element(value, ir.IntType(32)(k)) for k in range(value.type.count)]


def apply(builder: Any, operation: str, *operands: Any) -> Any:
    """The first operand gives the type. The others may be Python's floats."""
    kind = operands[0].type
    operands = tuple(number(kind, x) if isinstance(x, float) else x for x in operands)
    a, b, zero = operands[0], operands[-1], number(kind, 0.0)
    if operation in _ARITHMETIC:
        return getattr(builder, _ARITHMETIC[operation])(a, b)
    if operation in _COMPARISONS:
        return builder.uitofp(builder.fcmp_ordered(_COMPARISONS[operation], a, b), kind)
    if operation in _INSTRUCTIONS:
        suffix = "f64" if kind == DOUBLE else f"v{kind.count}f64"
        return _call(builder, f"llvm.{_INSTRUCTIONS[operation]}.{suffix}", operands)
    match operation:
        case "copy":
            return a
        case "negative":
            return builder.fneg(a)
        case "square":
            return builder.fmul(a, a)
        case "where":
            return builder.select(builder.fcmp_unordered("!=", a, zero), *operands[1:])
        case "minimum" | "maximum":
            return builder.select(builder.fcmp_ordered(">" if operation == "minimum" else "<", a, b), b, a)
        case "sign":
            return builder.fsub(apply(builder, "greater", a, zero), apply(builder, "greater", zero, a))
        case "tanh":  # several times faster than the library's
            below = apply(builder, "add", apply(builder, "exp", builder.fadd(a, a)), 1.0)
            return builder.fsub(number(kind, 1.0), builder.fdiv(number(kind, 2.0), below))
    if kind == DOUBLE:
        return _call(builder, _LIBRARY[operation], operands)
    # The library takes one number at a time, so the functions that models use most are written out.
    if operation == "exp":
        return _exp(builder, a)
    if operation in ("sin", "cos"):
        return _sine(builder, a if operation == "sin" else apply(builder, "add", a, math.pi / 2))
    for k, own in enumerate(zip(*(lanes_of(builder, x) for x in operands), strict=True)):
        a = builder.insert_element(a, apply(builder, operation, *own), ir.IntType(32)(k))
    return a


def _call(builder: Any, name: str, operands: Sequence[Any]) -> Any:
    signature = ir.FunctionType(operands[0].type, [x.type for x in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


def _exp(builder: Any, x: Any) -> Any:
    """2ᵏ·exp(rest), held within exp(±700)."""
    x = apply(builder, "maximum", apply(builder, "minimum", x, 700.0), -700.0)
    k, rest = _reduced(builder, x, math.log(2))
    # Added to 2⁵², the biased exponent lies in the lowest bits.
    integers = ir.VectorType(ir.IntType(64), x.type.count)
    bits = builder.bitcast(apply(builder, "add", k, 2.0**52 + 1023), integers)
    power = builder.bitcast(builder.shl(bits, number(integers, 52)), x.type)
    return builder.fmul(power, _series(builder, _EXP_SERIES, rest))


def _sine(builder: Any, x: Any) -> Any:
    half_turns, rest = _reduced(builder, x, math.pi)
    turns = apply(builder, "multiply", half_turns, 0.5)
    sign = apply(builder, "multiply_add", builder.fsub(turns, apply(builder, "floor", turns)), -4.0, 1.0)
    return builder.fmul(builder.fmul(sign, rest), _series(builder, _SINE_SERIES, builder.fmul(rest, rest)))


def _reduced(builder: Any, x: Any, period: float) -> tuple[Any, Any]:
    """The nearest whole number of periods, and what is left."""
    count = apply(builder, "floor", apply(builder, "multiply_add", x, 1 / period, 0.5))
    return count, apply(builder, "multiply_add", count, -period, x)


def _series(builder: Any, coefficients: Sequence[float], x: Any) -> Any:
    """By Estrin's scheme, whose steps do not all wait for each other."""
    terms = [number(x.type, c) for c in coefficients]
    while len(terms) > 1:
        pairs = [
            apply(builder, "multiply_add", b, x, a) for a, b in zip(terms[::2], terms[1::2], strict=False)
        ]
        terms, x = pairs + terms[2 * len(pairs) :], builder.fmul(x, x)
    return terms[0]
