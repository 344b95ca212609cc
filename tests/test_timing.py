"""Clocks that were never measured, commands and videos out of step, and values that were never filled in."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import torquefit as tf
from tests.arms import TrueArm, multisine, random_urdf, write_log
from tests.binary_logs import write_lerobot
from tests.errors import raises
from tests.faults import mend_in

URDF = random_urdf(3)
ARM = TrueArm.near(URDF)
LOG = ARM.log(1, seconds=30)


def lerobot(folder, log, fps, names=ARM.joints, **more):
    rows = np.arange(len(log["time"]))
    columns = {
        "observation.state": log["position"],
        "observation.effort": log["torque"],
        "episode_index": 0 * rows,
    }
    columns |= {"timestamp": np.float32(rows / fps), "frame_index": rows, **more}
    for part in ("meta", "data"):
        (folder / part).mkdir()
    pl.DataFrame(columns).write_parquet(folder / "data/file.parquet")
    info = {"codebase_version": "v3.0", "fps": fps, "features": {"observation.state": {"names": names}}}
    (folder / "meta/info.json").write_text(json.dumps(info))
    return folder


def errors(findings):
    return [f for f in findings if f["severity"] == "error"]


@pytest.mark.parametrize(
    "names",
    [
        {"j0": 2, "j1": 1, "j2": 0},
        {"motors": {"j0": 3, "j1": 2, "j2": 1}},
        {"1": "j1", "0": "j2", "2": "j0"},
        {"wrist": ["j2"], "arm": ["j1", "j0"]},
    ],
)
def test_lerobot_names_in_any_of_their_forms(tmp_path, names):
    (episode,) = tf.read(lerobot(tmp_path, LOG, 100, names))
    assert episode.joints == ("j2", "j1", "j0")


@pytest.mark.parametrize("rate", [20, 30, 45])
def test_the_dynamics_find_the_rate_of_a_loop_that_did_not_keep_its_own(tmp_path, load_urdf, rate):
    robot, folder = load_urdf(URDF), lerobot(tmp_path, ARM.log(1, seconds=40, rate=rate), 30)
    found = errors(tf.check(tf.read(folder), robot))
    assert [f["code"] for f in found] == ["rate"] * (rate != 30)
    for finding in found:
        assert mend_in(finding)["log"]["rate"] == pytest.approx(rate, rel=0.05)
        assert not errors(tf.check(tf.read(folder, setup=mend_in(finding)), robot))
        with raises("rate", kind=tf.DataError):
            tf.fit(robot, tf.read(folder))


def test_a_dataset_remembers_that_a_clock_was_assumed(tmp_path, load_urdf, run):
    (tmp_path / "raw").mkdir()
    run("dataset", "add", tmp_path / "set", lerobot(tmp_path / "raw", ARM.log(1, seconds=40, rate=20), 30))
    assert [f["code"] for f in errors(tf.check(tf.read(tmp_path / "set"), load_urdf(URDF)))] == ["rate"]


@pytest.mark.parametrize(
    ("name", "size"), [("observation.timestamp", 1), ("capture_time_ns", 1e9), ("stamp", 1e3)]
)
@pytest.mark.parametrize("fps", [100, 110])
def test_a_second_clock_bears_out_the_nominal_rate_or_stops(tmp_path, name, size, fps):
    folder = lerobot(tmp_path, LOG, fps, **{name: size * (1.7e9 + LOG["time"])})
    assert [mend_in(f) for f in errors(tf.check(tf.read(folder)))] == [{"log": {"rate": 100}}] * (fps != 100)


def test_each_log_has_its_own_latency_with_its_sign(tmp_path):
    lags = {"a.csv": 0.05, "b.csv": 0.12, "c.csv": -0.3}
    for name, lag in lags.items():
        write_log(tmp_path / name, ARM.joints, **LOG, command=multisine(LOG["time"] + lag, 3, 1)[0])
    found = {f["file"]: f for f in tf.check(tf.read(tmp_path)) if f["code"] == "command-mismatch"}
    figures = {
        name: re.search(r"(\d+) ms (later|before)", f["message"]).groups() for name, f in found.items()
    }
    assert figures == {"a.csv": ("50", "later"), "b.csv": ("120", "later"), "c.csv": ("300", "before")}
    assert [name for name, f in found.items() if f["severity"] == "warning"] == ["c.csv"]


def test_an_action_that_is_only_the_next_state_is_named(tmp_path):
    folder = lerobot(tmp_path, LOG, 100, action=np.roll(LOG["position"], -1, axis=0))
    (finding,) = (f for f in tf.check(tf.read(folder)) if f["code"] == "command-mismatch")
    assert (finding["severity"], "next position" in finding["message"]) == ("warning", True)


@pytest.mark.parametrize(("fps", "said"), [(100, "80%"), (125, None)])
def test_a_video_that_is_short_or_missing_is_named(tmp_path, fps, said):
    """Each episode has 25 rows. Only the first has a video, of 0.2 s."""
    video = (
        write_lerobot(tmp_path, "v2.1", fps=fps)
        / "videos/chunk-000/observation.images.top/episode_000000.mp4"
    )
    video.parent.mkdir(parents=True)
    shutil.copy(Path(__file__).parent / "data/black_20_frames_100_hz.mp4", video)

    def remarks():
        return [[f["message"] for f in tf.check(x) if f["code"] == "camera"] for x in tf.read(tmp_path)]

    first, second = remarks()
    assert [said in message for message in first] == [True] * bool(said)
    assert "missing" in second[0]
    video.write_bytes(video.read_bytes()[:40])
    assert remarks()[0]


@pytest.mark.parametrize("rows", [slice(40), slice(900, 903), slice(-2000, None)])
def test_rows_of_zeros_are_left_out_and_named(tmp_path, rows):
    log = {key: values.copy() for key, values in LOG.items()}
    for key in ("position", "velocity", "torque"):
        log[key][rows] = 0
    (episode,) = tf.read(
        write_log(tmp_path / "log.csv", ARM.joints, **log), setup={"log": {"position": {"offset": 1}}}
    )
    assert [f["code"] for f in tf.check(episode) if f["severity"] != "info"] == ["bad-value"]
    assert_allclose(episode._recording.load(ARM.joints, [])["time"], np.delete(LOG["time"], rows))


def test_drives_that_come_up_one_after_another():
    position = LOG["position"] * (np.arange(3000)[:, None] >= [100, 101, 160])
    episode = tf.Episode(ARM.joints, LOG["time"], position)
    assert_allclose(episode._recording.load(ARM.joints, [])["time"], LOG["time"][160:])


def test_an_arm_that_rests_at_its_zero_pose_keeps_its_rows():
    position = LOG["position"] * (np.clip(LOG["time"] - 1, 0, 1) ** 2)[:, None]
    episode = tf.Episode(ARM.joints, LOG["time"], position)
    assert "bad-value" not in [f["code"] for f in tf.check(episode)]


@pytest.mark.parametrize("bits", [12, 16, 32])
@pytest.mark.parametrize("signal", ["torque", "velocity"])
def test_twos_complement_is_named_and_its_mend_gives_the_signed_values(tmp_path, bits, signal):
    counts = np.round(20 * LOG[signal]).astype(np.int64)
    columns = {f"{j}_position": LOG["position"][:, k] for k, j in enumerate(ARM.joints)}
    columns |= {f"{j}_{signal}": counts[:, k] % 2**bits for k, j in enumerate(ARM.joints)}
    pl.DataFrame({"time": LOG["time"]} | columns).write_csv(path := tmp_path / "log.csv")
    setup = {"log": {signal: {"scale": 0.05}}}
    (finding,) = (f for f in tf.check(tf.read(path, setup=setup)) if f["code"] == "unsigned")
    setup["log"][signal] |= mend_in(finding)["log"][signal]
    assert_allclose(getattr(tf.read(path, setup=setup)[0], signal), counts / 20)
