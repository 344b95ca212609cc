"""The model in CasADi, JAX and PyTorch: values against its own, gradients against finite differences."""

import subprocess
import sys

import casadi
import jax
import numpy as np
import pinocchio as pin
import pytest
import torch
from numpy.testing import assert_allclose

import torquefit as tf
from tests.arms import multisine, random_urdf, rnea
from tests.errors import raises
from tests.made_models import made_model

jax.config.update("jax_enable_x64", True)
LIBRARIES = ("casadi", "jax", "torch")
KINDS = ("revolute", "prismatic", "continuous")
SHARED = {"matrix": [[1, 0, 0], [0, 1, 0], [0, 0.7, 1]]}


def numbers(x):
    return np.asarray(x).ravel()


def jacobian(library, function):
    """Of a function of three vectors, by all three side by side."""
    if library == "jax":
        compiled = jax.jit(
            jax.jacrev(function, range(3)), compiler_options={"xla_backend_optimization_level": 0}
        )
        return lambda *x: np.hstack(compiled(*x))
    if library == "torch":
        return lambda *x: np.hstack(torch.autograd.functional.jacobian(function, tuple(map(torch.tensor, x))))
    symbols = [casadi.MX.sym("x", 3) for _ in range(3)]
    slopes = casadi.Function(
        "slopes", symbols, [casadi.jacobian(function(*symbols), casadi.vertcat(*symbols))]
    )
    return lambda *x: slopes(*x).full()


def differences(function, *values):
    steps, at = 1e-6 * np.eye(np.size(values)).reshape(-1, *np.shape(values)), np.array(values)
    return np.column_stack([numbers(function(*at + x) - function(*at - x)) / 2e-6 for x in steps])


@pytest.mark.parametrize(("library", "seed"), [*((x, 1) for x in LIBRARIES), ("casadi", 0), ("torch", 0)])
def test_values_are_the_models_and_gradients_the_finite_differences(job, load_urdf, library, seed):
    robot = load_urdf(random_urdf(seed, 3, KINDS), **({"transmission": SHARED} if seed else {}))
    model, parts = made_model(job, robot, seed=seed, of_load=0.02), {"gravity": not seed}
    theirs = getattr(model, f"to_{library}")(**parts)
    q, dq, ddq = np.random.default_rng(seed).normal(size=(3, 3))
    dq[0] = 0.004  # where friction is steepest
    torque = model.torque(q, dq, ddq, **parts)
    for name, given, wanted in ("torque", ddq, torque), ("acceleration", torque, ddq):
        function, own = getattr(theirs, name), getattr(model, name)
        assert_allclose(numbers(function(q, dq, given)), wanted, rtol=0, atol=1e-9)
        expected = differences(lambda *x, own=own: own(*x, **parts), q, dq, given)
        slopes = jacobian(library, function)
        assert_allclose(slopes(q, dq, given), expected, rtol=1e-5, atol=1e-5)
        assert np.isfinite(slopes(q, 0 * dq, 0 * given)).all()


@pytest.mark.parametrize("library", LIBRARIES)
def test_memory_as_an_explicit_state_gives_a_streams_torques_and_has_gradients(job, library):
    model = made_model(job)
    theirs, stream = getattr(model, f"to_{library}")(), model.stream(0.01)
    state = np.zeros(theirs.state_size)
    *motion, (q, dq, ddq) = zip(*multisine(np.arange(30) / 100, 3, 0), strict=True)
    for row in motion:
        torque, state = map(numbers, theirs.step(state, *row, 0.01))
        assert_allclose(torque, stream.step(*row), rtol=0, atol=1e-9)

    def step(*row):
        return theirs.step(state, *row, 0.01)[0]

    slopes = jacobian(library, step)
    assert_allclose(slopes(q, dq, ddq), differences(step, q, dq, ddq), rtol=1e-4, atol=1e-4)
    assert np.isfinite(slopes(motion[-1][0], 0 * dq, 0 * ddq)).all()
    assert np.isnan(numbers(step(q, dq, np.inf + ddq))).all()


def test_an_optimiser_gets_the_accelerations_second_derivatives(job):
    function, x = made_model(job, of_load=0.02).to_casadi().acceleration, casadi.SX.sym("x", 9)
    hessian, gradient = casadi.hessian(casadi.sumsqr(function(*casadi.vertsplit(x, 3))), x)
    hessian, gradient = (casadi.Function("f", [x], [y]) for y in (hessian, gradient))
    at = np.random.default_rng(0).normal(size=9)
    assert_allclose(hessian(at), differences(gradient, at), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("library", ["jax", "torch"])
def test_leading_axes_broadcast_in_either_precision(job, library):
    theirs, (q, dq, ddq) = (
        getattr(job.model, f"to_{library}")(),
        np.random.default_rng(0).normal(size=(3, 2, 4, 3)),
    )
    torque = job.model.torque(q, dq[0], ddq)
    assert_allclose(theirs.torque(q, 0, ddq[0]), job.model.torque(q, 0, ddq[0]), atol=1e-9)
    with jax.enable_x64(False):
        given = torch.tensor(q, dtype=torch.float32) if library == "torch" else q
        found = np.asarray(theirs.acceleration(given, dq[0], torque))
    assert found.dtype == np.float32
    assert_allclose(found, ddq, atol=5e-3)
    with raises("bad-shape"):
        theirs.torque(q, dq[..., :2], ddq)


def test_the_baseline_is_the_urdfs_own(job):
    states = np.random.default_rng(0).normal(size=(3, 5, 3))
    found = job.model.to_torch(urdf=True, friction=False).torque(*states)
    assert_allclose(found, rnea(pin.buildModelFromXML(job.text), *states), atol=1e-9)


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_network_is_refused_by_name(job, library):
    with pytest.raises(tf.InputError, match="gru") as caught:
        getattr(made_model(job, network="gru"), f"to_{library}")()
    assert caught.value.code == "unsupported"


@pytest.mark.parametrize("function", ["torque", "acceleration"])
def test_the_casadi_file_loads_without_torquefit(job, run, tmp_path, function):
    run(
        "export",
        job.out / "model.tfit",
        "--to",
        "casadi",
        "--function",
        function,
        "-o",
        tmp_path / "arm.casadi",
    )
    program = """
import sys, casadi
print(*casadi.Function.load("arm.casadi")([1, 2, 3], [0.1, 0.2, 0.3], [3, 2, 1]).full().ravel())
assert "torquefit" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, check=True)
    expected = getattr(job.model, function)([1, 2, 3], [0.1, 0.2, 0.3], [3, 2, 1])
    assert_allclose(list(map(float, done.stdout.split())), expected, rtol=0, atol=1e-9)
