"""One arm over many runs: payloads, offsets and friction that differ, and logs that nothing explains."""

import json
from dataclasses import replace

import mujoco
import numpy as np
import pinocchio as pin
import pytest

import torquefit as tf
from tests.arms import loaded, multisine, rms, write_log
from tests.errors import raises
from tests.shared import UR10E_LOAD, mujoco_torque, ur10e_log
from torquefit.federate.exact import merge
from torquefit.federate.rounds._site_data import SiteData
from torquefit.jobs.federate import recipe_of, summarise_site
from torquefit.logs import recordings

CHANGES = {
    "payload": lambda arm: loaded(arm, 1.0),
    "offsets": lambda arm: replace(arm, offset=arm.offset + np.array([1.0, -2.0, 0.0])),
    "friction": lambda arm: replace(arm, coulomb=1.4 * arm.coulomb, viscous=1.3 * arm.viscous),
}


@pytest.fixture(scope="module")
def robot(job):
    return tf.Robot.load(job.urdf)


def named(model, code="logs-differ"):
    return [x.file for x in model._fitted.results.findings if x.code == code]


def episode(job, log, name="odd"):
    return tf.Episode(job.arm.joints, **log, name=name)


def merged(robot, episodes, accept=()):
    recipe = recipe_of(robot, episodes[0])
    shares = {x.name: summarise_site(robot, x, recipe, ["torque-scale"]) for x in episodes}
    return tf.Model(merge(shares, accept))


def fitted(robot, episodes, accept=()):
    return tf.fit(robot, episodes, accept=accept)


def test_logs_of_one_arm_do_not_differ(job):
    assert job.model.runs == ("run1.csv", "run2.csv")
    assert job.model._fitted.results.findings == []
    states = multisine(np.arange(50.0), 3, 0)
    assert np.array_equal(job.model.for_run("run2.csv").torque(*states), job.model.torque(*states))
    with raises("not-found"):
        job.model.for_run("run3.csv")


@pytest.mark.parametrize("fit", [fitted, merged])
@pytest.mark.parametrize("change", CHANGES)
def test_a_run_that_differs_is_named_spoils_nothing_and_gets_its_own_model(job, robot, tmp_path, fit, change):
    other = CHANGES[change](job.arm)
    fit(robot, [job.arm.episode(1, seconds=30), other.episode(2), job.arm.episode(3)]).save(
        tmp_path / "m.tfit"
    )
    model = tf.load(tmp_path / "m.tfit")
    assert named(model) == ["run 2"]
    assert job.arm.error_of(model).max() < 0.05
    assert other.error_of(model.for_run("run 2")).max() < 0.08
    assert job.arm.error_of(model.for_run("run 2").for_run("run 1")).max() < 0.05
    (run,) = (run for run in model._fitted.results.runs if run.differs)
    assert run.payload == pytest.approx(float(change == "payload"), abs=0.03)


def test_the_exports_of_a_lighter_run_are_possible_and_give_its_torque(job, robot, run, tmp_path):
    heavy = loaded(job.arm, 2.0)
    tf.fit(robot, [heavy.episode(1), heavy.episode(2), job.arm.episode(3)], output=tmp_path)
    run("export", tmp_path / "model.tfit", "--to", "mjcf", "--run", "run 3", "-o", tmp_path / "own.xml")
    engine, states = mujoco.MjModel.from_xml_path(str(tmp_path / "own.xml")), multisine(np.arange(99.0), 3, 9)
    torque = mujoco_torque(engine, job.arm.joints, *states) + engine.numeric("torquefit_sensor_offsets").data
    assert rms(torque - job.arm.torque(*states)).max() < 0.1
    tf.export_urdf(tf.load(tmp_path / "model.tfit").for_run("run 3"), tmp_path / "own.urdf")
    for body in list(pin.buildModelFromUrdf(str(tmp_path / "own.urdf")).inertias)[1:]:
        assert np.linalg.eigvalsh(body.toPseudoInertia().toMatrix()).min() > 0


@pytest.mark.parametrize(("start", "end"), [(41.3, 60), (0, 17), (22, 38.5)])
def test_a_load_that_is_carried_for_part_of_a_log_is_placed_in_time(job, robot, start, end):
    log, heavy = job.arm.log(1, seconds=60), loaded(job.arm, 1.0)
    carried = (start <= log["time"]) & (log["time"] < end)
    log["torque"][carried] = heavy.log(1, seconds=60)["torque"][carried]
    model = tf.fit(robot, episode(job, log))
    (run,) = (run for run in model._fitted.results.runs if run.differs)
    assert named(model) == ["odd"]
    assert run.payload == pytest.approx(1.0, abs=0.05)
    assert start <= run.times[0][0] < start + 5
    assert end - 5 < run.times[-1][1] <= end
    assert job.arm.error_of(model).max() < 0.05


def test_friction_that_falls_as_the_arm_warms_is_drift(job, robot):
    log = job.arm.log(1, seconds=150)
    friction = job.arm.viscous * log["velocity"] + job.arm.coulomb * np.tanh(log["velocity"] / 0.01)
    log["torque"] += 0.6 * np.exp(-log["time"] / 40)[:, None] * friction
    model = tf.fit(robot, episode(job, log))
    assert (named(model, "drift"), named(model)) == (["odd"], [])
    assert job.arm.error_of(model).max() < 0.2
    assert min(model._fitted.results.runs[0].friction_scale) > 1.25


@pytest.mark.parametrize("fit", [fitted, merged])
@pytest.mark.parametrize("factors", [10, 0.1, [1, 1.6, 1]])
def test_a_log_in_other_units_is_left_out_or_stops_the_fit(job, robot, fit, factors):
    log = job.arm.log(4, seconds=30)
    odd, good = episode(job, log | {"torque": log["torque"] * factors}), [job.arm.episode(k) for k in (1, 2)]
    model = fit(robot, [*good, odd])
    assert named(model) == ["odd"]
    assert sorted(model.runs) == ["run 1", "run 2"]
    assert [run.name for run in model._fitted.results.runs if run.left_out] == ["odd"]
    assert job.arm.error_of(model).max() < 0.05
    with pytest.raises(tf.DataError) as stop:
        fit(robot, [good[0], odd])
    assert stop.value.code in ("logs-differ", "torque-scale")


def test_one_odd_log_is_found_among_more_logs_than_are_kept_apart(job, robot):
    logs = [(loaded(job.arm, 1.0) if k == 30 else job.arm).episode(k, seconds=5) for k in range(70)]
    model = tf.fit(robot, logs)
    assert named(model) == ["run 30"]
    assert sorted(model.runs) == sorted(log.name for log in logs)


def test_logs_that_disagree_are_fitted_together_if_that_is_accepted(job, robot):
    log = job.arm.log(4)
    logs = [job.arm.episode(1), episode(job, log | {"torque": log["torque"] * [1, 1.6, 1]})]
    results = tf.fit(robot, logs, accept="logs-differ")._fitted.results
    assert [x.name for x in results.inputs if x.role == "train"] == ["run 1", "odd"]
    assert "error" in [x.severity for x in results.findings if x.code == "logs-differ"]


def test_a_site_in_rounds_takes_its_payload_out_and_refuses_other_units(job, caplog):
    def residual(log):
        model = job.model._fitted
        data = SiteData.of(model, [x.on(model.arm) for x in recordings(episode(job, log))])
        return rms(data.residual.targets[data.training, 0]).max()

    assert residual(loaded(job.arm, 1.0).log(5, seconds=40)) < 0.1
    assert "[logs-differ]" in caplog.text
    log = job.arm.log(5, seconds=40)
    with raises("logs-differ", kind=tf.DataError):
        residual(log | {"torque": log["torque"] * [1, -1, 1]})


def test_taring_finds_a_new_days_offsets_and_refuses_a_payload(job, run, tmp_path):
    today = CHANGES["offsets"](job.arm)
    log = write_log(tmp_path / "morning.csv", job.arm.joints, **today.log(7, seconds=4))
    run("tare", job.out / "model.tfit", log, "-o", tmp_path / "today.tfit")
    assert today.error_of(tf.load(tmp_path / "today.tfit")).max() < 0.05
    assert today.error_of(job.model).max() > 1.9
    with raises("logs-differ", kind=tf.DataError):
        job.model.tare(loaded(job.arm, 1.0).episode(7, seconds=4))
    with raises("too-little-data", kind=tf.DataError):
        job.model.tare(today.episode(7, seconds=0.5))


def test_the_report_and_the_summary_show_the_runs(visit, job, robot, tmp_path):
    tf.fit(robot, [job.arm.episode(1, seconds=30), loaded(job.arm, 1.0).episode(2)], output=tmp_path)
    page = visit(tmp_path / "report.html")
    assert page.locator("#runs tbody th").all_inner_texts() == ["run 1", "run 2"]
    assert "kg more" in page.locator("#runs tbody tr").last.inner_text()
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert page.locator("#advice li").all_inner_texts() == summary["advice"] != []
    assert [run["differs"] for run in summary["runs"]] == [False, True]


@pytest.mark.whole_job
@pytest.mark.parametrize("fit", [fitted, merged])
def test_a_real_loaded_run_among_six_plain_ones(real_arms, fit):
    def error(model, logs):
        return np.exp(np.log(tf.evaluate(model, logs)["model"]).mean())

    case = real_arms / "cases" / "ur10e_six_runs"
    robot, plain, test = tf.Robot.load(case / "robot.urdf"), tf.read(case / "train"), tf.read(case / "test")
    model = fit(robot, [*plain, ur10e_log("14harm50secLoad")])
    assert error(model, test) < 1.03 * error(fit(robot, plain), test)
    (run,) = (run for run in model._fitted.results.runs if run.differs)
    assert run.payload == pytest.approx(UR10E_LOAD, rel=0.15)
    seen, unseen = (ur10e_log("14harm50secLoad", half) for half in (0, 1))
    own = fit(robot, [*plain, seen]).for_run(seen.name)
    assert error(own, unseen) < 1.03 * error(tf.fit(robot, seen), unseen)
