"""Symbolic regression by Operon, on what the sparse terms leave."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.model.terms.expressions import Call, Expression, FunctionName, Signal
from torquefit.residual.formulas._guard import is_tame
from torquefit.residual.formulas._leftover import Candidate, Leftover
from torquefit.residual.formulas._library import displacement, has_angle, library, neighbours
from torquefit.residual.formulas._ripple import RIPPLE, is_ripple
from torquefit.residual.formulas._sympy import tidied
from torquefit.residual.formulas._tune import rounded

# The budget counts evaluations, so that a seed gives the same formulas on a busy machine.
EVALUATIONS_A_SECOND = 30_000
_PATIENCE = 10  # times its budget, after which a search on a slow machine is cut short
_MOST_ROWS = 600
_LONGEST = 15
_STRAIGHT = 0.2
_SYMBOLS = "add,sub,mul,div,square,abs,tanh,exp,sin,constant,variable"
_FUNCTIONS: dict[str, FunctionName] = {
    "Add": "add",
    "Mul": "multiply",
    "Div": "divide",
    "Square": "square",
    "Abs": "abs",
    "Tanh": "tanh",
    "Exp": "exp",
    "Sin": "sin",
}


def symbolic_terms(
    leftover: Leftover, joint: int, target: Floats, regions: Flags, seconds: float, seed: Sequence[int]
) -> list[Candidate]:
    """The tame formulas on the front of size against error, for the scaled `target` in these regions."""
    random, scale = np.random.default_rng(seed), leftover.scale[joint]
    # Operon takes no weights, so rows at rest and outliers are left out.
    rows = leftover.rows_in(regions)
    rows = rows[scale[rows] > 0.5 * scale.max()]
    rows = random.permutation(rows)[:_MOST_ROWS]
    if len(rows) < 2 * _LONGEST or not target[rows].any():
        return []
    inputs, columns = [], []
    for signal in _inputs(leftover, joint):
        column = (leftover.filter @ leftover.samples(signal))[rows]
        if column.std() > 0:
            factor = float(np.mean(column**2) ** -0.5)
            inputs.append(factor * signal)
            columns.append(factor * column)
    torque = target[rows] / scale[rows]
    front = search(
        np.transpose(columns), torque / torque.std(), inputs, seconds, int(random.integers(1 << 31))
    )
    tidy = (tidied(_straightened(leftover, form)) for form in front)
    forms = dict.fromkeys(rounded(form) for form in tidy if form is not None)
    # A joint's own signal alone is a drive term, which the physical model has tried.
    fresh = [form for form in forms if not (isinstance(form, Signal) and form.channel == joint)]
    names = {known.expression: known.name for known in library(leftover, joint)}
    return [
        Candidate(joint, form, RIPPLE if is_ripple(form, joint) else names.get(form, ""), evolved=True)
        for form in fresh
        if is_tame(leftover, form)
    ]


def _straightened(leftover: Leftover, expression: Expression) -> Expression:
    """Without the sines and tanhs whose arguments are too small to bend."""
    if not isinstance(expression, Call):
        return expression
    arguments = tuple(_straightened(leftover, argument) for argument in expression.arguments)
    with np.errstate(all="ignore"):
        if (
            expression.function in ("sin", "tanh")
            and np.abs(leftover.samples(arguments[0])).max() < _STRAIGHT
        ):
            return arguments[0]
    return Call(expression.function, arguments)


def _inputs(leftover: Leftover, joint: int) -> list[Expression]:
    """No acceleration: its range differs most between motions, and torque is linear in it."""
    near = [joint, *(k for k in neighbours(leftover.arm, joint) if leftover.moves[k])]
    inputs: list[Expression] = [leftover.signal(name, joint) for name in ("z", "load")]
    inputs += [leftover.signal("dq", k) for k in near]
    return inputs + [displacement(leftover, k) for k in near if has_angle(leftover, k)]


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
        max_time=math.ceil(_PATIENCE * seconds + 5),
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
            stack.append(Call(_FUNCTIONS[node.Type.name], arguments))
    return stack.pop()
