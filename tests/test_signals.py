import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.arms import multisine, rms
from torquefit.prepare.signals import RowFilter, Samples, Smoothing, choose_band, total_variation

TIME = np.arange(5000) / 500
TURNS = np.ones(2, bool)
RANDOM = np.random.default_rng(0)
CLOCKS = {
    "even": TIME,
    "jitter": TIME + RANDOM.uniform(0, 0.0019, len(TIME)),
    "lost rows": TIME[RANDOM.random(len(TIME)) > 0.2],
    "short holes": TIME[TIME % 1 < 0.93],
    "a gap": TIME[(TIME < 4) | (TIME > 6)],
    "repeated stamps": np.repeat(TIME, 2),
    "a restart": np.concatenate([TIME, TIME]),
}


def relative_errors(time, position, exact, velocity=None, derivatives="filter"):
    smoothing = Smoothing(7.0, True, derivatives)
    states, _ = smoothing.states_at_rows(Samples(time, position, velocity, None), TURNS)
    return [np.max(rms(ours - theirs) / rms(theirs)) for ours, theirs in zip(states, exact, strict=True)]


@pytest.mark.parametrize("derivatives", ["filter", "tv"])
@pytest.mark.parametrize("clock", CLOCKS)
def test_derivatives_match_the_exact_ones(clock, derivatives):
    exact = multisine(CLOCKS[clock], 2, seed=1)
    assert np.less(
        relative_errors(CLOCKS[clock], exact[0], exact, None, derivatives), [1e-4, 2e-3, 0.03]
    ).all()


@pytest.mark.parametrize("noise", [1e-4, 1e-3, 1e-2])
def test_total_variation_suits_its_weight_to_the_noise_and_beats_the_filter(noise):
    exact = multisine(TIME, 2, seed=1)
    noisy = exact[0] + np.random.default_rng(0).normal(0, noise, exact[0].shape)
    ours, filtered = (relative_errors(TIME, noisy, exact, None, method)[2] for method in ("tv", "filter"))
    assert ours < 0.5 * filtered


def test_total_variation_keeps_the_steps_of_a_jerk():
    jerk = 5 * np.sign(np.cos(np.pi * TIME))
    position = np.cumsum(np.cumsum(np.cumsum(jerk))) / 500**3
    noisy = position + np.random.default_rng(0).normal(0, 1e-5, len(TIME))
    found = total_variation(noisy[:, None], 10.0, 4)[3][:, 0] * 500**3
    assert np.median(np.abs(found - jerk)) < 0.1


@pytest.mark.parametrize("count", [1, 2, 7, 40, 41, 500])
def test_total_variation_follows_a_line_or_a_rest_of_any_length(count):
    lines = np.arange(count)[:, None] * [0.0, 0.01] + 3
    position, slope, *_ = total_variation(lines, 8.0, 4, stride=2)
    assert_allclose(position, lines[::2], atol=1e-6)
    assert_allclose(slope, np.ones_like(position) * [0, 0.01 * (count > 1)], atol=1e-6)


def test_a_clock_that_counts_from_1970_loses_little():
    exact = multisine(TIME, 2, seed=1)
    assert relative_errors(TIME + 1.7e9, exact[0], exact)[2] < 0.03


def test_wrapped_angles_are_unwrapped():
    q, dq, ddq = multisine(TIME, 2, seed=1)
    exact = q + 3 * TIME[:, None], dq + 3, ddq
    assert max(relative_errors(TIME, (exact[0] + np.pi) % (2 * np.pi) - np.pi, exact)) < 0.03


def test_held_rows_are_not_taken_for_stops():
    exact = multisine(TIME, 2, seed=1)
    fresh = np.random.default_rng(1).random(len(TIME)) > 0.1
    fresh[-1] = True
    held = exact[0][np.maximum.accumulate(np.arange(len(TIME)) * fresh)]
    assert relative_errors(TIME, held, exact)[2] < 0.03


def test_logged_velocity_mends_coarse_positions_unless_it_disagrees():
    exact = multisine(TIME, 2, seed=1)
    coarse = np.round(exact[0] / 0.004) * 0.004
    assert relative_errors(TIME, coarse, exact, exact[1])[2] < relative_errors(TIME, coarse, exact)[2] / 5
    states, doubted = Smoothing(7.0, True).states_at_rows(
        Samples(TIME, exact[0], exact[1] * [1, 57.3], None), TURNS
    )
    assert doubted.tolist() == [False, True]
    assert_allclose(states[1], exact[1], atol=0.02)


def test_the_band_follows_the_motion_the_noise_and_the_rate():
    def band(top, step=0.001, noise=0.0):
        q = multisine(np.arange(0, 20, step), 3, seed=2, top=top)[0]
        return choose_band([(q + np.random.default_rng(0).normal(0, noise, q.shape), step)])

    assert 5 <= band(0.7) <= 8
    assert 20 <= band(3) <= 32
    assert band(3, noise=0.02) < 0.6 * band(3)
    assert band(3, step=0.02) <= 6


def test_the_row_filter_passes_the_motion_and_stops_what_would_alias():
    row_filter = RowFilter(5.0, 0.002)
    slow, fast = np.sin(2 * np.pi * 0.5 * TIME), np.sin(2 * np.pi * 19.7 * TIME)
    assert_allclose(row_filter(np.array([slow + fast]))[0], slow[row_filter.centres(len(TIME))], atol=0.015)
