"""Real recordings, as their authors saved them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import torquefit as tf
from tests.errors import raises
from tests.shared import CASES

UR10E = """
[log.time]
column = 1
[log.position]
columns = "2-7"
[log.velocity]
columns = "8-13"
[log.current]
columns = "14-19"
gain = [10.0, 10.6956, 8.4566, 9.0029, 9.48, 10.1232]
"""
TX40 = """
[transmission]
matrix = [[32, 0, 0, 0, 0, 0], [0, 32, 0, 0, 0, 0], [0, 0, 45, 0, 0, 0],
          [0, 0, 0, -48, 0, 0], [0, 0, 0, 0, 45, 0], [0, 0, 0, 0, 32, 32]]
[log]
rate = 5000
[log.position]
file = "pos_read_data.csv"
side = "motor"
offset = [0, -1.5707963, 1.5707963, 0, 0, 0]
[log.torque]
file = "curr_data.csv"
side = "motor"
"""
KR300 = """
[log]
time.column = "rec.time_cont"
position.columns = "rec.act_pos_mot_deg"
velocity.columns = "rec.act_vel_mot_deg_per_s"
torque.columns = "rec.act_torque_abs_nm"
"""
SO101 = """
[log]
joints = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"]
position.file = "state_motor.csv"
command.file = "control.csv"
"""
# The path, its setup, and the joints and rows of its first episode.
RAW = [
    ("baxter", "log.rate = 100", 7, 5663),
    ("kr300", KR300, 6, 2501),
    ("lerobot/lerobot_v21_so101_bimanual", "", 12, 348),
    ("lerobot/lerobot_v3_so101", "", 6, 373),
    ("lwr4", "", 7, 5027),
    ("ros/ros1_panda_static.bag", "", 9, 988),
    ("ros/ros1_racer_unnamed_joints.bag", 'log.topic = "/joint_state"', 6, 1423),
    ("ros/ros1_ur_contact.bag", "", 6, 1774),
    ("ros/ros2_lbr_static", "", 7, 2839),
    ("so101/pick_place", SO101, 6, 4840),
    ("tx40", TX40, 6, 45000),
    ("ur10", "", 6, 3441),
    ("ur10e", UR10E, 6, 1727),
    ("ur3e_rtde", "", 6, 1968),
]


@pytest.fixture
def raw(real_arms, tmp_path):
    def raw(path, setup, robot=None):
        assert len(setup.strip().splitlines()) <= 15
        (tmp_path / "setup.toml").write_text(setup)
        arm = robot and tf.Robot.load(real_arms / robot, setup=tmp_path / "setup.toml")
        return tf.read(real_arms / "raw" / path, setup=tmp_path / "setup.toml", robot=arm), arm

    return raw


@pytest.mark.parametrize(("path", "setup", "joints", "rows"), RAW, ids=[case[0] for case in RAW])
def test_every_raw_recording_is_read_and_checked(raw, path, setup, joints, rows):
    episodes, _ = raw(path, setup)
    errors = {finding["code"] for finding in tf.check(episodes) if finding["severity"] == "error"}
    assert episodes[0].position.shape == (rows, joints)
    assert errors <= {"degrees"} if "lerobot" in path else errors <= {"unsigned", "dead-channel"}


@pytest.mark.parametrize(
    ("path", "setup", "case", "converted"),
    [
        ("baxter", "log.rate = 100", "baxter", "test/square.csv"),
        ("ur10e/ur-20_02_10-30sec_12harm.csv", UR10E, "ur10e_one_run", "train/10-30sec_12harm.csv"),
        ("ur10", "", "ur10", "train/first_part.csv"),
        ("tx40", TX40, "tx40", "train/first_5s.csv"),
    ],
    ids=["baxter", "ur10e", "ur10", "tx40"],
)
def test_raw_signals_equal_their_converted_cases(raw, real_arms, path, setup, case, converted):
    (ours,), _ = raw(path, setup, f"cases/{case}/robot.urdf")
    (theirs,) = tf.read(real_arms / "cases" / case / converted)
    rows = slice(len(theirs.time))
    assert ours.joints == theirs.joints
    assert_allclose(ours.time[rows] - ours.time[0], theirs.time, atol=1e-5)
    assert_allclose(ours.position[rows], theirs.position, atol=1e-5)
    assert_allclose(ours.torque[rows], theirs.torque, rtol=1e-5, atol=1e-5)


def test_raw_tx40_fits_as_well_as_its_converted_case(raw, real_arms):
    case = real_arms / "cases" / "tx40"
    (whole,), robot = raw("tx40", TX40, "cases/tx40/robot.urdf")
    plain = tf.Robot.load(case / "robot.urdf", setup=case / "setup.toml")
    first = tf.Episode(whole.joints, whole.time[:25000], whole.position[:25000], torque=whole.torque[:25000])
    models = tf.fit(plain, first), tf.fit(plain, tf.read(case / "train")), tf.fit(robot, whole)
    ours, converted, from_all = (
        tf.evaluate(model, tf.read(case / "test"))["model_to_urdf"] for model in models
    )
    assert ours == pytest.approx(converted, rel=0.02)
    assert from_all < 1.02 * converted


def test_the_garbled_ur10e_log_loses_only_its_bad_rows(raw):
    (episode,), _ = raw("ur10e/ur-20_02_19_15harm50secLoad.csv", UR10E)
    kept = episode._recording.load(episode.joints, [])["numbers"]
    assert np.setdiff1d(np.arange(1, 6108), kept).tolist() == [*range(2, 11), 6107]
    assert "lines 2–10, 6107" in str(tf.check(episode))


def test_so101_is_unsigned(raw):
    episodes, robot = raw("so101/pick_place", SO101, "raw/so101/so101_new_calib.urdf")
    assert [f["code"] for f in tf.check(episodes, robot) if f["severity"] == "error"] == ["unsigned"]
    with raises("unsigned", kind=tf.DataError):
        tf.fit(robot, episodes)


@pytest.mark.parametrize("name", CASES)
def test_no_sound_case_gets_a_warning_or_an_error(real_arms, name):
    case = real_arms / "cases" / name
    robot = tf.Robot.load(case / "robot.urdf", setup=next(case.glob("setup.toml"), None))
    for part in ("train", "test"):
        assert [f for f in tf.check(tf.read(case / part), robot) if f["severity"] != "info"] == []
