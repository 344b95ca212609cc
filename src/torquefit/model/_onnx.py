"""A traced graph in ONNX's wire format. We write that ourselves, so that ONNX Runtime alone can predict."""

import os
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from torquefit.base.extras import require
from torquefit.model._tracing import Graph, Node, Shape, Traced

_IR_VERSION, _OPSET = 8, 18
_ELEMENTS = {"float64": 11, "int64": 7, "bool": 9}


def encode_graph(
    graph: Graph, inputs: Mapping[str, Shape], outputs: Mapping[str, Shape], facts: Mapping[str, str]
) -> bytes:
    """A model whose inputs and outputs have these names and shapes, with `facts` as its metadata."""
    ports = zip([*graph.inputs, *graph.outputs], [*inputs, *outputs], strict=True)
    writer = _Writer({id(value): name for value, name in ports}, {**inputs, **outputs})
    content = writer.graph(graph) + _message((5, [tensor for _, tensor in writer.constants.values()]))
    metadata = [_message((1, [key]), (2, [value])) for key, value in facts.items()]
    opset = _message((2, [_OPSET]))
    return _message((1, [_IR_VERSION]), (2, ["torquefit"]), (7, [content]), (8, [opset]), (14, metadata))


def runner(content: bytes) -> Callable[..., list[np.ndarray]]:
    """Runs a model from `encode_graph`, on one thread. Inputs and outputs go in their order."""
    require("onnx", "A model with a network", "onnxruntime")
    # ONNX Runtime reports its use over the network unless this is set before it loads.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    inputs, outputs = ([x.name for x in ports] for ports in (session.get_inputs(), session.get_outputs()))
    return lambda *arrays: session.run(outputs, dict(zip(inputs, arrays, strict=True)))


class _Writer:
    """The field numbers are those of onnx.proto."""

    def __init__(self, names: dict[int, str], shapes: Mapping[str, Shape]) -> None:
        self.names, self.shapes = names, shapes
        self.constants: dict[tuple[object, ...], tuple[str, bytes]] = {}

    def graph(self, graph: Graph) -> bytes:
        inputs, outputs = map(self._port, graph.inputs), map(self._port, graph.outputs)
        return _message((1, map(self._node, graph.nodes)), (2, ["torquefit"]), (11, inputs), (12, outputs))

    def _node(self, node: Node) -> bytes:
        attributes = [
            _message((1, [name]), (6, [self.graph(value)]), (20, [5]))
            if isinstance(value, Graph)
            else _message((1, [name]), (3, [value]), (20, [2]))
            for name, value in node.options.items()
        ]
        inputs, outputs = map(self._name, node.inputs), map(self._name, node.outputs)
        return _message((1, inputs), (2, outputs), (4, [node.operator]), (5, attributes))

    def _port(self, value: Traced) -> bytes:
        name = self._name(value)
        sizes = [_message((2 if isinstance(x, str) else 1, [x])) for x in self.shapes.get(name, value.shape)]
        tensor = _message((1, [_ELEMENTS[value.example.dtype.name]]), (2, [_message((1, sizes))]))
        return _message((1, [name]), (2, [_message((1, [tensor]))]))

    def _name(self, value: Traced | np.ndarray) -> str:
        if isinstance(value, Traced):
            return self.names.setdefault(id(value), f"t{len(self.names)}")
        element, content = _ELEMENTS[value.dtype.name], value.astype(value.dtype.newbyteorder("<")).tobytes()
        name = f"c{len(self.constants)}"
        tensor = _message((1, value.shape), (2, [element]), (8, [name]), (9, [content]))
        return self.constants.setdefault((element, value.shape, content), (name, tensor))[0]


def _message(*fields: tuple[int, Iterable[int | str | bytes]]) -> bytes:
    """A protocol buffer, from each field's number and values."""
    parts = []
    for number, values in fields:
        for value in values:
            if isinstance(value, int):
                parts += [_varint(number << 3), _varint(value)]
            else:
                content = value.encode() if isinstance(value, str) else value
                parts += [_varint(number << 3 | 2), _varint(len(content)), content]
    return b"".join(parts)


def _varint(value: int) -> bytes:
    value &= (1 << 64) - 1
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
