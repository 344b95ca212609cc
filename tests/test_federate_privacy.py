"""What leaves a site, and what the shared results hold, whatever the coordinator or the recipe asks for."""

import io
import json
import os
import re
import zipfile
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from typer.testing import CliRunner

import torquefit as tf
from tests.arms import multisine, write_log
from tests.errors import raises
from tests.federated_lab import QUICK, batches_drawn, grid_of, train, training, weights_in
from torquefit.base.archive import pack
from torquefit.cli import app
from torquefit.federate.exact import make_recipe, make_share
from torquefit.federate.exact._folds import least_seconds
from torquefit.federate.rounds import CHECKPOINT, LocalGrid, SiteClient, SiteLimits, coordinate, run_rounds
from torquefit.federate.rounds import _messages as messages
from torquefit.identify import run_pilot
from torquefit.jobs.federate import recipe_of, summarise_site
from torquefit.jobs.federate_rounds import SIMULATED, merge_sites, prepare_site
from torquefit.model import terms

# isort: split
from flwr.app import Message

replace = msgspec.structs.replace


@pytest.fixture(scope="module")
def requests(lab):
    """An honest coordinator's last message of each kind."""
    train(lab, traffic := [])
    return {own.message.metadata.message_type: own.message for own in traffic}


def changed(message, weights=None, **changes):
    kind = message.metadata.message_type
    request = messages.body_of(message, {"train": messages.TrainRequest}.get(kind, messages.EvaluateRequest))
    arrays = message.content["arrays"] if weights is None else messages.record_of(weights)
    return Message(messages.content_of(replace(request, **changes), arrays), 1, kind)


def site_with(lab, **limits):
    return SiteClient(lab.model._fitted, [lab.logs["east"]._recording], SiteLimits(**limits))


def update_of(site, message):
    return weights_in(site.answer(message)).astype(float) - weights_in(message)


@pytest.mark.parametrize(("asked", "length"), [(0, 0.02), (1000, 0.02), (0.005, 0.005)])
def test_a_coordinator_can_shorten_a_sites_clip_but_not_lengthen_it(lab, requests, asked, length):
    message = changed(requests["train"], clip=asked, rate=0.1)
    assert np.linalg.norm(update_of(site_with(lab, clip=0.02), message)) == pytest.approx(length, rel=1e-3)


@pytest.mark.parametrize(
    ("clip", "noise", "deviation"),
    [(0, 0, 0.04), (1000, 0, 0.04), (1e-9, 2, 0.04), (1000, 1e-9, 0.04), (0, 1, 0.04), (1, 5, 0.1)],
)
def test_a_coordinator_can_raise_a_sites_noise_but_not_lower_it(lab, requests, clip, noise, deviation):
    site, message = site_with(lab, clip=0.02, noise=2), changed(requests["train"], clip=clip, noise=noise)
    first, second = update_of(site, message), update_of(site, message)
    assert first.std() == pytest.approx(deviation, rel=0.06)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.1
    assert messages.body_of(site.answer(message), messages.TrainReply).error is None


def test_weights_that_overflow_do_not_get_round_the_clip(lab, requests):
    start = weights_in(requests["train"]).copy()
    start[::2] = 3e38
    update = update_of(site_with(lab, clip=0.02), changed(requests["train"], start, rate=0.1))
    assert np.linalg.norm(update) <= 0.0201


def test_a_training_keeps_a_site_whose_own_noise_is_large(lab, tmp_path, visit):
    grid = LocalGrid({"east": site_with(lab, clip=1, noise=1).answer, "west": lab.sites["west"].answer})
    result = coordinate(grid, lab.model, QUICK, tmp_path)
    for past in result.state.rounds:
        assert (list(past.weights), list(past.errors)) == (["east", "west"], ["west"])
    page = visit(tmp_path / "report.html", 375)
    assert (page.locator("#errors .point").count(), page.locator("#weights .point").count()) == (2, 4)


@pytest.mark.parametrize(
    ("limits", "batch", "steps", "expected"),
    [({}, 1, 5, 64), ({}, 1, 1, 256), ({"min_batch": 500}, 256, 2, 500), ({}, 300, 2, 300)],
)
def test_a_coordinator_cannot_have_a_small_batch(lab, requests, monkeypatch, limits, batch, steps, expected):
    batches = batches_drawn(monkeypatch)
    site_with(lab, **limits).answer(changed(requests["train"], batch=batch, steps=steps))
    assert [len(ticks) for ticks, _ in batches] == [expected] * steps


def test_two_requests_with_one_seed_share_no_batch(lab, requests, monkeypatch):
    """The difference of two batches that nearly agree would be a small batch."""
    batches = batches_drawn(monkeypatch)
    for size in (256, 257):
        lab.sites["east"].answer(changed(requests["train"], batch=size, steps=1))
    assert np.mean(batches[0][0] == batches[1][0][:256]) < 0.1


@pytest.mark.parametrize(
    ("limits", "flag"),
    [({"min_batch": 1}, "--min-batch"), ({"noise": 1}, "--update-noise"), ({"clip": np.nan}, "--clip")],
)
def test_limits_that_would_protect_nothing_are_refused(limits, flag):
    with raises("bad-argument", flag):
        SiteLimits(**limits)


def test_a_site_answers_only_so_often(lab, requests):
    site = site_with(lab, max_rounds=2)
    assert [site.answer(requests["train"]).has_error() for _ in range(3)] == [False, False, True]
    replies = [site.answer(changed(requests["evaluate"], reach=x)) for x in (1, 2, 3, 1, 4)]
    assert [reply.has_error() for reply in replies] == [False] * 4 + [True]
    assert replies[-1].error.reason == site.failure.code == "limit-reached"


def test_a_gate_round_one_tick_does_not_show_its_torque(lab, requests):
    site = lab.sites["east"]
    inputs = site.data.residual.inputs[site.data.held_out[20], :15]

    def products(reach):
        reply = site.answer(changed(requests["evaluate"], centres=[inputs.tolist()], reach=reach))
        return np.array(messages.body_of(reply, messages.Evaluation).products[1:])

    assert products(10.0).all()
    assert not products(1e-3).any()


def numbers_in(content):
    """Every number in a file's text or arrays, in order. A zip is opened."""
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return np.concatenate([numbers_in(archive.read(name)) for name in archive.namelist()])
    if content.startswith(b"\x93NUMPY"):
        return np.load(io.BytesIO(content)).ravel()
    return np.array(re.findall(rb"-?\d+\.\d+(?:e-?\d+)?", content), dtype=float)


def holds(content, values, within):
    windows = sliding_window_view(numbers_in(content), len(values))
    return bool((np.abs(windows - values).max(axis=1) < within).any())


def test_boxes_leave_a_site_only_if_needed_and_allowed(lab):
    def boxes(strategy):
        return [len(site.boxes) for site in train(lab, strategy=strategy, rounds=1).state.sites.values()]

    assert boxes("fedavg") == boxes("rarity") == [0, 0, 0]
    assert boxes("fedcubeq") == [1, 1, 1]
    site = site_with(lab)
    with raises("no-quorum", kind=tf.DataError):
        settings = replace(QUICK, strategy="fedcubenq", quorum=1)
        run_rounds(LocalGrid({"east": site.answer}), lab.model._fitted, settings, timeout=0)
    assert site.failure.code == "boxes-withheld"


def test_the_results_hold_no_box_though_the_coordinator_had_them(lab, tmp_path):
    checkpoints, settings = [], replace(QUICK, strategy="fedcubenq")

    def keep(_):
        checkpoints.append((tmp_path / CHECKPOINT).read_bytes())

    coordinate(grid_of(lab), lab.model, settings, tmp_path, on_round=keep)
    for site in lab.sites.values():
        box = site.data.boxes.ravel()
        assert holds(checkpoints[0], box, 0.011)
        assert [path.name for path in tmp_path.iterdir() if holds(path.read_bytes(), box, 0.011)] == []


@pytest.fixture(scope="module")
def parked(job):
    """A site that moves, glides to a pose and stays there for most of its log; and one that only moves."""
    pose, time = np.array([1.3372, -0.8451, 0.5613]), np.arange(7000) / 100
    fade = np.cos(np.pi / 2 * np.clip((time - 22) / 3, 0, 1))[:, None] ** 4
    q = pose + fade * (0.5 * multisine(time, 3, 1, top=0.5)[0] - 0.6)
    dq = np.gradient(q, time, axis=0)
    torque = job.arm.torque(q, dq, np.gradient(dq, time, axis=0))
    torque += np.random.default_rng(0).normal(0, 0.05, q.shape)

    def first(seconds):
        rows = time < seconds
        return tf.Episode(job.arm.joints, time[rows], q[rows], velocity=dq[rows], torque=torque[rows])

    logs = {"parked": first(70), "moving": job.arm.episode(2, seconds=20)}
    return SimpleNamespace(pose=pose, first=first, logs=logs, robot=tf.Robot.load(job.urdf))


@pytest.mark.parametrize("path", ["round a rest", "straight"])
def test_a_recipe_holds_no_pose_of_its_site(parked, job, path):
    time = np.arange(4000) / 100
    away = multisine(time, 3, 1, top=0.5)[0]
    if path == "straight":
        away = away[:, :1] * [1, 0.7, -0.5]
    else:
        moving = np.sin(np.pi * np.minimum(time / 20, 1))[:, None] ** 2
        away = moving * (away - np.average(away, axis=0, weights=moving[:, 0]))
    q = parked.pose + away
    dq = np.gradient(q, time, axis=0)
    torque = job.arm.torque(q, dq, np.gradient(dq, time, axis=0))
    log = tf.Episode(job.arm.joints, time, q, velocity=dq, torque=torque)._recording

    def nearest_logged(centres, scale, centre):
        return cdist([*np.multiply(centres, scale)[:, :3], centre], q, "chebyshev").min()

    own, shared = run_pilot(parked.robot._arm, [log], 0).recipe, make_recipe(parked.robot._arm, [log])
    assert nearest_logged(own.regions.centres, own.regions.scale, own.layout.drive.centre) < 0.002
    assert_allclose(shared.centre, np.round(shared.centre, 1))
    assert nearest_logged(shared.region_centres, shared.region_scale, shared.centre) > 0.004


def test_a_pose_that_is_held_adds_nothing_to_a_sites_sums(parked):
    shared = recipe_of(parked.robot, parked.logs["moving"])
    recipe = shared.on(parked.robot._arm, "recipe")
    brief, long = (make_share(shared, recipe, [parked.first(x)._recording])[0].whole for x in (30, 70))
    assert long.seconds > 2 * brief.seconds
    assert_allclose(long.weight, brief.weight, rtol=1e-3)
    assert np.linalg.norm(long.grams - brief.grams) < 1e-3 * np.linalg.norm(brief.grams)


def test_a_pose_that_is_held_is_in_no_message_and_no_result(parked, tmp_path):
    model, _ = merge_sites(parked.robot, parked.logs)
    sites = {name: prepare_site(model, log, SIMULATED) for name, log in parked.logs.items()}
    result = coordinate(grid_of(SimpleNamespace(sites=sites), traffic := []), model, QUICK, tmp_path)
    sent = [x.content["body"]["json"] for own in traffic for x in (own.message, own.reply)]
    content = b" ".join(sent + [(tmp_path / name).read_bytes() for name in ("report.html", "summary.json")])
    angles = np.append(np.sin(parked.pose), np.cos(parked.pose))
    assert holds(msgspec.json.encode(sites["parked"].data.residual.inputs[-20].tolist()), angles, 0.01)
    for own in content, (tmp_path / "model.tfit").read_bytes():
        assert not holds(own, angles, 0.01)
        assert not holds(own, parked.pose, 0.01)

    arrays = result.fitted.dynamics.network.arrays
    landmarks = arrays["landmarks"][:, :6] / arrays["focus"][:6]
    landmarks = landmarks * arrays["input_scale"][:6] + arrays["input_mean"][:6]
    assert_allclose(landmarks, np.round(8 * landmarks) / 8, atol=1e-9)
    assert np.abs(landmarks - angles).max(axis=1).min() > 0.02


def test_a_recipe_cannot_be_edited_to_single_out_rows(parked):
    recipe = recipe_of(parked.robot, parked.logs["moving"])
    narrow = terms.SoftCoulomb(1.2345e-3)
    with raises("unsafe", "recipe"):
        summarise_site(parked.robot, parked.logs["moving"], replace(recipe, terms=(*recipe.terms, narrow)))
    layout = recipe.on(parked.robot._arm, "recipe").layout
    assert least_seconds(layout, 1e4) > 2


@pytest.mark.skipif(os.name != "posix", reason="It reads POSIX permissions.")
def test_a_checkpoint_is_its_owners_alone_even_in_the_place_of_a_public_one(lab, tmp_path):
    path, modes, before = tmp_path / CHECKPOINT, [], os.umask(0)

    def look(_):
        modes.append(path.stat().st_mode & 0o777)
        path.chmod(0o666)

    try:
        coordinate(grid_of(lab), lab.model, QUICK, tmp_path, on_round=look)
    finally:
        os.umask(before)
    assert modes == [0o600, 0o600]


def test_a_checkpoint_of_version_1_resumes_and_its_exact_centres_are_rounded(lab, tmp_path):
    whole = run_rounds(grid_of(lab), lab.model._fitted, QUICK, tmp_path)
    saved = json.loads((tmp_path / CHECKPOINT).read_text())
    saved["sites"]["gone"] = saved["sites"]["west"] | {"places": [[0.123456] * 15], "counts": [50]}
    saved["rounds"][0]["weights"]["gone"] = 0.0
    (tmp_path / CHECKPOINT).write_text(json.dumps(saved | {"version": 1}))
    result = run_rounds(grid_of(lab, traffic := []), lab.model._fitted, QUICK, tmp_path)
    assert not training(traffic)
    assert result.state.weights == whole.state.weights
    assert result.state.sites["gone"].centres[0][:6] == [0.125] * 6


def test_no_file_of_a_federation_names_a_folder(lab, tmp_path):
    def federate(*words):
        CliRunner().invoke(app, ["federate", *map(str, words)], catch_exceptions=False)

    def names_one(content):
        if content.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                return any(names_one(archive.read(name)) for name in archive.namelist())
        return b"acme" in content

    folder, out = tmp_path / "acme", tmp_path / "out"
    logs = {"acme north": lab.logs["north"], "acme east": lab.logs["east"], "acme test": lab.test}
    *sites, test = (
        write_log(folder / name / "run.csv", log.joints, log.time, position=log.position, torque=log.torque)
        for name, log in logs.items()
    )
    (urdf := folder / "arm.urdf").write_bytes((lab.folder / "arm.urdf").read_bytes())
    shares = [log.with_name("site.tsum") for log in sites]
    federate("recipe", urdf, sites[1], "-o", out / "recipe.json")
    for log, share in zip(sites, shares, strict=True):
        federate("share", urdf, log, "--recipe", out / "recipe.json", "-o", share)
    federate("merge", urdf, *shares, "--test", test, "-o", out / "merged")
    quick = "--rounds", 1, "--site-steps", 1
    federate("simulate", urdf, sites[1].parent, sites[0], "--test", test, *quick, "-o", out / "trained")

    files = [*shares, *(path for path in out.rglob("*") if path.is_file())]
    assert len(files) > 9
    assert [path for path in files if names_one(path.read_bytes())] == []
    assert names_one(pack(messages.TrainReply(None, 0), {}, {"planted": bytes(test)}))
    merged = json.loads((out / "merged/summary.json").read_text())
    assert [site["name"] for site in merged["sites"]] == ["site.tsum (1)", "site.tsum (2)"]
