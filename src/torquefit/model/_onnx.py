"""ONNX's wire format, as far as our graphs need it, so that predicting needs ONNX Runtime alone."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from torquefit._extras import require

_IR_VERSION, _OPSET = 8, 17
_ELEMENTS = {"float64": 11, "int64": 7, "bool": 9}
ELEMENT_INT64 = _ELEMENTS["int64"]

Attribute = int | Sequence[int] | bytes  # bytes are a graph


def _varint(value: int) -> bytes:
    value &= (1 << 64) - 1
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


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


def constant(name: str, array: np.ndarray) -> bytes:
    content = array.astype(array.dtype.newbyteorder("<")).tobytes()
    return _message((1, array.shape), (2, [_ELEMENTS[array.dtype.name]]), (8, [name]), (9, [content]))


def port(name: str, shape: Sequence[int | str], element: str = "float64") -> bytes:
    """A graph's input or output. A size that is a name may vary."""
    sizes = [_message((2 if isinstance(size, str) else 1, [size])) for size in shape]
    tensor = _message((1, [_ELEMENTS[element]]), (2, [_message((1, sizes))]))
    return _message((1, [name]), (2, [_message((1, [tensor]))]))


def node(
    operator: str, inputs: Sequence[str], outputs: Sequence[str], options: Mapping[str, Attribute]
) -> bytes:
    attributes = []
    for name, value in options.items():
        if isinstance(value, int | bytes):
            field, kind = (3, 2) if isinstance(value, int) else (6, 5)
            attributes.append(_message((1, [name]), (field, [value]), (20, [kind])))
        else:
            attributes.append(_message((1, [name]), (8, value), (20, [7])))
    return _message((1, inputs), (2, outputs), (4, [operator]), (5, attributes))


def graph(nodes: list[bytes], constants: list[bytes], inputs: list[bytes], outputs: list[bytes]) -> bytes:
    return _message((1, nodes), (2, ["torquefit"]), (5, constants), (11, inputs), (12, outputs))


def model(content: bytes, facts: Mapping[str, str]) -> bytes:
    metadata = [_message((1, [key]), (2, [value])) for key, value in facts.items()]
    opset = _message((2, [_OPSET]))
    return _message((1, [_IR_VERSION]), (2, ["torquefit"]), (7, [content]), (8, [opset]), (14, metadata))


def runner(content: bytes) -> Callable[..., list[np.ndarray]]:
    """Runs a model that was built here, on one thread. Inputs and outputs go in their order."""
    require("onnx", "A model with a network", "onnxruntime")
    # ONNX Runtime reports its use to its makers unless this is set before it loads.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    inputs, outputs = ([x.name for x in ports] for ports in (session.get_inputs(), session.get_outputs()))
    return lambda *arrays: session.run(outputs, dict(zip(inputs, arrays, strict=True)))
