"""Faults that only the dynamics reveal, in logs computed by Pinocchio and in real ones."""

import re
from dataclasses import replace

import numpy as np
import pinocchio as pin
import pytest
from numpy.testing import assert_allclose

import torquefit as tf
from tests import faults
from tests.arms import TrueArm, multisine, random_urdf, rms, write_log
from tests.faults import alarms, mend_in
from tests.hidden import HiddenArm
from tests.simulated import DEMO_URDF, demo_scenario
from torquefit.diagnose import diagnose, estimate_gains
from torquefit.prepare.signals import Samples

TEXT = random_urdf(5, 4)


def upright(text):
    return re.sub(r'rpy="[^"]*"/>\s*<axis [^>]*>', 'rpy="0 0 0"/><axis xyz="0 0 1"/>', text, count=1)


def true_to(text):
    """An arm with unknown drives, whose links are just as the URDF says."""
    return replace(TrueArm.near(text), model=pin.buildModelFromXML(text))


def subject_of(true, robot, **log):
    return faults.Subject(robot, tuple(true.joints), {"run": Samples(**true.log(1) | log)})


def codes(findings):
    return [(finding["code"], finding["joint"]) for finding in alarms(findings)]


@pytest.fixture
def sound(load_urdf):
    return subject_of(TrueArm.near(TEXT), load_urdf(TEXT))


@pytest.fixture
def reread(load_urdf, tmp_path):
    """A subject's one log through a file and a setup: its findings, and the episode."""

    def reread(subject, setup):
        robot = load_urdf(TEXT, **setup)
        (episode,) = tf.read(*subject.write(tmp_path), robot=robot)
        return tf.check(episode, robot), episode

    return reread


INJECTIONS = {
    "torque's sign": lambda arm: faults.flipped(arm, "j3"),
    "every torque's sign": lambda arm: faults.flipped(arm, None),
    "position's sign": lambda arm: faults.flipped(arm, "j1", ("position", "velocity")),
    "joint's sign": lambda arm: faults.flipped(arm, "j2", faults.SIGNALS),
    "neighbours": lambda arm: faults.swapped(arm, "j1", "j2"),
    "first and last": lambda arm: faults.swapped(arm, "j0", "j3"),
    "torques swapped": lambda arm: faults.swapped(arm, "j0", "j1", ("torque",)),
    "quarter turn": lambda arm: faults.turned(arm, "j1", np.pi / 2),
    "half turn": lambda arm: faults.turned(arm, "j2", -np.pi),
    "mN·m": lambda arm: faults.scaled(arm, None, 1000),
    "gravity removed": faults.without_gravity,
    "late": lambda arm: faults.delayed(0.12),
    "early": lambda arm: faults.delayed(-0.06),
}


@pytest.mark.parametrize("fault", INJECTIONS)
def test_a_fault_is_named_and_its_setup_lines_give_the_log_back(sound, reread, fault):
    injection = INJECTIONS[fault](sound.arm)
    spoiled = injection.into(sound)
    (finding,) = alarms(spoiled.check())
    assert faults.outcome(injection, [finding]) == "named"
    findings, episode = reread(spoiled, mend_in(finding))
    assert codes(findings) == []
    order = [episode.joints.index(joint) for joint in sound.joints]
    for signal, tolerance in {"position": 1e-4, "velocity": 1e-6, "torque": 0.1}.items():
        errors = getattr(episode, signal)[:, order] - getattr(sound.logs["run"], signal)
        assert rms(errors[20:-20]).max() < tolerance


@pytest.mark.parametrize("joint", [None, "j1"])
def test_a_current_taken_for_torque_gets_its_scale_from_the_urdf(load_urdf, reread, joint):
    sound = subject_of(true_to(TEXT), load_urdf(TEXT))
    spoiled = faults.scaled(sound.arm, joint, 0.1).into(sound)
    (finding,) = alarms(spoiled.check())
    assert (finding["code"], finding["joint"]) == ("torque-scale", joint)
    findings, episode = reread(spoiled, mend_in(finding))
    assert codes(findings) == []
    assert_allclose(episode.torque, sound.logs["run"].torque, rtol=0.05)


@pytest.mark.parametrize("gravity", [[0, 0, 9.81], [0, -9.81, 0]])
def test_a_wall_or_ceiling_mount_gets_its_gravity(load_urdf, reread, gravity):
    true = TrueArm.near(TEXT)
    true.model.gravity.linear = np.array(gravity)
    subject = subject_of(true, load_urdf(TEXT))
    (finding,) = alarms(subject.check())
    assert (finding["code"], mend_in(finding)) == ("mounting", {"gravity": gravity})
    assert codes(reread(subject, mend_in(finding))[0]) == []


def test_gravity_that_a_controller_removed_by_its_own_model_is_named(load_urdf):
    true = TrueArm.near(TEXT)
    true.model.gravity.linear = np.zeros(3)
    assert codes(subject_of(true, load_urdf(TEXT)).check()) == [("no-gravity", None)]


def test_a_reversed_joint_reverses_the_users_offset(sound, reread):
    spoiled = faults.flipped(sound.arm, "j1", ("position", "velocity")).into(sound)
    spoiled = faults.turned(sound.arm, "j1", -0.7).into(spoiled)
    (finding,) = alarms(reread(spoiled, {"log": {"position": {"offset": {"j1": 0.7}}}})[0])
    assert_allclose(reread(spoiled, mend_in(finding))[1].position, sound.logs["run"].position, atol=1e-6)


def test_a_reversed_joint_with_no_logged_velocity_gets_no_line_for_one(sound):
    sound = replace(sound, logs={"run": replace(sound.logs["run"], velocity=None)})
    (finding,) = alarms(faults.flipped(sound.arm, "j1", ["position"]).into(sound).check())
    assert mend_in(finding) == {"log": {"position": {"sign": {"j1": -1}}}}


def test_a_reversed_current_is_mended_too(sound, load_urdf, tmp_path):
    log, setup = sound.logs["run"], {"current": {"gain": 8.0}}
    current = log.torque * [1, -1, 1, 1] / 8
    path = write_log(tmp_path / "log.csv", sound.joints, log.time, position=log.position, current=current)
    (finding,) = alarms(tf.check(tf.read(path), load_urdf(TEXT, log=setup)))
    (episode,) = tf.read(path, robot=load_urdf(TEXT, log=setup | mend_in(finding)["log"]))
    assert_allclose(episode.torque, log.torque, atol=1e-6)


def test_two_faults_are_both_named(sound):
    spoiled = faults.flipped(sound.arm, "j0").into(faults.flipped(sound.arm, "j2").into(sound))
    assert sorted(codes(spoiled.check())) == [("sign", "j0"), ("sign", "j2")]


def test_a_fault_of_one_log_among_several_is_laid_to_that_log(sound):
    logs = {f"run {seed}": Samples(**TrueArm.near(TEXT).log(seed)) for seed in (1, 2, 3)}
    logs["run 2"] = faults.flipped(sound.arm, "j1").spoil(logs["run 2"])
    (finding,) = alarms(replace(sound, logs=logs).check())
    assert (finding["code"], finding["joint"], finding["file"]) == ("sign", "j1", "run 2")


def test_a_swap_of_two_still_joints_is_named(load_urdf):
    true, time = TrueArm.near(TEXT), np.arange(2000) / 100
    q, dq, ddq = np.array(multisine(time, 4, seed=1)) * [1, 0, 0, 1]
    q += [0, 1.6, -0.8, 0]
    subject = subject_of(true, load_urdf(TEXT), position=q, velocity=dq, torque=true.torque(q, dq, ddq))
    injection = faults.swapped(subject.arm, "j1", "j2")
    assert faults.outcome(injection, injection.into(subject).check(), subject.check()) == "named"


@pytest.mark.parametrize("oddity", faults.ODDITIES)
@pytest.mark.parametrize("joints", [1, 2, 5])
def test_an_arm_that_only_differs_from_its_urdf_raises_no_alarm(tmp_path, oddity, joints):
    seed = 10 * joints + faults.ODDITIES.index(oddity)
    subject = faults.simulated(tmp_path, seed, oddity, joints, ("revolute", "revolute", "prismatic"))
    assert {code for code, _ in codes(subject.check())} <= ({"excitation"} if oddity == "still" else set())


def test_what_the_motion_cannot_decide_is_said(load_urdf):
    # A lone upright joint obeys the same law whichever way it is counted.
    text = upright(random_urdf(5, 1))
    subject = subject_of(TrueArm.near(text), load_urdf(text))
    injection = faults.flipped(subject.arm, "j0", faults.SIGNALS)
    assert faults.outcome(injection, injection.into(subject).check()) == "undecided"


def test_a_delay_that_slow_friction_could_mimic_is_told_and_not_undone(real_arms):
    findings = faults.delayed(0.04).into(faults.real("ur10", "test")).check()
    (finding,) = [finding for finding in findings if finding["code"] == "delay"]
    assert finding["severity"] == "info"
    assert mend_in(finding)["log"]["torque"]["delay"] > 0.021


def test_another_robots_torques_get_no_guess(sound):
    noise = np.column_stack(multisine(sound.logs["run"].time, 2, seed=7)[:2])
    (finding,) = diagnose(sound.robot._arm, [("run", replace(sound.logs["run"], torque=10 * noise))])
    assert (finding.severity, finding.subject) == ("info", "description")


def test_a_log_too_short_to_diagnose_says_so(sound):
    (finding,) = diagnose(sound.robot._arm, [("run", sound.logs["run"][:25])])
    assert (finding.severity, finding.subject) == ("info", "motion")


def test_gains_are_signed_and_found_where_gravity_gives_no_load(load_urdf):
    text, gains = upright(TEXT), np.array([9.0, -12.0, 7.0, 3.0])
    log = Samples(**true_to(text).log(1, seconds=60))
    found = estimate_gains(load_urdf(text)._arm, [("run", replace(log, torque=log.torque / gains))])
    assert found.pop("j0")[0] == pytest.approx(gains[0], rel=0.05)  # by the links' inertia
    assert_allclose([value for value, _ in found.values()], gains[1:], rtol=0.03)


@pytest.mark.parametrize("joint", ["j0", "j1", "j2"])
def test_a_sign_is_found_on_an_arm_far_heavier_than_its_guessed_masses(tmp_path, joint):
    subject = faults.simulated(tmp_path, 202, "no inertias", 5)
    assert codes(subject.check()) == []
    assert codes(faults.flipped(subject.arm, joint).into(subject).check()) == [("sign", joint)]


def test_a_urdf_without_masses_gives_no_gains(tmp_path):
    subject = faults.simulated(tmp_path, 5, "no inertias", 3)
    assert set(estimate_gains(subject.arm, list(subject.logs.items())).values()) == {None}


@pytest.mark.parametrize("case", ["lwr4", "tx40", "ur10e_one_run"])
def test_a_real_arm_is_clean_until_a_sign_is_flipped(real_arms, case):
    subject = faults.real(case, "train")
    for name, log in subject.logs.items():
        assert codes(replace(subject, logs={name: log}).check()) == []
    joint = subject.joints[2]
    assert codes(faults.flipped(subject.arm, joint).into(subject).check()) == [("sign", joint)]


@pytest.mark.parametrize("seed", [1, 3, 9])
def test_joints_that_stick_at_each_stop_are_no_delay(seed):
    robot = tf.Robot.load(DEMO_URDF)
    log = tf.simulate(robot, "waypoints", scenario=demo_scenario(), seconds=6, seed=seed)
    assert faults.alarms(tf.check(log, robot)) == []


def test_ripple_and_a_shared_motor_are_no_delay(tmp_path):
    hidden = HiddenArm(tmp_path, 100)
    assert faults.alarms(tf.check(hidden.episode(), hidden.robot)) == []
