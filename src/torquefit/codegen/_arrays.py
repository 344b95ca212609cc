"""The JAX and PyTorch back ends: a graph as a function of that library's arrays.

Its inputs may have leading axes, which broadcast. Inside, those are one first axis of every array.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from torquefit.base.errors import InputError
from torquefit.codegen._graph import Graph, Node

Function = Callable[..., Any]  # It gives a tuple if the graph has several outputs, as CasADi's do.

_COMPARISONS = {"greater": operator.gt, "greater_equal": operator.ge, "equal": operator.eq}
_NAMES = {"absolute": "abs", "power": "pow"}
_REDUCTIONS = {"add": "sum", "minimum": "amin", "maximum": "amax"}


class _Library(NamedTuple):
    module: Any
    constant: Callable[[Any], Any]  # an array of the inputs' precision, on their device
    while_loop: Callable[..., Any]


def jax_function(graph: Graph, differentiable: bool = True) -> Function:
    """Return a compiled function of the graph's inputs, in JAX's present precision."""
    import jax

    library = _Library(jax.numpy, lambda x: jax.numpy.asarray(x, float), jax.lax.while_loop)

    def function(*inputs: Any) -> Any:
        with jax.default_matmul_precision("highest"):  # A GPU would keep only three digits.
            return _run(graph, library, inputs if differentiable else jax.lax.stop_gradient(inputs))

    compiled = jax.jit(function)
    return lambda *inputs: compiled(*map(library.constant, inputs))


def torch_function(graph: Graph, differentiable: bool = True) -> Function:
    """Return a function of the graph's inputs, with the precision and the device of the first tensor."""
    import torch

    def while_loop(going: Callable[[Any], Any], body: Callable[[Any], Any], state: Any) -> Any:
        while going(state):
            state = body(state)
        return state

    def function(*inputs: Any) -> Any:
        tensors = (x for x in inputs if isinstance(x, torch.Tensor) and x.is_floating_point())
        like = next(tensors, torch.zeros((), dtype=torch.float64))
        library = _Library(
            torch, lambda x: torch.as_tensor(x, dtype=like.dtype, device=like.device), while_loop
        )
        return _run(
            graph, library, [x if differentiable else x.detach() for x in map(library.constant, inputs)]
        )

    return function


def _run(graph: Graph, library: _Library, inputs: Sequence[Any]) -> Any:
    given, xp = list(zip(graph.inputs.values(), inputs, strict=True)), library.module
    leading = _leading_shape(given)
    rows = math.prod(leading)
    values = {
        node.key: xp.broadcast_to(x, (*leading, *node.shape)).reshape(rows, *node.shape) for node, x in given
    }
    _evaluate(graph.nodes, values, library, rows)
    outputs = [
        xp.broadcast_to(values[node.key], (rows, *node.shape)).reshape((*leading, *node.shape))
        for node in graph.outputs.values()
    ]
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _leading_shape(given: list[tuple[Node, Any]]) -> tuple[int, ...]:
    cuts = [(tuple(x.shape), x.ndim - len(node.shape), node.shape) for node, x in given]
    try:
        if all(shape[cut:] == own or not shape for shape, cut, own in cuts):
            return np.broadcast_shapes(*(shape[:cut] for shape, cut, _ in cuts))
    except ValueError:
        pass
    wanted = ", ".join(f"({', '.join(['...', *map(str, node.shape)])})" for node, _ in given)
    raise InputError(
        ", ".join(node.detail for node, _ in given),
        f"Their shapes are {', '.join(str(shape) for shape, _, _ in cuts)}.",
        f"Give arrays of the shapes {wanted}.",
        "bad-shape",
    )


def _evaluate(nodes: Sequence[Node], values: dict[bytes, Any], library: _Library, rows: int) -> None:
    """A value that is the same in all rows has a first axis of one."""
    xp = library.module
    for node in nodes:
        operation, operands = node.operation, [values[x.key] for x in node.operands]
        if operation == "constant":
            value = library.constant(node.detail[None])
        elif operation == "take":
            sized = zip(operands, node.operands, strict=True)
            flat = [xp.broadcast_to(x.reshape(len(x), own.size), (rows, own.size)) for x, own in sized]
            joined = xp.concatenate(flat, 1) if len(flat) > 1 else flat[0]
            value = joined[:, node.detail.ravel()].reshape(rows, *node.shape)
        elif operation == "reduce":
            value = getattr(xp, _REDUCTIONS[node.detail])(operands[0], -1)
        elif operation in ("loop", "search"):
            value = _loop(node, values, library, rows)
        else:
            axes = len(node.shape) + 1
            x = [own.reshape(len(own), *(1,) * (axes - own.ndim), *own.shape[1:]) for own in operands]
            if operation in _COMPARISONS:
                value = library.constant(_COMPARISONS[operation](*x))
            elif operation == "where":
                value = xp.where(x[0] != 0, x[1], x[2])
            else:
                value = getattr(xp, _NAMES.get(operation, operation))(*x)
        values[node.key] = value


def _loop(node: Node, values: dict[bytes, Any], library: _Library, rows: int) -> Any:
    (passes, first), body, xp = (values[x.key] for x in node.operands[:2]), node.detail, library.module

    def due(state: Any) -> Any:
        return (state[0] + 1 <= passes) & ((state[1][:, 0] == 0) | (node.operation == "loop"))

    def one_pass(state: Any) -> Any:
        inside = values | {body.inputs["carried"].key: state[1]}
        _evaluate(body.nodes, inside, library, rows)
        return state[0] + 1, xp.where(due(state)[:, None], inside[body.outputs["next"].key], state[1])

    start = 0, xp.broadcast_to(first, (rows, node.size))
    return library.while_loop(lambda state: due(state).any(), one_pass, start)[1]
