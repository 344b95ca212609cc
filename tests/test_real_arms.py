"""The recordings of real arms, judged by their own scorer."""

import json
import os
import subprocess
import sys
from pathlib import Path

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

import torquefit as tf
from tests.arms import rnea
from tests.compiled import Compiled
from tests.shared import CASES, fit_case, mujoco_torque, played_errors, scorer, settled_refit_torque

pytestmark = pytest.mark.whole_job

# Each case's error against the textbook method's, as docs/benchmarks.md states it. None may grow by 3%.
SCORES = {
    "baxter": 0.54,
    "lwr4": 0.18,
    "panda": 0.48,
    "tx40": 0.62,
    "ur10": 0.43,
    "ur10e_one_run": 0.54,
    "ur10e_six_runs": 0.69,
}


@pytest.fixture(scope="module")
def fits(real_arms, tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp(name) for name in CASES}
    return {name: (fit_case(name, folder), folder) for name, folder in folders.items()}


def test_the_scores_meet_their_targets(real_arms):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = [sys.executable, real_arms / "score.py", "--json", "--band"]
    scores = json.loads(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)
    ratios = {name: case["to_textbook"] for name, case in scores["cases"].items()}
    assert scores["to_textbook"] <= 0.47
    covered, bands = ([case[key] for case in scores["cases"].values()] for key in ("covered", "band_score"))
    assert 0.85 <= np.mean(covered) <= 0.95
    assert min(covered) >= 0.8
    assert scorer().geometric_mean(bands) <= 0.85
    assert {name: ratio for name, ratio in ratios.items() if ratio > 1.03 * SCORES[name]} == {}
    assert max(case["unfiltered"] for case in scores["cases"].values()) <= 1


def test_at_most_one_joint_in_twenty_errs_over_twice_as_much_as_stated(real_arms, fits):
    ratios = []
    for name, (model, _) in fits.items():
        test = tf.evaluate(model, tf.read(real_arms / "cases" / name / "test"))
        ratios += list(np.divide(test["model"], model._fitted.results.validation.model))
    assert np.mean(np.array(ratios) > 2) <= 1 / 20
    assert np.median(ratios) > 0.7  # A margin that is merely wide would pass the first.


@pytest.mark.parametrize("name", CASES)
def test_the_exports_give_their_refits_torques_with_plausible_masses(fits, name):
    model, folder = fits[name]
    fitted, exports = model._fitted, json.loads((folder / "summary.json").read_text())["exports"]
    q, dq, ddq = np.random.default_rng(0).normal(size=(3, 30, len(model.joints)))

    arm = scorer().load_arm(type("Exported", (), {"folder": folder, "joints": list(model.joints)}))
    in_pinocchio = rnea(arm, q, dq, ddq) + arm.damping * dq + arm.friction * np.tanh(dq / 0.01)
    in_mujoco = mujoco_torque(
        mujoco.MjModel.from_xml_path(str(folder / "robot.xml")), model.joints, q, dq, ddq, np.sign
    )
    for kind, torque in (("urdf", in_pinocchio), ("mjcf", in_mujoco)):
        expected = settled_refit_torque(fitted.variants[f"{kind}_export"], q, dq, ddq)
        assert_allclose(torque + exports[kind]["sensor_offsets"], expected, atol=1e-6)
        assert_allclose(exports[kind]["masses"], fitted.dynamics.links[:, 0], rtol=0.001)
        assert np.abs(np.log(exports[kind]["masses"] / fitted.arm.written[:, 0])).max() < np.log(2.5)


def test_played_in_mujoco_the_mjcf_carries_most_of_the_models_gain(fits):
    ratios = [np.divide(*played_errors(name, fits[name][1] / "robot.xml")) for name in CASES]
    assert scorer().geometric_mean(list(map(scorer().geometric_mean, ratios))) <= 0.65


@pytest.mark.parametrize("name", CASES)
def test_stream_gives_predicts_torques(real_arms, fits, name):
    model, episode = fits[name][0], tf.read(real_arms / "cases" / name / "test")[0]
    stream = model.stream()
    streamed = [stream.step(*row) for row in zip(*(x[:1000] for x in model.states(episode)), strict=True)]
    assert_allclose(streamed, model.predict(episode)[:1000], rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", CASES)
def test_the_c_code_gives_predicts_torques(real_arms, fits, name, tmp_path):
    model, episode = fits[name][0], tf.read(real_arms / "cases" / name / "test")[0]
    compiled = Compiled(model, tmp_path, "-O2").along(*model.states(episode))
    assert_allclose(compiled, model.predict(episode), rtol=0, atol=1e-9)
