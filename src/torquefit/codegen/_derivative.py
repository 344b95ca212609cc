"""Derivatives of traced code, as more traced code."""

from collections.abc import Callable
from typing import Any

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.codegen._graph import Node, ancestors
from torquefit.codegen._tracer import Traced, node_of

# The slopes by each operand, from the result and the operands.
_SLOPES: dict[str, Callable[..., tuple[Any, ...]]] = {
    "add": lambda y, a, b: (1.0, 1.0),
    "subtract": lambda y, a, b: (1.0, -1.0),
    "multiply": lambda y, a, b: (b, a),
    "divide": lambda y, a, b: (1 / b, -y / b),
    "power": lambda y, a, b: (b * a ** (b - 1), y * np.log(a)),
    "negative": lambda y, x: (-1.0,),
    "square": lambda y, x: (2 * x,),
    "sqrt": lambda y, x: (0.5 / y,),
    "absolute": lambda y, x: (np.sign(x),),
    "minimum": lambda y, a, b: (b >= a, a > b),
    "maximum": lambda y, a, b: (a >= b, b > a),
    "exp": lambda y, x: (y,),
    "expm1": lambda y, x: (y + 1,),
    "log": lambda y, x: (1 / x,),
    "log1p": lambda y, x: (1 / (1 + x),),
    "tanh": lambda y, x: (1 - y * y,),
    "sin": lambda y, x: (np.cos(x),),
    "cos": lambda y, x: (-np.sin(x),),
    "arctan": lambda y, x: (1 / (1 + x * x),),
    "where": lambda y, condition, a, b: (0.0, condition, 1 - condition),
    **dict.fromkeys(("sign", "floor", "greater", "greater_equal", "equal"), lambda y, *x: (0.0,) * len(x)),
}


def with_jacobians(function: Callable[..., Floats], *values: Floats) -> tuple[Floats, list[Floats]]:
    """Return `function(*values)`, and its partial derivatives by each value, of shape (outputs, inputs).

    The function may use elementwise operations, indexing and matrix products.
    """
    # A node of its own, which no indexing reaches past.
    variables = [Traced(Node("add", (node_of(x), node_of(0.0)), x.shape, k)) for k, x in enumerate(values)]
    result = function(*variables)
    nodes, held = ancestors([last := node_of(result)]), {x.node.key for x in variables}
    jacobians = []
    for variable in variables:
        tangents: dict[bytes, Any] = {variable.node.key: np.eye(variable.size).reshape(-1, *variable.shape)}
        for node in nodes:
            if node.key not in held and any(x.key in tangents for x in node.operands):
                tangents[node.key] = _tangent(
                    node, [tangents.get(x.key) for x in node.operands], variable.size
                )
        tangent = tangents.get(last.key, np.zeros((variable.size, last.size)))
        jacobians.append(np.transpose(tangent.reshape(variable.size, last.size)))
    return result, jacobians


def _tangent(node: Node, known: list[Any], count: int) -> Any:
    """(count, *node.shape), from the operands' tangents, of which those that are None are zero."""
    pairs = list(zip(known, node.operands, strict=True))
    if node.operation == "take":
        flat = [np.zeros((count, x.size)) if own is None else own.reshape(count, -1) for own, x in pairs]
        return np.concatenate(flat, axis=1)[:, node.detail]
    operands = [Traced(x) for x in node.operands]
    slopes = () if node.operation == "matmul" else _SLOPES[node.operation](Traced(node), *operands)
    total: Any = np.zeros((count, *node.shape))
    for k, (own, x) in enumerate(pairs):
        if own is not None:
            own = own.reshape(count, *(1,) * (len(node.shape) - len(x.shape)), *x.shape)
            total = total + (own * slopes[k] if slopes else operands[0] @ own if k else own @ operands[1])
    return total
