"""The summaries and the solver, against direct computations."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import torquefit as tf
from tests.arms import TrueArm, random_urdf
from tests.errors import raises
from torquefit.identify._pilot import run_pilot
from torquefit.identify._recipe import robust_weights
from torquefit.identify._rows import WEIGHT_AT_REST, Rows
from torquefit.identify._solver import Prior, solve
from torquefit.identify._summarise import summarise
from torquefit.identify._summary import BLOCKS, Summary, sums_of_the_others, total
from torquefit.robot import inertia


@pytest.fixture(scope="module")
def pilot(job):
    return run_pilot(tf.Robot.load(job.urdf)._arm, [log._recording for log in tf.read(*job.logs)], seed=0)


def test_summaries_add_up_to_the_squared_errors_of_their_rows(pilot):
    recipe, pieces = pilot.recipe, [rows for _, rows in pilot.excerpts]
    ledger = sum(
        (recipe.summarise(rows, recipe.inlier_weights(rows)) for rows in pieces[1:]),
        recipe.summarise(pieces[0], recipe.inlier_weights(pieces[0])),
    )
    rows = Rows.joined(pieces)
    vector = np.random.default_rng(0).normal(size=recipe.layout.size)
    direct = rows.errors(recipe.layout, vector) ** 2 @ rows.interval
    assert_allclose(recipe.layout.squared_errors(total(ledger.plain).grams, vector), direct, rtol=1e-10)
    assert_allclose(total(ledger.folds).grams, total(ledger.blocks).grams, atol=1e-8)


def test_summaries_of_different_recipes_do_not_add(pilot):
    recipe, rows = pilot.recipe, pilot.excerpts[0][1]
    other = replace(recipe, smoothing=replace(recipe.smoothing, band=3.0))
    with raises("mismatch"):
        _ = Summary.of(rows, rows.torque**0, recipe.digest) + Summary.of(rows, rows.torque**0, other.digest)


@pytest.mark.parametrize("count", [2, 3, 8, 11])
def test_the_sums_of_the_others_leave_out_just_one(pilot, count):
    parts = [Summary.of(x, x.torque**0, "") for x in pilot.excerpts[0][1].pieces(count)]
    for k, found in zip(range(count), sums_of_the_others(parts), strict=True):
        assert_allclose(found.grams, total(parts[:k] + parts[k + 1 :]).grams, atol=1e-9)


def test_stiction_at_rest_is_no_outlier_but_as_large_an_error_in_motion_is():
    errors, moving = np.random.default_rng(0).normal(size=(1, 1000)), np.ones((1, 1000))
    moving[0, :3], errors[0, :4] = WEIGHT_AT_REST, [15, -15, 200, 15]
    shares = (robust_weights(errors, moving) / moving)[0]
    assert_allclose(shares[:4], [1, 1, 0, 0], atol=0.05)


def test_the_ledger_does_not_grow_with_the_logs(pilot, job):
    ledger = summarise([job.arm.episode(seed)._recording for seed in range(12)], pilot.recipe).summaries
    seconds = [block.seconds for block in ledger.blocks]
    assert len(seconds) == BLOCKS
    assert sum(seconds) == pytest.approx(12 * 19.5, rel=0.02)
    assert max(seconds) < 3 * min(seconds)


@pytest.mark.parametrize("seed", range(5))
def test_the_solver_agrees_with_a_general_optimiser(seed):
    random = np.random.default_rng(seed)
    nominal = TrueArm.near(random_urdf(seed, 1)).model.inertias[1].toDynamicParameters()
    table = random.normal(size=(12, 15)) * 3
    precision, bounded = np.array([1.0, 2.0, 0.5, np.inf]), np.array([True, True, False, False])
    prior, inverse = (
        Prior(nominal[None], 0.7, precision, bounded, anchor=2.0),
        np.linalg.inv(inertia.to_pseudo(nominal)),
    )

    def objective(vector):
        pseudo, mass = inertia.to_pseudo(vector[:10]), vector[0]
        links = (
            np.trace(inverse @ pseudo) - np.linalg.slogdet(pseudo)[1] + 2 * (mass / nominal[0] - np.log(mass))
        )
        return (
            np.sum((table @ np.append(vector, -1)) ** 2) / 2
            + precision[:3] @ vector[10:13] ** 2 / 2
            + 0.7 * links
        )

    def unpack(x):
        factor = np.eye(4)
        factor[np.tril_indices(4)] += x[:10]
        factor = np.linalg.cholesky(inertia.to_pseudo(nominal)) @ factor
        return np.concatenate([inertia.from_pseudo(factor @ factor.T), x[10:], [0.0]])

    bounds = [(None, None)] * 10 + [(0, None), (0, None), (None, None)]
    peer = minimize(
        lambda x: objective(unpack(x)),
        np.zeros(13),
        bounds=bounds,
        method="SLSQP",
        options={"ftol": 1e-12, "maxiter": 999},
    )
    ours = solve(table.T @ table, prior)
    assert objective(ours) == pytest.approx(peer.fun, abs=1e-4)
    assert_allclose(ours, unpack(peer.x), atol=2e-3)
