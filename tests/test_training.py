"""The training loop, its splits and its windows."""

import copy
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.arms import multisine
from tests.errors import raises
from torquefit.training import (
    Checkpoint,
    Schedule,
    Windows,
    choose_device,
    different_motion,
    run_starts,
    train,
)
from torquefit.training._muon import Muon

SCHEDULE = Schedule(rounds=5, steps=40, rate=0.1)
X = torch.linspace(-1, 1, 50)[:, None]


class KilledError(Exception):
    pass


def fit_line(schedule=SCHEDULE, dies_at=None, **options):
    """Fits 3x + 1 with noisy batches. Returns the weights, the history and the number of steps taken."""
    line, steps = torch.nn.Linear(1, 1), []
    for weights in line.parameters():
        torch.nn.init.zeros_(weights)

    def loss(random):
        steps.append(1)
        if len(steps) == dies_at:
            raise KilledError
        x = X[random.integers(len(X), size=8)]
        return (line(x) - 3 * x - 1 + 0.05 * torch.randn_like(x)).square().mean()

    def validate():
        error = (line(X) - 3 * X - 1).square().mean().item()
        return error, [error]

    history = train(line, loss, validate, schedule, **options)
    return [line.weight.item(), line.bias.item()], history, len(steps)


@pytest.mark.parametrize("shape", [(8, 20), (20, 8)])
def test_an_orthogonal_step_treats_strong_and_weak_directions_alike(shape):
    left, _, right = np.linalg.svd(np.random.default_rng(0).normal(size=shape), full_matrices=False)
    weights = torch.zeros(shape, requires_grad=True)
    weights.grad = torch.tensor((left * np.geomspace(1, 100, 8)) @ right, dtype=torch.float32)
    optimiser = Muon([weights])
    optimiser.param_groups[0]["lr"] = 1 / (0.2 * 20**0.5)
    optimiser.step()
    assert_allclose(left.T @ -weights.detach().numpy() @ right.T, np.eye(8), atol=0.35)


def test_a_seed_repeats_a_run_and_leaves_the_callers_random_state():
    weights = fit_line()[0]
    assert_allclose(weights, [3, 1], atol=0.03)
    assert fit_line()[0] == weights
    assert fit_line(Schedule(5, 40, 0.1, seed=1))[0] != weights
    line, before = torch.nn.Linear(1, 1), torch.get_rng_state()
    train(line, lambda _: line(torch.randn(1)).sum(), lambda: (0, []), Schedule(1, 1, 0.1))
    assert torch.equal(before, torch.get_rng_state())


def test_a_killed_run_resumes_to_the_same_weights(tmp_path):
    checkpoint = Checkpoint(tmp_path / "run.npz", "line", seconds=0)
    with pytest.raises(KilledError):
        fit_line(dies_at=130, checkpoint=checkpoint)
    with np.load(checkpoint.path, allow_pickle=False) as saved:
        assert all(saved[name].dtype != object for name in saved)
    (weights, history, steps), unbroken = fit_line(checkpoint=checkpoint), fit_line()
    assert (weights, steps) == (unbroken[0], 80)
    assert_array_equal(history.figures, unbroken[1].figures)


@pytest.mark.parametrize("fault", ["cut short", "flipped", "a pickle"])
def test_a_checkpoint_that_does_not_fit_is_not_resumed(tmp_path, caplog, fault):
    path = tmp_path / "run.npz"
    with pytest.raises(KilledError):
        fit_line(dies_at=130, checkpoint=Checkpoint(path, "ours", 0))
    whole = path.read_bytes()
    damaged = {"cut short": whole[:-99], "flipped": whole[:200] + whole[200:-2000][::-1] + whole[-2000:]}
    path.write_bytes((damaged | {"a pickle": pickle.dumps({})})[fault])
    assert fit_line(checkpoint=Checkpoint(path, "ours"))[2] == 200
    assert str(path) in caplog.text


def test_another_runs_checkpoint_is_kept_for_that_run(tmp_path):
    first, second = (Checkpoint(tmp_path / "run.npz", name, seconds=0) for name in "ab")
    with pytest.raises(KilledError):
        fit_line(dies_at=130, checkpoint=first)
    assert fit_line(checkpoint=second)[2] == 200
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o600, 0o600]
    second.remove()
    assert fit_line(checkpoint=first)[2] == 80
    first.remove()
    assert not any(tmp_path.iterdir())


def test_each_member_keeps_its_best_round_and_training_stops_early():
    members, seen = torch.nn.Linear(1, 2), []
    scores = iter([[5, 5], [1, 4], [2, 3], [3, 4], [4, 5], [0, 0]])

    def validate():
        seen.append(copy.deepcopy(members.bias.detach()))
        return next(scores), []

    history = train(members, lambda _: members(X).sum(), validate, Schedule(9, 1, 0.1, patience=2))
    assert (history.kept.tolist(), len(seen)) == ([1, 2], 5)
    assert members.bias.tolist() == [seen[1][0], seen[2][1]]


def test_a_run_that_is_out_of_time_stops_and_says_so():
    _, history, steps = fit_line(seconds=1e-9)
    assert (steps, history.out_of_time, fit_line(seconds=1e3)[1].out_of_time) == (40, True, False)


def test_a_device_that_is_absent_or_unknown_is_refused(monkeypatch):
    with raises("bad-argument", "device") as caught:
        choose_device("cude")
    assert "cuda" in caught.value.mend
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    for present, chosen in (True, "cuda"), (False, "cpu"):
        monkeypatch.setattr(torch.cuda, "is_available", lambda present=present: present)
        assert choose_device("auto").type == chosen
    with raises("not-found", "device"):
        choose_device("cuda")


def motion(seed, start=0.0):
    return np.hstack(multisine(start + np.arange(500) / 25, 4, seed)[:2])


def test_different_episodes_stay_whole_and_a_repeat_joins_its_original():
    states = np.concatenate([*map(motion, range(4)), motion(1, start=0.01)])
    folds, whole = different_motion(states, np.repeat(range(5), 500), 50, range(3, 6))
    by_episode = [set(own) for own in folds.reshape(5, 500).tolist()]
    assert whole
    assert by_episode == [{0}, {1}, {2}, {3}, {1}]


def test_a_motion_that_is_run_twice_is_cut_at_the_same_places():
    folds, whole = different_motion(np.tile(motion(0), (2, 1)), np.repeat([0, 1], 500), 50, range(3, 6))
    assert not whole
    assert_array_equal(folds, np.tile(np.repeat(range(5), 100), 2))


@given(st.integers(0, 999), st.integers(1, 12), st.integers(0, 6))
def test_windows_never_cross_a_gap_and_cover_each_end_once(seed, scored, lead):
    random = np.random.default_rng(seed)
    starts, owner = random.random(120) < 0.05, np.repeat(random.permutation(12) % 2, 10)
    sequence, ends = np.cumsum(starts), [np.flatnonzero(owner == k) for k in range(2)]
    windows = Windows(np.tile(run_starts(starts), (2, 1)), ends)
    drawn, covering = windows.draw(random, 30, lead + scored), windows.cover(lead + scored, scored)
    for samples, _ in drawn, covering:
        assert (sequence[samples] == sequence[samples[..., -1:]]).all()
        assert set(np.diff(samples).ravel()) <= {0, 1}
    for k in range(2):
        assert (owner[drawn[0][k, :, -1]] == k).all()
        assert_array_equal(np.sort(covering[0][k][covering[1][k]]), ends[k])
