"""The ONNX back end."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from torquefit.base.extras import require
from torquefit.codegen._graph import Graph, Node, Shape

_IR_VERSION, _OPSET = 8, 18
_OPERATORS = {
    **{"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow"},
    **{"negative": "Neg", "absolute": "Abs", "minimum": "Min", "maximum": "Max", "matmul": "MatMul"},
    **{name: name.title() for name in ("sqrt", "sign", "floor", "exp", "log", "tanh", "sin")},
}
_COMPARISONS = {"greater": "Greater", "greater_equal": "GreaterOrEqual", "equal": "Equal"}
_REDUCTIONS = {"add": "ReduceSum", "minimum": "ReduceMin", "maximum": "ReduceMax"}


def to_onnx(graph: Graph, metadata: Mapping[str, str]) -> bytes:
    """An ONNX model in double precision, with the graph's inputs and outputs in their order.

    Raises:
        InputError: The `onnx` package is not installed.
    """
    require("onnx", "The ONNX export", "onnx")
    import onnx

    writer = _Writer(onnx)
    writer.names |= {node.key: name for name, node in graph.inputs.items()}
    writer.add(graph.nodes)
    for name, node in graph.outputs.items():
        writer.nodes.append(onnx.helper.make_node("Identity", [writer.names[node.key]], [name]))
    inputs, outputs = (
        [writer.port(k, x.shape) for k, x in own.items()] for own in (graph.inputs, graph.outputs)
    )
    used = {name for node in writer.every_node for name in node.input} | {x.input[0] for x in writer.nodes}
    constants = [tensor for tensor in writer.constants.values() if tensor.name in used]
    model = onnx.helper.make_model(
        onnx.helper.make_graph(writer.nodes, "torquefit", inputs, outputs, constants),
        ir_version=_IR_VERSION,
        opset_imports=[onnx.helper.make_opsetid("", _OPSET)],
        producer_name="torquefit",
    )
    onnx.helper.set_model_props(model, dict(metadata))
    return model.SerializeToString()


class _Writer:
    def __init__(self, onnx: Any) -> None:
        self.nodes: list[Any] = []  # of the graph or the loop's body that is being written
        self.every_node: list[Any] = []
        self.names: dict[bytes, str] = {}
        self.constants: dict[tuple[object, ...], Any] = {}
        self._onnx, self._numbers = onnx, itertools.count()
        self._emitted: dict[str, str] = {}

    def add(self, nodes: list[Node]) -> None:
        for node in nodes:
            self.names[node.key] = self._node(node, *(self.names[x.key] for x in node.operands))

    def port(self, name: str, shape: Shape, kind: str = "DOUBLE") -> Any:
        return self._onnx.helper.make_tensor_value_info(name, getattr(self._onnx.TensorProto, kind), shape)

    def _node(self, node: Node, *operands: str) -> str:
        emit, operation = self._emit, node.operation
        if operation in _OPERATORS:
            return emit(_OPERATORS[operation], *operands)
        if operation in _COMPARISONS:
            return self._cast(emit(_COMPARISONS[operation], *operands), "DOUBLE")
        if operation == "constant":
            return self._constant(node.detail)
        x = operands[0]
        match operation:
            case "take":
                return self._take(node, operands)
            case "reduce":
                return emit(_REDUCTIONS[node.detail], x, self._constant([-1]), keepdims=0)
            case "loop" | "search":
                return self._loop(node, x, operands[1])
            case "where":
                return emit("Where", self._cast(x, "BOOL"), *operands[1:])
            case "square":
                return emit("Mul", x, x)
            case "log1p":
                return emit("Log", emit("Add", x, self._constant(1.0)))
            case "expm1":
                return emit("Sub", emit("Exp", x), self._constant(1.0))
            case "cos":
                return self._cos(x)
        assert operation == "arctan", operation
        # ONNX Runtime has this only in single precision. The small angle that it misses equals its tangent.
        rough = self._cast(emit("Atan", self._cast(x, "FLOAT")), "DOUBLE")
        sine, cosine = emit("Sin", rough), self._cos(rough)
        above, below = emit("Sub", emit("Mul", x, cosine), sine), emit("Add", cosine, emit("Mul", x, sine))
        return emit("Add", rough, emit("Div", above, below))

    def _cos(self, x: str) -> str:
        """Older runtimes have no cosine in double precision."""
        return self._emit("Sin", self._emit("Add", x, self._constant(np.pi / 2)))

    def _take(self, node: Node, operands: tuple[str, ...]) -> str:
        sizes = [x.size for x in node.operands]
        in_order = np.array_equal(node.detail.ravel(), np.arange(sum(sizes)))
        if len(operands) > 1 or not in_order:
            flat = [
                self._emit("Reshape", x, self._constant([-1]))
                for x, n in zip(operands, sizes, strict=True)
                if n
            ]
            operands = (self._emit("Concat", *flat, axis=0) if len(flat) > 1 else flat[0],)
        if in_order and node.size:
            return self._emit("Reshape", operands[0], self._constant(np.array(node.shape, np.int64)))
        return self._emit("Gather", operands[0], self._constant(node.detail))

    def _loop(self, node: Node, passes: str, first: str) -> str:
        outside, self.nodes, self._emitted = (self.nodes, self._emitted), [], dict(self._emitted)
        # ONNX also hands the body the pass's number, and a flag by which it could stop.
        number, going, carried = (f"t{next(self._numbers)}" for _ in range(3))
        self.names[node.detail.inputs["carried"].key] = carried
        self.add(node.detail.nodes)
        still_going, result = (
            self._emit("Identity", x) for x in (going, self.names[node.detail.outputs["next"].key])
        )
        inputs = [
            self.port(number, (), "INT64"),
            self.port(going, (), "BOOL"),
            self.port(carried, node.shape),
        ]
        outputs = [self.port(still_going, (), "BOOL"), self.port(result, node.shape)]
        body = self._onnx.helper.make_graph(self.nodes, "body", inputs, outputs)
        self.nodes, self._emitted = outside
        return self._emit("Loop", self._cast(passes, "INT64"), self._constant(True), first, body=body)

    def _cast(self, x: str, kind: str) -> str:
        return self._emit("Cast", x, to=getattr(self._onnx.TensorProto, kind))

    def _emit(self, operator: str, *operands: str, **attributes: Any) -> str:
        if (key := repr((operator, operands, attributes))) not in self._emitted:
            self._emitted[key] = name = f"t{next(self._numbers)}"
            self.nodes.append(self._onnx.helper.make_node(operator, operands, [name], **attributes))
            self.every_node.append(self.nodes[-1])
        return self._emitted[key]

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        if (key := (array.dtype.name, array.shape, array.tobytes())) not in self.constants:
            self.constants[key] = self._onnx.numpy_helper.from_array(array, f"c{len(self.constants)}")
        return self.constants[key].name
