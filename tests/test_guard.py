"""The guard, in Python and in C."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import torquefit as tf
from tests.arms import multisine
from tests.closed_loop import PERIOD, tracking_error
from tests.compiled import Compiled, pointer
from tests.errors import raises
from tests.made_models import made_model, random_network
from tests.networks import with_network
from torquefit.control import REASONS

STILL, GAINS = np.zeros(3), {"kp": 200.0, "kd": 10.0}


def broken(kind, joints):
    network = random_network("gru", joints, gain=1e4)
    if kind == "nan":
        network = replace(network, arrays=network.arrays | {"gru_bias": np.nan * network.arrays["gru_bias"]})
    return network


@pytest.mark.parametrize(("kind", "reason"), [("garbage", "learned-limit"), ("nan", "bad-network")])
def test_an_arm_with_a_broken_network_keeps_its_limits_and_its_tracking(rig, kind, reason):
    def run(model):
        guard, results = tf.Guard(model, PERIOD, **rig.gains), []

        def control(tick):
            results.append(guard.step(*tick.wanted, tick.q, tick.dq))
            return results[-1].torque

        return tracking_error(rig.controlled(control, 2.5, seed=7)), results

    error, results = run(with_network(rig.model, broken(kind, 6)))
    torque, effort = np.array([x.torque for x in results]), [joint.effort for joint in rig.robot._arm.joints]
    assert (np.abs(torque) <= effort).all()
    assert (np.abs(np.diff(torque, axis=0)) <= 50 * PERIOD * np.array(effort) + 1e-9).all()
    assert np.mean([reason in x.reasons for x in results]) > 0.95
    assert error < 1.05 * run(rig.model)[0]


def test_with_nothing_wrong_it_is_the_model_plus_pid(job):
    guard, stream = tf.Guard(job.model, 0.01, **GAINS, ki=50), job.model.stream(0.01)
    for tick, (q, dq, ddq) in enumerate(zip(*multisine(np.arange(50) / 100, 3, 1), strict=True), 1):
        torque, reasons = guard.step(q, dq, ddq, q - 0.01, dq + 0.1)
        assert reasons == ()
        assert_allclose(torque, stream.step(q, dq, ddq) + 2 - 1 + 50 * 0.01 * 0.01 * tick)


@pytest.mark.parametrize(
    ("change", "reason"),
    [({"q": [0, np.nan, 0]}, "bad-measurement"), ({"age": 1.0}, "stale"), ({"age": np.nan}, "stale")],
)
def test_without_a_measurement_it_holds_the_arms_weight(job, change, reason):
    pose, guard = np.array([0.3, -0.5, 1.0]), tf.Guard(job.model, 0.01, **GAINS)
    tick = {"q_wanted": pose + 0.1, "dq_wanted": STILL, "ddq_wanted": STILL, "q": pose, "dq": STILL}
    assert guard.step(**tick | change).torque.tolist() == [0, 0, 0]
    guard.step(**tick)
    torque, reasons = guard.step(**tick | change)
    assert reasons == (reason,)
    assert_allclose(torque, job.arm.torque([pose], STILL[None], STILL[None])[0] - job.arm.offset, atol=0.1)


def test_a_bad_reference_holds_the_last_good_one(job):
    pose, guard = np.array([0.3, -0.5, 1.0]), tf.Guard(job.model, 0.01, **GAINS)
    expected = guard.step(pose, STILL, STILL, pose - 0.02, STILL).torque
    torque, reasons = guard.step(pose, [np.inf, 0, 0], STILL, pose - 0.02, STILL)
    assert reasons == ("bad-reference",)
    assert_allclose(torque, expected)


def test_the_integral_does_not_wind_up_against_the_limit(job):
    guard = tf.Guard(job.model, 0.01, **GAINS, ki=1000, torque_limit=30, rate_limit=1e6)
    before = guard.step(STILL, STILL, STILL, STILL, STILL).torque
    for _ in range(100):
        assert guard.step(STILL, STILL, STILL, STILL - 1, STILL).reasons == ("torque-limit",)
    assert_allclose(guard.step(STILL, STILL, STILL, STILL, STILL).torque, before)


def test_the_network_fades_out_smoothly_beyond_the_training_range(job):
    plain = made_model(job)
    models = with_network(plain, random_network("mlp", 3)), plain
    guards = [tf.Guard(model, 0.01, kp=0, kd=0, learned_limit=10) for model in models]
    edge = plain._fitted.results.coverage[0].highest
    learned, reasons = [], []
    for position in np.append(np.zeros(150), np.linspace(0, 1.3 * edge + 0.2, 200)):
        results = [guard.step([position, 0, 0], STILL, STILL, STILL, STILL) for guard in guards]
        learned.append(np.abs(results[0].torque - results[1].torque).max())
        reasons.append(results[0].reasons == ("out-of-range",) * bool(position > edge))
    assert all(reasons)
    assert learned[149] > 0.1
    assert learned[-1] < 1e-12
    assert np.abs(np.diff(learned[160:])).max() < 0.15 * max(learned)


@pytest.mark.parametrize("gain", [None, 1.0, np.nan])
def test_c_follows_the_same_rules_on_wild_inputs(job, tmp_path, gain):
    model = made_model(job)
    if gain is not None:
        model = with_network(model, random_network("gru", 3, gain))
    settings = {
        "kp": 80.0,
        "kd": 3.0,
        "ki": 400.0,
        "torque_limit": 18.0,
        "rate_limit": 400.0,
        "learned_limit": 0.8,
    }
    guard, code = tf.Guard(model, 0.01, **settings), Compiled(model, tmp_path, "-O0")
    assert code.start_guard(0.01, **settings) == 0
    random, seen = np.random.default_rng(3), set()
    for q, dq, ddq in zip(*multisine(np.arange(600) / 100, 3, 2), strict=True):
        signals = np.array([1.3 * q, dq, ddq, 1.3 * q + random.normal(0, 0.02, 3), dq])
        signals[random.random(signals.shape) < 0.004] = random.choice([np.nan, -np.inf, 1e9])
        clock = random.choice([0.01, -1.0], p=[0.98, 0.02]), random.choice([0.0, 0.2], p=[0.98, 0.02])
        expected = guard.step(*signals, *clock)
        flags, torque = code.call("guard_step", code.guard, *signals, *clock)
        assert tuple(reason for k, reason in enumerate(REASONS) if flags >> k & 1) == expected.reasons
        assert_allclose(torque, expected.torque, atol=1e-5)
        seen.update(expected.reasons)
    assert len(seen) >= (5 if gain is None else 6)
    assert code.start_guard(0.01, torque_limit=[1, 0, 1]) == code.start_guard(0.01, kp=np.nan) == 1


@pytest.mark.parametrize("setting", [{"kp": -1}, {"kd": [1, 2]}, {"torque_limit": 0}, {"max_age": np.nan}])
def test_a_bad_setting_is_refused_by_name(job, setting):
    with raises("bad-argument", f"Guard, {next(iter(setting))}"):
        tf.Guard(job.model, 0.01, **GAINS | setting)


@pytest.mark.parametrize("dt", [0.0, np.nan, 2.0])
def test_a_bad_clock_counts_as_one_period(job, dt):
    torques = []
    for given in (dt, 0.01):
        guard = tf.Guard(job.model, 0.01, **GAINS, ki=2000, rate_limit=100)
        guard.step(*np.zeros((5, 3)))
        torques.append(guard.step(STILL + 0.1, STILL, STILL, STILL, STILL, dt=given))
    assert torques[0].reasons == ("bad-clock", "rate-limit")
    assert_allclose(torques[0].torque, torques[1].torque)


def test_the_first_step_keeps_to_the_rate_limit_from_a_given_torque(job, tmp_path):
    settings, last = GAINS | {"rate_limit": 100.0}, np.array([1.0, -2.0, 0.5])
    guard, code = tf.Guard(job.model, 0.01, **settings), Compiled(job.model, tmp_path, "-O0")
    tick = STILL + 1, STILL, STILL, STILL, STILL
    guard.reset(last)
    assert_allclose(guard.step(*tick).torque, last + 1)
    code.start_guard(0.01, **settings)
    assert code.library.arm_guard_continue_from(pointer(code.guard), pointer(last * np.nan)) == 1
    assert code.library.arm_guard_continue_from(pointer(code.guard), pointer(last)) == 0
    assert_allclose(code.call("guard_step", code.guard, *tick, 0.01, 0.0)[1], last + 1)


def test_an_endless_joint_goes_the_short_way_and_a_negative_effort_is_none(job, load_urdf, tmp_path):
    text = job.text.replace('"revolute"', '"continuous"').replace('effort="100"', 'effort="-1"')
    model = made_model(job, load_urdf(text))
    with raises("missing-limit"):
        tf.Guard(model, 0.01, **GAINS)
    settings, code = GAINS | {"torque_limit": 1e4, "rate_limit": 1e4}, Compiled(model, tmp_path, "-O0")
    tick = STILL + 3.15, STILL, STILL, STILL + 3.14 - 2 * np.pi, STILL
    expected = model.stream(0.01).step(*tick[:3]) + 200 * 0.01
    assert_allclose(tf.Guard(model, 0.01, **settings).step(*tick).torque, expected)
    assert code.start_guard(0.01, **settings) == 0
    assert_allclose(code.call("guard_step", code.guard, *tick, 0.01, 0.0)[1], expected)
