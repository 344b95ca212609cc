"""Training an estimator on a tiny family, and using it on arms that Pinocchio computes."""

import copy
import html
import json
import zipfile
from dataclasses import replace
from types import SimpleNamespace

import mujoco
import numpy as np
import pinocchio as pin
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score

import torquefit as tf
from tests.arms import multisine, random_urdf, rnea, write_log
from tests.browser import MARKUP
from tests.errors import raises
from torquefit.family import Spec, Spread, _around, as_urdf, training
from torquefit.family._attention import EncoderLayer
from torquefit.family._coordinates import as_table, to_coordinates
from torquefit.family._network import Design
from torquefit.family._parameters import NAMES, to_linear
from torquefit.family._result import Calibration
from torquefit.family._scores import Scorer
from torquefit.family._store import FeatureStore
from torquefit.family.estimator import decode, encode
from torquefit.family.generation import generate
from torquefit.family.training import Budget, train_estimator
from torquefit.jobs import run_estimate
from torquefit.training import Checkpoint

JOINTS = ("j0", "j1", "j2")
# The first joint is upright, so no torque depends on its link's mass, or on how high that lies.
URDF = (
    f'<robot name="{html.escape(MARKUP)}"><link name="l0"/>'
    + "".join(
        f"""<joint name="j{k}" type="revolute"><parent link="l{k}"/><child link="l{k + 1}"/>
    <origin xyz="{place}"/><axis xyz="{axis}"/><dynamics damping="0.8" friction="0.5"/>
    <limit lower="-2" upper="2" effort="200" velocity="3"/></joint>
    <link name="l{k + 1}"><inertial><origin xyz="{centre}"/><mass value="{mass}"/>
    <inertia ixx="0.02" iyy="0.03" izz="0.04" ixy="0" ixz="0" iyz="0"/></inertial></link>"""
        for k, (place, axis, centre, mass) in enumerate(
            [
                ("0 0 1", "0 0 1", "0 0 0.1", 4),
                ("0 0 0.2", "0 1 0", "0.2 0 0", 3),
                ("0.4 0 0", "0 1 0", "0.15 0 0", 2),
            ]
        )
    )
    + "</robot>"
)
SMALL = Design(width=32, layers=1, heads=4)


@pytest.fixture(scope="module")
def job(tmp_path_factory, run):
    folder = tmp_path_factory.mktemp("estimator")
    (urdf := folder / "arm.urdf").write_text(URDF)
    robot = tf.Robot.load(urdf)
    family = generate(folder / "family", 200, Spec(0, Spread(), waypoints=7, noise=0.01), robot)
    done = run(
        "family", "train", family.folder, "-o", folder / "arm.tfam", "--informed", "--steps", 20, "--json"
    )
    truth = _around.draw(robot._arm, Spread(), np.random.default_rng(99))
    return SimpleNamespace(
        folder=folder,
        urdf=urdf,
        family=family,
        file=folder / "arm.tfam",
        printed=json.loads(done.stdout),
        truth=truth,
        true_urdf=as_urdf(robot._arm, truth).decode(),
    )


def logged(urdf, seconds=12, rate=250, top=0.7, size=1.0, shift=0.0):
    model, time = pin.buildModelFromXML(urdf), np.arange(seconds * rate) / rate
    q, dq, ddq = (size * x for x in multisine(time, 3, 5, top))
    q = q - q.mean(axis=0) + shift
    torque = rnea(model, q, dq, ddq) + model.damping * dq + model.friction * np.sign(dq)
    torque += 0.02 * np.random.default_rng(0).normal(size=q.shape)
    return {"time": time, "position": q, "velocity": dq, "torque": torque}


def estimated(job, log, joints=JOINTS, robot=None, folder=None, accept=()):
    return run_estimate(job.file, tf.Episode(joints, **log), folder, robot, accept)


def table_of(data, key):
    return np.array([x[key] for x in data["parameters"]]).reshape(3, 12, -1).squeeze()


@pytest.fixture(scope="module")
def estimate(job, run):
    log = write_log(job.folder / "log.csv", JOINTS, **logged(job.true_urdf))
    done = run("family", "estimate", job.file, log, "-o", job.folder / "out", "--json")
    return json.loads(done.stdout)


def test_training_scores_unseen_robots_beside_the_familys_mean(job):
    printed = job.printed
    assert printed["robots"] == {"training": 160, "validation": 20, "test": 20}
    assert printed["r2_pooled"] > printed["family_mean"]["r2_pooled"] + 0.2
    assert min(printed["r2_per_target"][f"j{k}.{x}"] for k in range(3) for x in ("viscous", "coulomb")) > 0.9
    assert printed["r2_per_target"]["j0.z"] < 0.2
    assert 0.85 <= printed["coverage"] <= 0.95


def test_an_estimate_finds_what_the_torques_show_and_admits_the_rest(job, estimate):
    value, interval, labels = (table_of(estimate, key) for key in ("value", "interval", "label"))
    assert estimate["warnings"] == []
    assert_allclose(value[:, 10:], job.truth[:, 10:], rtol=0.05)
    assert (labels[:, 10:] == "determined").all()
    assert ((interval[..., 0] <= job.truth) & (job.truth <= interval[..., 1])).mean() > 0.75
    assert labels[0, 3] == "unknown"
    assert np.ptp(interval[0, 3]) > 0.75 * np.ptp(np.quantile(job.family.tables[:, 0, 3], [0.05, 0.95]))


def test_the_estimated_urdf_predicts_other_motion(job, estimate):
    states = multisine(np.arange(300) / 30, 3, 77)
    texts = job.true_urdf, (job.folder / "out/robot.urdf").read_text(), URDF
    true, ours, nominal = (rnea(pin.buildModelFromXML(text), *states) for text in texts)
    assert np.abs(ours - true).mean() < 0.05 * np.abs(nominal - true).mean()
    assert_allclose(
        mujoco.MjModel.from_xml_string(texts[1]).dof_frictionloss, table_of(estimate, "value")[:, 11]
    )
    assert json.loads((job.folder / "out/estimate.json").read_text()) == estimate


@pytest.mark.parametrize(("rate", "velocity"), [(50, True), (1000, True), (250, False)])
def test_the_rate_and_a_missing_velocity_hardly_matter(job, rate, velocity):
    log = logged(job.true_urdf, seconds=9, rate=rate)
    found = estimated(job, log if velocity else log | {"velocity": None})
    assert_allclose(table_of(found, "value")[:, 10:], job.truth[:, 10:], rtol=0.08)


@pytest.mark.usefixtures("estimate")
@pytest.mark.parametrize("width", [1200, 390])
def test_the_page_draws_and_keeps_names_as_text(job, visit, width):
    page = visit(job.folder / "out/report.html", width)
    assert MARKUP in page.inner_text("h1")
    assert page.locator(".plot .scatterlayer .trace").count() == 9
    assert page.locator("tbody tr").count() == 36
    assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize(
    ("motion", "code"),
    [
        ({"shift": [0, 1.5, 0]}, "other-positions"),
        ({"top": 2.5, "size": 2.5}, "faster"),
        ({"size": 0.1}, "slower"),
    ],
)
def test_unfamiliar_motion_is_warned_of(job, motion, code):
    found = estimated(job, logged(job.true_urdf, **motion))
    assert code in found["warning_codes"]
    assert "j1" in found["warnings"][found["warning_codes"].index(code)]


def test_unfamiliar_torques_are_warned_of(job):
    log = logged(job.true_urdf)
    log["torque"] += 0.8 * np.sin(9 * log["position"])
    assert estimated(job, log)["warning_codes"][0] == "other-torques"


@pytest.mark.parametrize(
    "edit", [('<mass value="2"/>', '<mass value="5"/>'), ('damping="0.8"', 'damping="6"')]
)
def test_an_arm_outside_the_family_gets_no_estimate_unless_that_is_accepted(job, edit, tmp_path):
    log = logged(URDF.replace(*edit))
    with raises("outside-family", kind=tf.DataError):
        estimated(job, log, folder=tmp_path)
    assert not list(tmp_path.iterdir())
    assert estimated(job, log, accept=["outside-family"])["warning_codes"][-1] == "outside-family"


@pytest.mark.usefixtures("estimate")
def test_an_estimate_is_written_even_if_its_urdf_is_refused(job, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "torquefit.export._urdf.to_urdf", lambda dynamics: URDF.encode()
    )  # not the estimate's
    with pytest.raises(tf.InputError, match=r"no new robot\.urdf"):
        estimated(job, logged(job.true_urdf), folder=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["estimate.json", "report.html"]
    assert json.loads((tmp_path / "estimate.json").read_text())["joints"] == list(JOINTS)


def test_no_file_names_a_folder(job):
    files = [*(job.folder / "out").iterdir(), *job.family.folder.glob("family.*")]
    contents = [x.read_bytes() for x in (*files, *job.family.folder.glob("shard-0000/*"))]
    with zipfile.ZipFile(job.file) as archive:
        contents += map(archive.read, archive.namelist())
    assert not any(job.folder.name.encode() in content for content in contents)


def test_a_long_rest_and_whole_turns_change_nothing(job, load_urdf):
    log = logged(job.true_urdf)
    alone = estimated(job, log)
    endless = load_urdf(URDF.replace("revolute", "continuous", 1))
    turned = estimated(job, log | {"position": log["position"] + [4 * np.pi, 0, 0]}, robot=endless)
    assert turned["warnings"] == []
    assert_allclose(table_of(turned, "interval"), table_of(alone, "interval"), atol=1e-4)

    rest = logged(job.true_urdf, seconds=300, size=0)
    rest["time"] += 20
    rested = estimated(job, {key: np.concatenate([log[key], rest[key]]) for key in log})
    assert (rested["seconds"], rested["warnings"]) == (alone["seconds"], [])
    assert_allclose(table_of(rested, "interval"), table_of(alone, "interval"), atol=1e-3)


@pytest.mark.parametrize("with_robot", [False, True])
@pytest.mark.parametrize(
    ("setup", "named"),
    [({"gravity": [0, 0, 9.81]}, "9.81"), ({"locked": {"j2": 0.3}}, "j2")],
)
def test_another_setup_is_refused(job, estimate, with_robot, setup, named):
    robot = tf.Robot.load(job.urdf, setup=setup) if with_robot else None
    with raises("mismatch") as caught:
        run_estimate(job.file, tf.read(job.folder / "log.csv", setup=setup), None, robot, ())
    assert named in caught.value.cause


def test_other_kinematics_are_refused(job, load_urdf):
    log = logged(job.true_urdf)
    with raises("mismatch"):
        estimated(job, log, ("j0", "j1", "elbow"))
    with raises("mismatch", job.file):
        estimated(job, log, robot=load_urdf(URDF.replace('"0.4 0 0"', '"0.41 0 0"')))
    with raises("mismatch", kind=tf.DataError):
        estimated(job, logged(random_urdf(1)))


def test_a_log_without_a_moving_window_is_refused(job):
    for log in (logged(job.true_urdf, seconds=4), logged(job.true_urdf, size=0.01)):
        with raises("too-little-data", kind=tf.DataError):
            estimated(job, log)


def test_a_fit_keeps_the_priors_mass_where_its_logs_are_silent(job, estimate, tmp_path, load_urdf, run):
    heavy = copy.deepcopy(estimate) | {"version": 1}
    del heavy["warning_codes"]  # as the first version had it
    heavy["parameters"][0]["value"] = 9.0
    heavy["warnings"] = ["A doubt."]
    (tmp_path / "estimate.json").write_text(json.dumps(heavy))
    run("fit", job.urdf, job.folder / "log.csv", "-o", tmp_path / "fit", "--prior", tmp_path)
    fitted = tf.load(tmp_path / "fit/model.tfit")._fitted
    assert fitted.dynamics.links[0, 0] == pytest.approx(9.0, rel=0.1)
    assert [x.role for x in fitted.results.inputs] == ["urdf", "prior", "train"]
    assert "estimate.json: A doubt." in fitted.results.notices

    logs = tf.read(job.folder / "log.csv")
    with raises("exists"):
        tf.fit(tf.Robot.load(job.urdf), logs, prior=job.folder / "out", output=job.folder / "out")
    with raises("mismatch", tmp_path / "estimate.json"):
        tf.fit(load_urdf(URDF.replace('"0 0 0.2"', '"0 0 0.3"')), logs, prior=tmp_path)
    heavy["parameters"][NAMES.index("Izz")]["value"] = 5.0
    (tmp_path / "estimate.json").write_text(json.dumps(heavy))
    with raises("damaged-file", tmp_path / "estimate.json"):
        tf.fit(tf.Robot.load(job.urdf), logs, prior=tmp_path)


def test_the_file_keeps_everything_and_refuses_damage(job, tmp_path):
    assert encode(decode(job.file)) == job.file.read_bytes()
    edits = {
        "newer-format": (b'"version": 2', b'"version": 3'),
        "damaged-file": (b'"width": 64', b'"width": 64000'),
    }
    for code, edit in edits.items():
        with zipfile.ZipFile(job.file) as good, zipfile.ZipFile(tmp_path / "bad.tfam", "w") as bad:
            for name in good.namelist():
                bad.writestr(name, good.read(name).replace(*edit, 1))
        with raises(code, tmp_path / "bad.tfam"):
            decode(tmp_path / "bad.tfam")
    with raises("damaged-file", job.urdf):
        decode(job.urdf)


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(training, "_DRAWN", 256)
    monkeypatch.setattr(training, "_SAMPLED", 20)


@pytest.mark.usefixtures("quick")
def test_the_encoder_alone_learns_the_last_links_mass(job):
    outcome = train_estimator(job.family, SMALL, Budget(steps=300)).outcome
    assert outcome.whole_run.r2_per_target["j2.mass"] > 0.4
    assert 0.85 <= outcome.whole_run.coverage <= 0.95


@pytest.mark.usefixtures("quick")
def test_a_killed_run_resumes_and_the_test_robots_choose_nothing(job, tmp_path, monkeypatch, caplog):
    whole, save = train_estimator(job.family, SMALL, Budget(steps=40)), Checkpoint.save

    def save_and_die(checkpoint, state):
        save(checkpoint, state)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint.__init__, "__defaults__", (0.0,))
        patch.setattr(Checkpoint, "save", save_and_die)
        with pytest.raises(KeyboardInterrupt):
            train_estimator(job.family, SMALL, Budget(steps=40), tmp_path / "arm.tfam")
    tables = job.family.tables.copy()
    tables[job.family.split("test")] *= 2
    resumed = train_estimator(
        replace(job.family, tables=tables), SMALL, Budget(steps=40), tmp_path / "arm.tfam"
    )
    assert ".arm.tfam.checkpoint-40.npz" in caplog.text
    assert resumed.outcome.whole_run != whole.outcome.whole_run
    assert encode(replace(resumed, outcome=whole.outcome)) == encode(whole)
    assert list(tmp_path.iterdir()) == [tmp_path / "arm.tfam"]


@pytest.mark.usefixtures("quick")
def test_a_tiny_family_admits_its_doubts(job, tmp_path, caplog):
    few = replace(job.family, members=job.family.members[:40])
    train_estimator(few, SMALL, Budget(steps=1), tmp_path / "arm.tfam")
    assert "80%" in caplog.text
    # Far from the mean that the untrained encoder gives, yet of the family.
    odd = URDF.replace('damping="0.8" friction="0.5"', 'damping="2.3" friction="1.45"')
    given = tmp_path / "arm.tfam", tf.Episode(JOINTS, **logged(odd)), None, None
    with raises("outside-family", kind=tf.DataError) as caught:
        run_estimate(*given, ())
    found = run_estimate(*given, ["outside-family"])
    assert "--paper-encoder" in " ".join([caught.value.mend, *found["warnings"]])
    assert (found["warning_codes"][-2:], found["level"]) == (["outside-family", "few-robots"], 0.8)


@pytest.mark.usefixtures("quick")
def test_minutes_become_steps(job, caplog):
    outcome = train_estimator(job.family, SMALL, Budget(minutes=1e-6)).outcome
    assert f"--steps {outcome.steps}," in caplog.text
    with raises("bad-argument", "--minutes and --paper"):
        Budget(minutes=1, paper=True)


@given(st.integers(0, 1000), st.sampled_from([0.1, 1.0, 3.0]))
def test_any_coordinates_are_a_possible_body(seed, size):
    table = as_table(size * np.random.default_rng(seed).normal(size=(1, 12)))
    body = pin.Inertia(table[0, 0], table[0, 1:4], table[0, [[4, 7, 8], [7, 5, 9], [8, 9, 6]]])
    moments = np.linalg.eigvalsh(body.inertia)
    assert body.mass > 0
    assert moments[0] + moments[1] > moments[2] * (1 - 1e-12)
    assert table[0, 10:].min() >= 0
    assert_allclose(to_linear(table)[0, :10], body.toDynamicParameters(), rtol=1e-9, atol=1e-9)


def test_coordinates_leave_a_possible_robot_as_it_is(job):
    linear = to_linear(job.family.tables)
    assert_allclose(as_table(to_coordinates(linear, linear.mean(axis=0))), job.family.tables, atol=1e-12)


def test_scores_are_scikit_learns(job):
    scorer, truth = Scorer.of(job.family), job.family.tables[job.family.split("test")]
    value = truth + truth.std(axis=0) * np.random.default_rng(0).normal(0.2, 0.5, truth.shape)
    scores, seen = scorer.scores(truth, value), job.family.tables[job.family.split("training")]
    true, found = (((x - seen.min(axis=0)) / np.ptp(seen, axis=0)).reshape(20, -1) for x in (truth, value))
    assert scores.r2_pooled == pytest.approx(r2_score(true.ravel(), found.ravel()))
    assert_allclose(list(scores.r2_per_target.values()), r2_score(true, found, multioutput="raw_values"))


def test_calibration_covers_nine_in_ten_of_any_errors():
    errors = np.random.default_rng(0).standard_cauchy((2, 39, 4000))
    assert np.mean(np.abs(errors[1]) <= Calibration.needed(errors[0])) == pytest.approx(0.9, abs=0.005)
    lengths = Calibration(np.array([4.0, 8.0]), np.array([[2.0], [1.0]]))
    assert_array_equal([lengths.factor(seconds) for seconds in (1, 6, 99)], [[2], [1.5], [1]])


def test_windows_in_memory_are_those_on_disk(job, monkeypatch):
    features, places, starts = decode(job.file).estimator.features, np.array([5, 2]), np.array([0, 6])
    steps = np.array([[63, 0, 7], [1, 63, 30]])
    rows = zip(places, starts[:, None] + 8 * steps, strict=True)
    wanted = features(np.array([job.family.signals(place)[own] for place, own in rows]))
    for share in 0.25, 0:
        monkeypatch.setattr("torquefit.family._store._MOST_OF_MEMORY", share)
        assert_array_equal(FeatureStore(job.family, features, [2, 5])(places, starts, steps), wanted)


def test_the_faster_layer_has_pytorchs_outputs_and_gradients():
    layer, tokens, found = EncoderLayer(48, 16, 0.0), torch.randn(2, 5, 48, requires_grad=True), []
    for weights in layer.parameters():
        torch.nn.init.normal_(weights, std=0.2)
    for forward in EncoderLayer.forward, torch.nn.TransformerEncoderLayer.forward:
        output = forward(layer, tokens)
        found.append([output, *torch.autograd.grad(output.sin().sum(), [tokens, *layer.parameters()])])
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)


def test_a_window_in_any_order_gives_the_same_output(job):
    estimator = decode(job.file).estimator
    torch.nn.init.normal_(estimator.network.head.weight)
    signals, order = job.family.signals(0), np.random.default_rng(0).permutation(64)[None]
    posterior = estimator.prior.posterior(estimator.prior.equations(signals).summary(slice(0, len(signals))))
    window = signals[None, :512:8]
    whole, shuffled = estimator.outputs(window, [posterior]), window[:, order[0]]
    assert torch.allclose(estimator.outputs(shuffled, [posterior], order), whole, atol=1e-3)
    assert not torch.allclose(estimator.outputs(shuffled, [posterior]), whole, atol=1e-3)
