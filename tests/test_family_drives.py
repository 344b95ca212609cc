"""Families with payloads and with drives like real ones, and the authors' own family."""

import msgspec
import numpy as np
import pinocchio as pin
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score

import torquefit as tf
from tests.arms import multisine, rms, rnea
from tests.test_family_estimator import URDF
from torquefit.family import Spec, Spread, _drives, _paper, as_urdf
from torquefit.family._coordinates import as_table
from torquefit.family._folder import PERIOD, Family
from torquefit.family._least_squares import FamilyPrior
from torquefit.family._parameters import to_linear
from torquefit.family._scores import Scorer
from torquefit.family.estimator import decode
from torquefit.family.generation import generate, some_tables

STATES = multisine(np.arange(1200) * PERIOD, 3, 5)


def posterior(prior, table, more=0.0):
    model = pin.buildModelFromXML(as_urdf(prior.arm, table).decode())
    q, dq, _ = STATES
    torque = rnea(model, *STATES) + model.damping * dq + model.friction * np.sign(dq) + more
    torque += 0.01 * np.random.default_rng(0).normal(size=q.shape)
    return prior.posterior(prior.equations(np.stack([q, dq, torque], axis=1)).summary(slice(0, len(q))))


def test_a_payloads_inertia_is_found_no_worse_than_by_the_familys_mean(load_urdf):
    arm = load_urdf(URDF.replace("0.02", "0.002").replace("0.03", "0.003").replace("0.04", "0.004"))._arm
    tables = some_tables(arm, Spec(spread=Spread(payload=4.0)), 1000)
    prior = FamilyPrior.of(arm, to_linear(tables[30:]), 10.0)
    found = as_table(np.array([posterior(prior, table).coordinates for table in tables[:30]]))
    assert r2_score(tables[:30, 2, 4:10], found[:, 2, 4:10], multioutput="raw_values").min() > 0


def test_a_geared_arm_is_explained_and_its_links_lie_within_their_deviations(load_urdf):
    arm = load_urdf(URDF)._arm
    truth, *tables = some_tables(arm, Spec(spread=Spread()), 500)
    geared = 1.5 * STATES[2] + 0.4
    found = posterior(FamilyPrior.of(arm, to_linear(np.array(tables)), 10.0, drives=True), truth, geared)
    assert (np.abs(as_table(found.coordinates) - truth) < 3 * found.deviation)[:, :10].all()
    assert found.misfit < 0.01


def test_richer_friction_leaves_the_plain_friction_standing_for_all_of_it(load_urdf):
    arm, random = load_urdf(URDF)._arm, np.random.default_rng(1)
    (table,) = some_tables(arm, Spec(spread=Spread()), 1)
    coefficients = _drives.draw(arm, table, random) * np.array([0, 0, 0, 1, 1])[:, None]
    q, dq, _ = STATES
    added = _drives.added_torque(arm, table, coefficients, np.stack([q, dq, q], axis=1))
    plain = table[:, 10] * dq + table[:, 11] * np.sign(dq)
    assert (rms(added) > 0.01 * rms(plain)).all()
    assert (np.abs((added * plain).mean(axis=0)) < 0.1 * rms(plain) ** 2).all()


def test_the_commands_default_to_real_drives_and_least_squares_and_say_what_was_kept(tmp_path, run):
    (urdf := tmp_path / "arm.urdf").write_text(URDF)
    generate(tmp_path / "begun", 1, Spec(spread=Spread(), waypoints=6), tf.Robot.load(urdf))
    for name, robots in ("begun", 2), ("new", 20):
        run(
            "family", "generate", "--robot", urdf, "--robots", robots, "--waypoints", 6, "-o", tmp_path / name
        )
    begun, new = (Family.open(tmp_path / name) for name in ("begun", "new"))
    assert [(x.spec.spread.drives, x.spec.noise) for x in (begun, new)] == [(False, 0), (True, 0.02)]
    assert rms(begun.signals(0)[:, 2] - new.signals(0)[:, 2]).min() > 0.1
    run("family", "train", new.folder, "-o", tmp_path / "arm.tfam", "--steps", 1)
    outcome = decode(tmp_path / "arm.tfam").outcome
    assert outcome.least_squares.r2_pooled > outcome.family_mean.r2_pooled
    assert "none is kept" in msgspec.structs.replace(outcome, kept_steps=0).text()


def test_the_published_family_tapers_and_is_scored_as_its_authors_do(tmp_path):
    random = np.random.default_rng(0)
    diameters = np.array([_paper.draw(random, published=True)[1] for _ in range(3000)])
    losses = -np.diff(diameters) / diameters[:, :2].mean(axis=1, keepdims=True)
    assert (losses.min(), losses.max()) == pytest.approx((0, 0.7 / 6), abs=1e-3)
    family = generate(tmp_path, 4, Spec(waypoints=6, published=True))
    scorer, link = Scorer.of(family), family.tables[:, 2]
    ranges = dict(zip(scorer.names, zip(scorer.low, scorer.high, strict=True), strict=True))
    assert_allclose(ranges["joint3.z"], [0, link[:, 3].max()])
    assert_allclose(ranges["joint3.Izz"], [0, link[:, 4].max()])
    assert_allclose(ranges["joint3.mass"], [link[:, 0].min(), link[:, 0].max()])
