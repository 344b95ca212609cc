"""The CasADi back end: a graph as a function of scalar expressions (SX)."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from torquefit.codegen._graph import Graph
from torquefit.codegen._lowering import lower
from torquefit.codegen._program import Operand, Repeat, Statement, Variable

_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "copy": lambda x: x,
    "square": lambda x: x * x,
    "multiply_add": lambda a, b, c: a * b + c,
}
_NAMES = {"absolute": "fabs", "minimum": "fmin", "maximum": "fmax", "where": "if_else", "arctan": "atan"}


def casadi_function(graph: Graph, differentiable: bool = True) -> Any:
    """Return a `casadi.Function` whose inputs and outputs are columns, named as the graph's.

    Loops are written out, so their number of passes must be a constant.
    """
    import casadi

    program = lower(graph)
    inputs = [casadi.SX.sym(x.name, x.size) for x in program.inputs]
    memory: dict[tuple[Variable, int], Any] = {
        (variable, k): x[k]
        for variable, x in zip(program.inputs, inputs, strict=True)
        for k in range(x.numel())
    }

    def read(operand: Operand, counters: tuple[int, ...]) -> Any:
        if isinstance(operand, float):
            return casadi.SX(operand)
        variable, place = operand.variable, operand.offset + sum(map(operator.mul, operand.strides, counters))
        return memory[variable, place] if variable.values is None else casadi.SX(variable.values[place])

    def run(statements: list[Statement]) -> None:
        for statement in statements:
            if isinstance(statement, Repeat):
                assert isinstance(statement.passes, float)
                run(statement.body * int(statement.passes))
                continue
            target, operation, operands, counts = statement
            form = _OPERATORS.get(operation) or getattr(casadi, _NAMES.get(operation, operation))
            for counters in np.ndindex(counts) if counts else [()]:
                place = target.offset + sum(map(operator.mul, target.strides, counters))
                memory[target.variable, place] = form(*(read(x, counters) for x in operands))

    run(program.statements)
    outputs = [casadi.vertcat(*(memory[x, k] for k in range(x.size))) for x in program.outputs]
    # Left as a call, it stays out of the derivatives of the expressions that use it.
    options = {} if differentiable else {"is_diff_in": [False] * len(inputs), "never_inline": True}
    return casadi.Function(
        next(iter(graph.outputs)), inputs, outputs, [*graph.inputs], [*graph.outputs], options
    )
