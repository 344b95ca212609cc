"""`fit --residual formula`, on arms whose hidden effects are known."""

import json
import subprocess
import sys
import tomllib
from dataclasses import replace
from types import SimpleNamespace
from xml.sax.saxutils import quoteattr

import lxml.html
import numpy as np
import polars as pl
import pytest
import sympy
from numpy.testing import assert_allclose

import torquefit as tf
from benchmarks import protocol
from tests.arms import multisine, rms, write_log
from tests.browser import MARKUP
from tests.errors import raises
from tests.hidden import HiddenArm
from torquefit.identify import run_pilot
from torquefit.logs import recordings
from torquefit.model import terms
from torquefit.residual.formulas._coupling import _best_ratio, with_shared_motor
from torquefit.residual.formulas._describe import as_term
from torquefit.residual.formulas._problem import ResidualProblem
from torquefit.residual.formulas._search import discover

STATES = multisine(np.arange(0, 20, 0.02), 3, seed=999)


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """A fit of an arm with every hidden effect."""
    folder = tmp_path_factory.mktemp("formulas")
    hidden = HiddenArm(folder, seed=4)
    model = tf.fit(hidden.robot, hidden.episode(), residual="formula", minutes=0.01, output=folder / "out")
    formulas = model._fitted.results.formulas
    return SimpleNamespace(hidden=hidden, model=model, formulas=formulas, out=folder / "out")


def searched(folder, effect, seed=2):
    """The pilot and the leftover torque of a plain arm, with `effect(q, dq)` added to j1's torque."""
    hidden = HiddenArm(folder, seed, effects=())
    log = hidden.episode(seconds=40)
    torque = log.torque + effect(log.position, log.velocity)[:, None] * [0, 1, 0]
    episode = tf.Episode(log.joints, log.time, log.position, velocity=log.velocity, torque=torque)
    pilot = run_pilot(hidden.robot._arm, list(recordings(episode)), seed=0)
    return pilot, ResidualProblem(pilot)


def test_hidden_effects_are_recovered_in_form_and_size(found):
    misses, false = found.hidden.misses(found.formulas)
    assert max(misses.values()) < 0.05
    assert false == 0
    (ripple,), (cable,) = (equation.terms for equation in found.formulas.equations)
    assert (ripple.unit, cable.unit) == ("N·m", "N·m/rad³")
    assert cable.low < found.hidden.stiffness < cable.high
    assert cable.factor in str(found.model)


def test_the_model_predicts_new_motion_and_does_not_flatter_its_error(found):
    truth = found.hidden.arm.torque(*STATES) + found.hidden.hidden_torque(STATES[0])
    assert (rms(found.model.torque(*STATES) - truth) < 0.01 * rms(truth)).all()
    measured = tf.evaluate(found.model, found.hidden.episode(run=1, seconds=30))["model"]
    assert (np.divide(found.model._fitted.results.validation.model, measured) > 0.8).all()


def test_a_plain_arm_gets_no_term_and_the_default_model(tmp_path):
    hidden = HiddenArm(tmp_path, seed=1, effects=())
    episode = hidden.episode(seconds=30)
    model = tf.fit(hidden.robot, episode, residual="formula", minutes=0.02)
    assert model._fitted.results.formulas.equations == []
    assert_allclose(model.torque(*STATES), tf.fit(hidden.robot, episode).torque(*STATES), atol=1e-12)


def test_symbolic_regression_finds_what_the_library_lacks_and_a_seed_repeats_it(tmp_path):
    def effect(q, dq):
        return 0.8 * dq[:, 0] * np.tanh(2 * q[:, 2])

    pilot, problem = searched(tmp_path, effect)
    first, second = (discover(problem, seconds=2.0, seed=0) for _ in range(2))
    assert first.terms == second.terms
    (term,) = (term for term in first.terms if term.evolved)
    (motion,) = pilot.motions
    assert term.joint == 1
    assert abs(np.corrcoef(problem.samples(term.expression), effect(motion.q, motion.dq))[0, 1]) > 0.95


def test_a_disturbance_that_does_not_repeat_gets_no_term(tmp_path):
    def push(q, dq):
        return 0.4 * np.exp(-(((np.arange(len(q)) - 2000) / 60) ** 2))

    assert discover(searched(tmp_path, push)[1], seconds=0.5, seed=0).terms == []


def test_a_drag_between_joints_is_named_and_not_taken_for_a_shared_motor(tmp_path):
    pilot, problem = searched(tmp_path, lambda q, dq: 0.7 * dq[:, 2])
    assert with_shared_motor(pilot, problem) is None
    (term,) = (as_term(problem, term) for term in discover(problem, seconds=0.1, seed=0).terms)
    assert (term.channel, term.label, term.coefficient_unit) == (1, "viscous coupling to j2", "N·m·s/rad")
    assert term.part == "friction"


class Cogging(terms.Term, frozen=True, tag="cogging"):
    basic = True

    def column(self, channels):
        return np.sin(4 * channels.position)


def test_the_search_for_shared_motors_uses_the_drives_own_terms(tmp_path):
    hidden, gears = HiddenArm(tmp_path, seed=2, effects=()), np.array([0, 0.6, 0.8])
    log = hidden.episode(seconds=30)
    torque = log.torque + np.sin(4 * log.position @ gears)[:, None] * gears
    episode = tf.Episode(log.joints, log.time, log.position, velocity=log.velocity, torque=torque)
    pilot = run_pilot(hidden.robot._arm, list(recordings(episode)), seed=0)
    drive = pilot.recipe.layout.drive
    told = pilot.with_drive(replace(drive, terms=(*drive.terms, Cogging())))
    (unaware, _), (saved, ratio) = (_best_ratio(ResidualProblem(own), (1, 2)) for own in (pilot, told))
    assert unaware < 0.2 < 0.7 < saved
    assert ratio == pytest.approx(0.75, rel=0.03)


def test_a_joint_without_torque_gets_no_formula(tmp_path):
    hidden = HiddenArm(tmp_path, seed=4, effects=("ripple", "cable"))
    log = hidden.episode(seconds=40)
    signals = {name: getattr(log, name) for name in ("position", "velocity", "torque")}
    path = write_log(tmp_path / "log.csv", log.joints, log.time, **signals)
    pl.read_csv(path).drop("j1_torque").write_csv(path)
    model = tf.fit(hidden.robot, tf.read(path), residual="formula", minutes=0.002, output=tmp_path / "out")
    (equation,) = model._fitted.results.formulas.equations
    assert (equation.joint, equation.terms[0].name) == ("j0", "gear ripple")


def test_a_saved_model_streams_and_predicts_without_the_extra(found):
    episode = found.hidden.episode(run=2, seconds=2)
    stream = tf.load(found.out / "model.tfit").stream()
    streamed = [stream.step(*row) for row in zip(*found.model.states(episode), strict=True)]
    assert_allclose(streamed, found.model.predict(episode), atol=1e-9)
    script = """
import sys
sys.modules.update(dict.fromkeys(["pysindy", "pyoperon", "sympy", "sklearn"]))
import torquefit as tf
model = tf.load(sys.argv[1])
assert "gear ripple" in str(model)
print(model.torque([0.1, 0.2, 0.3], 0.5, 0.0).tolist())
"""
    printed = subprocess.check_output([sys.executable, "-c", script, found.out / "model.tfit"])
    assert_allclose(json.loads(printed), found.model.torque([0.1, 0.2, 0.3], 0.5, 0.0))


def test_a_missing_extra_is_named(found, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyoperon", None)
    with raises("missing-extra") as caught:
        tf.fit(found.hidden.robot, found.hidden.episode(seconds=10), residual="formula")
    assert "[formulas]" in caught.value.mend


def formula_torque(model, states):
    dynamics = model._fitted.dynamics
    plain = np.array([[not isinstance(term, terms.Formula)] for term in dynamics.drive.terms])
    return dynamics.torque(states) - replace(dynamics, coefficients=dynamics.coefficients * plain).torque(
        states
    )


def test_the_sympy_form_is_what_the_model_adds(found):
    states = tuple(0.7 * x for x in STATES)
    equations = json.loads((found.out / "summary.json").read_text())["formulas"]["equations"]
    for joint, equation in enumerate(equations):
        function = sympy.lambdify(f"q_j{joint}", sympy.parse_expr(equation["sympy"]))
        assert_allclose(
            function(states[0][:, joint]), formula_torque(found.model, states)[:, joint], rtol=1e-3, atol=1e-9
        )
        assert rf"q_{{\mathrm{{j{joint}}}}}" in equation["latex"]


def test_a_formula_is_held_beyond_its_limits(found):
    _, high = found.formulas.equations[1].limits["q[j1]"]
    q = np.array([[0, high - 0.1, 0], [0, high, 0], [0, high + 50, 0]])
    inside, edge, far = formula_torque(found.model, (q, 0 * q, 0 * q))[:, 1]
    assert inside < edge == pytest.approx(far)


def test_the_printed_transmission_is_a_setup_file(found, tmp_path):
    (tmp_path / "setup.toml").write_text(found.formulas.coupling.setup)
    told = tf.Robot.load(found.out / "robot.urdf", setup=tmp_path / "setup.toml")
    assert_allclose(told._arm.coupling, found.hidden.arm.coupling, atol=0.02)


@pytest.mark.parametrize("width", [1200, 375])
def test_the_report_draws_the_formulas_and_the_fronts(visit, found, width):
    page = visit(found.out / "report.html", width)
    assert page.locator(".plot.formula path.js-line").count() == 4
    assert page.locator(".plot.front .point").count() == sum(map(len, found.formulas.fronts.values())) > 0
    assert "cubic spring" in page.inner_text("section.formula >> nth=1")
    assert page.inner_text("#coupling pre") == found.formulas.coupling.setup
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_names_stay_text(tmp_path):
    hidden, name = HiddenArm(tmp_path, seed=4), MARKUP + "'\\"
    urdf, log = tmp_path / "arm.urdf", hidden.episode(seconds=30)
    urdf.write_text(urdf.read_text().replace('"j1"', quoteattr(name)))
    episode = tf.Episode(["j0", name, "j2"], log.time, log.position, velocity=log.velocity, torque=log.torque)
    model = tf.fit(tf.Robot.load(urdf), episode, residual="formula", minutes=0.002, output=tmp_path / "out")
    formulas, page = model._fitted.results.formulas, lxml.html.parse(tmp_path / "out" / "report.html")
    assert not page.xpath("//main//img")
    assert f"q[{name}]" in page.xpath("//section[@class='formula']")[1].text_content()
    assert tomllib.loads(formulas.coupling.setup)["transmission"]["joints"] == [name, "j2"]
    assert len(sympy.parse_expr(formulas.equations[1].sympy).free_symbols) == 1
    assert "<" not in formulas.equations[1].latex


def test_the_shared_motor_of_a_real_wrist_is_found(real_arms):
    folder = real_arms / "cases" / "tx40"
    told = tf.Robot.load(folder / "robot.urdf", setup=folder / "setup.toml")._arm
    arm = tf.Robot.load(folder / "robot.urdf")._arm
    pilot = run_pilot(arm, [log.on(arm) for log in recordings(tf.read(folder / "train"))], seed=0)
    assert_allclose(with_shared_motor(pilot, ResidualProblem(pilot)).coupling, told.coupling)


def test_the_default_fit_meets_the_simulated_panda_protocol(real_arms, tmp_path):
    data = protocol.simulated(tmp_path, runs=2)
    model, test = tf.fit(data.robot, data.train.episodes), data.test
    predicted = [model.predict(x)[rows] for x, rows in zip(test.episodes, test.rows, strict=True)]
    assert test.relative_errors(np.concatenate(predicted)).max() < 0.001
    assert_allclose(model.parameters.filter(name="viscous")["value"], protocol.DAMPING, rtol=0.01)


def test_total_variation_helps_with_noisy_encoders_and_is_saved_with_the_model(job, tmp_path):
    def noisy(log):
        position = log["position"] + np.random.default_rng(0).normal(0, 3e-4, log["position"].shape)
        return tf.Episode(job.arm.joints, log["time"], position, torque=log["torque"])

    robot, test, errors = tf.Robot.load(job.urdf), job.arm.log(3, noise=0), {}
    for derivatives in ("filter", "tv"):
        tf.fit(robot, noisy(job.arm.log(1)), derivatives=derivatives).save(tmp_path / "model.tfit")
        errors[derivatives] = rms(tf.load(tmp_path / "model.tfit").predict(noisy(test)) - test["torque"])
    assert (errors["tv"] < errors["filter"]).all()
