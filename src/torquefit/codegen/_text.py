"""The back end for people: an elementwise expression as a printed formula."""

from typing import Any, NamedTuple

import numpy as np

from torquefit.base.errors import InputError
from torquefit.codegen._graph import ELEMENTWISE, Node
from torquefit.codegen._tracer import node_of

# How tightly a formula's outermost operator binds.
_COMPARISON, _SUM, _PRODUCT, _POWER, _ATOM = range(5)
_OPERATORS = {
    "greater": (" > ", _COMPARISON),
    "greater_equal": (" ≥ ", _COMPARISON),
    "equal": (" = ", _COMPARISON),
    "add": (" + ", _SUM),
    "subtract": (" − ", _SUM),
    "multiply": ("·", _PRODUCT),
    "divide": ("/", _PRODUCT),
}


class _Formula(NamedTuple):
    text: str
    binding: int = _ATOM

    def within(self, binding: int) -> str:
        return f"({self.text})" if self.binding < binding else self.text


def to_text(value: Any) -> str:
    """An expression in `symbol`s, in brackets where it could not otherwise stand as a factor."""
    return _formula(node_of(value)).within(_PRODUCT)


def _formula(node: Node) -> _Formula:
    operation = node.operation
    if operation == "input":
        return _Formula(node.detail)
    if operation == "constant":
        numbers = [f"{x:g}".replace("-", "−") for x in np.ravel(node.detail)]
        return _Formula(numbers[0] if len(numbers) == 1 else f"[{', '.join(numbers)}]")
    if operation not in ELEMENTWISE:
        cause = f"A `{operation}` has no printed form."
        raise InputError("The model's equations", cause, "Use elementwise functions.", code="untraceable")
    operands = list(map(_formula, node.operands))
    first, last = operands[0], operands[-1]
    if operation == "multiply" and first.text == f"{last.within(_ATOM)}²":
        return _Formula(f"{last.within(_ATOM)}³", _POWER)
    if operation == "add" and last.text.startswith("−"):
        return _Formula(f"{first.within(_SUM)} − {last.text[1:]}", _SUM)
    if operation in _OPERATORS:
        sign, binding = _OPERATORS[operation]
        return _Formula(first.within(binding) + sign + last.within(binding + 1), binding)
    if operation in ("square", "power"):
        exponent = "²" if operation == "square" else f"^{last.within(_ATOM)}"
        return _Formula(first.within(_ATOM) + exponent, _POWER)
    if operation == "negative":
        return _Formula(f"−{first.within(_PRODUCT)}", _SUM)
    inside = ", ".join(x.text for x in operands)
    return _Formula(f"|{inside}|" if operation == "absolute" else f"{operation}({inside})")
