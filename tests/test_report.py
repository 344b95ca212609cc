"""The report, in a real browser."""

import json
from dataclasses import replace
from pathlib import Path
from xml.sax.saxutils import quoteattr

import msgspec
import mujoco
import numpy as np
import pytest

import torquefit as tf
from tests.arms import TrueArm, loaded, write_log
from tests.browser import LAPTOP, MARKUP, PHONE

EXAMPLE_ARM = Path(__file__).parents[1] / "examples" / "arm.urdf"
HIDDEN_PIXELS = "all => all.map(x => x.scrollWidth - x.clientWidth)"


@pytest.mark.parametrize("width", [1200, 375])
def test_every_plot_is_drawn_and_the_page_fits_the_window(visit, job, width):
    page = visit(job.out / "report.html", width)
    assert page.inner_text("#verdict.good") == job.model._fitted.results.test.verdict()
    assert page.locator(".plot.torque path.js-line").count() == 9
    assert page.locator(".plot.friction path.js-line").count() == 3
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    shown = float(page.locator("table.errors tbody td").first.inner_text())
    assert shown == pytest.approx(job.model._fitted.results.test.model[0], rel=0.01)


def test_a_fits_findings_reach_the_report_the_summary_and_the_model_as_data(visit, job, tmp_path):
    time = np.arange(2000) / 100
    log = write_log(
        tmp_path / "run.csv", job.arm.joints, **job.arm.log(1, time=time[(time < 8) | (time > 9)])
    )
    tf.fit(tf.Robot.load(job.urdf), tf.read(log), output=tmp_path / "out")
    (finding,) = tf.load(tmp_path / "out/model.tfit")._fitted.results.findings
    assert (finding.code, finding.file) == ("gap", "run.csv")
    assert finding.times[0] == pytest.approx((8, 9), abs=0.02)
    assert json.loads((tmp_path / "out/summary.json").read_text())["findings"] == [finding.as_data()]
    assert visit(tmp_path / "out/report.html").locator("#findings .finding b").all_inner_texts() == ["gap"]


def test_zooming_one_torque_plot_zooms_them_all(visit, job):
    page = visit(job.out / "report.html")
    plot = page.locator(".plot.torque").first
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    page.mouse.move(box["x"] + 300, box["y"] + 60)
    page.mouse.down()
    page.mouse.move(box["x"] + 400, box["y"] + 60, steps=5)
    page.mouse.up()
    page.wait_for_timeout(500)
    spans = page.eval_on_selector_all(
        ".plot.torque", "all => all.map(p => p.layout.xaxis.range[1] - p.layout.xaxis.range[0])"
    )
    assert 1 < min(spans) == max(spans) < 4


def test_the_errors_can_be_shown_alone(visit, job):
    page = visit(job.out / "report.html")
    page.check("#residual")
    errors = page.eval_on_selector(".plot.torque", "p => Array.from(p.data[1].y).filter(Number.isFinite)")
    shown = (sum(error**2 for error in errors) / len(errors)) ** 0.5
    assert shown == pytest.approx(job.model._fitted.results.test.model[0], rel=0.01)


def test_names_stay_text_everywhere(visit, run, job, tmp_path):
    (tmp_path / "arm.urdf").write_text(
        job.text.replace('"j1"', quoteattr(MARKUP)).replace('"random"', quoteattr(MARKUP))
    )
    log = write_log(tmp_path / "<i>log.csv", ["j0", MARKUP, "j2"], **job.arm.log(1))
    assert MARKUP in run("fit", tmp_path / "arm.urdf", log, "-o", tmp_path / "out").stdout
    page = visit(tmp_path / "out" / "report.html")
    assert page.title().startswith(MARKUP)
    assert page.locator("main img, main i").count() == 0
    assert MARKUP in page.inner_text("table.errors")
    assert mujoco.MjModel.from_xml_path(str(tmp_path / "out" / "robot.xml")).joint(1).name == MARKUP
    assert MARKUP in tf.Robot.load(tmp_path / "out" / "robot.urdf").joints


@pytest.mark.parametrize("width", [1200, 375])
def test_the_check_page_marks_a_gap_where_it_is(visit, job, tmp_path, width):
    time = np.arange(2000) / 100
    log = job.arm.log(1, time=time[(time < 8) | (time > 9)])
    episode = tf.Episode(["j0", MARKUP, "j2"], **log, name="<i>run")
    tf.check(episode, output=tmp_path / "check.html")
    page = visit(tmp_path / "check.html", width)
    assert "gap" in page.locator(".finding b").all_inner_texts()
    marks = page.eval_on_selector(".plot.signal", "p => p.layout.shapes.map(s => [s.x0, s.x1])")
    assert marks == [pytest.approx([8, 9], abs=0.02)]
    assert MARKUP in page.inner_text("#legend")
    assert page.locator("main img, main i").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize("width", [1200, 375])
def test_the_pages_of_adapt_and_contacts_draw_what_was_found(visit, job, tmp_path, width):
    log = job.arm.log(4)
    log["torque"][1000:1200] = loaded(job.arm).log(4)["torque"][1000:1200]
    episode = tf.Episode(job.arm.joints, **log)
    tf.adapt(job.model, episode, output=tmp_path / "adapt.html")
    page = visit(tmp_path / "adapt.html", width)
    assert page.eval_on_selector(".plot", "p => Array.from(p.data[0].y).at(-1)") == pytest.approx(0, abs=0.05)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    tf.contacts(job.model, episode, output=tmp_path / "contacts.html")
    page = visit(tmp_path / "contacts.html", width)
    marks = page.eval_on_selector(".plot", "p => p.layout.shapes.map(s => [s.x0, s.x1])")
    assert marks == [pytest.approx([10, 12], abs=0.25)]
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_long_names_fit_a_phone_and_no_table_scrolls_on_a_laptop(visit, job, load_urdf, tmp_path):
    names = [f"left_<i>arm_shoulder_lift_joint{k}" for k in range(3)]
    text = job.text
    for k, name in enumerate(names):
        text = text.replace(f'"j{k}"', quoteattr(name))
    robot, arm = load_urdf(text), TrueArm.near(text)
    logs = [tf.Episode(names, **arm.log(seed), name=f"{'x' * 40}_{'y' * 40}{seed}") for seed in (1, 2)]
    model = tf.fit(robot, logs, output=tmp_path)
    worn = tf.fit(robot, replace(arm, coulomb=2 * arm.coulomb).episode(3))
    tf.compare(model, worn, output=tmp_path / "compare.html")
    tf.check(logs, output=tmp_path / "check.html")
    for file in ("report.html", "compare.html", "check.html"):
        page = visit(tmp_path / file, PHONE)
        assert names[0] in page.inner_text("main")
        assert page.locator("main i:not(.gauge i)").count() == 0
        page.set_viewport_size({"width": LAPTOP, "height": 900})
        assert not any(page.eval_on_selector_all(".scroll", HIDDEN_PIXELS))


def test_a_twins_errors_fit_a_phone(visit, desk):
    page = visit(desk.out / "report.html", PHONE)
    assert not any(page.eval_on_selector_all(".scroll:has(.errors)", HIDDEN_PIXELS))


def test_a_joint_that_still_poses_do_not_load_is_no_loss_to_the_urdf(visit, tmp_path):
    robot, random = tf.Robot.load(EXAMPLE_ARM), np.random.default_rng(0)
    q = random.uniform(-1.2, 1.2, (40, 3))
    torque = 1.2 * robot.torque(q, 0, 0) + random.normal(0, 0.02, q.shape)
    poses = tf.Episode(robot.joints, 5.0 * np.arange(40), q, torque=torque)
    errors = tf.fit(robot, poses, accept="excitation", output=tmp_path)._fitted.results.validation
    assert errors.model[0] > errors.urdf[0]
    page = visit(tmp_path / "report.html")
    assert "no load on waist" in page.inner_text("#verdict.good")
    assert page.locator("table.errors .worse, .plot.friction").count() == 0
    assert "only at rest" in page.inner_text("#advice")
    spoiled = msgspec.structs.replace(errors, model=[2 * errors.urdf[0], *errors.model[1:]], measured=[])
    assert "does not beat the URDF on waist" in spoiled.verdict()
