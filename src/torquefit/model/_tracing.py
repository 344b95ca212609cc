"""Turns NumPy code into an ONNX graph, by running it on arrays that record what is done to them."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from torquefit._arrays import Floats
from torquefit.model import _onnx

Shape = Sequence[int | str]  # a size that is a name may vary

_UFUNCS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "matmul": "MatMul",
    "negative": "Neg",
    "absolute": "Abs",
    "maximum": "Max",
    "minimum": "Min",
    "greater": "Greater",
} | {name: name.title() for name in ("tanh", "exp", "sqrt", "sin", "sign", "floor")}
_REDUCTIONS = {"sum": "ReduceSum", "mean": "ReduceMean", "min": "ReduceMin", "max": "ReduceMax"}
_STAND_IN = 23  # for a size that may vary


@dataclass
class _Tape:
    nodes: list[bytes] = field(default_factory=list)
    constants: dict[tuple[object, ...], tuple[str, bytes]] = field(default_factory=dict)
    counter: Iterator[int] = field(default_factory=itertools.count)

    def new(self, example: Any, name: str = "") -> "Traced":
        return Traced(self, name or f"t{next(self.counter)}", np.asarray(example))

    def name_of(self, value: Any) -> str:
        if isinstance(value, Traced):
            return value.name
        array = np.asarray(value, dtype=getattr(value, "dtype", float))
        key = array.dtype.name, array.shape, array.tobytes()
        if key not in self.constants:
            name = f"c{next(self.counter)}"
            self.constants[key] = name, _onnx.constant(name, array)
        return self.constants[key][0]

    def apply(
        self, operator: str, inputs: Sequence[Any], example: Any, name: str = "", **options: Any
    ) -> "Traced":
        result = self.new(example, name)
        self.nodes.append(_onnx.node(operator, [*map(self.name_of, inputs)], [result.name], options))
        return result


class Traced(NDArrayOperatorsMixin):
    """A value in the graph. An example of it is computed alongside, which gives its shape."""

    def __init__(self, tape: _Tape, name: str, example: np.ndarray) -> None:
        self.tape, self.name, self.example, self.shape = tape, name, example, example.shape

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any) -> Any:
        if ufunc is np.square:
            return self * self
        if ufunc is np.cos:  # Older runtimes have no cosine in double precision.
            return np.sin(self + np.pi / 2)
        return self.tape.apply(_UFUNCS[ufunc.__name__], inputs, ufunc(*_examples(inputs)))

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.ones_like:
            return np.ones(self.shape)
        if function is np.clip:
            return np.minimum(np.maximum(self, arguments[1]), arguments[2])
        if function is np.where:
            return self.tape.apply("Where", arguments, function(*_examples(arguments)))
        if function is np.concatenate:
            return self.tape.apply(
                "Concat", arguments[0], function(_examples(arguments[0]), **options), **options
            )
        operator, example = _REDUCTIONS[function.__name__], function(self.example, **options)
        axes, keep = [options["axis"]], int(options.get("keepdims", False))
        if operator == "ReduceSum":
            return self.tape.apply(operator, [self, _integers(axes)], example, keepdims=keep)
        return self.tape.apply(operator, [self], example, axes=axes, keepdims=keep)

    def __getitem__(self, index: Any) -> "Traced":
        """One place on the first axis, or a range on the last."""
        if isinstance(index, int):
            return self.tape.apply("Gather", [self, _integers(index)], self.example[index])
        start, stop, _ = index[-1].indices(self.shape[-1])
        if (start, stop) == (0, self.shape[-1]):
            return self
        return self.tape.apply("Slice", [self, *map(_integers, ([start], [stop], [-1]))], self.example[index])

    def reshape(self, *shape: int) -> "Traced":
        example = self.example.reshape(shape)
        return (
            self
            if example.shape == self.shape
            else self.tape.apply("Reshape", [self, _integers(shape)], example)
        )


def repeat(count: Any, body: Callable[..., Sequence[Floats]], *values: Any) -> Sequence[Floats]:
    """values ← body(*values), `count` times; never, if that is negative."""
    if not isinstance(count, Traced):
        for _ in range(int(count.item())):
            values = tuple(body(*values))
        return values
    tape = count.tape
    trips = tape.apply("Cast", [count.reshape()], 0, to=_onnx.ELEMENT_INT64)
    outer, tape.nodes = tape.nodes, []
    inputs = [tape.new(np.int64(0)), tape.new(True), *map(tape.new, _examples(values))]
    outputs = [tape.apply("Identity", [x], *_examples([x])) for x in (inputs[1], *body(*inputs[2:]))]
    inner = _onnx.graph(tape.nodes, [], _ports(inputs), _ports(outputs))
    results: list[Any] = [tape.new(x) for x in _examples(values)]
    arguments = [*map(tape.name_of, (trips, np.array(True), *values))]
    tape.nodes = [*outer, _onnx.node("Loop", arguments, [x.name for x in results], {"body": inner})]
    return results


def trace(
    function: Callable[..., Sequence[Any]],
    inputs: Mapping[str, Shape],
    outputs: Sequence[str],
    facts: Mapping[str, str] | None = None,
) -> bytes:
    """An ONNX model of `function`, which takes arrays with the shapes of `inputs`."""
    tape, varying = _Tape(), [size for shape in inputs.values() for size in shape if isinstance(size, str)]
    examples = [np.ones([_STAND_IN if x in varying else int(x) for x in shape]) for shape in inputs.values()]
    with np.errstate(all="ignore"):
        results = function(*map(tape.new, examples, inputs))
    ports = []
    for name, result in zip(outputs, results, strict=True):
        tape.apply("Identity", [result], result.example, name)
        # Where a size varies, it is the first of every output.
        ports.append(_onnx.port(name, [*varying[:1], *result.shape[bool(varying) :]]))
    constants = [content for _, content in tape.constants.values()]
    graph = _onnx.graph(tape.nodes, constants, [_onnx.port(*item) for item in inputs.items()], ports)
    return _onnx.model(graph, facts or {})


def _examples(values: Sequence[Any]) -> list[Any]:
    return [value.example if isinstance(value, Traced) else value for value in values]


def _ports(values: Sequence[Traced]) -> list[bytes]:
    return [_onnx.port(value.name, value.shape, value.example.dtype.name) for value in values]


def _integers(values: int | Sequence[int]) -> np.ndarray:
    return np.array(values, dtype=np.int64)
