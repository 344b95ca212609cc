"""A traced graph as instructions for one compiled kernel.

A control tick is hundreds of operations on a few numbers each. NumPy and ONNX Runtime both spend far
longer on starting each than on its arithmetic. Here a value is the array of its numbers' addresses
in one memory, so slicing, reshaping and joining cost nothing when the program runs.
"""

import math
from typing import Any

import numpy as np

from torquefit.base.arrays import Floats, Integers
from torquefit.kernels import machine
from torquefit.model._tracing import Graph, Node, Traced

_REDUCERS = {
    "ReduceSum": machine.ADD,
    "ReduceMean": machine.ADD,
    "ReduceMin": machine.MIN,
    "ReduceMax": machine.MAX,
}


class Program:
    """Write to `inputs`, call `run`, and read `outputs`. All are views of the program's memory."""

    def __init__(self, graph: Graph) -> None:
        built = _Assembler()
        inputs = [built.reserve(value.shape) for value in graph.inputs]
        outputs = [built.emit(machine.COPY, x) for x in built.graph(graph, inputs)]
        addresses = np.concatenate(built.addresses)
        self._code = np.array(built.instructions, np.uint32), addresses.astype(np.uint32)
        self._memory = np.zeros(built.size)
        for places, values in built.constants.values():
            self._memory[places] = values
        self.inputs, self.outputs = ([self._view(x) for x in ports] for ports in (inputs, outputs))

    def run(self) -> None:
        machine.execute(*self._code, self._memory)

    def _view(self, places: Integers) -> Floats:
        return self._memory[places.flat[0] : places.flat[-1] + 1].reshape(places.shape)


class _Assembler:
    def __init__(self) -> None:
        self.instructions: list[list[int | np.int64]] = []
        self.addresses: list[Integers] = []
        self.constants: dict[tuple[object, ...], tuple[Integers, Floats]] = {}
        self.size = self._listed = 0
        self._places: dict[int, Integers] = {}

    def reserve(self, shape: tuple[int, ...]) -> Integers:
        start, self.size = self.size, self.size + math.prod(shape)
        return np.arange(start, self.size).reshape(shape)

    def emit(self, operation: int, *operands: Integers, into: Integers | None = None) -> Integers:
        alike = np.broadcast_arrays(*operands)
        result = self.reserve(alike[0].shape) if into is None else into
        starts = [self._list(operand) for operand in alike]
        self.instructions.append([operation, result.flat[0], result.size, *(3 * starts)[:3]])
        return result

    def graph(self, graph: Graph, inputs: list[Integers]) -> list[Integers]:
        self._places |= zip(map(id, graph.inputs), inputs, strict=True)
        for node in graph.nodes:
            results = self._loop(node) if node.operator == "Loop" else [self._node(node)]
            for value, places in zip(node.outputs, results, strict=True):
                self._places[id(value)] = places.reshape(value.shape)
        return [self._find(value) for value in graph.outputs]

    def _find(self, value: Traced | np.ndarray) -> Integers:
        if isinstance(value, Traced):
            return self._places[id(value)]
        key = value.dtype.name, value.shape, value.tobytes()
        if key not in self.constants:
            self.constants[key] = self.reserve(value.shape), value
        return self.constants[key][0]

    def _list(self, places: Integers) -> int:
        self.addresses.append(places.ravel())
        self._listed += places.size
        return self._listed - places.size

    def _node(self, node: Node) -> Integers:
        operator, first = node.operator, self._find(node.inputs[0])
        settings: list[Any] = node.inputs[1:]
        if operator in ("Identity", "Reshape", "Cast"):
            return first
        if operator == "Gather":
            return first[settings[0]]
        if operator == "Slice":
            return first[..., settings[0].item() : settings[1].item()]
        if operator in _REDUCERS:
            return self._reduce(operator, np.moveaxis(first, settings[0].item(), 0))
        operands = [self._find(value) for value in node.inputs]
        if operator == "Concat":
            return np.concatenate(operands, **node.options)
        if operator == "MatMul":
            return self._product(first, operands[1], node.outputs[0].shape)
        return self.emit(getattr(machine, operator.upper()), *operands)

    def _reduce(self, operator: str, rows: Integers) -> Integers:
        count = np.array(float(len(rows)))
        while half := len(rows) // 2:
            paired = self.emit(_REDUCERS[operator], rows[:half], rows[half : 2 * half])
            rows = np.concatenate([paired, rows[2 * half :]])
        return self.emit(machine.DIV, rows, self._find(count)) if operator == "ReduceMean" else rows

    def _product(self, left: Integers, right: Integers, shape: tuple[int, ...]) -> Integers:
        if (np.diff(right.ravel()) != 1).any():
            right = self.emit(machine.COPY, right)
        result, (depth, width) = self.reserve(shape), right.shape[-2:]
        rows = np.broadcast_to(left, (*shape[:-1], depth)).reshape(-1, depth)
        matrices = np.broadcast_to(right[..., :1, 0], shape[:-1]).ravel()
        for start, row, matrix in zip(result[..., 0].ravel(), rows, matrices, strict=True):
            self.instructions.append([machine.PRODUCT, start, width, self._list(row), matrix, depth])
        return result

    def _loop(self, node: Node) -> list[Integers]:
        carried = [self.emit(machine.COPY, self._find(value)) for value in node.inputs]
        top = len(self.instructions)
        self.instructions.append([machine.COUNT_DOWN, carried[0].item(), 1, 0, 0, 0])
        # Through copies, since one carried value may be the next of another.
        fresh = [self.emit(machine.COPY, x) for x in self.graph(node.options["body"], carried)]
        for new, old in zip(fresh, carried[1:], strict=True):
            self.emit(machine.COPY, new, into=old)
        self.instructions.append([machine.JUMP, 0, 0, top, 0, 0])
        self.instructions[top][3] = len(self.instructions)
        return carried[2:]
