"""To SymPy and back, node by node. No text is ever parsed."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from torquefit.model.terms.expressions import Call, Expression, FunctionName, Signal, evaluate, signals


def to_sympy(expression: Expression, name_of: Callable[[Signal], str]) -> Any:
    import sympy

    functions: dict[FunctionName, Callable[..., Any]] = {
        "add": operator.add,
        "multiply": operator.mul,
        "divide": operator.truediv,
        "square": lambda x: x**2,
        "cube": lambda x: x**3,
        "abs": sympy.Abs,
        "sin": sympy.sin,
        "cos": sympy.cos,
        "tanh": sympy.tanh,
        "exp": sympy.exp,
    }
    return evaluate(expression, lambda signal: sympy.Symbol(name_of(signal), real=True), functions)


def tidied(expression: Expression) -> Expression | None:
    """With constants folded, and without an outer offset and factor. None if it has no tidy form."""
    known = {str(k): signal for k, signal in enumerate(signals(expression))}
    if not known:
        return None
    form = to_sympy(expression, {signal: name for name, signal in known.items()}.__getitem__)
    if not form.free_symbols:
        return None
    form = form.as_independent(*form.free_symbols, as_Add=True)[1]
    factors = [term.as_coeff_Mul() for term in form.as_ordered_terms()]
    lead = factors[0][0]
    form = factors[0][1] + sum(factor / lead * rest for factor, rest in factors[1:])
    try:
        return _from_sympy(form, known)
    except (KeyError, TypeError):  # another function, or a complex number
        return None


def _from_sympy(form: Any, known: dict[str, Signal]) -> Expression:
    def chain(function: FunctionName, parts: list[Any]) -> Expression:
        return functools.reduce(lambda a, b: Call(function, (a, b)), [_from_sympy(x, known) for x in parts])

    if form.is_number:
        return float(form)
    if form.is_Symbol:
        return known[form.name]
    if form.is_Add:
        return chain("add", form.as_ordered_terms())
    if form.is_Mul or form.is_Pow:
        factors = [x for x in form.as_ordered_factors() if not (x.is_number and float(x) == 1)]
        below = [1 / x for x in factors if x.is_Pow and x.exp.is_negative]
        above = [x for x in factors if not (x.is_Pow and x.exp.is_negative)]
        if below:
            return Call("divide", (chain("multiply", above) if above else 1.0, chain("multiply", below)))
        if form.is_Mul:
            factor, rest = form.as_coeff_Mul()
            return chain("multiply", [factor] * (float(factor) != 1) + rest.as_ordered_factors())
        return Call(_POWERS[form.exp], (_from_sympy(form.base, known),))
    return Call(_FUNCTIONS[type(form).__name__], (_from_sympy(form.args[0], known),))


_POWERS: dict[int, FunctionName] = {2: "square", 3: "cube"}
_FUNCTIONS: dict[str, FunctionName] = {"Abs": "abs", "sin": "sin", "cos": "cos", "tanh": "tanh", "exp": "exp"}
