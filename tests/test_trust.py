"""The band, the stated error, the verdict and the labels: each says no more than the data shows."""

import json
import re
from dataclasses import replace
from pathlib import Path

import msgspec
import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

import torquefit as tf
from tests import imperfect_arms
from tests.arms import loaded, multisine, rms, rnea, write_log
from tests.errors import raises
from tests.shared import mujoco_torque
from torquefit.federate.exact import merge
from torquefit.jobs.federate import recipe_of, summarise_site
from torquefit.report._summary import advice


@pytest.fixture(scope="module")
def robot(job):
    return tf.Robot.load(job.urdf)


def episode(job, log):
    return tf.Episode(job.arm.joints, **log)


def covered(model, log):
    return (np.abs(log.torque - model.predict(log)) <= model.uncertainty(log)).mean()


def test_the_band_holds_nine_rows_in_ten_and_follows_noise_that_grows_with_speed(job, robot):
    def noisy(seed):
        log = job.arm.log(seed, seconds=40, noise=0.02)
        log["torque"] += 0.2 * log["velocity"] * np.random.default_rng(seed).normal(size=(4000, 3))
        return episode(job, log)

    model, test = tf.fit(robot, [noisy(1), noisy(2)]), noisy(3)
    assert 0.87 < covered(model, test) < 0.94
    truth = 1.645 * np.hypot(0.02, 0.2 * test.velocity)
    assert np.median(np.abs(np.log(model.uncertainty(test) / truth))) < 0.15


def test_a_merged_models_band_knows_the_sites_noise_and_a_noisy_log_tares_a_model_that_does_not(job, robot):
    sites = {f"site {k}": episode(job, job.arm.log(k, seconds=30, noise=0.5)) for k in (1, 2)}
    recipe = recipe_of(robot, sites["site 1"])
    shares = {name: summarise_site(robot, logs, recipe) for name, logs in sites.items()}
    today = job.arm.log(3, noise=0.5)
    assert 0.87 < covered(tf.Model(merge(shares)), episode(job, today)) < 0.96
    older = tf.Model(merge({name: replace(share, noise=[]) for name, share in shares.items()}))
    tared = older.tare(shifted := episode(job, today | {"torque": today["torque"] + 2}))
    assert_allclose(tared.predict(shifted) - older.predict(shifted), 2, atol=0.15)


def test_the_band_widens_outside_the_training_motion_and_the_share_is_told(job, robot, caplog):
    def scaled(reach, seed):
        time = np.arange(3000) / 100
        q, dq, ddq = (reach * x for x in multisine(time, 3, seed))
        torque = job.arm.torque(q, dq, ddq) + np.random.default_rng(seed).normal(0, 0.05, q.shape)
        return tf.Episode(job.arm.joints, time, q, velocity=dq, torque=torque)

    model, near, far = tf.fit(robot, scaled(0.2, 1)), scaled(0.15, 2), scaled(1.0, 2)
    assert model.uncertainty(far).mean() > 1.5 * model.uncertainty(near).mean()
    assert 0.85 < covered(model, far) < 0.95
    assert "lies outside" in caplog.text
    assert tf.evaluate(model, near)["outside"] < 0.05 < 0.9 < tf.evaluate(model, far)["outside"]


def test_the_command_and_the_stream_give_the_same_band(job, run, tmp_path):
    (log,) = tf.read(job.test)
    band = job.model.uncertainty(log)
    run("predict", job.out / "model.tfit", job.test, "--band", "-o", tmp_path / "out.csv")
    table = np.genfromtxt(tmp_path / "out.csv", delimiter=",", names=True)
    assert_allclose(np.column_stack([table[f"{joint}_band"] for joint in job.arm.joints]), band, rtol=1e-6)
    stream = job.model.stream(0.01)
    for row, state in enumerate(zip(*(x[:50] for x in job.model.states(log)[:3]), strict=True)):
        stream.step(*state)
        assert_allclose(stream.uncertainty, band[row], rtol=1e-9)


def test_a_released_model_gets_a_band_from_its_stated_errors():
    model = tf.load(Path(__file__).parent / "pinned/v1/fitted.tfit")
    results, time = model._fitted.results, np.arange(200) / 100
    middle = [(x.lowest + x.highest) / 2 for x in results.coverage]
    band = model.uncertainty(tf.Episode(model.joints, time, middle + 0.1 * np.sin(time)[:, None]))
    assert (band > 1.645 * np.array(results.validation.model)).all()


def test_the_stated_error_holds_and_is_a_lower_bound_for_one_log(job, robot):
    model = tf.fit(robot, job.arm.episode(1))
    assert model._fitted.results.validation.lower_bound
    errors = job.model._fitted.results.validation
    assert not errors.lower_bound
    assert (np.array(errors.worst) >= errors.model).all()
    ratios = np.divide(job.model._fitted.results.test.model, errors.model)
    assert 0.5 < ratios.min() <= ratios.max() < 1.5


def test_the_stated_error_has_a_margin_only_as_far_as_the_kinds_of_motion_differ(job, robot):
    even = job.model._fitted.results.validation
    assert_allclose(even.model, even.measured, rtol=0.2)

    def rough(seed, reach):
        """The first joint's torque is ten times as noisy beyond an angle."""
        log = job.arm.log(seed, seconds=40)
        beyond = log["position"][:, 0] > np.quantile(log["position"][:, 0], reach)
        log["torque"][:, 0] += beyond * np.random.default_rng(seed).normal(0, 0.5, len(beyond))
        return episode(job, log)

    results = tf.fit(robot, rough(1, 0.85), test=rough(2, 0.7))._fitted.results
    assert results.validation.measured[0] < results.test.model[0] < 1.15 * results.validation.model[0]


def test_the_advice_names_a_joint_where_the_textbook_does_clearly_better(job):
    fitted, test = job.model._fitted, job.model._fitted.results.test
    assert not any("least squares" in line for line in advice(fitted))
    test = msgspec.structs.replace(test, model=[test.model[0], 2 * test.textbook[1], test.model[2]])
    said = advice(replace(fitted, results=msgspec.structs.replace(fitted.results, test=test)))
    assert [re.findall(r"j\d", line) for line in said if "least squares" in line] == [["j1"]]


def test_the_textbook_column_is_plain_least_squares(job):
    errors = job.model._fitted.results.test
    assert_allclose(errors.textbook, errors.model, rtol=0.2)  # This arm is just what the textbook assumes.
    assert_allclose(errors.shares, np.divide(errors.model, errors.torque))


@pytest.mark.parametrize("rows", [slice(None), slice(500, 1100)])
def test_a_copy_of_a_training_log_is_not_held_out_but_a_repeat_of_its_motion_is(job, tmp_path, rows):
    log = {key: x[rows] for key, x in job.arm.log(1).items()}
    copy = write_log(tmp_path / "other.csv", job.arm.joints, **log | {"time": log["time"] + 100})
    model = tf.load(job.out / "model.tfit")
    assert not tf.evaluate(model, tf.read(copy))["held_out"]
    noise = np.random.default_rng(0).normal(0, 0.05, log["torque"].shape)
    assert tf.evaluate(model, episode(job, log | {"torque": log["torque"] + noise}))["held_out"]


def test_a_trimmed_copy_does_not_count_twice_in_a_merge(job, robot):
    log = job.arm.log(1, seconds=40)
    whole, part = episode(job, log), episode(job, {key: x[700:2500] for key, x in log.items()})
    recipe = recipe_of(robot, whole)
    with raises("duplicate"):
        merge({name: summarise_site(robot, x, recipe) for name, x in {"a": whole, "b": part}.items()})


@pytest.mark.parametrize(("shift", "said"), [(0.003, None), (0.02, r"'j1' lies 20 mm")])
def test_a_sites_urdf_may_differ_by_calibration_and_inertias(job, robot, load_urdf, shift, said):
    recipe = recipe_of(robot, log := job.arm.episode(1, seconds=40))
    text = re.sub(r'mass value="[^"]*"', 'mass value="2.5"', job.text)
    text = re.sub(r'(?s)(name="j1".*?xyz=")(\S+)', lambda x: f"{x[1]}{float(x[2]) + shift}", text, count=1)
    if said is None:
        share = summarise_site(load_urdf(text), log, recipe)
        assert share.whole.seconds > 35
    else:
        with pytest.raises(tf.InputError, match=said):
            summarise_site(load_urdf(text), log, recipe)


@pytest.mark.parametrize("factor", [0.5, 1.0, 2.0])
def test_one_torque_on_another_scale_than_the_rest_is_named(job, robot, factor):
    log = job.arm.log(1)
    model = tf.fit(robot, episode(job, log | {"torque": log["torque"] * [1, factor, 1]}))
    named = [
        x.joint for x in model._fitted.results.findings if (x.code, x.severity) == ("torque-scale", "warning")
    ]
    assert named == [job.arm.joints[1]] * (factor != 1)


def test_one_torque_far_off_the_rests_scale_stops_the_fit(job, robot):
    log = job.arm.log(1)
    with raises("implausible", kind=tf.DataError):
        tf.fit(robot, episode(job, log | {"torque": log["torque"] * [1, 0.25, 1]}), accept="torque-scale")


def test_an_accepted_implausible_fit_still_names_the_odd_scale(job, robot):
    log = job.arm.log(1)
    odd = episode(job, log | {"torque": log["torque"] * [1, 0.25, 1]})
    findings = tf.fit(robot, odd, accept=["torque-scale", "implausible"])._fitted.results.findings
    assert ("torque-scale", "warning", "j1") in [(x.code, x.severity, x.joint) for x in findings]


@pytest.mark.parametrize("source", ["velocity", "position", "noise", "milli"])
def test_torques_that_no_such_arm_gives_stop_the_fit(job, robot, source):
    log = job.arm.log(1)
    others = {"noise": np.random.default_rng(0).normal(0, 9, (2000, 3)), "milli": log["torque"] / 1000}
    odd = episode(job, log | {"torque": (log | others)[source]})
    accept = ["no-gravity", "torque-scale", "sign", "mounting", "zero-offset", "joint-order"]
    with raises("implausible", kind=tf.DataError):
        tf.fit(robot, odd, accept=accept)
    findings = tf.fit(robot, odd, accept=[*accept, "implausible"])._fitted.results.findings
    assert "implausible" in [x.code for x in findings]


def test_a_controllers_own_model_is_a_warning_and_ranks_below_the_measured_torque(job, robot, tmp_path):
    log = job.arm.log(1)
    computed = rnea(job.arm.model, *multisine(log["time"], 3, 1))
    found = tf.check(episode(job, log | {"torque": computed}), robot)
    assert ("computed-torque", "warning") in [(x["code"], x["severity"]) for x in found]
    for measured, other in (("effort", "tau"), ("tau", "effort")):
        signals = {"position": log["position"], measured: log["torque"], other: computed}
        path = write_log(tmp_path / "both.csv", job.arm.joints, log["time"], **signals)
        with pytest.raises(tf.InputError) as stop:
            tf.fit(robot, tf.read(path))
        first, second = stop.value.mend.splitlines()[-2:]
        assert (stop.value.code, measured in first, second[0], other in second) == (
            "ambiguous",
            True,
            "#",
            True,
        )


@pytest.mark.parametrize("degrees", [5, 15, 50])
def test_a_tilted_base_gets_its_gravity_vector(job, robot, degrees):
    arm, tilt = loaded(job.arm, 0.0), np.radians(degrees)
    arm.model.gravity.linear = truth = 9.81 * np.array(
        [0.6 * np.sin(tilt), 0.8 * np.sin(tilt), -np.cos(tilt)]
    )
    (finding,) = (x for x in tf.check(arm.episode(1), robot) if x["severity"] == "error")
    assert finding["code"] == "mounting"
    assert_allclose(json.loads(finding["message"].rpartition("gravity = ")[2]), truth, atol=0.25)


@pytest.mark.parametrize("signal", ["velocity", "time"])
def test_the_dynamics_tell_a_wrong_velocity_from_a_wrong_clock(job, robot, signal):
    log = job.arm.log(1)
    found = tf.check(episode(job, log | {signal: log[signal] * (10 if signal == "velocity" else 3)}), robot)
    said = " ".join(x["message"] for x in found if x["severity"] == "error")
    assert ("[log.velocity]" in said, bool(said)) == (signal == "velocity", True)


def test_the_mjcf_applies_a_springs_preload_and_the_urdfs_error_shows_its_lack(job, robot, tmp_path):
    logs = [job.arm.log(seed) for seed in range(3)]
    for log in logs:
        log["torque"][:, 1] += 8 * (log["position"][:, 1] - 2.5)
    *train, test = (episode(job, log) for log in logs)
    model = tf.fit(robot, train, test=test, output=tmp_path)
    assert model._fitted.results.test.urdf_export[1] > 10
    # A sensor that drifts does not move the spring.
    model.tare(episode(job, logs[2] | {"torque": logs[2]["torque"] + 3})).save(tmp_path / "tared.tfit")
    tf.export_mjcf(tf.load(tmp_path / "tared.tfit"), tmp_path / "tared.xml")
    for name in ("robot.xml", "tared.xml"):
        engine = mujoco.MjModel.from_xml_path(str(tmp_path / name))
        torque = mujoco_torque(engine, job.arm.joints, *multisine(test.time, 3, 2))
        assert rms(torque - test.torque)[1] < 0.1


def test_no_guess_is_called_the_urdfs_and_nothing_is_measured_that_may_be_zero(job, load_urdf):
    massless = load_urdf(re.sub(r"(?s)<inertial>.*?</inertial>", "", job.text))
    results = tf.fit(massless, job.arm.episode(1))._fitted.results
    assert "kept from the URDF" not in [x.label for x in results.links if x.name == "mass"]
    assert "beats" not in results.validation.verdict()
    own = job.model._fitted.results
    for estimate in (*own.links, *own.drive, *own.combinations):
        assert estimate.label != "measured" or not estimate.low <= 0 <= estimate.high
        assert not (estimate.weights and estimate.name.startswith("mass"))


def test_a_payloads_interval_allows_for_stale_gains(job, robot):
    def halved(arm, seed):
        log = arm.log(seed)
        return episode(job, log | {"torque": log["torque"] / 2})

    found = tf.payload(tf.fit(robot, halved(job.arm, 1)), halved(loaded(job.arm, 1.5), 2))
    assert found["mass"] == pytest.approx(0.75, rel=0.05)
    assert found["mass_interval"][0] < 0.75 < 1.5 < found["mass_interval"][1] < 2.5


@pytest.mark.whole_job
@pytest.mark.parametrize("kind", ["elastic", "backlash", "drift", "kinematics"])
def test_intervals_hold_on_arms_that_the_model_does_not_describe(tmp_path, kind):
    found = [pair for seed in range(20, 32) for pair in imperfect_arms.combinations(tmp_path, kind, seed)]
    assert len(found) > 150
    assert np.mean([x.low <= truth <= x.high for x, truth in found]) >= 0.9
    assert np.median([(x.high - x.low) / 2 / abs(truth) for x, truth in found]) < 0.15
