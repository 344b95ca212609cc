"""Comparisons of fits, against arms whose differences are known."""

import json
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest
from numpy.testing import assert_allclose

import torquefit as tf
from tests.arms import loaded, random_urdf
from tests.browser import MARKUP
from tests.errors import raises
from tests.made_models import made_model, random_network
from tests.networks import with_network
from torquefit.model import Gain, Tuning, terms

PINNED = Path(__file__).parent / "pinned"


def named(result):
    return {(x["fit"], x["kind"], x["owner"]) for x in result["differences"]}


def changed(model, dynamics=None, **results):
    fitted = model._fitted
    variants = fitted.variants | {"model": dynamics or fitted.dynamics}
    return tf.Model(
        replace(fitted, variants=variants, results=msgspec.structs.replace(fitted.results, **results))
    )


def with_term(model, kind, amounts, **results):
    """With more of the first term of a kind."""
    dynamics = model._fitted.dynamics
    coefficients = dynamics.coefficients.copy()
    coefficients[[type(x) for x in dynamics.drive.terms].index(kind)] += amounts
    return changed(model, replace(dynamics, coefficients=coefficients), **results)


@pytest.fixture(scope="module")
def fit(job):
    return lambda arm, seed: tf.fit(tf.Robot.load(job.urdf), arm.episode(seed, seconds=12, rate=50))


@pytest.fixture(scope="module")
def worn(job, fit):
    factors = np.array([1, 1.2, 1])
    return fit(replace(job.arm, coulomb=factors * job.arm.coulomb, viscous=factors * job.arm.viscous), 4)


@pytest.fixture(scope="module")
def unchanged(job, fit):
    return [job.model] + [fit(job.arm, seed) for seed in (10, 11)]


def test_a_fifth_more_friction_names_that_joint_alone_with_its_size_and_cost(job, worn):
    result = tf.compare(job.model, worn)
    assert named(result) == {("fit 2", "friction", "j1")}
    for found in result["differences"]:
        true = job.arm.coulomb[1] + job.arm.viscous[1] * float(found["name"].split()[2])
        assert_allclose([found["change"], found["cost"]["torque"]], 0.2 * true, rtol=0.1)
        assert found["share"] == pytest.approx(0.2, abs=0.02)


def test_fits_of_an_unchanged_arm_differ_in_nothing(unchanged):
    pairs = [(a, b) for k, a in enumerate(unchanged) for b in unchanged[:k]]
    assert [named(tf.compare(pair)) for pair in pairs] == [set()] * 3
    assert not named(tf.compare(unchanged))


def test_in_a_fleet_the_odd_arm_is_named_even_if_it_comes_first(worn, unchanged):
    result = tf.compare(worn, *unchanged, names=["old", "a", "b", "c"])
    assert named(result) == {("old", "friction", "j1")}
    assert all(x["change"] > 0 and x["reference"] == "a" for x in result["differences"])


def test_a_changed_tool_is_weighed_and_is_neither_friction_nor_an_offset(job, fit):
    result = tf.compare(job.model, fit(loaded(job.arm, 0.5), 5))
    assert named(result) == {("fit 2", "tool", "l3")}
    found = {x["name"]: x["changes"][1] for x in result["quantities"] if x["kind"] == "tool"}
    assert_allclose(list(found.values()), 0.5 * np.array([1, 0.05, -0.02, 0.1]), atol=0.01)


def test_other_terms_or_links_that_give_the_same_torque_are_no_difference(job):
    dry, dynamics = job.model._fitted.dynamics.coefficient(terms.Coulomb), job.model._fitted.dynamics
    links = dynamics.links.copy()
    links[0, 0] += 5.0  # A mass on the first joint's axis loads no joint.
    other = with_term(changed(job.model, replace(dynamics, links=links)), terms.Coulomb, -dry)
    assert named(tf.compare(job.model, other)) == {("fit 2", "friction", x) for x in job.model.joints}
    assert not named(tf.compare(job.model, with_term(other, terms.FrictionMemory, dry)))


@pytest.mark.parametrize(
    ("term", "amount", "kind"), [(terms.Offset, 0.5, "offset"), (terms.RotorInertia, 1.0, "other")]
)
def test_an_offset_or_another_change_is_named_at_its_joint(job, term, amount, kind):
    largest = tf.compare(job.model, with_term(job.model, term, [0, 0, amount]))["differences"]
    assert (kind, "j2") in {(x["kind"], x["owner"]) for x in largest}
    assert kind == "other" or [x["change"] for x in largest] == pytest.approx([amount])


def test_behind_a_transmission_the_motor_is_named(job, load_urdf):
    robot = load_urdf(job.text, transmission={"matrix": [[1, 0, 0], [0, 1, 0], [0, 0.5, 1]]})
    model = made_model(job, robot)
    result = tf.compare(model, with_term(model, terms.Coulomb, [0, 0, 0.4]))
    assert named(result) == {("fit 2", "friction", "motor(0.5·j1 + j2)")}
    assert [x["change"] for x in result["differences"]] == pytest.approx([0.4, 0.4])
    with raises("mismatch", "fit 2"):
        tf.compare(job.model, model)


def test_gains_that_were_estimated_apart_are_no_difference(job):
    dynamics = job.model._fitted.dynamics
    scaled = replace(dynamics, links=1.2 * dynamics.links, coefficients=1.2 * dynamics.coefficients)
    first, second = (
        changed(job.model, own, estimated_gains=[Gain(joint, gain, 0.1) for joint in job.model.joints])
        for own, gain in ((dynamics, 10.0), (scaled, 12.0))
    )
    assert named(tf.compare(job.model, changed(job.model, scaled)))
    assert not named(tf.compare(first, second))
    with raises("mismatch"):
        tf.compare(job.model, second)


def test_a_joint_with_no_torque_or_no_way_back_is_left_out_with_a_notice(job, worn):
    results = worn._fitted.results
    lacking = {
        key: [x if k != 1 else None for k, x in enumerate(getattr(results.validation, key))]
        for key in ("model", "measured", "torque")
    }
    one_way = [
        msgspec.structs.replace(x, seconds_backward=0.0) if x.joint == "j1" else x for x in results.coverage
    ]
    for changes in (
        {"validation": msgspec.structs.replace(results.validation, **lacking)},
        {"coverage": one_way},
    ):
        result = tf.compare(job.model, changed(worn, **changes))
        assert not named(result)
        assert "j1" in result["notices"][0]
        json.dumps(result, allow_nan=False)


def test_fits_with_no_pose_in_common_are_refused(job):
    far = [msgspec.structs.replace(x, lowest=4.0, highest=5.0) for x in job.model._fitted.results.coverage]
    with raises("excitation", "j0", tf.DataError):
        tf.compare(job.model, changed(job.model, coverage=far))


def test_files_of_every_version_are_compared():
    result = tf.compare(sorted(PINNED.glob("v*/fitted.tfit")))
    assert result["fits"][:2] == ["v1", "v2"]
    assert not named(result)
    old = tf.load(PINNED / "v1" / "fitted.tfit")
    assert named(tf.compare(old, with_term(old, terms.Viscous, [1, 0, 0]))) == {
        ("fit 2", "friction", "waist")
    }


def test_a_network_is_left_out_with_a_notice(job, worn):
    result = tf.compare(job.model, with_network(worn, random_network("gru", 3)))
    assert result["differences"] == tf.compare(job.model, worn)["differences"]
    assert [x.partition(":")[0] for x in result["notices"]] == ["fit 2"]


def test_an_endless_joint_is_compared_in_any_turn(job, load_urdf):
    model = made_model(job, load_urdf(job.text.replace('"revolute"', '"continuous"')))
    dynamics = model._fitted.dynamics
    dynamics.coefficients[[isinstance(x, terms.Spring | terms.Formula) for x in dynamics.drive.terms]] = 0
    later = [
        msgspec.structs.replace(x, lowest=x.lowest + 4 * np.pi, highest=x.highest + 4 * np.pi)
        for x in model._fitted.results.coverage
    ]
    assert not named(tf.compare(model, changed(model, coverage=later)))


def test_what_cannot_be_compared_is_refused_by_name(job, load_urdf):
    twin, network = PINNED / "twin-v1" / "twin.ttwin", tf.load(PINNED / "rows" / "network.tfit")
    tuned = msgspec.structs.replace(network._fitted.results.network, tuning=Tuning(0.5, 1.0, True))
    for models, code, place in [
        ([job.model], "bad-argument", "compare"),
        ([job.model, 3], "bad-argument", "fit 2"),
        ([job.model, twin], "unsupported", str(twin)),
        ([tf.load_twin(twin), job.model], "unsupported", "fit 1"),
        ([network, changed(network, network=tuned)], "unsupported", "fit 2"),
        ([job.model, made_model(job, load_urdf(random_urdf(4)))], "mismatch", "fit 2"),
        ([job.model, made_model(job, load_urdf(random_urdf(3, 4)))], "mismatch", "fit 2"),
    ]:
        with raises(code, place):
            tf.compare(models)
    with raises("bad-argument", "names"):
        tf.compare(job.model, job.model, names=["a", "a"])


def test_the_command_names_fits_by_their_folders_and_keeps_its_inputs(job, worn, run, tmp_path):
    paths = [tmp_path / month / "model.tfit" for month in ("march", "june")]
    for model, path in zip((job.model, worn), paths, strict=True):
        model.save(path)
    found = json.loads(run("compare", *paths, "--json", "-o", tmp_path / "page.html").stdout)
    assert named(found) == {("june", "friction", "j1")}
    assert "june" in (tmp_path / "page.html").read_text(encoding="utf-8")
    with pytest.raises(tf.InputError):
        tf.compare(paths, output=paths[0])
    assert tf.load(paths[0]).joints == job.model.joints


def test_names_stay_text_on_the_page_in_a_notebook_and_in_a_terminal(job, worn, visit, tmp_path):
    result = tf.compare(job.model, worn, names=["\x1b[2J", MARKUP], output=tmp_path / "page.html")
    assert "\x1b" not in str(result)
    assert MARKUP in str(result)
    assert "<img" not in result._repr_html_()
    page = visit(tmp_path / "page.html", width=400)
    assert page.locator("#differences tbody th").all_inner_texts() == [MARKUP] * 2
    assert page.locator("#friction td.worse").count() == page.locator(".worse").count() == 2
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
