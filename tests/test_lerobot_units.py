"""LeRobot's conventions for a bus servo's position, each written as LeRobot computes it."""

import json
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import torquefit as tf
from tests.errors import raises
from tests.servo_arm import JOINTS, TICK, teleoperation, urdf, write_dataset
from tests.shared import SERVOS

LOW, HIGH = np.array([800, 900, 850, 2000]), np.array([3301, 3204, 3111, 3290])
MIDDLE = (LOW + HIGH) / 2
ZERO = np.append(MIDDLE[:3], LOW[3] + 0.2 / TICK)  # a closed gripper is at its lower limit
COMMANDS = [teleoperation(seed)[1] / TICK + ZERO for seed in range(2)]
STATES = [np.round(np.vstack([x[:3], x[:-3]])) for x in COMMANDS]


def per_cent(ticks):
    share = (ticks - LOW) / (HIGH - LOW)
    return np.column_stack([200 * share[:, :3] - 100, 100 * share[:, 3]])


def degrees(ticks):
    return np.column_stack([(ticks - MIDDLE)[:, :3] * 360 / 4095, per_cent(ticks)[:, 3]])


def from_a_pose(ticks):
    return np.column_stack(
        [((ticks - MIDDLE)[:, :3] * 360 / 4096 + [0, 90, -90]) * [1, -1, 1], per_cent(ticks)[:, 3]]
    )


@pytest.fixture
def read(load_urdf, tmp_path):
    def read(convention, states=STATES, version="v3.0", **log):
        folder = tmp_path / f"set{len(list(tmp_path.iterdir()))}"
        write_dataset(folder, map(convention, states), map(convention, COMMANDS), version=version)
        return tf.read(folder, robot=load_urdf(urdf(), log=log))

    return read


@pytest.fixture
def calibration(tmp_path):
    motors = zip(JOINTS, LOW.tolist(), HIGH.tolist(), strict=True)
    table = {
        j: {"id": 1, "drive_mode": 0, "homing_offset": 7, "range_min": a, "range_max": b}
        for j, a, b in motors
    }
    (tmp_path / "follower.json").write_text(json.dumps(table))
    return str(tmp_path / "follower.json")


def assert_in_radians(episodes, states=STATES):
    for episode, state, command in zip(episodes, states, COMMANDS, strict=True):
        assert_allclose(episode.position, (state - ZERO) * TICK, atol=1e-5)
        assert_allclose(episode.command, (command - ZERO) * TICK, atol=1e-5)


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
@pytest.mark.parametrize("convention", [per_cent, degrees])
def test_the_scale_comes_from_the_data_or_the_file(read, calibration, convention, version):
    assert_in_radians(read(convention, version=version))
    assert_in_radians(read(convention, version=version, calibration=calibration))


def test_ticks_count_from_the_middle_of_the_calibrated_range(read, calibration):
    assert_in_radians(read(np.array, calibration=calibration))
    with raises("zero-offset"):  # Nothing else tells where the gripper closes.
        assert_in_radians(read(np.array))


def test_degrees_from_a_pose_need_that_pose(read):
    with raises("zero-offset"):
        assert_in_radians(read(from_a_pose))
    keys = {"sign": {"shoulder": -1}, "offset": {"shoulder": -np.pi / 2, "elbow": np.pi / 2}}
    assert_in_radians(read(from_a_pose, position=keys, command=keys))
    assert_in_radians(read(from_a_pose, position=keys))


@pytest.mark.parametrize("convention", [per_cent, degrees])
def test_a_urdf_whose_zero_is_not_the_middle_of_the_range_needs_an_offset(load_urdf, tmp_path, convention):
    folder = write_dataset(tmp_path / "set", map(convention, STATES), map(convention, COMMANDS))
    text = urdf().replace('lower="-1.8" upper="1.8"', 'lower="-3.3" upper="0.3"', 1)
    with raises("zero-offset") as caught:
        assert_in_radians(tf.read(folder, robot=load_urdf(text)))
    keys = tomllib.loads(caught.value.mend.rpartition("]")[2])
    (episode, _) = tf.read(folder, robot=load_urdf(text, log={"position": keys}))
    expected = (np.array([STATES[0], COMMANDS[0]]) - ZERO) * TICK + [-1.5, 0, 0, 0]
    assert_allclose([episode.position, episode.command], expected, atol=1e-5)
    assert_in_radians(tf.read(folder, robot=load_urdf(text, log={"position": {"offset": {"base": 0}}})))


def test_an_offset_in_radians_is_not_added_to_servo_units(tmp_path):
    folder = write_dataset(tmp_path / "set", map(per_cent, STATES), map(per_cent, COMMANDS))
    with raises("bad-argument", "[log.position] offset"):
        assert_in_radians(tf.read(folder, setup={"log": {"position": {"offset": 0.5}}}))


def test_the_calibration_is_never_overwritten(desk, run, load_urdf, calibration, tmp_path):
    folder = write_dataset(tmp_path / "set", [per_cent(STATES[0])], [per_cent(COMMANDS[0])])
    (setup := tmp_path / "setup.toml").write_text('log.calibration = "follower.json"')
    done = run("predict", desk.out / "twin.ttwin", folder, "--setup", setup, "-o", calibration, status=2)
    assert done.code == "exists"
    kept = Path(calibration).rename(tmp_path / "summary.json")
    with raises("exists", kept):
        tf.fit(load_urdf(urdf(), log={"calibration": str(kept)}), tf.read(folder), output=tmp_path)


def test_a_joint_that_is_still_in_one_episode_needs_no_file_but_one_that_never_moves_does(read, calibration):
    still = [np.where([0, 0, 1, 0], x[0], x) for x in STATES]
    assert_in_radians(read(per_cent, [still[0], STATES[1]]), [still[0], STATES[1]])
    with raises("unknown-unit") as caught:
        assert_in_radians(read(per_cent, still))
    assert "calibration" in caught.value.mend
    assert "'elbow'" in caught.value.cause
    assert_in_radians(read(per_cent, still, calibration=calibration), still)


def test_another_arms_file_or_a_second_scale_is_refused(read, calibration, tmp_path):
    path = tmp_path / "follower.json"
    with raises("bad-setting"):
        assert_in_radians(read(per_cent, calibration=calibration, position={"unit": "deg"}))
    for code, text in [
        ("mismatch", path.read_text().replace("3204", "3300")),
        ("damaged-file", "[]"),
        ("unknown-joint", "{}"),
    ]:
        path.write_text(text)
        with raises(code):
            assert_in_radians(read(per_cent, calibration=calibration))


def test_a_twin_does_not_name_the_calibrations_folder(read, calibration, load_urdf, tmp_path):
    robot = load_urdf(urdf(), log={"calibration": calibration})
    tf.fit_twin(robot, read(per_cent, calibration=calibration)[0], output=tmp_path / "out")
    manifest = zipfile.ZipFile(tmp_path / "out/twin.ttwin").read("manifest.json").decode()
    assert tmp_path.name not in manifest + (tmp_path / "out/summary.json").read_text()


def test_a_setups_own_scale_and_radians_are_left_alone(read):
    (episode, _) = read(per_cent, position={"scale": 0.01})
    assert_allclose(episode.position, 0.01 * per_cent(STATES[0]), atol=1e-6)
    assert_in_radians(read(lambda ticks: (ticks - ZERO) * TICK))


@pytest.mark.parametrize("with_robot", [False, True])
def test_a_stored_dataset_is_converted_once(run, load_urdf, calibration, tmp_path, with_robot):
    robot = load_urdf(urdf())
    write_dataset(tmp_path / "raw", map(per_cent, STATES), map(per_cent, COMMANDS))
    (tmp_path / "setup.toml").write_text('[log]\ncalibration = "follower.json"\n')
    given = ["--robot", tmp_path / "arm.urdf", "--setup", tmp_path / "setup.toml"] * with_robot
    done = run("dataset", "add", tmp_path / "stored", tmp_path / "raw", *given)
    assert 'deg"' not in done.stdout + done.stderr
    assert_in_radians(tf.read(tmp_path / "stored", robot=robot))


def test_one_of_two_arms_that_is_stored_without_a_robot_is_still_converted(run, load_urdf, tmp_path):
    names = [f"{side}_{joint}" for side in ("left", "right") for joint in JOINTS]
    tables = ([np.hstack([degrees(x[::-1]), per_cent(x)]) for x in own] for own in (STATES, COMMANDS))
    write_dataset(tmp_path / "two", *tables, names)
    renamed = ", ".join(f'{a} = "{b}"' for a, b in zip(names[4:], [*JOINTS[:3], "jaw"], strict=True))
    (tmp_path / "setup.toml").write_text(f"[log]\nignore = {names[:4]}\nrename = {{ {renamed} }}")
    run("dataset", "add", "stored", "two", "--setup", "setup.toml", cwd=tmp_path)
    assert_in_radians(tf.read(tmp_path / "stored", robot=load_urdf(urdf().replace("gripper", "jaw"))))


def test_one_of_two_arms_is_chosen_by_the_setup(load_urdf, calibration, tmp_path):
    names = [f"{side}_{joint}" for side in ("left", "right") for joint in JOINTS]
    states, actions = (
        [np.hstack([degrees(x[::-1]), per_cent(x)]) for x in own] for own in (STATES, COMMANDS)
    )
    log = {
        "rename": dict(zip(names[4:], JOINTS, strict=True)),
        "ignore": names[:4],
        "calibration": calibration,
    }
    assert_in_radians(
        tf.read(write_dataset(tmp_path / "two", states, actions, names), robot=load_urdf(urdf(), log=log))
    )


def test_actions_of_the_end_effector_are_refused_with_the_reason(load_urdf, tmp_path):
    write_dataset(tmp_path / "set", map(per_cent, STATES), COMMANDS, action_names=["x", "y", "z", "gripper"])
    with raises("missing-signal") as caught:
        tf.fit_twin(load_urdf(urdf()), tf.read(tmp_path / "set"))
    assert "end effector" in caught.value.mend


def test_the_real_teleoperation_needs_no_setup_and_the_hand_guided_set_is_refused(real_arms):
    robot, raw = tf.Robot.load(real_arms / "raw/so101/so101_new_calib.urdf"), real_arms / "raw/lerobot"
    ours = tf.read(raw / "lerobot_v3_so101", robot=robot)[3]
    (converted,) = tf.read(SERVOS / "cases/so101_teleop/test")
    assert_allclose([ours.position, ours.command], [converted.position, converted.command], atol=2e-3)
    with raises("command-mismatch", kind=tf.DataError) as caught:
        tf.fit_twin(robot, tf.read(raw / "lerobot_v21_so101_bimanual"))
    assert "hand-guided" in caught.value.cause
