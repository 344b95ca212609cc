import os
import subprocess
import sys

import numpy as np
import pinocchio as pin
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import fftconvolve

import torquefit as tf
from tests.arms import random_urdf, rnea
from torquefit.base.setup import Setup
from torquefit.kernels import filter_and_decimate
from torquefit.model import inertia_matrix
from torquefit.robot import Arm, read_urdf

trees = st.tuples(st.integers(0, 10**6), st.integers(1, 12))


def random_tree(seed, joints):
    text = random_urdf(seed, joints, ("revolute", "continuous", "prismatic"), branching=True)
    oracle, gravity = pin.buildModelFromXML(text), np.random.default_rng(seed).normal(0, 6, 3)
    oracle.gravity.linear = gravity
    return Arm(read_urdf(text.encode(), "tree"), Setup(gravity=tuple(gravity)), "setup"), oracle


@given(trees, st.sampled_from([1, 63, 64, 65, 150]))
def test_torque_matches_pinocchio_on_random_trees(tree, samples):
    arm, oracle = random_tree(*tree)
    states = np.random.default_rng(tree[0]).normal(0, 3, (3, samples, tree[1]))
    assert arm.names == tuple(oracle.names)[1:]
    assert_allclose(tf.Robot(arm).torque(*states), rnea(oracle, *states), rtol=0, atol=1e-9)


@given(trees)
def test_regressor_matches_pinocchio_on_random_trees(tree):
    arm, oracle = random_tree(*tree)
    q, dq, ddq = np.random.default_rng(tree[0]).normal(0, 3, (3, 70, tree[1]))
    dense = np.zeros((tree[1], 10 * tree[1], 70))
    dense[np.repeat(arm.tree.carries, 10, axis=1)] = arm.tree.regressor(q, dq, ddq)
    for k in (0, 63, 69):
        pose = pin.integrate(oracle, pin.neutral(oracle), q[k])
        expected = pin.computeJointTorqueRegressor(oracle, oracle.createData(), pose, dq[k], ddq[k])
        assert_allclose(dense[..., k], expected.reshape(tree[1], -1), rtol=0, atol=1e-9)


@given(trees)
def test_mass_matrix_matches_pinocchio_on_random_trees(tree):
    arm, oracle = random_tree(*tree)
    q = np.random.default_rng(tree[0]).normal(0, 3, (70, tree[1]))
    matrices = arm.tree.mass_matrix(arm.written, q)
    for k in (0, 63, 69):
        upper = np.triu(
            pin.crba(oracle, oracle.createData(), pin.integrate(oracle, pin.neutral(oracle), q[k]))
        )
        assert_allclose(matrices[k], upper + np.triu(upper, 1).T, rtol=0, atol=1e-9)


@given(st.integers(0, 10**6), st.integers(3, 7))
def test_joints_that_follow_others_match_pinocchios_mimics(seed, joints):
    random = np.random.default_rng(seed)
    text, followers = random_urdf(seed, joints, ("revolute",)), [f"j{k}" for k in range(2, joints, 2)]
    for name in followers:
        ratio, offset = random.uniform(-2, 2, 2)
        mimic = f'<mimic joint="j{random.integers(2)}" multiplier="{ratio}" offset="{offset}"/>'
        text = text.replace(f'"{name}" type="revolute">', f'"{name}" type="revolute">{mimic}')
    arm, oracle = Arm(read_urdf(text.encode(), ""), Setup(), "", followers), pin.buildModelFromXML(text, True)
    q, dq, ddq = random.normal(size=(3, 5, oracle.nv))
    data, tree, expected = oracle.createData(), arm.tree, rnea(oracle, q, dq, ddq)
    assert (len(arm.tree_joints), len(arm.names)) == (joints, joints - len(followers))
    assert_allclose(tf.Robot(arm).torque(q, dq, ddq), expected, atol=1e-9)
    dense = np.zeros((oracle.nv, 10 * joints, 5))
    dense[np.repeat(tree.carries, 10, axis=1)] = tree.regressor(q, dq, ddq)
    assert_allclose((arm.written.ravel() @ dense).T, expected, atol=1e-9)
    inertial = expected - rnea(oracle, q, dq, 0 * ddq)
    assert_allclose((tree.mass_matrix(arm.written, q) @ ddq[..., None])[..., 0], inertial, atol=1e-9)
    assert_allclose(inertia_matrix(tree, arm.written, q[:1]) @ ddq[0], inertial[0], atol=1e-9)
    pin.forwardKinematics(oracle, data, q[0], dq[0])
    assert_allclose(tree.poses(q)[-2, 0], data.oMi[joints].homogeneous, atol=1e-9)
    twist = dq[0] @ tree.jacobians(q)[0, np.nonzero(tree.carries)[1] == joints - 1]
    assert_allclose(twist, pin.getVelocity(oracle, data, joints, pin.LOCAL_WORLD_ALIGNED).vector, atol=1e-9)


def test_a_joint_that_has_turned_for_a_day_keeps_its_accuracy(load_urdf):
    text = random_urdf(0)
    states = np.random.default_rng(0).normal(size=(3, 100, 3)) * [[[1e5]], [[1]], [[1]]]
    assert_allclose(load_urdf(text).torque(*states), rnea(pin.buildModelFromXML(text), *states), atol=1e-9)


def test_a_threaded_batch_matches_pinocchio(load_urdf):
    text = random_urdf(1)
    states = np.random.default_rng(1).normal(size=(3, 20_001, 3))
    assert_allclose(load_urdf(text).torque(*states), rnea(pin.buildModelFromXML(text), *states), atol=1e-9)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_state_that_is_not_finite_spoils_only_its_own_row(load_urdf, value):
    q = np.zeros((70, 3))
    q[3, 1] = value
    assert np.flatnonzero(np.isnan(load_urdf(random_urdf(0)).torque(q, 0, 0)).any(axis=1)).tolist() == [3]


@given(st.integers(1, 200), st.integers(1, 40), st.integers(1, 9))
def test_decimating_filter_matches_scipy(samples, taps, stride):
    random = np.random.default_rng(samples)
    signal, weights = random.normal(size=(2, samples)), random.normal(size=taps)
    expected = fftconvolve(signal, weights[None, ::-1])[:, taps - 1 : samples : stride]
    assert_allclose(filter_and_decimate(signal, weights, stride), expected, atol=1e-10)


def test_the_first_compile_gives_a_notice_and_is_cached(tmp_path):
    code = "import numpy as n, torquefit.kernels as k; k.relax(n.ones((1, 1)), n.ones((1, 1)), n.ones(1))"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.run(
            [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True
        )
        for _ in range(2)
    )
    assert "Compiling" in first.stderr
    assert second.stderr == ""
