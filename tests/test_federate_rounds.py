"""Networks that sites train in rounds, on an elastic arm in MuJoCo and through Flower's wire format."""

import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import cKDTree
from typer.testing import CliRunner

import torquefit as tf
from tests.arms import rms, write_log
from tests.errors import raises
from tests.federated_lab import CENTRES, grid_of, last_weights, record, train, training, weights_in
from torquefit.cli import app
from torquefit.federate.rounds import RoundSettings, coordinate
from torquefit.federate.rounds import _messages as messages
from torquefit.federate.rounds._networks import design_of, shared_network
from torquefit.jobs.federate_rounds import SIMULATED, prepare_site
from torquefit.model import WINDOW

# isort: split
from flwr.app import Message
from flwr.common.serde import message_to_proto


@pytest.fixture(scope="module")
def trained(lab):
    traffic, folder = [], lab.folder / "trained"
    result = coordinate(grid_of(lab, traffic), lab.model, RoundSettings(rounds=8, steps=25), folder)
    return SimpleNamespace(
        result=result, traffic=traffic, folder=folder, model=tf.load(folder / "model.tfit")
    )


def test_the_plain_networks_two_grus_are_pytorchs(lab, trained):
    examples, ticks = lab.sites["east"].data.whole, np.array([40, 90])
    network = shared_network(design_of("gru", lab.model._fitted), trained.result.state.moments)
    network.read(examples)
    inputs = ((examples.inputs - network.fixed["input_mean"]) / network.fixed["input_scale"])[:, :9]
    signals = torch.tensor(np.column_stack([inputs, np.ones(len(inputs))]), dtype=torch.float32)
    expected = network.bias.detach()
    for k, rows in enumerate([np.arange(-WINDOW, 0), np.arange(WINDOW)[::-1]]):
        peer = torch.nn.GRU(10, 64, bias=False)
        peer.weight_ih_l0.data = network.inputs.data[:, k].mT.flatten(0, 1)
        peer.weight_hh_l0.data = network.state.data[:, k].mT.flatten(0, 1)
        expected = expected + peer(signals[rows[:, None] + ticks])[1][0] @ network.head[k]
    assert_allclose(network(ticks).detach(), expected.detach(), atol=1e-5)


def test_the_scaling_is_that_of_the_pooled_motion(lab, trained):
    sites = [own.data.residual.inputs[own.data.moving] for own in lab.sites.values()]
    moments = trained.result.state.moments
    pooled = np.concatenate(sites)
    # A site rounds its means to an eighth, or to a quarter of its deviation, or to a sixteenth of their size.
    steps = np.max([np.maximum(own.std(axis=0) / 4, np.abs(own.mean(axis=0)) / 16) for own in sites], axis=0)
    rounding = np.append(np.full(6, 1 / 16), steps[6:] / np.sqrt(2))
    assert (np.abs(moments.mean - pooled.mean(axis=0)) <= rounding).all()
    assert (np.abs(np.sqrt(moments.variance) - pooled.std(axis=0)) <= rounding).all()


def test_the_residual_helps_on_other_motion_and_fades_far_from_all_sites(lab, trained):
    before, after = (
        rms((own.predict(lab.test) - lab.test.torque)[50:]) for own in (lab.model, trained.model)
    )
    assert (after < before).all()
    assert np.exp(np.log(after / before).mean()) < 0.85
    inside = np.abs(trained.model.predict(lab.test) - lab.test.torque) <= trained.model.uncertainty(lab.test)
    assert 0.75 < inside.mean() < 0.97
    far = record(10, (-2.0, 2.5, -2.0), 2)
    assert_array_equal(trained.model.predict(far), lab.model.predict(far))


def test_the_stated_errors_are_those_of_the_saved_model(lab, trained):
    left = []
    for name, site in lab.sites.items():
        log, ticks = lab.logs[name], site.data.held_out
        added = trained.model.predict(log) - lab.model.predict(log)
        times = ticks * trained.model._fitted.dynamics.network.design.tick
        at_ticks = np.column_stack([np.interp(times, log.time, column) for column in added.T])
        left.append(site.data.residual.targets[ticks, 0] - at_ticks)
        assert np.abs(ticks[:, None] - site.data.training).min() > 5
    stated = [own.combined for own in trained.result.network.joints]
    assert_allclose(stated, rms(np.concatenate(left)), rtol=0.05)


def test_no_message_and_no_output_holds_a_moment_of_a_log(lab, trained):
    """Any three numbers in a row, in a body, the weights or the model, against every logged triple."""

    def numbers(value):
        if isinstance(value, dict | list):
            return [x for own in (value.values() if isinstance(value, dict) else value) for x in numbers(own)]
        return [value] if isinstance(value, float) else []

    def shown(values):
        return (
            logged.query(np.lib.stride_tricks.sliding_window_view(values, 3), distance_upper_bound=1e-4)[
                0
            ].min()
            < 1
        )

    triples = [x for log in lab.logs.values() for x in (log.position, log.torque)]
    triples += [x for own in lab.sites.values() for x in np.split(own.data.residual.inputs, 8, axis=1)[:5]]
    logged = cKDTree(np.concatenate(triples))
    assert shown(messages.five_digits(lab.sites["east"].data.residual.inputs[99]))
    found = numbers(json.loads((trained.folder / "summary.json").read_text()))
    for own in trained.traffic:
        assert set(own.reply.content) <= {"body", "arrays"}
        found += numbers(json.loads(own.reply.content["body"]["json"]))
        found += weights_in(own.reply).tolist() if "arrays" in own.reply.content else []
    with zipfile.ZipFile(trained.folder / "model.tfit") as archive:
        found += [
            x
            for name in archive.namelist()
            if name.endswith(".npy")
            for x in np.load(archive.open(name)).flat
        ]
    assert not shown(found)
    assert min(count for site in trained.result.state.sites.values() for count in site.counts) >= 40


def test_the_bytes_are_those_of_the_messages(trained):
    sent = json.loads((trained.folder / "summary.json").read_text())["federation"]["bytes"]
    for key, side in ("to_sites", "message"), ("from_sites", "reply"):
        assert sent[key] == sum(
            len(message_to_proto(getattr(x, side)).SerializeToString()) for x in trained.traffic
        )


def test_the_model_exports_but_cannot_be_continued(lab, trained, tmp_path):
    for kind, name in ("onnx", "arm.onnx"), ("c", "arm.c"):
        words = ["export", str(trained.folder / "model.tfit"), "--to", kind, "-o", str(tmp_path / name)]
        assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
    assert trained.model._fitted.results.network.sites == 3
    with raises("unsupported", "--from"):
        tf.fit(lab.robot, lab.test, start_from=trained.model)
    with raises("bad-argument", "MODEL"):
        prepare_site(trained.model, lab.test, SIMULATED)


def test_a_network_that_does_not_help_leaves_the_merged_model(lab):
    result = train(lab, clip=1.0, noise=1.0)
    assert [own.gain for own in result.network.joints] == [0, 0, 0]
    assert_array_equal(tf.Model(result.fitted).predict(lab.test), lab.model.predict(lab.test))


def test_the_plain_gru_is_an_ordinary_model_that_answers_from_the_first_row(lab, tmp_path):
    result = coordinate(grid_of(lab), lab.model, RoundSettings("gru", rounds=3, steps=8), tmp_path)
    design, data = result.fitted.dynamics.network.design, lab.sites["east"].data
    network = shared_network(design, result.state.moments)
    network.assign(last_weights(result))
    network.read(data.whole)
    log = lab.logs["east"]
    predicted = tf.load(tmp_path / "model.tfit").predict(
        tf.Episode(log.joints, log.time[:150], log.position[:150])
    )
    ticks, rows = (
        np.arange(15, 60),
        np.flatnonzero((log.time > 15 * design.tick) & (log.time < 1.4 - design.look_ahead)),
    )
    expected = [np.interp(log.time[rows], ticks * design.tick, x) for x in network.torque(ticks).T]
    assert len(rows) > 20
    assert_allclose(predicted[rows], np.transpose(expected), atol=0.05)
    assert rms(predicted - log.torque[:150])[1] < 0.3 * rms(log.torque[:150])[1]
    assert abs(predicted[0, 1] / log.torque[0, 1] - 1) < 0.5
    model = tf.load(tmp_path / "model.tfit")
    for needs_physics in (
        lambda: model.torque(log.position, 0, 0),
        lambda: model.predict(log, gravity=False),
        lambda: model.stream(friction=False),
        lambda: tf.payload(model, log),
    ):
        with raises("unsupported"):
            needs_physics()


def test_a_sites_failure_tells_the_coordinator_nothing(lab, trained, caplog):
    site, sound = lab.sites["east"], training(trained.traffic)[0].message
    request, arrays = messages.body_of(sound, messages.TrainRequest), sound.content["arrays"]
    odd = msgspec.structs.replace(request.moments, mean=[0.0])
    for change, reason in ({"moments": odd}, "figures-shape"), ({"model": "other"}, "mismatch"):
        content = messages.content_of(msgspec.structs.replace(request, **change), arrays)
        caplog.clear()
        assert site.answer(Message(content, 1, "train")).error.reason == reason
        assert (site.failure.code, len(caplog.records)) == (reason, 1)
    assert_array_equal(weights_in(site.answer(sound)), weights_in(training(trained.traffic)[0].reply))


def test_updates_are_clipped_and_their_noise_is_the_sites_own(lab):
    def updates(**changes):
        traffic = []
        train(lab, traffic, rounds=1, **changes)
        return np.array([weights_in(own.reply) - weights_in(own.message) for own in training(traffic)])

    free, clipped = updates(), updates(clip=0.05)
    assert_allclose(clipped, 0.05 * free / np.linalg.norm(free, axis=1, keepdims=True), atol=1e-7)
    assert_allclose(updates(clip=100.0), free, atol=1e-7)
    noises = np.concatenate([updates(clip=0.05, noise=0.4) - clipped for _ in range(2)])
    assert_allclose(noises.std(axis=1), 0.02, rtol=0.08)
    assert np.abs(np.corrcoef(noises) - np.eye(6)).max() < 0.1


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({"rounds": 0}, "--rounds"),
        ({"quorum": 5}, "--quorum"),
        ({"noise": 1.0}, "--update-noise"),
        ({"clip": float("nan")}, "--clip"),
        ({"seed": -1}, "--seed"),
    ],
)
def test_settings_out_of_range_name_their_flag(options, flag):
    with raises("bad-argument", flag):
        RoundSettings(**options)


def test_a_site_with_too_little_motion_is_refused(lab):
    with raises("too-little-data", kind=tf.DataError):
        prepare_site(lab.model, record(0, CENTRES["east"], 1.2), SIMULATED)


def test_only_one_file_imports_flowers_private_modules():
    private = re.compile(r"(from|import) flwr\b(?!\.(app|serverapp|serverapp\.strategy) )")
    files = Path(tf.__file__).parent.rglob("*.py")
    assert [path.name for path in files if private.search(path.read_text("utf-8"))] == ["_flower.py"]


def test_flower_does_not_call_home():
    code = "import torquefit.federate, flwr.supercore.telemetry as t; print(t.FLWR_TELEMETRY_ENABLED)"
    asked = os.environ | {"FLWR_TELEMETRY_ENABLED": "1"}
    assert subprocess.check_output([sys.executable, "-c", code], env=asked, text=True).strip() == "0"


def test_simulate_writes_a_model_and_a_report_in_which_names_stay_text(lab, visit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    logs = {
        "<img src=x onerror=alert(1)>.csv": lab.logs["north"],
        "west.csv": lab.logs["west"],
        "test.csv": lab.test,
    }
    for name, log in logs.items():
        write_log(tmp_path / name, log.joints, log.time, position=log.position, torque=log.torque)

    def simulate(*words):
        command = ["federate", "simulate", str(lab.folder / "arm.urdf"), *words, "-o", "out"]
        return CliRunner().invoke(app, command, catch_exceptions=False).stdout

    first, second, test = logs
    for words in [first, first], [first, "--test", first]:
        with raises("duplicate", first):
            simulate(*words)
    said = simulate(
        first, second, "--test", test, "--rounds", "3", "--site-steps", "10", "--strategy", "fedcubenq"
    )
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert summary["federation"]["settings"]["strategy"] == "fedcubenq"
    assert summary["test"]["model"] == pytest.approx(
        tf.evaluate(tf.load("out/model.tfit"), tf.read(test))["model"]
    )

    page = visit(tmp_path / "out" / "report.html", 375)
    assert said.startswith(page.inner_text("#verdict"))
    assert page.locator("#sites tbody th").all_inner_texts() == [first, second]
    assert page.locator("#errors .point").count() == page.locator("#weights .point").count() == 6
    assert page.locator("#weights .point").first.is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
