"""The control tick: one answer by every route, and no bad input that outlasts its own tick."""

import copy
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pinocchio as pin
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import torquefit as tf
from tests.arms import multisine, random_urdf, rms, rnea
from tests.errors import raises
from tests.made_models import made_model, random_network
from tests.networks import with_network
from tests.routes import ROUTES, along
from torquefit.base.setup import load_setup
from torquefit.identify import identify
from torquefit.logs import recordings
from torquefit.model import newton_euler, terms
from torquefit.prepare import prepare
from torquefit.robot import Arm, read_urdf

KINDS = ("continuous", "revolute", "prismatic")


@pytest.mark.parametrize("seed", range(6))
def test_the_traceable_rigid_body_is_pinocchios(load_urdf, seed):
    text = random_urdf(seed, 1 + seed, KINDS, branching=True)
    arm, states = load_urdf(text)._arm, np.random.default_rng(seed).normal(size=(3, 1, 1 + seed))
    wanted = rnea(pin.buildModelFromXML(text), *states)
    assert_allclose(newton_euler(arm.tree, arm.written, *states), wanted, atol=1e-9)


@pytest.mark.parametrize(
    ("seed", "network", "coupled"),
    [(0, None, False), (1, None, True), (2, "gru", False), (3, "transformer", True)],
)
def test_every_route_gives_the_batchs_torques_through_wraps_and_uneven_steps(
    job, load_urdf, tmp_path, seed, network, coupled
):
    random, count = np.random.default_rng(seed), 3 + seed % 3
    # A ratio that is no whole number turns a joint's wrap into something else at the motor.
    gears = {"transmission": {"matrix": (np.eye(count) + 0.37 * np.eye(count, k=-1)).tolist()}}
    text = random_urdf(seed, count, KINDS[: 3 - coupled], branching=True)
    robot = load_urdf(text, **(gears if coupled else {}))
    model, turning = made_model(job, robot, network, seed), ~robot._arm.tree.slides
    dt = random.choice([0.0, 0.001, 0.004, 0.013, 0.06], 400)
    time = np.cumsum(dt)
    q, dq, ddq = multisine(time, count, seed)
    drift = turning * random.choice([-2.5, 2.5], count)
    q, dq, dt[250] = q - q[0] + drift * time[:, None], dq + drift, 2.0
    wrapped = np.where(turning, (q + np.pi) % (2 * np.pi) - np.pi, q)
    assert (np.abs(np.diff(wrapped, axis=0)) > 5).sum() >= 2
    expected = model._fitted.dynamics.torque((q, dq, ddq), elapsed=dt)
    assert_allclose(
        model._fitted.dynamics.torque((wrapped, dq, ddq), elapsed=dt), expected, rtol=0, atol=1e-6
    )
    for name, route in ROUTES.items():
        found = along(route(model, tmp_path), wrapped, dq, ddq, dt)
        assert_allclose(found, expected, rtol=0, atol=1e-5 if network and name == "c" else 1e-6, err_msg=name)


@pytest.mark.parametrize("network", [None, "gru"])
@pytest.mark.parametrize("name", ROUTES)
def test_a_bad_tick_is_refused_and_leaves_the_memory(job, tmp_path, name, network):
    model = made_model(job, network=network)
    motion = (*multisine(np.arange(80) / 50, 3, seed=1), np.full(80, 0.02))
    expected = model._fitted.dynamics.torque(motion[:3], elapsed=motion[3])
    route, random = ROUTES[name](model, tmp_path), np.random.default_rng(0)
    for k, row in enumerate(zip(*motion, strict=True)):
        states, dt = np.array(row[:3]), row[3]
        if k % 4:
            states[k % 4 - 1, random.integers(3)] = random.choice([np.nan, np.inf, 3.4e38, -1e6, -1e300])
        else:
            dt = random.choice([np.nan, -0.01, -np.inf])
        assert route.step(*states, dt) is None
        assert_allclose(route.step(*row), expected[k], rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", ROUTES)
def test_a_torque_that_is_not_finite_is_never_given(job, tmp_path, name):
    network = random_network("mlp", 3)
    broken = replace(network, arrays=network.arrays | {"gain": np.array([1, np.nan, 1])})
    route = ROUTES[name](with_network(made_model(job), broken), tmp_path)
    assert route.step(*np.ones((3, 3)), 0.01) is None


def test_a_stream_names_what_it_refuses(job):
    stream, state = made_model(job).stream(0.01), np.ones(3)
    with pytest.raises(tf.InputError, match=r"dq of j1 is 3\.4e\+38") as caught:
        stream.step(state, [0, 3.4e38, 0], state)
    assert caught.value.code == "not-finite"
    for wrong in (
        (state, [1.0], state),
        (state[None], state, state),
        (1.0, 1.0, 1.0),
        (state, state, state[:2]),
    ):
        with raises("bad-shape"):
            stream.step(*wrong)


def test_a_stream_asks_for_the_period_if_the_torque_depends_on_it(job):
    model, motion = made_model(job), multisine(np.arange(50) / 1000, 3, seed=1)
    dynamics = model._fitted.dynamics
    timed_terms = "lag", "drag lag", "inertia lag", "reversal time", "speed memory", "creep"
    lagless = dynamics.coefficients * [[not x.label.startswith(timed_terms)] for x in dynamics.drive.terms]
    timeless = tf.Model(replace(model._fitted, variants={"model": replace(dynamics, coefficients=lagless)}))
    assert_array_equal(along(timeless.stream(), *motion), along(timeless.stream(0.001), *motion))
    for timed in model, with_network(timeless, random_network("mlp", 3)):
        with raises("missing-period"):
            along(timed.stream(), *motion)
        assert_array_equal(along(timed.stream(), *motion, [0.001] * 50), along(timed.stream(0.001), *motion))


def test_streams_and_their_copies_keep_their_own_memory(job):
    model, motion = made_model(job), np.array(multisine(np.arange(60) / 100, 3, seed=1))
    first, other = model.stream(0.01), model.stream(0.01)
    expected = along(first, *motion)
    along(other, *motion[:, :30])
    twin = copy.deepcopy(other)
    for stream in other, twin:
        assert_array_equal(along(stream, *motion[:, 30:]), expected[30:])
    first.reset()
    assert_array_equal(along(first, *motion), expected)


NEW_TERM = '''

@register
class Seal(_Friction, frozen=True, tag="seal"):
    """A seal whose drag grows with the angle."""

    reach = 10.0

    def column(self, channels: Channels) -> Floats:
        shape = np.where(channels.position > 0, np.abs(channels.position) ** 1.5, 0.0)
        return np.arctan(channels.velocity / 0.3) * np.log1p(4 * shape)
'''


def test_a_new_term_is_defined_in_one_place(tmp_path):
    """The package is copied, the term is appended to one file, and `tests.new_term` uses the copy."""
    package = Path(tf.__file__).parent
    shutil.copytree(package, tmp_path / "torquefit")
    with (tmp_path / "torquefit" / Path(terms.__file__).relative_to(package).with_name("_library.py")).open(
        "a"
    ) as file:
        file.write(NEW_TERM)
    paths = os.pathsep.join(map(str, (tmp_path, Path(__file__).parents[1])))
    command = [sys.executable, "-m", "tests.new_term"]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_a_fit_and_its_tick_keep_coordinates_bodies_and_motors_apart(tmp_path):
    """Four bodies, three coordinates and coupled motors, against Pinocchio's own mimic joint."""
    mimic = '<mimic joint="j1" multiplier="-0.7" offset="0.2"/>'
    text = random_urdf(3, 4).replace('"j2" type="revolute">', f'"j2" type="revolute">{mimic}')
    setup = load_setup({"transmission": {"matrix": [[1, 0, 0], [0, 1, 0], [0, 0.5, 1]]}})
    arm, truth = Arm(read_urdf(text.encode(), "arm"), setup, "", ["j2"]), pin.buildModelFromXML(text, True)
    for k in range(1, truth.njoints):
        truth.inertias[k] = pin.Inertia.FromDynamicParameters(1.3 * truth.inertias[k].toDynamicParameters())

    def recorded(seed):
        q, dq, ddq = multisine(np.arange(2000) / 100, 3, seed)
        return q, dq, ddq, rnea(truth, q, dq, ddq) + 0.8 * (dq @ arm.coupling.T) @ arm.coupling

    q, dq, _, torque = recorded(1)
    noisy = torque + np.random.default_rng(0).normal(0, 0.02, q.shape)
    episode = tf.Episode(arm.names, np.arange(2000) / 100, q, velocity=dq, torque=noisy)
    fitted, _ = identify(arm, prepare(recordings(episode), arm, "every torque").logs, seed=0)
    assert (fitted.dynamics.links.shape, fitted.dynamics.coefficients.shape[1]) == ((4, 10), 3)
    *states, expected = recorded(2)
    for name, route in ROUTES.items():
        found = along(route(tf.Model(fitted), tmp_path), *states, [0.01] * 2000)
        assert rms(found - expected).max() < 0.03, name
