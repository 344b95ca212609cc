"""A log that is taken a part at a time gives what it would as a whole."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import torquefit as tf
from tests.arms import loaded, multisine, write_log
from tests.made_models import made_model
from tests.networks import with_random_network
from tests.servo_arm import teleoperation
from torquefit.base import rows
from torquefit.control import _payload, find_wrench
from torquefit.jobs import write_prediction
from torquefit.model import Parts, _prediction, _tare
from torquefit.prepare import _states
from torquefit.prepare.signals import Samples

JOINTS = ["j0", "j1", "j2"]


@pytest.fixture
def cut(monkeypatch):
    """Sets the rows of a log's parts, and of the windows in which a prediction smooths it."""

    def cut(part, window=None):
        monkeypatch.setattr("torquefit.logs._source._ROWS_PER_PART", part)
        if window:
            monkeypatch.setattr(_states, "_WINDOW_ROWS", window)
            monkeypatch.setattr(_states, "_MARGIN_ROWS", 300)
            monkeypatch.setattr(_prediction, "_ROWS_AT_ONCE", 333)

    return cut


def whole(model, time, q, dq):
    """The torque and the band, from all of the rows at once."""
    fitted = model._fitted
    states, _ = fitted.smoothing.states_at_rows(Samples(time, q, dq, None), fitted.arm.turning)
    dt = np.diff(time, prepend=np.inf)
    dt[dt < 0] = np.inf
    dynamics = fitted.dynamics
    return dynamics.torque(tuple(states), Parts(), dt), dynamics.uncertainty(tuple(states), dt, {})


@pytest.mark.parametrize("network", [None, "gru", "bigru"])
def test_a_prediction_in_windows_is_that_of_the_whole_log(job, cut, tmp_path, network):
    model = tf.Model(made_model(job)._fitted.with_band(job.model._fitted.dynamics.band))
    model = with_random_network(model, network) if network else model
    # A gap where a window ends, a lone row, a gap within a window, and a clock that starts again.
    ticks = np.r_[0:1400, 1500, 1600:2500, 2700:3500, 0:900]
    q, dq, _ = multisine(time := ticks / 100, 3, 5)
    torque, band = whole(model, time, q, dq)
    found = []
    for part in (250, 10_000):
        cut(part, window=700)
        episode = tf.Episode(JOINTS, time, q, velocity=dq)
        write_prediction(model, episode, tmp_path / "out.csv", (), band=True)
        found.append(pl.read_csv(tmp_path / "out.csv").to_numpy())
    assert_array_equal(*found)
    assert_allclose(found[0], np.column_stack([time, torque, band]), rtol=1e-6, atol=1e-5)
    assert_allclose(np.hstack([model.predict(episode), model.uncertainty(episode)]), found[0][:, 1:])


def test_a_window_that_ends_at_rest_moves_no_joint(job, cut):
    """The logged velocity resolves more than the coarse positions, and each window learns that anew."""
    time = np.arange(4000) / 100
    progress = np.where(time < 5, time + 5 / np.pi * np.sin(np.pi * time / 5), 5.0)
    q = np.outer(progress, [0.11, -0.23, 0.17])
    dq = np.gradient(q, time, axis=0)
    cut(10_000, window=700)
    states = job.model.states(tf.Episode(JOINTS, time, np.round(q, 3) + 1e-4, velocity=dq))
    assert job.model._fitted.smoothing.logged_velocity
    assert np.ptp(states.q[600:], axis=0).max() < 1e-9


def test_whole_turns_are_counted_across_windows(job, cut):
    time = np.arange(3000) / 100
    q = multisine(time, 3, 5)[0] + np.outer(time, [1.0, 0, 0])
    wrapped = np.column_stack([(q[:, 0] + np.pi) % (2 * np.pi) - np.pi, q[:, 1:]])
    cut(400, window=700)
    assert_allclose(job.model.states(tf.Episode(JOINTS, time, wrapped)).q, q, atol=1e-3)


def test_a_bad_row_late_in_a_log_leaves_the_old_output(job, cut, tmp_path):
    log = job.arm.log(4, seconds=30)
    log["position"][2900, 1] = np.nan
    cut(400, window=700)
    (old := tmp_path / "old.csv").write_text("kept")
    for path in (old, tmp_path / "new" / "out.csv"):
        with pytest.raises(tf.DataError) as caught:
            write_prediction(job.model, tf.Episode(JOINTS, **log), path, ())
        assert (caught.value.code, caught.value.place) == ("not-finite", "episode, row 2901")
    assert list(tmp_path.iterdir()) == [old]
    assert old.read_text() == "kept"


def test_contacts_across_parts_are_those_of_single_steps(job, cut, tmp_path):
    log = job.arm.log(4)
    # Over the end of a part; too brief to count, at another; and over two, with its peak in the last.
    for start, stop, push in ((380, 430, 5), (799, 802, 1), (1190, 1700, 5), (1620, 1660, 3)):
        log["torque"][start:stop, 1] += push
    observer = tf.ContactObserver(job.model, 0.01, thresholds=0.8)
    stepped = [observer.step(*row) for row in zip(*list(log.values())[1:], strict=True)]
    found = []
    for part in (400, 10_000):
        cut(part)
        episode = tf.Episode(JOINTS, **log)
        found.append(tf.contacts(job.model, episode, thresholds=0.8, output=tmp_path / "out.csv")["events"])
        table = pl.read_csv(tmp_path / "out.csv").to_numpy()
        assert_allclose(table[:, 1:4], [x.torque for x in stepped], atol=0.01)
    assert [event["start"] for event in found[0]] == pytest.approx([3.8, 11.9], abs=0.05)
    for event, expected in zip(*found, strict=True):
        assert (event["start"], event["end"]) == (expected["start"], expected["end"])
        assert_allclose(event["torque"], expected["torque"], atol=0.01)


def test_a_payload_is_the_same_from_any_pieces_of_its_rows(job, monkeypatch):
    episode, columns = loaded(job.arm).episode(4), _payload._rows

    def in_pieces(*arguments):
        for own in columns(*arguments):
            for start in range(0, len(own.left), 97):
                yield _payload._Rows(*(x[start : start + 97] for x in vars(own).values()))

    expected = tf.payload(job.model, episode)
    monkeypatch.setattr(_payload, "_rows", in_pieces)
    monkeypatch.setattr(rows, "_SPOOLED_BYTES", 1000)
    found = tf.payload(job.model, episode)
    for key in expected.keys() - {"tool"}:
        assert_allclose(found[key], expected[key], rtol=1e-6, atol=1e-9, err_msg=key)


def test_scores_and_estimates_hardly_depend_on_the_parts(job, cut, monkeypatch):
    """Each part is smoothed alone, as in a fit, so a few rows at its ends are lost."""
    plain, heavy = job.arm.log(4, seconds=40), loaded(job.arm).log(4, seconds=40)
    plain["torque"] += 0.5

    def results():
        episodes = tf.Episode(JOINTS, **plain), tf.Episode(JOINTS, **heavy)
        masses = [work(job.model, episodes[1])["mass"] for work in (tf.payload, tf.adapt)]
        offsets = job.model.tare(episodes[0])._fitted.dynamics.rezeroed
        return [*masses, *offsets, *tf.evaluate(job.model, episodes[0])["model"]]

    expected = results()
    cut(1000)
    monkeypatch.setattr(_tare, "_MOST_ROWS", 1500)
    assert results() == pytest.approx(expected, rel=0.02)


def test_a_slow_force_sensor_is_read_across_parts(job, cut, tmp_path, monkeypatch):
    log = job.arm.log(4)
    values = np.where(np.arange(2000)[:, None] % 10 == 3, np.outer(log["time"], np.arange(1, 7)), np.nan)
    columns = {
        f"wrist_{x}": own for x, own in zip(("fx", "fy", "fz", "tx", "ty", "tz"), values.T, strict=True)
    }
    path = write_log(tmp_path / "log.csv", JOINTS, **log)
    pl.read_csv(path).with_columns(**columns).write_csv(path)
    monkeypatch.setattr("torquefit.logs._text._PART_BYTES", 60_000)
    arm = job.model._fitted.arm
    recording = tf.read(path)[0]._recording.on(arm)
    wrench = find_wrench(recording, arm, "wrist", "l3")
    assert len(recording.parts) > 3
    for part in recording.parts[1:-1]:
        own = recording.load(JOINTS, ["position"], part)
        expected = wrench.sensor.torque_of(own["position"], np.outer(own["time"], np.arange(1, 7)))
        assert_allclose(wrench.torque(part, own["time"], own["position"]), expected, atol=1e-9)


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_thinned_rows_keep_their_peaks(size):
    time, values = np.arange(1000.0), np.random.default_rng(0).normal(size=(1000, 2))
    peaks, sample = rows.Thinned(200, peaks=True), rows.Thinned(200)
    for start in range(0, 1000, size):
        for kept in (peaks, sample):
            kept.add(time[start : start + size], values[start : start + size])
    runs = values.reshape(-1, 8, 2)
    assert_array_equal(peaks.tables[0], time[::8])
    assert_array_equal(peaks.tables[1], np.take_along_axis(runs, np.abs(runs).argmax(1)[:, None], 1)[:, 0])
    assert_array_equal(sample.tables[1], values[::8])


def test_a_predictions_memory_does_not_grow_with_the_log(job, cut, tmp_path):
    cut(1000, window=2000)
    peaks = []
    for seconds in (60, 60, 600):  # The first loads what the others find loaded.
        q, dq, _ = multisine(time := np.arange(100 * seconds) / 100, 3, 5)
        episode = tf.Episode(JOINTS, time, q, velocity=dq)
        tracemalloc.start()
        write_prediction(job.model, episode, tmp_path / "out.csv", (), band=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


@pytest.mark.parametrize("signal", ["position", "torque"])
def test_a_dropout_that_fills_a_part_loses_only_its_own_rows(job, cut, tmp_path, signal):
    log = job.arm.log(4, seconds=140)
    log[signal][900:2100, 1] = np.nan
    cut(1000)
    episode = tf.Episode(JOINTS, **log)
    assert max(tf.evaluate(job.model, episode)["model"]) < 0.03
    assert not tf.contacts(job.model, episode, output=tmp_path / "out.csv")["events"]
    assert len(pl.read_csv(tmp_path / "out.csv")) == 12_800
    assert max(abs(work(job.model, episode)["mass"]) for work in (tf.payload, tf.adapt)) < 0.02
    assert np.abs(job.model.tare(episode)._fitted.dynamics.rezeroed).max() < 0.02
    assert job.arm.error_of(tf.fit(tf.Robot.load(job.urdf), episode)).max() < 0.03
    assert max(tf.evaluate(job.model, episode, replay=True)["model"]) < 0.03


@pytest.mark.parametrize("part", [7, 100, 333])
def test_a_twin_plays_a_log_in_parts_as_it_does_whole(desk, cut, part):
    time, command = teleoperation(9, seconds=30)
    time[500:] += 40  # a pause
    command[:20, 1] = command[90:120] = np.nan  # none yet, and none across a part's end
    position = np.nan_to_num(command)

    def played():
        return desk.twin.play(tf.Episode(desk.twin.joints, time, position, command=command))

    whole = played()
    cut(part)
    assert whole.shape == command.shape
    assert np.ptp(whole[600:], axis=0).min() > 0.5
    assert_allclose(played(), whole, atol=1e-9)
