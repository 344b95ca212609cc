"""The momentum observer, against known pushes."""

import json

import numpy as np
import pinocchio as pin
import polars as pl
import pytest
from numpy.testing import assert_allclose

import torquefit as tf
from tests.arms import multisine, random_urdf, write_log
from tests.made_models import made_model
from tests.shared import fit_case, ur10e_log
from torquefit.control import Tool
from torquefit.jobs import contacts_text
from torquefit.model import terms

PUSHES = [
    {"time": 3.0, "seconds": 0.6, "force": [30.0, 0.0, -20.0], "link": "tool"},
    {"time": 6.0, "seconds": 1.0, "force": [0.0, -40.0, 10.0], "link": "tool"},
]


def test_pushes_on_a_moving_arm_are_timed_and_measured(rig, run, tmp_path):
    record = rig.record(10, 5, push=PUSHES)
    signals = {"position": record.position, "velocity": record.velocity, "torque": record.torque}
    log = write_log(tmp_path / "log.csv", record.joints, record.time, **signals)
    rig.model.save(tmp_path / "model.tfit")
    words = "contacts", tmp_path / "model.tfit", log, "--tool", "tool"
    found = json.loads(run(*words, "--json", "-o", tmp_path / "out.csv").stdout)
    for event, push in zip(found["events"], PUSHES, strict=True):
        assert 0 < event["start"] - push["time"] < 0.08
        assert 0 < event["end"] - push["time"] - push["seconds"] < 0.15
        assert_allclose(event["force"], push["force"], atol=6)
    table = pl.read_csv(tmp_path / "out.csv").to_numpy()
    steady = (record.time > 6.3) & (record.time < 7)
    late = np.roll(record.pushed, 13, axis=0)  # by the observer's time constant, and a row
    assert_allclose(table[steady, 1:7].mean(axis=0), late[steady].mean(axis=0), atol=0.6)
    blunt = json.loads(run(*words, "--thresholds", "500", "--json").stdout)
    assert (blunt["events"], blunt["thresholds"]) == ([], [500] * 6)
    assert all(f"{event['start']:.2f}" in contacts_text(found) for event in found["events"])

    observer = tf.ContactObserver(rig.model, 0.004, tool="tool")
    ticks = [observer.step(*row) for row in zip(*signals.values(), strict=True)]
    assert_allclose([x.torque for x in ticks], table[:, 1:7], atol=0.2)
    assert_allclose(np.array([x.force for x in ticks])[steady], table[steady, 7:], atol=0.2)
    assert np.abs(table[:100, 9]).max() < 1  # The arm starts upright, where no joint feels a vertical force.
    assert np.count_nonzero(np.diff([x.touching for x in ticks])) == 4


def test_it_is_the_textbook_momentum_observer(job):
    model = made_model(job)
    dynamics, peer = model._fitted.dynamics, pin.buildModelFromXML(job.text)
    dynamics.coefficients[[not isinstance(term, terms.RotorInertia) for term in dynamics.drive.terms]] = 0
    rotors, data, step = np.diag(dynamics.coefficient(terms.RotorInertia)), peer.createData(), 0.001
    observer, gain = tf.ContactObserver(model, step), np.pi * model._fitted.smoothing.band
    integral, residual, largest = None, np.zeros(3), 0.0
    for tick, (q, dq, _) in enumerate(zip(*multisine(np.arange(0, 1.5, step), 3, 1), strict=True)):
        torque = 3 * np.sin([2, 3, 4] * np.array(tick * step))
        momentum = (pin.crba(peer, data, q) + rotors) @ dq
        drift = pin.computeCoriolisMatrix(peer, data, q, dq).T @ dq - pin.computeGeneralizedGravity(
            peer, data, q
        )
        integral = momentum if integral is None else integral + step * (torque + drift + residual)
        residual = gain * (momentum - integral)
        ours, largest = observer.step(q, dq, torque).torque, max(largest, *np.abs(residual))
        assert tick < 300 or np.abs(ours - residual).max() < 0.01 * largest


@pytest.mark.parametrize("seed", range(5))
def test_the_jacobian_matches_pinocchio_on_random_trees(load_urdf, seed):
    text = random_urdf(seed, 5, kinds=("revolute", "prismatic"), branching=True)
    peer, q = pin.buildModelFromXML(text), np.random.default_rng(seed).normal(size=5)
    expected = pin.computeFrameJacobian(
        peer, peer.createData(), q, peer.getFrameId("l5"), pin.LOCAL_WORLD_ALIGNED
    )
    assert_allclose(Tool(load_urdf(text)._arm, "l5").jacobian(q[None])[0][0].T, expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_a_payloads_traced_regressor_matches_pinocchio_on_random_trees(load_urdf, seed):
    text = random_urdf(seed, 5, kinds=("revolute", "prismatic"), branching=True)
    peer, state = pin.buildModelFromXML(text), np.random.default_rng(seed).normal(size=(3, 5))
    tool, body = Tool(load_urdf(text)._arm, "l5"), peer.getJointId("j4") - 1
    expected = pin.computeJointTorqueRegressor(peer, peer.createData(), *state)[:, 10 * body :][:, :10]
    assert_allclose(tool.traced_regressor(*state), expected, atol=1e-10)


def test_a_wild_row_and_a_gap_are_no_contact(job):
    time = np.arange(2000) / 100
    log = job.arm.log(6, time=time[(time < 8) | (time > 10)])
    log["torque"][300] += 50
    log["velocity"][500] += 0.5
    assert tf.contacts(job.model, tf.Episode(job.arm.joints, **log))["events"] == []
    observer, steps = tf.ContactObserver(job.model, 0.01), np.diff(log.pop("time"), prepend=-0.01)
    assert not any(observer.step(*row).touching for row in zip(*log.values(), steps, strict=True))


@pytest.mark.parametrize("scale", [0.8, 1.0, 1.2])
def test_the_real_ur10e_has_its_four_pushes_and_no_false_alarm(real_arms, ur10e_model, scale):
    events = tf.contacts(ur10e_model, ur10e_log("01_22-push_pose_1"), scale=scale)["events"]
    assert [event["start"] for event in events] == pytest.approx([2, 5, 9, 12], abs=0.6)
    for episode in tf.read(real_arms / "cases" / "ur10e_six_runs" / "test"):
        assert tf.contacts(ur10e_model, episode, scale=scale)["events"] == []


@pytest.fixture(scope="module")
def ur10e_model(real_arms):
    return fit_case("ur10e_six_runs", None)


def test_a_log_that_starts_with_the_arm_speeding_up_has_no_contact(job):
    for seed in (4, 5, 6):
        assert tf.contacts(job.model, job.arm.episode(seed))["events"] == []
