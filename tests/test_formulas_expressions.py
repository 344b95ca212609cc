"""Formulas as data: what is stored, what is refused, and what Operon and SymPy make of them."""

import json
import zipfile
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import torquefit as tf
from tests.errors import raises
from torquefit.model import spelled
from torquefit.model.terms import AnyTerm, Formula
from torquefit.model.terms.expressions import Call, Signal, evaluate, is_bounded, signals
from torquefit.residual.formulas._constants import extrapolates_safely
from torquefit.residual.formulas._search import smallest_within_noise
from torquefit.residual.formulas._symbolic import _expression, tidied

X, Y = Signal("q", 0, (-1.4, 1.4)), Signal("dq", 1, (0.1, 2.4))
GRID = dict(zip((X, Y), np.meshgrid(np.linspace(*X.limits, 41), np.linspace(*Y.limits, 41)), strict=True))
TREES = st.recursive(
    st.sampled_from([X, Y, X, Y, -2.0, 0.5, 1.25]),
    lambda part: (
        st.builds(Call, st.sampled_from(["add", "multiply", "divide"]), st.tuples(part, part))
        | st.builds(
            Call, st.sampled_from(["square", "cube", "abs", "sin", "cos", "tanh", "exp"]), st.tuples(part)
        )
    ),
    max_leaves=6,
).filter(signals)


def values(tree):
    with np.errstate(over="raise", divide="raise", invalid="raise"):
        return evaluate(tree, GRID.__getitem__).ravel()


@given(TREES)
def test_a_bounded_formula_is_finite_and_survives_its_file(tree):
    assume(is_bounded(tree))
    assert np.isfinite(values(tree)).all()
    term = Formula(0, tree, "name")
    assert msgspec.json.decode(msgspec.json.encode(term), type=AnyTerm) == term


@given(TREES)
def test_tidying_changes_only_the_scale_and_the_offset(tree):
    assume(is_bounded(tree) and 1e-3 < values(tree).std() < 1e6)
    assume((tidy := tidied(tree)) is not None and is_bounded(tidy))
    assert abs(np.corrcoef(values(tree), values(tidy))[0, 1]) == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize(
    ("tree", "tame"),
    [
        (Call("cube", (X,)), True),
        (X / (Y + 1.0), True),
        (Y / (X + 1.2), False),  # a pole just beyond the training range
        (Call("tanh", (Y / X,)), False),  # bounded, but 0/0 or a jump
        (Call("exp", (6.0 * X,)), False),
        (Call("square", (Call("square", (Call("square", (X,)),)),)), False),
    ],
)
def test_poles_and_blow_ups_are_rejected(tree, tame):
    random = np.random.default_rng(0)
    seen = {X: random.uniform(-1, 1, 5000), Y: random.uniform(0.4, 2, 5000)}
    assert extrapolates_safely(SimpleNamespace(samples=lambda x: evaluate(x, seen.__getitem__)), tree) == tame


def test_operons_trees_keep_their_values():
    from pyoperon.sklearn import SymbolicRegressor

    x, y = columns = np.random.default_rng(0).uniform(0.5, 2, (2, 50))
    symbols = "add,sub,mul,div,square,abs,tanh,exp,sin,constant,variable"
    search = SymbolicRegressor(symbols, population_size=60, generations=1, max_length=12, random_state=0)
    search.fit(columns.T, x / y - np.sin(x))
    used = set()
    for tree in (one.Genotype for one in search.individuals_):
        expression = _expression(tree, dict(zip(search.variables_, (X, Y), strict=True)))
        if np.abs(expected := search.evaluate_model(tree, columns.T)).max() < 100:
            used |= {node.Type.name for node in tree.Nodes}
            ours = evaluate(expression, {X: x, Y: y}.__getitem__)
            assert_allclose(ours + 0 * x, expected, rtol=1e-2, atol=1e-2)
    assert {"Sub", "Div"} <= used


def test_the_smallest_formula_within_noise_of_the_best_is_picked():
    sizes, errors = [1, 5, 9, 14], np.array([0.9, 0.52, 0.51, 0.5])
    assert [
        smallest_within_noise(sizes, errors, effective_samples) for effective_samples in (200, 2000, 1e6)
    ] == [1, 2, 3]


def test_formulas_are_spelled_with_the_brackets_that_they_need():
    tree = Call("cube", (X + -0.3,)) / (2.0 * Y) + -1.5 * Call("square", (Call("square", (X,)),))
    assert spelled(tree, ["a", "b"]) == "((q[a] − 0.3)³/(2·dq[b]) − 1.5·(q[a]²)²)"


def call(function, *arguments):
    return {"node": "call", "function": function, "arguments": arguments}


def nested(depth):
    return call("sin", nested(depth - 1)) if depth else msgspec.to_builtins(X)


@pytest.mark.parametrize(
    "expression",
    [
        "print(1)",
        1.0,
        call("eval", nested(0)),
        call("add", nested(0)),
        call("divide", 1.0, nested(0)),
        call("cube", {"node": "signal", "name": "q", "channel": 0}),
        nested(100),
        nested(0) | {"limits": [1, -1]},
        nested(0) | {"channel": -1},
        nested(0) | {"channel": 3},
    ],
)
def test_a_damaged_formula_is_refused(job, tmp_path, expression):
    with zipfile.ZipFile(job.out / "model.tfit") as old, zipfile.ZipFile(tmp_path / "bad.tfit", "w") as new:
        manifest = json.loads(old.read("manifest.json"))
        manifest["terms"][1] = {"kind": "formula", "channel": 0, "expression": expression, "name": ""}
        for name in old.namelist():
            new.writestr(name, json.dumps(manifest) if name == "manifest.json" else old.read(name))
    with raises("damaged-file", tmp_path / "bad.tfit"):
        tf.load(tmp_path / "bad.tfit").torque([0, 0, 0], 0, 0)
