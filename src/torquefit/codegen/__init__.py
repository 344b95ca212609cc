"""Traces NumPy code into one graph of arrays, and turns that graph into machine code, C, ONNX or text.

`trace` gives a `Graph`. ONNX and printed equations are written from it directly. Numba and C share a
step, `lower`, which turns it into loops and arithmetic on single numbers.
"""

from torquefit.codegen._c import CSource, c_numbers
from torquefit.codegen._graph import Graph, Shape
from torquefit.codegen._numba import Compiled
from torquefit.codegen._onnx import to_onnx
from torquefit.codegen._text import to_text
from torquefit.codegen._tracer import repeat, symbol, trace

__all__ = [
    "CSource",
    "Compiled",
    "Graph",
    "Shape",
    "c_numbers",
    "repeat",
    "symbol",
    "to_onnx",
    "to_text",
    "trace",
]
