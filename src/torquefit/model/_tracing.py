"""Turns NumPy code into a graph of ONNX's operators, by running it on arrays that record their use."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike

from torquefit.base.arrays import Floats

Shape = Sequence[int | str]  # a size that is a name may vary

_UFUNCS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "matmul": "MatMul",
    "absolute": "Abs",
    "maximum": "Max",
    "minimum": "Min",
    "greater": "Greater",
} | {name: name.title() for name in ("tanh", "exp", "sqrt", "sin", "sign", "floor")}
_REDUCTIONS = {"sum": "ReduceSum", "mean": "ReduceMean", "min": "ReduceMin", "max": "ReduceMax"}
_INT64 = 7  # ONNX's number for the type
_STAND_IN = 2  # for a size that may vary


@dataclass(frozen=True, eq=False)
class Node:
    operator: str
    inputs: list["Traced | np.ndarray"]
    outputs: list["Traced"]
    options: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Graph:
    inputs: list["Traced"]
    nodes: list[Node]
    outputs: list["Traced"]


@dataclass
class _Tape:
    nodes: list[Node] = field(default_factory=list)

    def apply(self, operator: str, inputs: Sequence[Any], example: ArrayLike, **options: Any) -> "Traced":
        result = Traced(self, example)
        self.nodes.append(Node(operator, _operands(inputs), [result], options))
        return result

    def record(self, function: Callable[..., Sequence[Any]], examples: Sequence[ArrayLike]) -> Graph:
        outer, self.nodes = self.nodes, []
        inputs = [Traced(self, example) for example in examples]
        outputs = [self.apply("Identity", [x], *_examples([x])) for x in function(*inputs)]
        inner, self.nodes = self.nodes, outer
        return Graph(inputs, inner, outputs)


class Traced(NDArrayOperatorsMixin):
    """A value in the graph. An example of it is computed alongside, which gives its shape."""

    def __init__(self, tape: _Tape, example: ArrayLike) -> None:
        self.tape, self.example = tape, np.asarray(example)
        self.shape = self.example.shape

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc is np.square:
            return self * self
        if ufunc is np.negative:
            return self * -1.0
        if ufunc is np.cos:  # Older runtimes have no cosine in double precision.
            return np.sin(self + np.pi / 2)
        return self.tape.apply(_UFUNCS[ufunc.__name__], inputs, ufunc(*_examples(inputs)))

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.ones_like:
            return np.ones(self.shape)
        if function is np.clip:
            return np.minimum(np.maximum(arguments[0], arguments[1]), arguments[2])
        if function is np.where:
            return self.tape.apply("Where", arguments, function(*_examples(arguments)))
        if function is np.concatenate:
            example = function(_examples(arguments[0]), **options)
            return self.tape.apply("Concat", arguments[0], example, **options)
        operator, example = _REDUCTIONS[function.__name__], function(self.example, **options)
        axes, keep = _integers([options["axis"]]), int(options.get("keepdims", False))
        return self.tape.apply(operator, [self, axes], example, keepdims=keep)

    def __getitem__(self, index: Any) -> "Traced":
        """Places on the first axis, or a range on the last."""
        if not isinstance(index, tuple):
            return self.tape.apply("Gather", [self, _integers(index)], self.example[index])
        start, stop, _ = index[-1].indices(self.shape[-1])
        if (start, stop) == (0, self.shape[-1]):
            return self
        return self.tape.apply("Slice", [self, *map(_integers, ([start], [stop], [-1]))], self.example[index])

    def reshape(self, *shape: int) -> "Traced":
        example = self.example.reshape(shape)
        if example.shape == self.shape:
            return self
        return self.tape.apply("Reshape", [self, _integers(shape)], example)


def repeat(count: Any, body: Callable[..., Sequence[Floats]], *values: Any) -> Sequence[Floats]:
    """values ← body(*values), `count` times; never, if that is negative."""
    if not isinstance(count, Traced):
        for _ in range(int(count.item())):
            values = tuple(body(*values))
        return values
    tape, examples = count.tape, _examples(values)
    trips = tape.apply("Cast", [count.reshape()], np.int64(0), to=_INT64)
    # ONNX's loop also hands its body the trip's number, and a flag by which it could stop.
    inner = tape.record(lambda trip, going, *x: (going, *body(*x)), [np.int64(0), True, *examples])
    results: list[Any] = [Traced(tape, example) for example in examples]
    tape.nodes.append(Node("Loop", _operands([trips, np.array(True), *values]), results, {"body": inner}))
    return results


def trace(function: Callable[..., Sequence[Any]], inputs: Mapping[str, Shape]) -> Graph:
    """The graph of `function`, which takes arrays with the shapes of `inputs`."""
    shapes = [[_STAND_IN if isinstance(x, str) else x for x in shape] for shape in inputs.values()]
    with np.errstate(all="ignore"):
        return _Tape().record(function, [np.ones(shape) for shape in shapes])


def _examples(values: Sequence[Any]) -> list[Any]:
    return [value.example if isinstance(value, Traced) else value for value in values]


def _operands(values: Sequence[Any]) -> list[Traced | np.ndarray]:
    return [x if isinstance(x, Traced | np.ndarray) else np.array(x, dtype=float) for x in values]


def _integers(values: ArrayLike) -> np.ndarray:
    return np.array(values, dtype=np.int64)
