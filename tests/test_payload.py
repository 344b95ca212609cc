"""Payloads and calibration, on arms whose load is known."""

import json
import tomllib

import numpy as np
import pytest
from numpy.testing import assert_allclose

import torquefit as tf
from tests.arms import loaded, write_log
from tests.errors import raises
from tests.shared import UR10E_LOAD, ur10e_log


def test_mass_centre_and_inertia_are_found_despite_friction_drift(job, run, tmp_path):
    arm = loaded(job.arm, coulomb=1.5 * job.arm.coulomb, viscous=0.6 * job.arm.viscous)
    words = "payload", job.out / "model.tfit", write_log(tmp_path / "log.csv", arm.joints, **arm.log(7))
    found = json.loads(run(*words, "--json").stdout)
    assert found["mass"] == pytest.approx(1.5, rel=0.005)
    assert_allclose(found["centre"], [0.05, -0.02, 0.1], atol=0.002)
    assert_allclose(found["inertia"], [0.003, 0, 0, 0.003, 0, 0.003], atol=0.004)
    tensor = np.array(found["inertia"])[[[0, 1, 2], [1, 3, 4], [2, 4, 5]]]
    assert np.linalg.eigvalsh(np.trace(tensor) / 2 * np.eye(3) - tensor)[0] > 0
    assert "mass" in run(*words).stdout.splitlines()[1]


def test_the_intervals_cover_the_truth_under_coloured_noise(job):
    hits = []
    for seed in range(10, 30):
        found = tf.payload(job.model, loaded(job.arm).episode(seed, seconds=12, noise=0.2, memory=0.2))
        ends = [found["mass_interval"], *found["centre_interval"]]
        hits += [low <= x <= high for x, (low, high) in zip([1.5, 0.05, -0.02, 0.1], ends, strict=True)]
        assert np.ptp(found["mass_interval"]) < 0.5
    assert np.mean(hits) >= 0.9


def test_no_payload_weighs_nothing_and_a_lighter_arm_is_refused(job, caplog):
    assert tf.payload(job.model, job.arm.episode(7))["mass"] < 0.01
    assert not caplog.text
    log = job.arm.log(7)
    log["torque"] = 2 * log["torque"] - loaded(job.arm, 0.2).log(7)["torque"]
    with pytest.raises(tf.DataError) as caught:
        tf.payload(job.model, tf.Episode(job.arm.joints, **log))
    assert caught.value.code == "no-steady-payload"
    found = tf.payload(job.model, tf.Episode(job.arm.joints, **log), accept="no-steady-payload")
    assert found["mass"] > 0
    assert found["unbounded_mass"] == pytest.approx(-0.2, abs=0.02)
    assert len(caplog.records) == 1


def test_a_payload_that_changes_is_not_passed_off_as_one(job):
    log = job.arm.log(7)
    log["torque"][1000:] = loaded(job.arm).log(7)["torque"][1000:]
    with pytest.raises(tf.DataError) as caught:
        tf.payload(job.model, tf.Episode(job.arm.joints, **log))
    assert caught.value.code == "no-steady-payload"


def test_a_known_mass_calibrates_the_loaded_joints_and_the_setup_mends_the_logs(rig, tmp_path):
    wrong = np.array([1.0, 0.8, 1.15, 0.9, 1.1, 1.0])

    def logged(name, seed, **changes):
        x = rig.record(30, seed, **changes)
        return write_log(tmp_path / name, x.joints, x.time, position=x.position, torque=x.torque * wrong)

    bare = logged("bare.csv", 1)
    heavy = logged("heavy.csv", 2, payload=[{"mass": 3.0, "centre": [0, 0, 0.05], "link": "tool"}])
    found = tf.payload(uncalibrated := tf.fit(rig.robot, tf.read(bare)), tf.read(heavy), mass=3.0)
    assert found["not_calibrated"][0] == "base_yaw"
    factors = {gain["joint"]: gain["factor"] for gain in found["gains"]}
    assert_allclose([factors["shoulder_pitch"], factors["elbow"]], 1 / wrong[1:3], rtol=0.02)
    setup = tomllib.loads("\n".join(found["setup"]))
    with raises("torque-scale", kind=tf.DataError):
        tf.payload(uncalibrated, tf.read(heavy, setup=setup))
    model = tf.fit(rig.robot, tf.read(bare, setup=setup))
    assert tf.payload(model, tf.read(heavy, setup=setup))["mass"] == pytest.approx(3.0, rel=0.01)


def test_a_mass_that_the_log_does_not_show_is_refused(job):
    with pytest.raises(tf.DataError) as caught:
        tf.payload(job.model, job.arm.episode(7), mass=2)
    assert caught.value.code == "mismatch"
    with pytest.raises(tf.InputError) as caught:
        tf.payload(job.model, job.arm.episode(7), tool="l33")
    assert (caught.value.place, caught.value.code) == ("tool", "not-found")
    assert "'l3'" in caught.value.mend


def test_the_real_ur10e_pair(real_arms):
    robot = tf.Robot.load(real_arms / "cases" / "ur10e_six_runs" / "robot.urdf")
    bare, heavy = "19_14harm50sec", "19_14harm50secLoad"
    whole = tf.payload(model := tf.fit(robot, ur10e_log(bare)), ur10e_log(heavy))
    assert whole["mass"] == pytest.approx(UR10E_LOAD, rel=0.15)
    assert whole["mass_interval"][0] < UR10E_LOAD < whole["mass_interval"][1]
    for job in (tf.payload, tf.contacts, tf.adapt, tf.Model.tare):
        with raises("torque-scale", kind=tf.DataError):
            job(model, ur10e_log(heavy, factors=1.15))
    assert tf.payload(model, ur10e_log(heavy, factors=1.15), accept="torque-scale")["mass"] > 1.2 * UR10E_LOAD

    found = tf.payload(tf.fit(robot, ur10e_log(bare, 0)), ur10e_log(heavy, 0), mass=UR10E_LOAD)
    assert found["not_calibrated"] == [robot.joints[0]]
    factors = [1.0, *(gain["factor"] for gain in found["gains"])]
    later = tf.payload(tf.fit(robot, ur10e_log(bare, 1, factors)), ur10e_log(heavy, 1, factors))
    assert later["mass"] == pytest.approx(UR10E_LOAD, rel=0.02)
