"""Symbolic regression by Operon, on what the sparse terms leave. SymPy tidies its trees, node by node."""

import functools
import math
import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.model.terms.expressions import Call, Expression, FunctionName, Signal, evaluate, signals
from torquefit.residual.formulas._constants import extrapolates_safely, rounded
from torquefit.residual.formulas._library import (
    RIPPLE,
    displacement,
    has_angle,
    is_ripple,
    library,
    neighbours,
)
from torquefit.residual.formulas._problem import Candidate, ResidualProblem

# The budget counts evaluations, so that a seed gives the same formulas on a busy machine.
EVALUATIONS_A_SECOND = 30_000
_TIME_LIMIT = 10  # times its budget, after which a search on a slow machine is cut short
_MOST_ROWS = 600
_LONGEST = 15
_STRAIGHT = 0.2
_SYMBOLS = "add,sub,mul,div,square,abs,tanh,exp,sin,constant,variable"
_OPERON_FUNCTIONS: dict[str, FunctionName] = {
    "Add": "add",
    "Mul": "multiply",
    "Div": "divide",
    "Square": "square",
    "Abs": "abs",
    "Tanh": "tanh",
    "Exp": "exp",
    "Sin": "sin",
}
_SYMPY_FUNCTIONS: dict[str, FunctionName] = {
    "Abs": "abs",
    "sin": "sin",
    "cos": "cos",
    "tanh": "tanh",
    "exp": "exp",
}
_POWERS: dict[int, FunctionName] = {2: "square", 3: "cube"}


def symbolic_terms(
    problem: ResidualProblem, joint: int, target: Floats, regions: Flags, seconds: float, seed: Sequence[int]
) -> list[Candidate]:
    """The tame formulas on the front of size against error, for the scaled `target` in these regions."""
    random, scale = np.random.default_rng(seed), problem.scale[joint]
    # Operon takes no weights, so rows at rest and outliers are left out.
    rows = problem.rows_in(regions)
    rows = rows[scale[rows] > 0.5 * scale.max()]
    rows = random.permutation(rows)[:_MOST_ROWS]
    if len(rows) < 2 * _LONGEST or not target[rows].any():
        return []
    inputs, columns = [], []
    for signal in _inputs(problem, joint):
        column = (problem.filter @ problem.samples(signal))[rows]
        if column.std() > 0:
            factor = float(np.mean(column**2) ** -0.5)
            inputs.append(factor * signal)
            columns.append(factor * column)
    torque = target[rows] / scale[rows]
    front = search(
        np.transpose(columns), torque / torque.std(), inputs, seconds, int(random.integers(1 << 31))
    )
    tidy = (tidied(_linearised(problem, form)) for form in front)
    forms = dict.fromkeys(rounded(form) for form in tidy if form is not None)
    # A joint's own signal alone is a drive term, which the physical model has tried.
    fresh = [form for form in forms if not (isinstance(form, Signal) and form.channel == joint)]
    names = {known.expression: known.name for known in library(problem, joint)}
    return [
        Candidate(joint, form, RIPPLE if is_ripple(form, joint) else names.get(form, ""), evolved=True)
        for form in fresh
        if extrapolates_safely(problem, form)
    ]


def _linearised(problem: ResidualProblem, expression: Expression) -> Expression:
    """Without the sines and tanhs whose arguments are too small to bend."""
    if not isinstance(expression, Call):
        return expression
    arguments = tuple(_linearised(problem, argument) for argument in expression.arguments)
    with np.errstate(all="ignore"):
        if expression.function in ("sin", "tanh") and np.abs(problem.samples(arguments[0])).max() < _STRAIGHT:
            return arguments[0]
    return Call(expression.function, arguments)


def _inputs(problem: ResidualProblem, joint: int) -> list[Expression]:
    """No acceleration: its range differs most between motions, and torque is linear in it."""
    near = [joint, *(k for k in neighbours(problem.arm, joint) if problem.moves[k])]
    inputs: list[Expression] = [problem.signal(name, joint) for name in ("z", "load")]
    inputs += [problem.signal("dq", k) for k in near]
    return inputs + [displacement(problem, k) for k in near if has_angle(problem, k)]


def search(
    columns: Floats,
    target: Floats,
    inputs: Sequence[Expression],
    seconds: float,
    seed: int,
    symbols: str = _SYMBOLS,
    longest: int = _LONGEST,
) -> list[Expression]:
    """Operon's front, written in the `inputs` that the (rows, inputs) columns stand for."""
    from pyoperon.sklearn import SymbolicRegressor

    seconds = min(seconds, 1e7)  # Operon counts in whole numbers of a fixed size
    evaluations = math.ceil(seconds * EVALUATIONS_A_SECOND)
    regressor = SymbolicRegressor(
        allowed_symbols=symbols,
        objectives=["nmse", "length"],
        epsilon=1e-9,
        optimizer_iterations=3,
        max_length=longest,
        initialization_max_length=7,
        population_size=int(np.clip(math.sqrt(evaluations), 20, 1000)),
        generations=evaluations,
        max_evaluations=evaluations,
        max_time=math.ceil(_TIME_LIMIT * seconds + 5),
        random_state=seed,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        regressor.fit(columns, target)
    known = dict(zip(regressor.variables_, inputs, strict=True))
    return [_expression(solution["tree"], known) for solution in regressor.pareto_front_]


def _expression(tree: Any, inputs: dict[int, Expression]) -> Expression:
    """Operon's nodes are in postfix order, with a function's first argument last."""
    stack: list[Expression] = []
    for node in tree.Nodes:
        arguments = tuple(stack.pop() for _ in range(node.Arity))
        if node.IsConstant:
            stack.append(float(node.Value))
        elif node.IsVariable:
            stack.append(Call("multiply", (float(node.Value), inputs[node.HashValue])))
        elif node.Type.name == "Sub":
            stack.append(Call("add", (arguments[0], Call("multiply", (-1.0, arguments[1])))))
        else:
            stack.append(Call(_OPERON_FUNCTIONS[node.Type.name], arguments))
    return stack.pop()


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
    return Call(_SYMPY_FUNCTIONS[type(form).__name__], (_from_sympy(form.args[0], known),))
