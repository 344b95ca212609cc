"""The tracer and its back ends, against NumPy itself."""

import ctypes
import math

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import torquefit as tf
from tests.compiled import STRICT, compile_c, pointer
from tests.routes import onnx_session
from torquefit import codegen
from torquefit.codegen import Compiled, CSource, repeat, symbol, to_onnx, to_text, trace
from torquefit.codegen._graph import ELEMENTWISE

WEIGHTS = np.random.default_rng(0).normal(size=(3, 20, 12))
SHAPES = {"x": (3,), "y": (3,), "wide": (7, 20), "count": ()}
PRELUDE = """#include <math.h>
#define quick_exp exp
#define quick_tanh tanh
#define quick_sin sin
#define quick_cos cos
#define quick_floor floor
#define lesser fmin
#define greater fmax
#define sign_of(x) ((x > 0) - (x < 0))
"""


def everything(x, y, wide, count):
    """Every operation, on small arrays that are written out and on large ones that become loops."""
    results = {}
    for label, a, b in ("small", x, y), ("large", wide, wide[::-1]):
        for name in ELEMENTWISE:
            function, positive = getattr(np, name), name in ("power", "sqrt", "log", "log1p")
            operands = (a > b, a, b) if name == "where" else (np.abs(a) if positive else a, b)[: function.nin]
            results[f"{label}_{name}"] = 1.0 * function(*operands)
    layer = np.tanh(wide @ WEIGHTS)
    rows, total = repeat(
        count, lambda rows, total: (np.roll(rows, 1, 0) * 0.9, total + np.sum(rows) * x), wide, y
    )
    return results | {
        "signs": (-x) * y - x * (-y) + (-x) * (-y) - (0 - x) + -y,
        "product": np.stack([x, -y, np.array([0, 1, -1.0])]) @ np.stack([y, x, x * y], axis=1),
        "mean": np.mean(layer, axis=0),
        "extremes": np.max(layer, axis=2) - np.min(np.swapaxes(layer, 1, 2), axis=1),
        "logic": np.where(np.all(x < 5) & ~np.any(np.isfinite(y) & (y != y)) | (x[0] <= 0), x, y),
        "joined": np.concatenate([wide[2, 3:], x, [1.5], wide[:, 0]]).reshape(4, 7),
        "rows": rows,
        "total": total,
    }


def machine_code(graph, folder):
    compiled = Compiled(graph)

    def run(inputs):
        for name, values in inputs.items():
            compiled.arrays[name][...] = values
        compiled.run()
        return [compiled.arrays[name] for name in graph.outputs]

    return run


def c_code(graph, folder):
    source = CSource()
    body, ports = source.body(graph), ", ".join(f"double *{name}" for name in graph.inputs | graph.outputs)
    (folder / "f.c").write_text("\n".join([PRELUDE, *source.tables, f"void f({ports}) {{", *body, "}\n"]))
    compile_c(*STRICT, "-shared", "-fPIC", folder / "f.c", "-o", folder / "f.so")

    def run(inputs):
        outputs = [np.empty(node.shape) for node in graph.outputs.values()]
        ctypes.CDLL(str(folder / "f.so")).f(*map(pointer, (*inputs.values(), *outputs)))
        return outputs

    return run


def onnx_code(graph, folder):
    session = onnx_session(to_onnx(graph, {}))
    return lambda inputs: session.run(None, inputs)


def vector_code(graph, folder):
    compiled = codegen.CompiledBatch(graph)
    return lambda inputs: [x[-1] for x in compiled(*(np.array([x] * 5) for x in inputs.values()))]


def jax_code(graph, folder):
    jax.config.update("jax_enable_x64", True)
    function = codegen.jax_function(graph)
    return lambda inputs: function(*inputs.values())


def torch_code(graph, folder):
    return lambda inputs: codegen.torch_function(graph)(*inputs.values())


def casadi_code(graph, folder):
    function, nodes = codegen.casadi_function(graph), graph.outputs.values()

    def run(inputs):
        outputs = function(*(x.ravel() for x in inputs.values()))
        return [x.full().reshape(node.shape) for x, node in zip(outputs, nodes, strict=True)]

    return run


BACK_ENDS = [machine_code, c_code, onnx_code, vector_code, jax_code, torch_code]


@pytest.mark.parametrize("back_end", [*BACK_ENDS, casadi_code])
def test_a_search_stops_where_it_is_done_or_at_its_limit(tmp_path, back_end):
    def halvings(x):
        done, x, count = codegen.search(6, lambda x, count: (x < 2, x / 2, count + 1), x, np.zeros(()))
        return {"done": done, "left": x, "count": count}

    run = back_end(trace(halvings, {"x": ()}), tmp_path)
    assert [float(x) for x in run({"x": np.array(12.0)})] == [1, 0.75, 4]
    assert [float(x) for x in run({"x": np.array(640.0)})] == [0, 10, 6]


def test_casadi_computes_what_numpy_does(tmp_path):
    def looped_twice(**inputs):
        return everything(**inputs, count=np.array(2.0))

    inputs = {name: np.random.default_rng(1).normal(0, 2, SHAPES[name]) for name in ("x", "y", "wide")}
    run = casadi_code(trace(looped_twice, {name: x.shape for name, x in inputs.items()}), tmp_path)
    for found, (name, expected) in zip(run(inputs), looped_twice(**inputs).items(), strict=True):
        assert_allclose(found, expected, rtol=1e-11, atol=1e-12, err_msg=name)


def test_traced_jacobians_are_the_finite_differences():
    def function(x, y):
        small = everything(x, y, np.ones(SHAPES["wide"]) + 1, np.array(0.0))
        return np.concatenate([small[name].reshape(-1) for name in small if name[:5] in ("small", "produ")])

    def jacobians(x, y):
        return dict(zip("ab", codegen.with_jacobians(function, x, y)[1], strict=True))

    x, y = np.random.default_rng(2).normal(0, 1, (2, 3))
    by_x, by_y = torch_code(trace(jacobians, {"x": (3,), "y": (3,)}), None)({"x": x, "y": y})
    for k, step in enumerate(1e-6 * np.eye(3)):
        assert_allclose(by_x[:, k], (function(x + step, y) - function(x - step, y)) / 2e-6, atol=1e-6)
        assert_allclose(by_y[:, k], (function(x, y + step) - function(x, y - step)) / 2e-6, atol=1e-6)


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_every_back_end_computes_what_numpy_does(tmp_path, back_end):
    run, random = back_end(trace(everything, SHAPES), tmp_path), np.random.default_rng(1)
    for count in (3.0, 0.0, -2.0, 1.0):
        inputs = {name: random.normal(0, 2, shape) for name, shape in SHAPES.items()} | {
            "count": np.array(count)
        }
        for found, (name, expected) in zip(run(inputs), everything(**inputs).items(), strict=True):
            assert_allclose(found, expected, rtol=1e-11, atol=1e-12, err_msg=name)


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (np.arcsinh, "np.arcsinh"),
        (np.cumsum, "np.cumsum"),
        (math.exp, "math"),
        (lambda x: x if x > 0 else -x, "`if`"),
    ],
)
def test_an_operation_that_cannot_be_traced_is_named(function, named):
    with pytest.raises(tf.InputError) as caught:
        trace(lambda x: {"y": function(x)}, {"x": ()})
    assert caught.value.code == "untraceable"
    assert named in caught.value.cause


def test_printed_formulas_keep_the_order_of_operations():
    a, b = symbol("a"), symbol("b")
    assert to_text((a - (b - 1)) / (a * b)) == "(a − (b − 1))/(a·b)"
    assert to_text(-(a + b)) == "(−(a + b))"
    assert to_text((a + b) ** 1.5 * np.square(np.abs(b))) == "(a + b)^1.5·|b|²"
    assert to_text((-2.0) ** a - (a > b), codegen.PYTHON, alone=True) == "(-2.0) ** a - (1.0 * (a > b))"
    assert to_text(2e-7 * np.square(a + b), codegen.LATEX) == r"2{\times}10^{-7} \cdot {(a + b)}^2"
