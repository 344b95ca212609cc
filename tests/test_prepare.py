"""Every call takes its logs the same way; joints without torque; and the names that logs get."""

import json
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose

import torquefit as tf
from tests.arms import TrueArm, random_urdf, write_log
from tests.errors import raises
from torquefit.logs import recordings
from torquefit.model import terms
from torquefit.prepare import prepare

TEXT = random_urdf(3).replace(
    '<child link="l2"/>', '<child link="l2"/><dynamics damping="0.8" friction="0.4"/>'
)
ARM = TrueArm.near(TEXT)
MEASURED = [0, 2]


def faulty(seed, path, fault="absent"):
    """A log in which j1 has no usable torque."""
    log = ARM.log(seed, seconds=30)
    log["torque"][:, 1] = {"absent": 0, "empty": np.nan, "zero": 0, "stuck": 1.5}[fault]
    write_log(path, ARM.joints, **log)
    if fault == "absent":
        rows = [line.split(",") for line in path.read_text().splitlines()]
        k = rows[0].index("j1_torque")
        path.write_text("\n".join(",".join(row[:k] + row[k + 1 :]) for row in rows) + "\n")
    return tf.read(path)[0]


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    (path := tmp_path_factory.mktemp("robot") / "arm.urdf").write_text(TEXT)
    return tf.Robot.load(path)


@pytest.fixture(scope="module")
def partial(robot, tmp_path_factory):
    """A model fitted and tested without j1's torque, and its folder."""
    folder = tmp_path_factory.mktemp("partial")
    train, test = faulty(1, folder / "train.csv"), faulty(2, folder / "test.csv")
    return tf.fit(robot, train, test=test, output=folder / "out"), folder


@pytest.mark.parametrize(
    "call", ["predict", "states", "evaluate", "payload", "contacts", "adapt", "simulate"]
)
def test_every_call_refuses_degrees(job, call):
    log = job.arm.log(3, seconds=10)
    degrees = tf.Episode(job.arm.joints, **log | {k: np.degrees(log[k]) for k in ("position", "velocity")})
    if call == "simulate":
        function, arguments = tf.simulate, [tf.Robot.load(job.urdf)]
    elif hasattr(job.model, call):
        function, arguments = getattr(job.model, call), []
    else:
        function, arguments = getattr(tf, call), [job.model]
    with pytest.raises(tf.DataError) as raised:
        function(*arguments, degrees)
    assert raised.value.code == "degrees"


def test_an_accepted_finding_does_not_stop_a_prediction(job):
    log = job.arm.log(3, seconds=10)
    slow = tf.Episode(job.arm.joints, **log | {"time": 1.25 * log["time"]})
    with pytest.raises(tf.DataError) as raised:
        job.model.predict(slow)
    assert raised.value.code == "rate"
    assert job.model.predict(slow, accept="rate").shape == log["torque"].shape


@pytest.mark.parametrize("fault", ["absent", "empty", "zero", "stuck"])
def test_a_joint_without_torque_moves_and_loses_only_its_equation(robot, tmp_path, fault):
    model = tf.fit(robot, faulty(1, tmp_path / "log.csv", fault))
    assert model.joints == tuple(ARM.joints)
    assert ARM.error_of(model)[MEASURED].max() < 0.05
    found = [(x.code, x.severity, x.joint) for x in model._fitted.results.findings]
    assert found == [("dead-channel", "warning", "j1")]


def test_a_misspelt_torque_column_is_not_silently_lost(robot, tmp_path):
    path = write_log(tmp_path / "log.csv", ARM.joints, **ARM.log(1, seconds=10))
    path.write_text(path.read_text().replace("j1_torque", "j1_torqe"))
    with pytest.raises(tf.DataError) as raised:
        tf.fit(robot, tf.read(path))
    assert raised.value.code == "dead-channel"


def test_nothing_is_claimed_for_a_torque_that_was_not_measured(partial):
    _, folder = partial
    summary, model = json.loads((folder / "out/summary.json").read_text()), tf.load(folder / "out/model.tfit")
    evaluated = tf.evaluate(model, tf.read(folder / "test.csv"))
    for errors in (summary["validation"], summary["test"], evaluated):
        for key in ("torque", "urdf", "model", "urdf_export", "mjcf_export"):
            assert [value is None for value in errors[key]] == [False, True, False]
        assert 0 < errors["model_to_urdf"] < 0.5
    assert {estimate["joint"] for estimate in summary["drive"]} == {"j0", "j2"}
    assert str(model).count("–") == 8
    # Two tables of errors, the torque's plot, the friction's and the offsets.
    page = (folder / "out/report.html").read_text()
    assert page.count(">not measured") - page.count('"label ">not measured') == 5
    for dynamics in model._fitted.variants.values():
        assert (dynamics.coefficient(terms.Viscous)[1], dynamics.coefficient(terms.Coulomb)[1]) == (0.8, 0.4)


def test_such_a_model_still_serves_a_control_loop(partial, tmp_path):
    model, rest = partial[0], np.zeros(3)
    assert np.isfinite(tf.Guard(model, 0.001, kp=5, kd=1).step(rest, rest, rest, rest, rest)[0]).all()
    tf.export_c(model, tmp_path / "arm.c")


def test_a_later_log_with_that_torque_gives_its_true_error(partial):
    model, _ = partial
    log = tf.Episode(ARM.joints, **ARM.log(5, seconds=20, noise=0))
    true = np.sqrt(np.mean((model.predict(log) - log.torque) ** 2, axis=0))
    assert tf.evaluate(model, log)["model"][1] == pytest.approx(true[1], rel=0.15)


def test_a_torque_that_one_log_lacks_is_taken_from_the_others(robot, tmp_path):
    whole = ARM.episode(2)
    both, alone = tf.fit(robot, [faulty(1, tmp_path / "log.csv"), whole]), tf.fit(robot, whole)
    assert ARM.error_of(both).max() < 0.04
    assert_allclose(*(x._fitted.results.validation.torque[1] for x in (both, alone)), rtol=0.02)


def test_the_other_joints_are_still_diagnosed(robot, tmp_path):
    log = faulty(1, tmp_path / "log.csv")
    reversed_ = tf.read(tmp_path / "log.csv", setup={"log": {"torque": {"sign": {"j2": -1}}}})
    errors = [
        [(x["code"], x["joint"]) for x in tf.check(own, robot) if x["severity"] == "error"]
        for own in (log, reversed_)
    ]
    assert errors == [[], [("sign", "j2")]]


def test_a_dead_motor_spoils_every_joint_that_it_turns(load_urdf):
    log = ARM.log(1, seconds=10)
    current = log.pop("torque") * [1, 0, 1]
    setup = {
        "log": {"torque": {"side": "motor"}},
        "transmission": {"matrix": [[1, 0, 0], [0, 1, 1], [0, 0, 1]]},
    }
    episode = tf.Episode(ARM.joints, **log, torque=current)
    (own,) = prepare(recordings(episode), load_urdf(TEXT, **setup)._arm, "some torque", new_model=True).logs
    assert own.unmeasured == {"j1", "j2"}


@pytest.mark.parametrize(("fault", "code"), [("absent", "missing-signal"), ("zero", "dead-channel")])
def test_a_job_that_needs_every_torque_refuses_a_log_without_one(job, tmp_path, fault, code):
    log = job.arm.log(3, seconds=10)
    log["torque"][:, 1] = 0
    path = write_log(tmp_path / "log.csv", job.arm.joints, **log)
    if fault == "absent":
        path.write_text(path.read_text().replace("j1_torque", "other"))
    with pytest.raises(tf.TorquefitError) as raised:
        tf.payload(job.model, tf.read(path))
    assert (raised.value.code, raised.value.place) == (code, str(path))


def test_logs_are_named_without_their_folders_and_told_apart(robot, tmp_path):
    paths = [tmp_path / folder / "run.csv" for folder in ("private-a", "private-b", "private-c")]
    for seed, path in enumerate(paths):
        rows = np.r_[:1000, 1200:2000] if seed == 1 else np.s_[:]
        write_log(path, ARM.joints, **{key: x[rows] for key, x in ARM.log(seed, seconds=20).items()})
    out = tmp_path / "out"
    results = tf.fit(robot, tf.read(*paths[:2]), test=tf.read(paths[2]), output=out)._fitted.results
    assert [x.name for x in results.inputs] == ["arm.urdf", "run.csv (1)", "run.csv (2)", "run.csv (3)"]
    assert [(x.code, x.file) for x in results.findings] == [("gap", "run.csv (2)")]
    with zipfile.ZipFile(out / "model.tfit") as model:
        contents = [*map(model.read, model.namelist()), *(path.read_bytes() for path in out.iterdir())]
    assert not any(word in x for x in contents for word in (b"private-", tmp_path.parent.name.encode()))


def test_findings_of_one_code_about_different_signals_stay_apart():
    log = ARM.log(1, seconds=10)
    dead = tf.Episode(ARM.joints, **log | {key: log[key] * [1, 0, 1] for key in ("velocity", "torque")})
    assert [x["joint"] for x in tf.check(dead) if x["code"] == "dead-channel"] == ["j1", "j1"]


def test_a_model_does_not_guess_whether_a_log_needs_its_setup(load_urdf, tmp_path):
    setup = {"log": {"position": {"offset": [0, 0.3, 0]}}}
    logs = [ARM.log(seed) for seed in (1, 2)]
    raw = [log | {"position": log["position"] - [0, 0.3, 0]} for log in logs]
    train, test = (write_log(tmp_path / f"raw{k}.csv", ARM.joints, **log) for k, log in enumerate(raw))
    model = tf.fit(load_urdf(TEXT, **setup), tf.read(train), test=tf.read(test))
    for unclear in tf.read(test), tf.Episode(ARM.joints, **raw[1]):
        for call in model.predict, lambda log: tf.evaluate(model, log):
            with raises("no-setup", kind=tf.DataError):
                call(unclear)
    right = model.predict(tf.read(test, setup=setup))
    assert np.std(right - logs[1]["torque"], axis=0).max() < 0.1
    converted = tf.read(write_log(tmp_path / "converted.csv", ARM.joints, **logs[1]))
    assert_allclose(model.predict(converted, accept="no-setup"), right, atol=1e-4)
    planned = tf.Episode(ARM.joints, logs[1]["time"], logs[1]["position"], velocity=logs[1]["velocity"])
    assert_allclose(model.predict(planned), right, atol=1e-4)
