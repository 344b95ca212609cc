"""Twins of a MuJoCo arm with known servos, from 30 Hz logs in whole ticks."""

import json
import os
import re
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import torquefit as tf
from tests.arms import write_log
from tests.browser import MARKUP
from tests.errors import raises
from tests.servo_arm import JOINTS, TICK, ServoArm, teleoperation, urdf
from tests.shared import SERVOS, scorer
from torquefit.prepare import split
from torquefit.twin import Stretch
from torquefit.twin._pieces import chosen_windows

TRUE = ServoArm()


def changed(log, **signals):
    signals = {"joints": JOINTS, "time": log.time, "position": log.position, "command": log.command} | signals
    return tf.Episode(**signals, name=log.name)


def rms(errors):
    return np.sqrt(np.mean(np.square(errors), axis=0))


def test_the_delay_is_within_5_ms_and_the_loaded_joints_gain_within_a_tenth(desk):
    servos = desk.twin.servos
    assert [servos[joint]["delay"] for joint in JOINTS] == pytest.approx([TRUE.delay] * 4, abs=0.005)
    assert [servos[joint]["gain"] for joint in JOINTS[1:3]] == pytest.approx(TRUE.gain[1:3], rel=0.1)
    assert all(len(servo) == 6 for servo in servos.values()), "it has no further effect"
    assert rms(desk.twin.play(desk.test) - desk.test.position).max() < TICK


def test_labels_say_which_gain_was_borrowed_and_the_intervals_hold_the_truth(desk):
    summary = json.loads((desk.out / "summary.json").read_text())
    estimates = {(x["joint"], x["name"]): x for x in summary["estimates"]}
    assert [estimates[joint, "gain"]["label"] for joint in JOINTS[1:]] == ["measured", "measured", "borrowed"]
    held = [
        x["low"] <= np.broadcast_to(getattr(TRUE, name, 0.0), 4)[JOINTS.index(joint)] <= x["high"]
        for (joint, name), x in estimates.items()
    ]
    assert np.mean(held) > 0.8
    assert not summary["gravity_compensation"]
    assert_allclose(summary["test"]["twin"], rms(desk.twin.play(desk.test) - desk.test.position))
    assert_allclose(summary["validation"]["twin"], summary["test"]["twin"], rtol=0.35)


def test_sampled_twins_enclose_the_real_motion_and_no_more(desk):
    twins = desk.twin.sample(40, seed=1)
    low, high = np.quantile([twin.play(desk.test) for twin in twins], [0.05, 0.95], axis=0)
    assert 0.8 < np.mean((low <= desk.test.position) & (desk.test.position <= high)) < 0.99
    assert np.mean(high - low) < 3 * TICK
    for name, (lowest, highest) in desk.twin.ranges["elbow"].items():
        drawn = [twin.servos["elbow"][name] for twin in twins]
        assert (min(drawn), max(drawn)) == pytest.approx((lowest, highest), abs=0.06 * (highest - lowest))
    assert desk.twin.sample(40, seed=1)[7].servos == twins[7].servos != desk.twin.sample(40)[7].servos
    with raises("bad-argument", "count"):
        desk.twin.sample(-1)


def test_an_object_in_the_gripper_does_not_bend_the_fit_and_a_torque_limit_is_found(desk):
    true = replace(TRUE, torque_limit=1.5)
    logs = [replace(true, obstacle=0.45 if seed % 2 else -np.inf).episode(seed, 10) for seed in range(4)]
    twin, free = tf.fit_twin(desk.robot, logs), true.episode(9, 10)
    assert twin.servos["shoulder"]["torque_limit"] == pytest.approx(1.5, rel=0.1)
    assert rms(twin.play(free) - free.position).max() < 2 * TICK
    assert "held back gripper" in tf.evaluate(twin, logs[1])["verdict"]
    assert not tf.evaluate(twin, logs[1])["held_out"]


def test_a_jump_at_the_start_shows_a_torque_limit_that_slow_motion_does_not(desk):
    true, (time, command) = replace(TRUE, torque_limit=5.0), teleoperation(0)
    command *= 0.3
    position = true.positions(time, command, command[0] + [0.8, 0, 0, 0])
    twin = tf.fit_twin(desk.robot, tf.Episode(JOINTS, time, position, command=command))
    step = np.where(time[:, None] > 1, [-0.8, 0, 0, 0], 0.0) + command[0]
    expected = tf.Episode(JOINTS, time, true.positions(time, step), command=step)
    assert np.abs(twin.play(expected) - expected.position)[:, 0].max() < 0.05


def test_a_grasp_that_lasts_most_of_the_log_is_no_friction(desk):
    time, command = teleoperation(0)
    command[time > 5.5, 3] = 0.0
    position = replace(TRUE, obstacle=0.15).positions(
        time, command, np.maximum(command[0], [-9, -9, -9, 0.15])
    )
    gripper = tf.fit_twin(desk.robot, tf.Episode(JOINTS, time, position, command=command)).servos["gripper"]
    assert gripper["friction"] / gripper["gain"] == pytest.approx(TRUE.friction / TRUE.gain[3], rel=0.3)
    assert abs(gripper["offset"]) < 2 * TICK


def test_integral_action_is_not_taken_for_gravity_compensation(desk, tmp_path):
    twin = tf.fit_twin(desk.robot, replace(TRUE, integral=40.0).episode(0), output=tmp_path)
    assert not json.loads((tmp_path / "summary.json").read_text())["gravity_compensation"]
    assert twin.servos["shoulder"]["integral_gain"] / twin.servos["shoulder"]["gain"] == pytest.approx(
        40 / 14, rel=0.2
    )
    assert [x["delay"] for x in twin.servos.values()] == pytest.approx([TRUE.delay] * 4, abs=0.005)


def test_guessed_masses_need_consent_and_no_gain_is_then_called_measured(desk, load_urdf):
    massless = load_urdf(re.sub(r"(?s)<inertial>.*?</inertial>", "", urdf()))
    with raises("no-masses", kind=tf.DataError):
        tf.fit_twin(massless, desk.logs[0])
    twin = tf.fit_twin(massless, desk.logs[0], accept="no-masses")
    assert set(re.findall(r"gain .* N·m/rad +(.*)", str(twin))) == {"not measured"}


def test_a_short_gap_splits_the_log(desk):
    kept = np.abs(desk.test.time - 5.9) > 0.11
    gappy = changed(
        desk.test, **{key: getattr(desk.test, key)[kept] for key in ("time", "position", "command")}
    )
    assert max(tf.evaluate(desk.twin, gappy)["twin"]) < 4 * TICK


@pytest.mark.whole_job
def test_gravity_compensation_and_an_impedance_are_found(desk, tmp_path):
    true = replace(TRUE, compensated=True, impedance=(600, 0, 20, 0), gain=np.full(4, 4.0), damping=0.3)
    twin = tf.fit_twin(desk.robot, [true.episode(seed, 8) for seed in range(3)], output=tmp_path)
    summary, test = json.loads((tmp_path / "summary.json").read_text()), true.episode(9, 8)
    assert summary["gravity_compensation"]
    assert "impedance" in summary["export"]["limitations"]
    assert rms(twin.play(test) - test.position).max() < 2 * TICK
    stiffness = next(x["value"] for x in summary["estimates"] if x["name"] == "impedance_stiffness")
    assert stiffness / twin.servos["shoulder"]["gain"] == pytest.approx(150, rel=0.25)


def test_a_torque_model_mends_wrong_masses_and_scales_an_unloaded_joint(desk, load_urdf):
    light = load_urdf(urdf().replace('"0.3"', '"0.2"'))
    arm = {"rotor_inertia": TRUE.armature, "viscous": TRUE.damping, "coulomb": TRUE.friction}
    model = tf.fit(light, tf.simulate(desk.robot, "multisine", seconds=15, scenario={"arm": arm}))
    alone, helped = (tf.fit_twin(light, desk.logs[:1], model=x).servos for x in (None, model))
    assert alone["elbow"]["gain"] < 0.8 * TRUE.gain[2]
    assert [helped[joint]["gain"] for joint in JOINTS] == pytest.approx(TRUE.gain, rel=0.15)
    with raises("mismatch", "--model"):
        tf.fit_twin(load_urdf(urdf().replace("0 0 0.14", "0 0 0.2")), desk.logs, model=model)


def test_a_mimic_finger_follows_and_a_joint_with_no_command_is_held(real_arms, load_urdf, run, tmp_path):
    load_urdf(urdf(fingers=True))
    log = TRUE.episode(0)
    position = TRUE.positions(log.time, command := np.where([1, 0, 0, 0], 0.4, log.command))
    columns = {
        f"{j}_{s}": x[:, k]
        for s, x in (("position", position), ("command", command))
        for k, j in enumerate(JOINTS)
    }
    del columns["base_command"]
    (path := tmp_path / "log.csv").write_text(",".join(["time", *columns]) + "\n")
    with path.open("a") as file:
        np.savetxt(file, np.column_stack([log.time, *columns.values()]), "%.6f", ",")
    assert "holds them still: base" in run("twin", "arm.urdf", path, "-o", "out", cwd=tmp_path).stderr
    run("predict", "out/twin.ttwin", path, "-o", "played.csv", cwd=tmp_path)
    played = np.genfromtxt(tmp_path / "played.csv", delimiter=",", names=True)
    assert_allclose(played["finger_position"], 0.1 - played["gripper_position"], atol=1e-6)
    assert_allclose(played["base_position"], position[0, 0], atol=1e-6)
    logged = scorer(SERVOS).read_table(path) | {"finger_position": 0.1 - position[:, 3]}
    simulated = scorer(SERVOS).in_mujoco(tmp_path / "out/robot.xml", JOINTS[1:])(logged)
    assert rms(simulated - position[:, 1:]).max() < 2 * TICK


def test_a_twin_plays_from_the_commands_and_the_first_position_alone(desk):
    log, expected = desk.test, desk.twin.play(desk.test)
    for later in (log.position[0], np.nan):
        position = np.vstack([log.position[:1], np.broadcast_to(later, log.position[1:].shape)])
        assert_array_equal(desk.twin.play(changed(log, position=position)), expected)
    assert_allclose(desk.twin.play(changed(log, time=log.time + 1.7e9)), expected, atol=2e-3)
    repeated = np.vstack([np.zeros(4, bool), np.diff(log.command, axis=0) == 0])
    assert_array_equal(
        desk.twin.play(changed(log, command=np.where(repeated, np.nan, log.command))), expected
    )
    paused = desk.twin.play(changed(log, time=log.time + 1e6 * (log.time > 6)))
    assert_allclose(paused[-60:], expected[-60:], atol=0.01)


@pytest.mark.parametrize(
    ("code", "signals"),
    [
        ("degrees", lambda log: {"command": np.degrees(log.command)}),
        ("degrees", lambda log: {"command": np.degrees(log.command), "position": np.degrees(log.position)}),
        ("rate", lambda log: {"time": 1e3 * log.time}),
        ("missing-signal", lambda log: {"command": None}),
    ],
)
def test_a_log_in_other_units_is_neither_played_nor_fitted(desk, code, signals):
    log = changed(desk.test, **signals(desk.test))
    for job in (
        desk.twin.play,
        lambda log: tf.fit_twin(desk.robot, log),
        lambda x: tf.evaluate(desk.twin, x),
    ):
        with raises(code, kind=tf.TorquefitError):
            job(log)


@pytest.mark.parametrize(
    ("code", "signals"),
    [
        ("command-mismatch", lambda log: {"command": np.roll(log.position, -1, axis=0)}),
        ("command-mismatch", lambda log: {"command": np.roll(log.position, -1, axis=0).round(4)}),
        ("command-mismatch", lambda log: {"command": np.where([0, 0, 0, 1], log.command, log.position)}),
        ("command-mismatch", lambda log: {"command": np.diff(log.command, axis=0, prepend=log.command[:1])}),
        ("command-mismatch", lambda log: {"position": np.where([0, 0, 0, 1], 0.3, log.position)}),
        ("command-mismatch", lambda log: {"command": log.position, "position": log.command}),
        ("command-mismatch", lambda log: {"command": log.command * [1, -1, 1, 1]}),
        ("excitation", lambda log: {"command": 0 * log.command + 0.1, "position": 0 * log.command + 0.1}),
        (
            "too-little-data",
            lambda log: {key: getattr(log, key)[:90] for key in ("time", "position", "command")},
        ),
    ],
)
def test_commands_that_cannot_show_a_servo_are_refused(desk, code, signals):
    with raises(code, kind=tf.DataError):
        tf.fit_twin(desk.robot, changed(desk.test, **signals(desk.test)))


def test_a_joint_that_moves_with_no_command_is_not_taken_for_held(desk, tmp_path):
    path = write_log(
        tmp_path / "log.csv", JOINTS, desk.test.time, position=desk.test.position, command=desk.test.command
    )
    path.write_text(path.read_text().replace("elbow_command", "other"))
    with raises("missing-signal"):
        tf.fit_twin(desk.robot, tf.read(path))


def test_relative_commands_are_converted_and_a_hand_guided_log_is_left_out(desk):
    relative = [changed(log, command=log.command - log.position) for log in desk.logs]
    guided = changed(desk.test, command=np.roll(desk.test.position, -1, axis=0))
    expected = tf.evaluate(desk.twin, desk.logs)["twin"]
    assert tf.evaluate(desk.twin, relative)["twin"] == pytest.approx(expected)
    but_the_gripper = changed(desk.test, command=desk.test.command - desk.test.position * [1, 1, 1, 0])
    assert_allclose(desk.twin.play(but_the_gripper), desk.twin.play(desk.test), atol=1e-6)
    assert tf.evaluate(desk.twin, [*desk.logs, guided])["twin"] == expected


@pytest.mark.parametrize(
    "signals",
    [
        lambda log: {"command": log.position, "position": log.command},
        lambda log: {"command": np.diff(log.command, axis=0, prepend=log.command[:1])},
        lambda log: {"command": np.diff(log.position, axis=0, append=log.position[-1:])},
    ],
    ids=["early", "summed", "hand-guided steps"],
)
def test_one_log_whose_commands_cannot_show_a_servo_is_left_out(desk, signals):
    odd = changed(desk.test, **signals(desk.test))
    assert tf.evaluate(desk.twin, [*desk.logs, odd]) == tf.evaluate(desk.twin, desk.logs)


@pytest.mark.parametrize("count", [1, 2])
def test_only_the_logs_with_relative_commands_are_converted(desk, count):
    mixed = [changed(x, command=x.command - x.position * (k < count)) for k, x in enumerate(desk.logs)]
    assert tf.evaluate(desk.twin, mixed)["twin"] == pytest.approx(tf.evaluate(desk.twin, desk.logs)["twin"])


@pytest.mark.parametrize(
    ("code", "joint", "sign", "offset"),
    [("zero-offset", 2, 1, np.pi / 2), ("zero-offset", 1, 1, -0.8), ("sign", 1, -1, 0)],
)
def test_a_wrong_zero_or_direction_stops_the_fit(desk, code, joint, sign, offset):
    signs, offsets = np.where(np.arange(4) == joint, [[sign], [offset]], [[1], [0]])
    logs = [
        changed(x, position=signs * x.position + offsets, command=signs * x.command + offsets)
        for x in desk.logs
    ]
    with raises(code, kind=tf.DataError) as caught:
        tf.fit_twin(desk.robot, logs)
    assert JOINTS[joint] in caught.value.cause


def test_commands_with_another_zero_than_the_positions_stop_the_fit(desk):
    with raises("zero-offset", kind=tf.DataError) as caught:
        tf.fit_twin(desk.robot, changed(desk.test, command=desk.test.command + np.array([0.9, 0, 0, 0])))
    assert "[log.command]" in caught.value.mend


@pytest.mark.parametrize("relative", [False, True])
def test_commands_take_the_positions_sign_and_offset_unless_they_have_their_own(desk, relative):
    log, keys = desk.test, {"sign": {"elbow": -1}, "offset": [0.1, 0.2, 0.3, 0.4]}
    position, command = ((x - keys["offset"]) * [1, 1, -1, 1] for x in (log.position, log.command))

    def read(command, **own):
        signals = {"position": position.T, "command": command.T}
        columns = {f"{j}_{s}": x for s, table in signals.items() for j, x in zip(JOINTS, table, strict=True)}
        setup = {"log": {"position": keys, "command": {"relative": relative, **own}}}
        return tf.read({"time": log.time} | columns, setup=setup)[0].command

    assert_allclose(read(command - relative * position), log.command, atol=1e-12)
    assert_allclose(read(log.command - relative * log.position, sign=1, offset=0), log.command, atol=1e-12)


def test_a_trimmed_copy_is_not_held_out_and_a_repeat_of_the_motion_is(desk, tmp_path):
    log, twin = desk.logs[1], tf.load_twin(desk.out / "twin.ttwin")
    time, position, command = (x[100:220] for x in (log.time + 50, log.position, log.command))
    copy = write_log(tmp_path / "copy.csv", JOINTS, time, position=position.round(5), command=command)
    assert not tf.evaluate(twin, tf.read(copy))["held_out"]
    again = replace(TRUE, friction=1.05 * TRUE.friction).episode(1)
    assert (again.position == log.position).all(axis=1).mean() > 0.1
    assert tf.evaluate(twin, again)["held_out"]


def test_a_refused_mjcf_leaves_the_twin_and_no_older_file(desk, tmp_path, monkeypatch):
    monkeypatch.setattr("torquefit.export.twins._mjcf.departure", lambda *_: np.ones(4))
    (tmp_path / "robot.xml").write_text("<mujoco/>")
    with raises("unsupported"):
        tf.fit_twin(desk.robot, desk.logs[0], output=tmp_path)
    written = {path.name for path in tmp_path.iterdir()}
    assert written == {"twin.ttwin", "report.html", "summary.json", "robot.xml.old"}


def test_test_logs_may_come_from_a_generator(desk):
    assert [log.name for log in split(iter(desk.logs), iter([desk.test])).test] == [desk.test.name]


def test_commands_with_no_first_position_are_told_to_add_one(desk):
    commands = {f"{joint}_command": x for joint, x in zip(JOINTS, desk.test.command.T, strict=True)}
    with raises("missing-signal") as caught:
        desk.twin.play({"time": desk.test.time} | commands)
    assert "_position" in caught.value.mend
    assert "torque" not in caught.value.mend


def test_hours_of_logs_are_cut_to_windows_in_which_the_arm_moves():
    time = np.arange(0, 7200, 0.05)
    command = (np.sin(time) * (time % 1200 < 600))[:, None]
    windows = chosen_windows([Stretch("", time, command, command)])
    assert 600 < sum(x.seconds for x in windows) < 800
    assert all(x.command.std() > 0.5 for x in windows)
    assert windows[-1].time[0] > 6000


def test_the_commands_of_the_cli_take_a_twin(desk, run, tmp_path):
    log = write_log(
        tmp_path / "test.csv", JOINTS, desk.test.time, position=desk.test.position, command=desk.test.command
    )
    saved = desk.out / "twin.ttwin"
    errors = json.loads(run("evaluate", saved, log, "--json").stdout)
    assert errors["twin"] == pytest.approx(tf.evaluate(desk.twin, desk.test)["twin"], rel=1e-4)
    assert errors["twin_to_baseline"] < 0.2
    assert run("predict", saved, log, "-o", tmp_path / "out.csv", "--band", status=2).code == "bad-argument"
    assert run("export", saved, "--to", "c", "-o", tmp_path / "arm.c", status=2).code == "bad-argument"
    assert "torquefit twin" in run("fit", desk.urdf, log, "-o", tmp_path / "out", status=2).stderr


def test_a_saved_twin_is_the_same_and_a_damaged_one_is_refused(desk, tmp_path):
    loaded = tf.load_twin(desk.out / "twin.ttwin")
    assert_array_equal(loaded.play(desk.test), desk.twin.play(desk.test))
    assert (loaded.ranges, str(loaded)) == (desk.twin.ranges, str(desk.twin))

    def damaged(edit):
        with zipfile.ZipFile(desk.out / "twin.ttwin") as old, zipfile.ZipFile(tmp_path / "x", "w") as new:
            edit(manifest := json.loads(old.read("manifest.json")))
            for name in old.namelist():
                new.writestr(name, json.dumps(manifest) if name == "manifest.json" else old.read(name))
        return tmp_path / "x"

    with raises("newer-format"):
        tf.load_twin(damaged(lambda manifest: manifest.update(version=3)))
    for name, values in [("delay", [9.0] * 4), ("gain", [1.0]), ("armature", [0.0] * 4), ("gain", [0.0] * 4)]:
        with raises("damaged-file"):
            tf.load_twin(damaged(lambda manifest: manifest["twin"]["settings"].update({name: values})))  # noqa: B023


def test_the_report_draws_each_joint_and_keeps_names_as_text(desk, visit):
    page = visit(desk.out / "report.html")
    assert page.get_attribute("#verdict", "class") == "good"
    assert page.locator(".plot .scatterlayer .trace").count() == 4 * len(JOINTS)
    assert page.locator("#log option").text_content() == MARKUP
    assert page.locator("img").count() == 0
    assert page.locator("#servos tbody tr").count() == 6 * len(JOINTS)


@pytest.mark.whole_job
@pytest.mark.parametrize(
    ("case", "twin", "mjcf"), [("xl330_pendulum", 0.15, 0.3), ("so101_teleop", 0.42, 0.5)]
)
def test_real_servos_are_matched(real_arms, case, twin, mjcf, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    result = scorer(SERVOS).score(SERVOS / "cases" / case)
    assert result["twin_to_lag"] < twin
    assert result["mjcf_to_lag"] < mjcf
