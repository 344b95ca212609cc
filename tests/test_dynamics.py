"""The model's dynamics in Python, against Pinocchio, and logs as programs hold them."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pinocchio as pin
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import torquefit as tf
from tests.arms import random_urdf
from tests.errors import raises
from tests.made_models import made_model
from torquefit.model import Channels, terms

KINDS = ("revolute", "prismatic", "continuous")
SHARED = {"matrix": [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0.7, 1]]}


def states(seed, count=20):
    return np.random.default_rng(seed).normal(size=(3, count, 4))


@pytest.mark.parametrize("seed", range(6))
def test_the_rigid_body_is_pinocchios(job, load_urdf, seed):
    robot = load_urdf(text := random_urdf(seed, 4, KINDS, branching=True))
    model, theirs, (q, dq, ddq) = made_model(job, robot, seed=seed), pin.buildModelFromXML(text), states(seed)
    ours = model.to_pinocchio()
    assert tuple(theirs.names)[1:] == tuple(ours.names)[1:] == model.joints
    theirs.armature = ours.armature
    data, own, regressors = theirs.createData(), ours.createData(), robot.regressor(q, dq, ddq)
    for k, (matrix, weight) in enumerate(zip(model.mass_matrix(q), model.gravity_torque(q), strict=True)):
        pose = pin.integrate(theirs, pin.neutral(theirs), q[k])
        assert_allclose(matrix, pin.crba(theirs, data, pose), atol=1e-9)
        assert_allclose(matrix, pin.crba(ours, own, q[k]), atol=1e-9)
        assert_allclose(weight, pin.computeGeneralizedGravity(theirs, data, pose), atol=1e-9)
        assert_allclose(
            regressors[k], pin.computeJointTorqueRegressor(theirs, data, pose, dq[k], ddq[k]), atol=1e-9
        )
        assert_allclose(
            pin.aba(ours, own, q[k], dq[k], ddq[k]), pin.aba(theirs, data, pose, dq[k], ddq[k]), atol=1e-9
        )
    pin.framesForwardKinematics(ours, own, q[-1]), pin.framesForwardKinematics(theirs, data, pose)
    assert own.oMf[ours.getFrameId("l4")].isApprox(data.oMf[theirs.getFrameId("l4")])
    assert model.mass_matrix(q[0]).shape == (4, 4)
    assert robot.regressor(q.reshape(2, 10, 4), 0, 0).shape == (2, 10, 4, 40)


def test_the_mass_matrix_is_the_slope_of_the_torque_with_a_shared_motor(job, load_urdf):
    fitted = made_model(job, load_urdf(random_urdf(1, 4, KINDS), transmission=SHARED))._fitted
    rotors = np.array([[isinstance(term, terms.RotorInertia)] for term in fitted.dynamics.drive.terms])
    dynamics = replace(fitted.dynamics, coefficients=fitted.dynamics.coefficients * rotors)
    model, (q, dq, ddq) = tf.Model(replace(fitted, variants={"model": dynamics})), states(0)
    slopes = [model.torque(q, dq, ddq + x) - model.torque(q, dq, ddq) for x in np.eye(4)]
    assert_allclose(model.mass_matrix(q), np.stack(slopes, axis=2), atol=1e-9)
    assert_allclose(model.gravity_torque(q), model.torque(q, 0, 0), atol=1e-9)
    with raises("bad-shape"):
        model.mass_matrix(q[:, :3])


@pytest.mark.parametrize("seed", range(4))
def test_acceleration_is_the_inverse_of_torque(job, load_urdf, seed):
    setup = {"transmission": SHARED} if seed % 2 else {}
    robot = load_urdf(random_urdf(seed, 4, KINDS, branching=seed == 2), **setup)
    model, (q, dq, ddq) = made_model(job, robot, seed=seed, of_load=0.02), states(seed, 1001)
    dq, ddq = dq**3 * (np.arange(1001) % 5 > 0)[:, None], ddq**3
    parts = dict.fromkeys(("gravity", "friction", "offsets"), seed != 3)
    assert_allclose(model.acceleration(q, dq, model.torque(q, dq, ddq, **parts), **parts), ddq, atol=1e-9)


def test_acceleration_is_pinocchios_for_a_rigid_arm_of_many_joints(job, load_urdf):
    fitted = made_model(job, load_urdf(text := random_urdf(0, 12, KINDS[:2], branching=True)))._fitted
    rigid = replace(fitted.dynamics, coefficients=0 * fitted.dynamics.coefficients)
    model, theirs = tf.Model(replace(fitted, variants={"model": rigid})), pin.buildModelFromXML(text)
    q, dq, torque = np.random.default_rng(0).normal(size=(3, 2, 3, 12))
    found = model.acceleration(q, dq, torque)
    for k in np.ndindex(2, 3):
        assert_allclose(found[k], pin.aba(theirs, theirs.createData(), q[k], dq[k], torque[k]), atol=1e-9)


def test_acceleration_of_one_state_of_none_and_of_a_gap(job):
    model, q = job.model, np.array([[0.1, 0.2, 0.3], [np.nan, 0.0, 0.0]])
    assert_allclose(model.acceleration(q[0], 0, model.torque(q[0], 0, 0)), np.zeros(3), atol=1e-9)
    assert model.acceleration(q[:0], 0, 0).shape == (0, 3)
    assert np.isnan(model.acceleration(q, 0, 0)).all(axis=1).tolist() == [False, True]
    with raises("bad-shape"):
        model.acceleration(q, 0, [1.0, 2.0])


def test_a_model_whose_torque_falls_as_it_speeds_up_has_no_acceleration(job):
    fitted = made_model(job, of_load=0.02)._fitted
    signs = [[-100 if term.label == "hysteresis" else 1] for term in fitted.dynamics.drive.terms]
    dynamics = replace(fitted.dynamics, coefficients=fitted.dynamics.coefficients * signs)
    with raises("not-invertible", kind=tf.DataError):
        tf.Model(replace(fitted, variants={"model": dynamics})).acceleration(np.zeros(3), 1, 0)


def test_no_term_that_a_fit_tries_can_take_inertia_away():
    q, dq, ddq, load = np.random.default_rng(0).normal(size=(4, 2000, 3)) ** 3

    def column(term, ddq):
        return term.column(Channels(q, dq, ddq, load, np.zeros(3), None, None))

    for term in terms.candidates(5.0):
        rise = column(term, ddq + 0.01) - column(term, ddq)
        assert not rise.any() or (term.nonnegative and rise.min() > -1e-12), term.label


def test_the_table_of_parameters_has_the_models_values(job):
    model = job.model
    table = model.parameters
    assert table.columns == ["joint", "name", "unit", "value", "low", "high", "label"]
    assert_allclose(table.filter(name="viscous")["value"], model.to_pinocchio().damping)
    assert_allclose(table.filter(name="mass")["value"], [x.mass for x in model.to_pinocchio().inertias[1:]])


def test_residuals_are_in_the_models_order_and_nan_where_no_torque_was_logged(job):
    (log,) = tf.read(job.test)
    expected = log.torque - job.model.predict(log)
    backward = tf.Episode(
        log.joints[::-1], log.time, *(x[:, ::-1] for x in (log.position, log.velocity, log.torque))
    )
    assert_allclose(job.model.residuals(backward), expected, atol=1e-9)
    partial = job.model.residuals(pl.read_csv(job.test).drop("j1_torque"))
    assert_allclose(partial, expected * [1, np.nan, 1], atol=1e-9)


def dated(path):
    frame = pd.read_csv(path)
    return frame.set_index(pd.to_datetime(frame.pop("time"), unit="s", utc=True).rename(None))


def by_signal(path):
    (log,) = tf.read(path)
    signals = {"q": log.position, "dq": log.velocity, "tau": log.torque}
    return {"t": log.time.tolist(), "joint_names": list(log.joints[::-1]), "rate": 100} | {
        k: x[:, ::-1] for k, x in signals.items()
    }


@pytest.mark.parametrize(
    "held",
    [
        str,
        pl.read_csv,
        pd.read_csv,
        dated,
        by_signal,
        lambda path: pd.read_csv(path, index_col="time").assign(note="x"),
    ],
)
def test_a_log_may_be_a_path_a_frame_or_a_dictionary(job, held):
    expected = job.model.residuals(tf.read(job.test))
    assert_allclose(job.model.residuals(held(job.test)), expected, atol=1e-5)


def test_frames_are_fitted_as_their_files_are_and_faults_are_named(job):
    robot, frames = tf.Robot.load(job.urdf), [pl.read_csv(path) for path in job.logs]
    model = tf.fit(robot, frames, test=pd.read_csv(job.test))
    assert_allclose(model.parameters["value"], job.model.parameters["value"], atol=1e-6)
    with raises("bad-shape"):
        tf.read(by_signal(job.test) | {"q": np.zeros((3, 50))})
    with raises("unknown-joint"):
        tf.fit(robot, frames[0].rename(lambda name: name.replace("j2", "wrist")))
    with raises("bad-argument"):
        tf.fit(robot, np.zeros((50, 3)))


@pytest.mark.parametrize("description", ["robot.urdf", "robot.xml"])
def test_a_pickled_episode_needs_no_file(job, tmp_path, description):
    (path := tmp_path / "log.csv").write_bytes(job.test.read_bytes())
    (episode,) = tf.read(path, robot=tf.Robot.load(job.out / description))
    content, expected = pickle.dumps(episode), job.model.residuals(episode)
    path.unlink()
    assert_array_equal(job.model.residuals(pickle.loads(content)), expected)


def test_a_notebook_shows_names_as_text(job, load_urdf):
    model = made_model(job, load_urdf(job.text.replace('"j1"', '"&lt;b&gt;"')))
    assert "&lt;b&gt;" in model._repr_html_()
    assert "<b>" not in model._repr_html_()
