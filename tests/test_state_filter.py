"""The causal state filter, against exact motion and the theory of its steady state."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

import torquefit as tf
from tests.arms import multisine, rms
from tests.errors import raises


def filtered(states, q, dq=None, dt=None):
    """(3, rows, n)"""
    rows = zip(q, *([None] * len(q) if x is None else x for x in (dq, dt)), strict=True)
    return np.array([states.step(*row) for row in rows]).swapaxes(0, 1)


@pytest.mark.parametrize("velocity", [False, True])
def test_a_steady_acceleration_is_exact_on_an_uneven_clock_and_across_wraps(job, velocity):
    dt, ddq = np.random.default_rng(0).uniform(0.001, 0.02, 300), np.array([2.0, -3.0, 0.5])
    time = np.cumsum(dt)[:, None]
    q, dq = (time + ddq * time**2 / 2 + np.pi) % (2 * np.pi) - np.pi, 1 + ddq * time
    found = filtered(tf.StateFilter(job.model, 0.01), q, dq if velocity else None, dt)
    assert_array_equal(found[0], q)
    assert_allclose(found[1, 150:], dq[150:], atol=1e-6)
    assert_allclose(found[2, 150:] - ddq, 0, atol=1e-6)
    assert np.abs(found[2]).max() < 2 * np.abs(ddq).max()  # It starts on a moving arm without a kick.


@pytest.mark.parametrize(("velocity", "order"), [(False, 3), (True, 2)])
def test_its_acceleration_is_the_true_one_through_a_butterworth_filter(job, velocity, order):
    time = np.arange(4000) / 2000
    q, dq, ddq = multisine(time, 3, 1, top=4.0)
    found = filtered(tf.StateFilter(job.model, time[1], bandwidth=5), q, dq if velocity else None)
    butterworth = signal.butter(order, 2 * np.pi * 5, analog=True)
    expected = np.array([signal.lsim(butterworth, x, time)[1] for x in ddq.T]).T
    assert (rms((found[2] - expected)[1500:]) < 0.01 * rms(ddq)).all()


def test_noisy_positions_give_a_far_better_torque_than_their_differences(job):
    q, dq, ddq = multisine(np.arange(3000) / 1000, 3, 2)
    noisy, true = q + np.random.default_rng(0).normal(0, 2e-5, q.shape), job.arm.torque(q, dq, ddq)
    speed = np.diff(noisy, axis=0, prepend=noisy[:1]) * 1000
    plain = job.model.torque(noisy, speed, np.diff(speed, axis=0, prepend=speed[:1]) * 1000)
    ours = job.model.torque(*filtered(tf.StateFilter(job.model, 0.001), noisy))
    assert (rms((ours - true)[300:]) < 0.02 * rms((plain - true)[300:])).all()


def test_after_a_gap_or_a_reset_it_starts_afresh(job):
    q, used = multisine(np.arange(50) / 100, 3, 2)[0], tf.StateFilter(job.model, 0.01)
    expected = filtered(used, q)
    assert_array_equal(filtered(used, q, dt=[5.0] + [0.01] * 49), expected)
    used.reset()
    assert_array_equal(filtered(used, q), expected)


def test_a_bad_tick_or_setting_is_refused_and_the_memory_is_kept(job):
    spoiled, clean = (tf.StateFilter(job.model, 0.01) for _ in range(2))
    bad = [({"q": [0, np.nan, 0]}, "not-finite"), ({"dq": [1e9, 0, 0]}, "not-finite")]
    bad += [({"dq": [0, 0]}, "bad-shape"), ({"dt": 0.0}, "bad-argument")]
    for k, (change, code) in enumerate(bad):
        with raises(code):
            spoiled.step(**{"q": np.zeros(3)} | change)
        assert_array_equal(spoiled.step(np.full(3, 0.01 * k)), clean.step(np.full(3, 0.01 * k)))
    with raises("bad-argument", "StateFilter, bandwidth"):
        tf.StateFilter(job.model, 0.01, bandwidth=0)
