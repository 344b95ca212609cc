"""Networks that sites train in rounds, on an elastic arm in MuJoCo and through Flower's wire format."""

import json
import os
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import cKDTree
from typer.testing import CliRunner

import torquefit as tf
from tests import elastic_arm
from tests.arms import rms, write_log
from tests.browser import MARKUP
from torquefit.cli import app
from torquefit.federate.rounds import CHECKPOINT, OTHER_MODEL, LocalGrid, Settings, coordinate, run_rounds
from torquefit.federate.rounds import _messages as messages
from torquefit.federate.rounds._networks import design_of, learner_of
from torquefit.federate.rounds._recurrence import last_states
from torquefit.federate.rounds._weights import cube_scores
from torquefit.pipeline._rounds import merge_sites, prepare_site

# isort: split
from flwr.app import Array, ArrayRecord, Error, Message, MetricRecord, RecordDict
from flwr.common.serde import message_to_proto
from flwr.serverapp.strategy import FedAvg

QUICK = Settings(rounds=2, steps=2, batch=16)
CENTRES = {"east": (0.0, 0.0, 0.8), "north": (0.1, 0.0, 0.8), "west": (2.0, -0.9, 0.3)}


def record(seed, centre, seconds):
    return elastic_arm.record(seed, seconds, rate=100, centre=centre)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Three sites and their merged model. Two share a workspace, and the third has the shortest log."""
    folder = tmp_path_factory.mktemp("lab")
    (folder / "arm.urdf").write_text(elastic_arm.urdf(tip=True))
    robot = tf.Robot.load(folder / "arm.urdf")
    logs = {name: record(k, CENTRES[name], 16 - 3 * k) for k, name in enumerate(CENTRES)}
    model, _ = merge_sites(robot, logs)
    sites = {name: prepare_site(model, log) for name, log in logs.items()}
    test = record(9, CENTRES["east"], 6)
    return SimpleNamespace(folder=folder, robot=robot, logs=logs, model=model, sites=sites, test=test)


def grid_of(lab, traffic=None, **changed):
    """`changed` gives some sites a function of their message and their true reply."""

    def answerer(name):
        def answer(message):
            reply = lab.sites[name].answer(message)
            reply = changed[name](message, reply) if name in changed else reply
            if traffic is not None:
                traffic.append(SimpleNamespace(name=name, message=message, reply=reply))
            return reply

        return answer

    return LocalGrid({name: answerer(name) for name in lab.sites})


def train(lab, traffic=None, changed=None, **changes):
    settings = msgspec.structs.replace(QUICK, **changes)
    return run_rounds(grid_of(lab, traffic, **changed or {}), lab.model._fitted, settings, timeout=0)


def training(traffic):
    return [own for own in traffic if own.message.metadata.message_type == "train"]


def weights_in(message):
    return message.content["arrays"]["weights"].numpy()


def last_weights(outcome):
    return np.frombuffer(outcome.state.weights, "<f4")


def in_training(change):
    return lambda message, reply: (
        change(message, reply) if message.metadata.message_type == "train" else reply
    )


def with_array(make):
    def change(message, reply):
        reply.content["arrays"] = ArrayRecord({"weights": make(weights_in(reply))})
        return reply

    return in_training(change)


def with_weights(change):
    return with_array(lambda weights: Array(change(weights)))


@pytest.fixture(scope="module")
def trained(lab):
    traffic, folder = [], lab.folder / "trained"
    outcome = coordinate(grid_of(lab, traffic), lab.model, Settings(rounds=8, steps=25), folder)
    return SimpleNamespace(
        outcome=outcome, traffic=traffic, folder=folder, model=tf.load(folder / "model.tfit")
    )


def box(*corners):
    return np.array(corners, dtype=float).reshape(-1, 2, 3)


def test_cube_scores_are_those_worked_by_hand():
    # Half of A lies in B, and a quarter of B in A; C is alone. So o = 1/2, 1/4, 0.
    a, b, c = box(0, 0, 0, 1, 1, 1), box(0.5, 0, 0, 2.5, 1, 1), box(5, 5, 5, 6, 6, 6)
    assert_allclose(cube_scores([a, b, c]), [0.1, 0.1 + 0.25 / 4.5, 0.1 + 1 / 9])
    assert_allclose(cube_scores([np.vstack([a, c]), b]), [0.2 + 1 / 9, 0.1 + 0.25 / 4.5])
    assert_allclose(cube_scores([a, np.vstack([a, a])]), [1, 2])


def test_flat_boxes_still_overlap_and_a_site_without_any_still_counts():
    sheet, half, point = box(0, 0, 1, 2, 1, 1), box(0, 0, 1, 1, 1, 1), box(9, 9, 9, 9, 9, 9)
    assert_allclose(cube_scores([sheet, half, point, box()]), [0.1 + 0.5 / 9, 0.1, 0.1 + 1 / 9, 0.1])
    assert_allclose(cube_scores([box(), box()]), [0.1, 0.1])


@given(st.lists(st.lists(st.integers(-3, 3), min_size=6, max_size=6), min_size=1, max_size=5))
def test_cube_scores_stay_in_range_wherever_the_base_is(corners):
    boxes = [np.sort(box(*own), axis=1) for own in corners]
    scores = cube_scores(boxes)
    assert (scores == 1).all() or (scores.min(), scores.max()) == pytest.approx((0.1, 0.1 + 1 / 9))
    assert_allclose(cube_scores([own + 100 for own in boxes[::-1]])[::-1], scores)


def test_a_box_holds_the_tips_path_to_the_centimetre(lab):
    yaw, shoulder, elbow = lab.logs["west"].position.T
    out = 0.1 + 0.4 * np.cos(shoulder) + 0.4 * np.cos(shoulder + elbow)
    up = 0.3 - 0.4 * np.sin(shoulder) - 0.4 * np.sin(shoulder + elbow)
    tip = np.column_stack([out * np.cos(yaw), out * np.sin(yaw), up])
    ((low, high),) = lab.sites["west"].lessons.boxes
    assert_allclose([low + 0.005, high - 0.005], [tip.min(axis=0), tip.max(axis=0)], atol=0.0055)


def test_each_strategy_weighs_the_sites_as_it_says(lab):
    def weights(strategy):
        return np.array(list(train(lab, strategy=strategy, rounds=1).state.rounds[0].weights.values()))

    ticks = np.array([len(site.lessons.learned) for site in lab.sites.values()])
    cubes = cube_scores([site.lessons.boxes for site in lab.sites.values()])
    assert cubes.argmax() == ticks.argmin() == 2
    expected = {"fedprox": ticks, "fedcubeq": ticks * cubes, "fedcubenq": cubes, "uniform": np.ones(3)}
    for strategy, own in expected.items():
        assert_allclose(weights(strategy), own / own.sum(), rtol=1e-6)
    assert weights("rarity")[2] > ticks[2] / ticks.sum()


def test_fedavg_is_flowers_own(lab):
    traffic = []
    outcome = train(lab, traffic, rounds=1)
    replies = []
    for own in training(traffic):
        count = MetricRecord({"num-examples": len(lab.sites[own.name].lessons.learned)})
        content = RecordDict({"arrays": own.reply.content["arrays"], "metrics": count})
        replies.append(Message(content, reply_to=own.message))
    expected = FedAvg().aggregate_train(1, replies)[0]["weights"].numpy()
    assert_allclose(last_weights(outcome), expected, atol=1e-6)
    assert np.abs(expected - weights_in(replies[0])).max() > 1e-3


@pytest.mark.parametrize(("strategy", "mu"), [("fedavg", 0.0), ("fedprox", 0.75)])
def test_a_site_descends_its_loss_with_the_proximal_term(lab, strategy, mu):
    traffic = []
    train(lab, traffic, strategy=strategy, rounds=1, steps=6, per_round=1, quorum=1)
    (own,) = training(traffic)
    task, lessons = messages.body_of(own.message, messages.Train), lab.sites[own.name].lessons
    learner = learner_of(design_of("residual", lab.model._fitted), task.moments)
    learner.read(lessons.residual)
    learner.assign(weights_in(own.message))
    start, random = torch.tensor(learner.vector()), np.random.default_rng(task.seed)
    optimiser = torch.optim.AdamW(learner.parameters(), task.rate, weight_decay=learner.decay)
    for _ in range(6):
        ticks = lessons.learned[random.integers(len(lessons.learned), size=16)]
        target = torch.tensor(lessons.residual.targets[ticks, 0] / learner.unit, dtype=torch.float32)
        moved = torch.nn.utils.parameters_to_vector(learner.parameters()) - start
        optimiser.zero_grad()
        (torch.nn.functional.l1_loss(learner(ticks, random), target) + mu / 2 * moved @ moved).backward()
        optimiser.step()
    assert_allclose(weights_in(own.reply), learner.vector(), atol=1e-5)


def test_the_recurrence_and_its_gradient_are_pytorchs():
    torch.manual_seed(0)
    windows, mix = torch.randn(2, 13, 4, 5, dtype=torch.float64), torch.randn(2, 4, 6, dtype=torch.float64)
    peers = [torch.nn.GRU(5, 6, bias=False, dtype=torch.float64) for _ in range(2)]
    theirs = [[peer.weight_ih_l0 for peer in peers], [peer.weight_hh_l0 for peer in peers]]

    def ours(matrices):
        return torch.stack([own.view(3, 6, -1).mT for own in matrices], dim=1).detach()

    weights = [ours(own).requires_grad_() for own in theirs]
    found = last_states(windows.numpy(), *weights)
    expected = torch.cat([peer(x)[1] for peer, x in zip(peers, windows, strict=True)])
    ((found + expected) * mix).sum().backward()
    assert_allclose(found.detach(), expected.detach(), atol=1e-12)
    for own, matrices in zip(weights, theirs, strict=True):
        assert_allclose(own.grad, ours([x.grad for x in matrices]), atol=1e-12)


def test_the_scaling_is_that_of_the_pooled_motion(lab, trained):
    pooled = np.concatenate([own.lessons.residual.inputs[own.lessons.learned] for own in lab.sites.values()])
    moments = trained.outcome.state.moments
    assert_allclose(moments.mean, pooled.mean(axis=0), rtol=1e-3, atol=1e-4)
    assert_allclose(moments.variance, pooled.var(axis=0), rtol=1e-3)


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
        log, ticks = lab.logs[name], site.lessons.held_out
        added = trained.model.predict(log) - lab.model.predict(log)
        times = ticks * trained.model._fitted.dynamics.network.design.tick
        at_ticks = np.column_stack([np.interp(times, log.time, column) for column in added.T])
        left.append(site.lessons.residual.targets[ticks, 0] - at_ticks)
        assert np.abs(ticks[:, None] - site.lessons.learned).min() > 5
    stated = [own.combined for own in trained.outcome.network.joints]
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
    triples += [x for own in lab.sites.values() for x in np.split(own.lessons.residual.inputs, 8, axis=1)[:5]]
    logged = cKDTree(np.concatenate(triples))
    assert shown(messages.brief(lab.sites["east"].lessons.residual.inputs[99]))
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
    assert min(count for site in trained.outcome.state.sites.values() for count in site.counts) >= 40
    assert trained.model._fitted.dynamics.network.arrays["rehearsal"].size == 0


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
    assert "trained across 3 sites" in str(trained.model)
    with pytest.raises(tf.InputError, match="trained across sites"):
        tf.fit(lab.robot, lab.test, start_from=trained.model)
    with pytest.raises(tf.InputError, match="already has a network"):
        prepare_site(trained.model, lab.test)


def test_a_network_that_does_not_help_leaves_the_merged_model(lab):
    outcome = train(lab, clip=1.0, noise=1.0)
    assert "the merged model is kept" in outcome.text()
    assert_array_equal(tf.Model(outcome.fitted).predict(lab.test), lab.model.predict(lab.test))


def test_the_plain_gru_is_an_ordinary_model_that_answers_from_the_first_row(lab, tmp_path):
    outcome = coordinate(grid_of(lab), lab.model, Settings("gru", rounds=3, steps=8, batch=32), tmp_path)
    design, lessons = outcome.fitted.dynamics.network.design, lab.sites["east"].lessons
    learner = learner_of(design, outcome.state.moments)
    learner.assign(last_weights(outcome))
    learner.read(lessons.whole)
    log = lab.logs["east"]
    predicted = tf.load(tmp_path / "model.tfit").predict(
        tf.Episode(log.joints, log.time[:150], log.position[:150])
    )
    ticks, rows = (
        np.arange(15, 60),
        np.flatnonzero((log.time > 15 * design.tick) & (log.time < 1.4 - design.look_ahead)),
    )
    expected = [np.interp(log.time[rows], ticks * design.tick, x) for x in learner.torque(ticks).T]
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
        with pytest.raises(tf.InputError, match="network alone"):
            needs_physics()


def _claiming_terabytes(weights):
    sound = Array(weights)
    data = sound.data.replace(
        f"({len(weights)},), }}        ".encode(), f"({len(weights)}00000000,), }}".encode()
    )
    assert data != sound.data
    return Array(sound.dtype, sound.shape, sound.stype, data)


def _with_body(text):
    def change(message, reply):
        reply.content["body"]["json"] = text
        return reply

    return change


UNSOUND = {
    "NaN": (with_weights(lambda x: np.append(x[1:], np.float32("nan"))), "not finite"),
    "short": (with_weights(lambda x: x[1:]), "wrong shape"),
    "square": (with_weights(lambda x: x[None]), "wrong shape"),
    "integers": (with_weights(lambda x: x.astype("i4")), "wrong shape"),
    "header": (with_array(_claiming_terabytes), "wrong shape"),
    "huge": (with_weights(lambda x: x + 1e30), "moved farther"),
    "empty": (in_training(lambda message, _: Message(RecordDict(), reply_to=message)), "wrong shape"),
    "body": (in_training(_with_body(b'{"error": NaN}')), "malformed"),
    "error": (in_training(lambda message, _: Message(Error(2, MARKUP), reply_to=message)), "it failed"),
}


@pytest.mark.parametrize(("change", "why"), UNSOUND.values(), ids=UNSOUND)
def test_an_unsound_update_is_left_out(lab, change, why):
    traffic = []
    outcome = train(lab, traffic, {"west": change}, rounds=1, strategy="uniform")
    assert why in outcome.state.rounds[0].left_out["west"]
    sound = [weights_in(own.reply) for own in training(traffic) if own.name != "west"]
    assert_allclose(last_weights(outcome), np.mean(sound, axis=0), atol=1e-7)


def test_a_misshapen_description_or_verdict_is_left_out(lab, caplog):
    def cut(kind, key):
        def change(message, reply):
            if message.metadata.message_type != kind:
                return reply
            body = json.loads(reply.content["body"]["json"])
            return _with_body(json.dumps(body | {key: body[key][1:]}).encode())(message, reply)

        return change

    outcome = train(
        lab, None, {"west": cut("query", "scatter"), "north": cut("evaluate", "physical")}, quorum=1
    )
    assert (list(outcome.state.sites), list(outcome.verdicts)) == (["east", "north"], ["east"])
    assert caplog.text.count("west: It is left out, since its figures have the wrong shape") == 1
    assert "not judged" in outcome.text()


def test_a_round_that_misses_the_quorum_asks_everyone(lab):
    outcome = train(lab, None, {"east": UNSOUND["NaN"][0]}, rounds=4, per_round=2)
    assert [list(past.weights) for past in outcome.state.rounds] == [["north", "west"]] * 4
    assert any(past.left_out for past in outcome.state.rounds)
    with pytest.raises(tf.DataError, match="3 of 4 sites"):
        train(lab, quorum=4)


def test_a_stopped_training_resumes_to_the_same_weights(lab, tmp_path, caplog):
    settings, fitted, done, traffic = (
        msgspec.structs.replace(QUICK, rounds=4, quorum=3),
        lab.model._fitted,
        [],
        [],
    )
    broken = grid_of(lab, west=lambda *pair: UNSOUND["NaN"][0](*pair) if len(done) == 2 else pair[1])
    with pytest.raises(tf.DataError, match=r"Round 3 missed the quorum.*west is left out.*not finite"):
        coordinate(broken, lab.model, settings, tmp_path, on_round=done.append)
    assert [path.name for path in tmp_path.iterdir()] == [CHECKPOINT]
    saved, whole = (tmp_path / CHECKPOINT).read_bytes(), run_rounds(grid_of(lab), fitted, settings)
    assert (
        coordinate(grid_of(lab, traffic), lab.model, settings, tmp_path).state.weights == whole.state.weights
    )
    assert len(training(traffic)) == 6
    assert "resumes after round 2 of 4" in caplog.text
    assert not (tmp_path / CHECKPOINT).exists()

    caplog.clear()
    (tmp_path / CHECKPOINT).write_bytes(saved)
    run_rounds(grid_of(lab), fitted, msgspec.structs.replace(settings, quorum=1), tmp_path)
    assert "resumes after round 2 of 4" in caplog.text

    short = json.dumps(json.loads(saved) | {"weights": "AAAAAA=="}).encode()
    for content in saved[:500], short, saved.replace(b'"steps":2', b'"steps":3'):
        caplog.clear()
        (tmp_path / CHECKPOINT).write_bytes(content)
        assert run_rounds(grid_of(lab), fitted, settings, tmp_path).state.weights == whole.state.weights
        assert "starts afresh" in caplog.text


def test_a_sites_failure_tells_the_coordinator_nothing(lab, trained, caplog):
    site, sound = lab.sites["east"], training(trained.traffic)[0].message
    task, arrays = messages.body_of(sound, messages.Train), sound.content["arrays"]
    odd = msgspec.structs.replace(task.moments, mean=[0.0])
    for change, reason in ({"moments": odd}, "it failed"), ({"model": "other"}, OTHER_MODEL):
        content = messages.content_of(msgspec.structs.replace(task, **change), arrays)
        caplog.clear()
        assert site.answer(Message(content, 1, "train")).error.reason == reason
        assert "was not answered" in caplog.text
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
    "options", [{"rounds": 0}, {"quorum": 5}, {"noise": 1.0}, {"clip": float("nan")}, {"seed": -1}]
)
def test_settings_out_of_range_name_their_flag(options):
    with pytest.raises(tf.InputError, match=f"^--(update-)?{next(iter(options))}:"):
        Settings(**options)


def test_a_site_with_too_little_motion_is_refused(lab):
    with pytest.raises(tf.DataError, match="too little different motion"):
        prepare_site(lab.model, record(0, CENTRES["east"], 1.2))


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
    for words, cause in ([first, first], "given twice"), ([first, "--test", first], "both a site's log and"):
        with pytest.raises(tf.InputError, match=cause):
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
    edges = page.locator("#workspaces path.js-line")
    assert edges.count() == 2 * 12 + 3
    before = edges.first.get_attribute("d")
    page.fill("#turn", "40")
    assert edges.first.get_attribute("d") != before
