"""The back end for people: an elementwise expression as a formula in plain text, Python or LaTeX."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from torquefit.base.errors import InputError
from torquefit.codegen._graph import ELEMENTWISE, Node
from torquefit.codegen._tracer import node_of

# How tightly a formula's outermost operator binds.
_COMPARISON, _SUM, _PRODUCT, _POWER, _ATOM = range(5)
_BINDINGS = {
    **dict.fromkeys(("greater", "greater_equal", "equal"), _COMPARISON),
    **{"add": _SUM, "subtract": _SUM, "multiply": _PRODUCT, "divide": _PRODUCT},
}


class Notation(NamedTuple):
    """How a language writes numbers, and operations as format strings."""

    number: Callable[[float], str]
    minus: str
    function: str  # of a name and its arguments, for what `forms` lacks
    forms: Mapping[str, str]


PLAIN = Notation(
    lambda x: f"{x:g}".replace("-", "−"),
    "−",
    "{}({})",
    {
        **{"greater": "{} > {}", "greater_equal": "{} ≥ {}", "equal": "{} = {}", "add": "{} + {}"},
        **{"multiply": "{}·{}", "divide": "{}/{}", "absolute": "|{}|"},
        **{"square": "{}²", "cube": "{}³", "power": "{}^{}"},
    },
)
PYTHON = Notation(
    lambda x: repr(float(x)).replace("inf", "np.inf"),
    "-",
    "np.{}({})",
    {
        **{"greater": "1.0 * ({} > {})", "greater_equal": "1.0 * ({} >= {})", "equal": "1.0 * ({} == {})"},
        **{"add": "{} + {}", "multiply": "{} * {}", "divide": "{} / {}", "absolute": "abs({})"},
        **{"square": "{} ** 2", "cube": "{} ** 3", "power": "{} ** {}"},
    },
)
LATEX = Notation(
    lambda x: re.sub(r"e\+?(-?)0*(\d+)", r"{\\times}10^{\1\2}", f"{x + 0.0:g}").replace("inf", r"\infty"),
    "-",
    r"\operatorname{{{}}}({})",
    {
        **{"greater": "{} > {}", "greater_equal": r"{} \ge {}", "equal": "{} = {}", "add": "{} + {}"},
        **{"multiply": r"{} \cdot {}", "divide": "{}/{}", "absolute": r"\lvert {} \rvert"},
        **{"square": "{{{}}}^2", "cube": "{{{}}}^3", "power": "{{{}}}^{{{}}}", "sqrt": r"\sqrt{{{}}}"},
        **{"minimum": r"\min({})", "maximum": r"\max({})"},
    },
)


class _Formula(NamedTuple):
    text: str
    binding: int = _ATOM

    def within(self, binding: int) -> str:
        return f"({self.text})" if self.binding < binding else self.text


def to_text(value: Any, notation: Notation = PLAIN, alone: bool = False) -> str:
    """An expression in `symbol`s. Unless it is to stand `alone`, it has the brackets that a factor needs."""
    return _formula(node_of(value), notation).within(_COMPARISON if alone else _PRODUCT)


def _formula(node: Node, notation: Notation) -> _Formula:
    operation, (number, minus, function, forms) = node.operation, notation
    if operation == "input":
        return _Formula(node.detail)
    if operation == "constant":
        numbers = list(map(number, np.ravel(node.detail)))
        if len(numbers) > 1:
            return _Formula(f"[{', '.join(numbers)}]")
        return _Formula(numbers[0], _PRODUCT if numbers[0].startswith(minus) else _ATOM)
    if operation not in ELEMENTWISE:
        cause = f"A `{operation}` has no printed form."
        raise InputError("The model's equations", cause, "Use elementwise functions.", code="untraceable")
    operands = [_formula(x, notation) for x in node.operands]
    first, last = operands[0], operands[-1]
    if operation == "multiply" and first.text == forms["square"].format(last.within(_ATOM)):
        return _Formula(forms["cube"].format(last.within(_ATOM)), _POWER)
    if operation == "add" and last.binding >= _SUM and last.text.startswith(minus):
        return _Formula(f"{first.within(_SUM)} {minus} {last.text[1:]}", _SUM)
    if operation in _BINDINGS:
        form, binding = forms.get(operation, f"{{}} {minus} {{}}"), _BINDINGS[operation]
        return _Formula(form.format(first.within(binding), last.within(binding + 1)), binding)
    if operation in ("square", "power"):
        return _Formula(forms[operation].format(first.within(_ATOM), last.within(_ATOM)), _POWER)
    if operation == "negative":
        return _Formula(minus + first.within(_PRODUCT), _SUM)
    inside = ", ".join(x.text for x in operands)
    return _Formula(
        forms[operation].format(inside) if operation in forms else function.format(operation, inside)
    )
