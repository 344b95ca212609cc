"""The state filter, the adapter and the contact observer in C, beside Python and known arms."""

import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import torquefit as tf
from tests.arms import loaded, multisine
from tests.compiled import STRICT, Compiled, compile_c
from tests.errors import raises
from tests.made_models import random_network
from tests.networks import with_network
from torquefit.robot import inertia

GRAVITY, OFFSETS = 1, 4


@pytest.fixture(scope="module")
def plain(job, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    return job.model, Compiled(job.model, folder, "-O0", adapter=True), folder


@pytest.fixture(scope="module")
def learned(job, tmp_path_factory):
    model, folder = with_network(job.model, random_network("mlp", 3, 0.1)), tmp_path_factory.mktemp("learned")
    return model, Compiled(model, folder, "-O0", adapter=True, sensor="l2"), folder


def struct():
    """Far larger than any, and full of NaN so that a field which is not started shows."""
    return np.full(20_000, np.nan)


def rows(job, seconds, later):
    """Noisy q, dq, ddq, torque and dt on an uneven clock. From half-way, `later` gives the torque."""
    random = np.random.default_rng(0)
    dt = random.uniform(0.006, 0.014, 100 * seconds)
    states = multisine(np.cumsum(dt), 3, 6)
    torque = np.where(np.cumsum(dt)[:, None] < seconds / 2, job.arm.torque(*states), later(*states))
    return zip(*states, torque + random.normal(0, 0.05, torque.shape), dt, strict=True)


@pytest.mark.parametrize(
    ("build", "without", "tolerance"), [("plain", 0, 1e-7), ("learned", GRAVITY | OFFSETS, 1e-4)]
)
def test_the_adapter_and_its_guard_follow_a_pickup_as_in_python(job, request, build, without, tolerance):
    (model, code, _), own = request.getfixturevalue(build), struct()
    options = {"sensor": "l2", "gravity": False, "offsets": False} if without else {}
    adapter, wrench = tf.Adapter(model, 0.01, memory=5, **options), np.full(6, 0.02) if without else None
    guard = tf.Guard(adapter, 0.01, kp=80, kd=3)
    assert code.status("adapter_start", own, 5.0, without) == code.start_guard(0.01, kp=80, kd=3) == 0
    for tick, (*state, torque, dt) in enumerate(rows(job, 6, loaded(job.arm).torque)):
        adapter.update(*state, torque, dt, wrench)
        assert code.status("adapter_update", own, *state, torque, dt, wrench) == 0
        estimates = adapter.inertial_parameters, adapter.dry_friction, adapter.viscous_friction
        assert_allclose(own[:16], np.hstack(estimates), rtol=0, atol=tolerance)
        assert_allclose(
            code.call("adapter_step", own, *state, dt)[1], adapter.step(*state, dt), atol=tolerance
        )
        signals = *state, state[0] + 0.01, state[1], dt, float(tick % 50 == 49)
        found = code.call("guard_step_adapted", code.guard, own, *signals)[1]
        assert_allclose(found, guard.step(*signals).torque, atol=tolerance)
    assert own[0] == pytest.approx(1.5, rel=0.03)


def test_the_adapter_keeps_to_its_bounds_as_in_python(job, plain):
    adapter, code, own = tf.Adapter(job.model, 0.01), plain[1], struct()
    code.status("adapter_start", own, 20.0, 0)
    link, smallest = job.model.to_pinocchio().inertias[3].toDynamicParameters(), []
    for row in rows(job, 2, lambda *states: -3 * job.arm.torque(*states)):
        adapter.update(*row)
        code.status("adapter_update", own, *row, None)
        assert_allclose(own[:10], adapter.inertial_parameters, atol=1e-5)
        smallest.append(np.linalg.eigvalsh(inertia.to_pseudo(link + own[:10]))[0])
        assert own[10:16].min() >= 0
    assert 0 < min(smallest) < 0.3 * smallest[0]


@pytest.mark.parametrize(("build", "tolerance"), [("plain", 1e-8), ("learned", 1e-4)])
def test_the_observer_finds_a_push_as_in_python(job, request, build, tolerance):
    (model, code, _), own, push = request.getfixturevalue(build), struct(), np.array([4.0, -3.0, 2.0])
    observer, touching = tf.ContactObserver(model, 0.01, thresholds=2), []
    assert code.status("observer_start", own, 0.01, None) == 0
    assert_allclose(own[7:10], tf.ContactObserver(model, 0.01).thresholds)
    assert code.status("observer_start", own, 0.01, np.full(3, 2.0)) == 0
    for q, dq, _, torque, dt in rows(job, 2, lambda *states: job.arm.torque(*states) - push):
        expected = observer.step(q, dq, torque, dt)
        assert code.status("observer_step", own, q, dq, torque, dt) == 0
        assert_allclose(own[:6], np.append(expected.torque, expected.force), atol=tolerance)
        touching.append(own[6:7].view(np.int32)[0])
        assert touching[-1] == expected.touching
    assert not any(touching[:95])
    assert all(touching[120:])
    assert_allclose(own[:3], push, atol=0.5)


def test_the_filter_is_pythons_through_gaps_and_with_or_without_velocities(job, plain):
    code, own, states = plain[1], struct(), tf.StateFilter(job.model, 0.01)
    assert code.status("filter_start", own, 0.01, 0.0) == 0
    for tick, (q, dq, _, _, dt) in enumerate(rows(job, 3, job.arm.torque)):
        given = q, None if tick // 70 % 2 else dq, 1.0 if tick % 100 == 99 else dt
        assert code.status("filter_step", own, *given) == 0
        assert_allclose(own[:9], np.hstack(states.step(*given)), atol=1e-8)


@pytest.mark.parametrize(
    ("part", "settings", "step", "signals"),
    [
        ("filter", (0.01, 0.0), "filter_step", 2),
        ("observer", (0.01, None), "observer_step", 3),
        ("adapter", (20.0, 0), "adapter_update", 4),
    ],
)
def test_a_bad_setting_or_tick_is_refused_and_changes_nothing(plain, part, settings, step, signals):
    code, own, good = plain[1], struct(), np.ones((signals, 3))
    for bad in (0.0, -1.0, np.nan, np.inf):
        assert code.status(f"{part}_start", own, bad, settings[1]) == 1
    code.status(f"{part}_start", own, *settings)
    rest = [None] * (part == "adapter")
    assert code.status(step, own, *good, 0.01, *rest) == 0
    before = own.copy()
    for dt in (0.0, -1.0, np.nan, 1e6):
        assert code.status(step, own, *good, dt, *rest) == 1
    for signal in np.eye(signals, dtype=bool):
        for value in (np.nan, 3.4e38):
            assert code.status(step, own, *np.where(signal[:, None], value, good), 0.01, *rest) == 1
    assert_array_equal(own, before)


def test_a_model_without_a_joints_torque_exports_all_else(job, tmp_path):
    pl.read_csv(job.logs[0]).drop(pl.selectors.matches("j1.torque")).write_csv(tmp_path / "log.csv")
    code = Compiled(tf.fit(tf.Robot.load(job.urdf), tf.read(tmp_path / "log.csv")), tmp_path, "-O0", True)
    assert code.status("self_test") == code.status("filter_start", struct(), 0.01, 0.0) == 0
    assert not hasattr(code.library, "arm_adapter_start")


def test_a_link_that_does_not_move_is_refused(job, tmp_path):
    with raises("not-found", "tool"):
        tf.export_c(job.model, tmp_path / "arm.c", tool="l0")


def test_the_manuals_loop_weighs_a_payload_from_positions_and_torques(job, plain):
    manual, folder = (Path(__file__).parents[1] / "docs" / "control.md").read_text(encoding="utf-8"), plain[2]
    once, each_tick = manual.split("```c\n")[1].split("```")[0].split("/* each tick")
    (folder / "main.c").write_text(f"""
#include "arm.h"
#include <stdio.h>
int main(void) {{
    const double period = 0.01, dt = period, age = 0, *dq = 0;
    double q[3], measured[3], torque[3], q_wanted[3] = {{0}}, dq_wanted[3] = {{0}}, ddq_wanted[3] = {{0}};
    unsigned reasons = 0;
    arm_guard_settings settings;
    arm_guard guard;
    arm_guard_defaults(&settings, period);
    arm_guard_start(&guard, &settings);
    {once}
    while (scanf("%lf %lf %lf %lf %lf %lf", q, q + 1, q + 2, measured, measured + 1, measured + 2) == 6) {{
        /* each tick{each_tick}
    }}
    printf("%f %u", adapter.inertial_parameters[0], reasons);
    return 0;
}}
""")
    compile_c(*STRICT, folder / "main.c", folder / "arm.so", "-o", folder / "main")
    log = loaded(job.arm).log(4, seconds=8)
    given = " ".join(map(str, np.hstack([log["position"], log["torque"]]).ravel()))
    mass = subprocess.check_output(folder / "main", input=given, text=True).split()[0]
    assert float(mass) == pytest.approx(1.5, rel=0.05)
