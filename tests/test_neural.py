"""Training a residual network, on an elastic arm in MuJoCo and on arms that need none."""

import json
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal, assert_array_less
from scipy.signal import butter, sosfiltfilt
from scipy.spatial.distance import cdist

import torquefit as tf
from benchmarks.networks import fine_tuned, tuning_splits
from tests import elastic_arm
from tests.arms import multisine, rms, write_log
from tests.errors import raises
from tests.hidden import HiddenArm
from tests.networks import with_network, with_random_network
from torquefit.jobs._residual import _same_mechanism
from torquefit.model import Design
from torquefit.residual.neural import Ensemble
from torquefit.residual.neural._examples import Examples
from torquefit.residual.neural._fit import FoldedLogs
from torquefit.residual.neural._jointwise import UNITS, Jointwise
from torquefit.residual.neural._landmarks import extended, repeated_folds
from torquefit.residual.neural._train import Options, new_network

ELSEWHERE = (1.5, -1.2, -0.8)


@pytest.fixture(scope="module")
def elastic(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elastic")
    (folder / "arm.urdf").write_text(elastic_arm.urdf())
    robot, test = tf.Robot.load(folder / "arm.urdf"), elastic_arm.record(30)
    logs = [elastic_arm.record(seed) for seed in range(6)]
    model = tf.fit(robot, logs, test=test, residual="neural", output=folder / "out")
    physical = with_network(model, None)
    return SimpleNamespace(
        robot=robot, logs=logs, test=test, model=model, physical=physical, out=folder / "out"
    )


def errors(model, episode):
    """Below the fit's band, as every stated error is."""
    low_pass = butter(4, model._fitted.smoothing.band, fs=200, output="sos")
    return rms(sosfiltfilt(low_pass, model.predict(episode) - episode.torque, axis=0)[100:-100])


def ratio(model, other, episode):
    return np.exp(np.log(errors(model, episode) / errors(other, episode)).mean())


def test_the_network_halves_an_elastic_arms_error_and_its_band_is_calibrated(elastic):
    model, test = tf.load(elastic.out / "model.tfit"), elastic.test
    assert ratio(model, elastic.physical, test) < 0.5
    assert 0.85 < np.mean(np.abs(model.predict(test) - test.torque) <= model.uncertainty(test)) < 0.95


def test_the_reported_errors_include_the_network_and_are_held_out(elastic):
    summary = json.loads((elastic.out / "summary.json").read_text())
    measured = errors(elastic.model, elastic.test)
    assert_allclose(summary["test"]["model"], measured, rtol=0.05)
    assert_allclose(tf.evaluate(elastic.model, elastic.test)["model"], summary["test"]["model"])
    on_training = tf.evaluate(elastic.model, elastic.logs)["model"]
    assert (np.divide(summary["validation"]["model"], on_training) > 1.15).all()
    assert [own["combined"] for own in summary["network"]["joints"]] == summary["validation"]["model"]
    assert len(list(elastic.out.iterdir())) == 5


@pytest.mark.parametrize("change", [{"speed": 2}, {"centre": ELSEWHERE}])
def test_far_from_the_training_motion_the_network_fades_and_the_band_widens(elastic, change):
    model, episode = elastic.model, elastic_arm.record(40, seconds=10, **change)
    assert (errors(model, episode) < 1.05 * errors(elastic.physical, episode)).all()
    assert rms(model.predict(episode) - elastic.physical.predict(episode)).max() < 0.05
    assert (rms(model.uncertainty(episode)) > 3 * rms(model.uncertainty(elastic.test))).all()


@pytest.fixture
def briefly(monkeypatch):
    monkeypatch.setattr("torquefit.residual.neural._train._EPOCHS", 4)
    monkeypatch.setattr("torquefit.residual.neural._train._ROUNDS", 3)


@pytest.mark.usefixtures("briefly")
@pytest.mark.parametrize("old_logs", [0, 1, 6])
def test_fine_tuning_learns_new_motion_and_keeps_the_old(elastic, tmp_path, old_logs):
    *logs, test = (elastic_arm.record(seed, seconds=15, centre=ELSEWHERE) for seed in range(50, 54))
    earlier = tf.load(elastic.out / "model.tfit")
    tf.fit(elastic.robot, [*logs, *elastic.logs[:old_logs]], start_from=earlier, output=tmp_path)
    tuned = tf.load(tmp_path / "model.tfit")
    results = tuned._fitted.results
    assert ratio(tuned, earlier, test) < 0.7
    assert ratio(tuned, earlier, elastic.test) < 1.05
    assert results.network.tuning.estimated == (old_logs < len(elastic.logs))
    assert not tf.evaluate(tuned, logs[0])["held_out"]
    assert tf.evaluate(tuned, logs[0])["outside"] < 0.01 < 0.5 < tf.evaluate(earlier, logs[0])["outside"]
    ranges = np.array([(x.lowest - 0.02, x.highest + 0.02) for x in results.coverage]).T
    assert all(((ranges[0] < log.position) & (log.position < ranges[1])).mean() > 0.99 for log in logs)
    assert sum(source.role == "train" for source in results.inputs) == len(elastic.logs) + len(logs)


@pytest.mark.usefixtures("briefly")
def test_fine_tuning_on_logs_that_contradict_the_old_is_discarded(elastic):
    run = elastic_arm.record(60, seconds=20)
    biased = tf.Episode(run.joints, run.time, run.position, torque=run.torque + 1.5)
    kept = tf.fit(elastic.robot, biased, start_from=elastic.model)
    assert not kept._fitted.results.network.tuning.accepted
    assert_array_equal(kept.predict(elastic.test), elastic.model.predict(elastic.test))
    assert tf.evaluate(kept, biased)["held_out"]
    assert kept._fitted.results.validation == elastic.model._fitted.results.validation
    with raises("bad-argument", "--estimate-gains"):
        tf.fit(elastic.robot, biased, start_from=elastic.model, estimate_gains=True)


@pytest.mark.whole_job
def test_fine_tuning_on_baxter_gains_a_tenth_and_forgets_under_a_twentieth(real_arms, tmp_path):
    robot, splits = tuning_splits(tmp_path)
    old, like_old, new, like_new = splits["another kind"]
    tf.fit(robot, old, residual="neural").save(tmp_path / "model.tfit")
    _, shares = fine_tuned(robot, tf.load(tmp_path / "model.tfit"), new, [new, like_new, old, like_old])
    assert_array_less(shares, [0.9, 0.9, 1.05, 1.05])


def test_new_logs_that_repeat_old_motion_join_its_fold(elastic):
    fitted, old = elastic.model._fitted, elastic.logs[0]
    design, noise = fitted.dynamics.network.design, np.random.default_rng(0).normal(0, 0.1, old.torque.shape)
    again = tf.Episode(old.joints, old.time, old.position, torque=old.torque + noise)._recording.on(
        fitted.arm
    )
    counts = range(design.members, design.members + 1)
    new = FoldedLogs(fitted, [again], design.tick, counts, seen=False).examples
    logs = [log._recording.on(fitted.arm) for log in elastic.logs]
    earlier = FoldedLogs(fitted, logs, design.tick, counts, seen=False).examples.folds[: len(new)]
    assert np.mean(new.folds == earlier) < 0.7
    assert np.mean(repeated_folds(fitted.dynamics.network, new) == earlier) > 0.85


def test_no_landmark_is_a_logged_state_even_where_a_pose_is_held():
    random = np.random.default_rng(0)
    # Lone outliers and held poses are what k-means would return as they are.
    held = np.repeat(random.normal(size=(6, 40)), 50, axis=0)
    points = np.vstack([random.normal(size=(900, 40)), 9 * random.normal(size=(20, 40)), held])
    landmarks = extended(np.empty((2, 0, 40)), points, np.arange(len(points)) % 2, seed=0)
    assert cdist(np.concatenate(landmarks), points, "chebyshev").min() > 0.1


@pytest.mark.usefixtures("briefly")
@pytest.mark.parametrize("lacking", [3, 1])
def test_a_joint_without_torque_gets_no_residual_and_no_band(elastic, tmp_path, lacking):
    """It lacks one in every log, or only in the first."""
    paths = []
    for k, log in enumerate(elastic.logs[:3]):
        paths.append(
            write_log(tmp_path / f"{k}.csv", log.joints, log.time, position=log.position, torque=log.torque)
        )
        pl.read_csv(paths[-1]).drop(["shoulder_torque"] * (k < lacking)).write_csv(paths[-1])
    model = tf.fit(elastic.robot, tf.read(*paths), residual="neural", output=tmp_path / "out")
    gain, band = (
        model._fitted.dynamics.network.arrays["gain"],
        np.median(model.uncertainty(elastic.test), axis=0),
    )
    shares = errors(model, elastic.test) / errors(with_network(model, None), elastic.test)
    measured = np.array([True, lacking < 3, True])
    assert (shares[measured] < 0.9).all()
    assert_array_equal([gain > 0, band < 10], [measured, measured])
    new = elastic_arm.record(50, seconds=20, centre=ELSEWHERE)
    tuned = tf.fit(elastic.robot, new, start_from=tf.load(tmp_path / "out/model.tfit"))
    assert np.isfinite(tuned.predict(new)).all()


def test_a_model_that_cannot_be_continued_is_refused(job, elastic):
    robot, new, neural = tf.Robot.load(job.urdf), tf.read(job.test), with_random_network(job.model)
    for logs, options, code, place in [
        (new, {"start_from": elastic.model}, "mismatch", "--from"),
        (new, {"start_from": job.model}, "bad-argument", "--from"),
        (new, {"start_from": neural, "architecture": "gru"}, "mismatch", "architecture"),
        (tf.read(job.logs[0]), {"start_from": neural}, "too-little-data", "--from"),
    ]:
        with raises(code, place):
            tf.fit(robot, logs, **options)


def test_a_model_is_continued_if_only_its_urdfs_text_differs(job, load_urdf):
    arm, heavier = job.model._fitted.arm, job.text.replace('<mass value="', '<mass value="1', 1)
    assert _same_mechanism(arm, load_urdf(job.text.replace("\n", "\n  "))._arm)
    assert not _same_mechanism(arm, load_urdf(heavier)._arm)
    assert not _same_mechanism(arm, load_urdf(job.text, gravity=[9.81, 0, 0])._arm)


def test_a_network_with_nothing_to_learn_is_switched_off(job):
    robot, noisy, episode = tf.Robot.load(job.urdf), job.arm.episode(8, noise=0.3), tf.read(job.test)
    model = tf.fit(robot, noisy, start_from=job.model, residual="neural", device="cpu")
    assert [own.gain for own in model._fitted.results.network.joints] == [0, 0, 0]
    assert_array_equal(model.predict(episode), job.model.predict(episode))


def test_a_short_log_gets_its_ripple_and_a_network_that_the_joints_share(tmp_path):
    hidden = HiddenArm(tmp_path, seed=2, effects=())

    def episode(run):
        log = hidden.episode(run=run, seconds=20)
        speeding = np.gradient(log.velocity, log.time, axis=0)
        # Friction that is smoothed in time turns early, as in a log that was filtered both ways.
        torque = log.torque + np.tanh(log.velocity / 0.01) * (np.abs(log.velocity) > 0.1 * np.abs(speeding))
        torque[:, 0] += 0.3 * np.sin(20 * log.position[:, 0])
        return tf.Episode(log.joints, log.time, log.position, velocity=log.velocity, torque=torque)

    tf.fit(hidden.robot, episode(0), residual="neural", output=tmp_path / "out")
    model, test = tf.load(tmp_path / "out" / "model.tfit"), episode(1)
    (ripple,) = (own for own in model._fitted.results.drive if "ripple" in own.name)
    assert abs(ripple.value) == pytest.approx(0.3, rel=0.1)
    assert model._fitted.dynamics.network.design.width == 3 * UNITS
    assert ratio(model, with_network(model, None), test) < 0.9


def test_a_shared_network_is_stored_as_an_mlp_with_the_same_outputs():
    design, random = Design("mlp", 3, 2, 0.04, 3 * UNITS, 0, 8, 1), np.random.default_rng(0)
    scaling = {"input_mean": random.normal(0, 0.1, 24), "input_scale": random.uniform(0.1, 1, 24)}
    shared, fed, bank = (
        Jointwise(design, scaling, random),
        torch.randn(2, 50, 1, 24),
        torch.randn(2, 50, 1, 48),
    )
    for weights in shared.parameters():
        torch.nn.init.normal_(weights, std=0.3)
    torch.testing.assert_close(
        Ensemble(design, shared.arrays())(fed, bank), shared(fed, bank), atol=1e-4, rtol=0
    )


def test_a_short_cycle_gets_no_network(job):
    time = np.arange(1500) / 100
    phase = 2 * np.pi * time[:, None] + np.arange(3)
    states = 0.3 * np.sin(phase), 0.6 * np.pi * np.cos(phase), -1.2 * np.pi**2 * np.sin(phase)
    episode = tf.Episode(job.arm.joints, time, states[0], velocity=states[1], torque=job.arm.torque(*states))
    fitted = tf.fit(tf.Robot.load(job.urdf), episode, residual="neural")._fitted
    assert fitted.dynamics.network is None
    assert ("excitation", "network") in [(own.code, own.subject) for own in fitted.results.findings]


def delayed_speed(flipped=False):
    """Examples whose residual is the speed five ticks before. `flipped` spoils fold 0's targets."""
    q, dq, ddq = multisine(np.arange(1500) * 0.04, 1, 0, top=2.0)
    inputs = np.hstack([np.sin(q), np.cos(q), dq, ddq, q, *[np.tanh(dq)] * 3])
    folds = np.arange(1500) // 500
    target = np.roll(dq, 5, axis=0) * np.where(flipped & (folds == 0), -1, 1)[:, None]
    return Examples(inputs, np.arange(1500) == 0, folds, target, np.repeat(target[:, None], 3, axis=1))


@pytest.mark.parametrize("architecture", ["gru", "transformer", "bigru"])
def test_every_architecture_learns_a_delay(architecture, monkeypatch):
    monkeypatch.setattr("torquefit.residual.neural._train._FEWEST_STEPS", 30)
    monkeypatch.setattr("torquefit.residual.neural._train._EPOCHS", 1)
    monkeypatch.setattr("torquefit.residual.neural._train._ROUNDS", 1)
    examples = delayed_speed()
    trained = new_network(architecture, 0.04, examples, Options())
    assert rms((trained.residual - examples.raw)[trained.usable]) < 0.3 * rms(examples.raw)


def test_a_member_never_learns_from_its_own_fold(monkeypatch):
    monkeypatch.setattr("torquefit.residual.neural._train._ROUNDS", 1)
    # The targets' unit is the same either way, since only signs change.
    networks = [new_network("mlp", 0.04, delayed_speed(flipped), Options()) for flipped in (False, True)]
    same = [np.array_equal(*(x.network.arrays["second_weights"][k] for x in networks)) for k in range(3)]
    assert same == [True, False, False]


def test_the_report_shows_the_gains_the_curves_and_the_band(visit, elastic):
    page = visit(elastic.out / "report.html", 375)
    gains = [float(x) for x in page.locator("#network tbody td:nth-child(2)").all_inner_texts()]
    assert_allclose(gains, elastic.model._fitted.dynamics.network.arrays["gain"], atol=0.005)
    assert page.locator("#learning path.js-line").count() == 2
    assert page.locator(".plot.band path.js-fill").count() == 3
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
