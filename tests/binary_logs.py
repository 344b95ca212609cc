"""Binary logs that each format's own library writes, and the readers that claim them."""

import datetime
import json

import h5py
import numpy as np
import polars as pl
import scipy.io

from tests.bags import Bag
from torquefit.base.setup import LogSetup
from torquefit.logs.readers import READERS

T = np.arange(50) * 0.01
Q = np.sin(T[:, None] + [0.0, 1.0, 2.0])
TAU = 10 * Q + 1
NAMES = np.array(["pan", "lift", "elbow"])


def reader_of(path):
    head = b"" if path.is_dir() else path.read_bytes()[:4096]
    return next((reader for reader in READERS if reader.claims(path, head)), None)


def read_all(path, **setup):
    return reader_of(path).read(path, LogSetup(**setup))


def read(path, **setup):
    (source,) = read_all(path, **setup)
    return source


def values(source, pattern, keys=range(3)):
    names = [pattern.format(key) for key in keys]
    return np.column_stack(list(source.load(names).columns.values()))


def column(source, name):
    return source.load([name]).columns[name]


def arm_bag(kind, **options):
    bag = Bag(kind)
    for k, time in enumerate(T):
        order = np.roll(range(3), k)
        bag.joints(time, NAMES[order].tolist(), Q[k, order], effort=TAU[k, order], **options)
    return bag


def write_parquet(path):
    start = datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)
    frame = {
        "stamp": [start + datetime.timedelta(seconds=time) for time in T],
        "ticks": np.arange(50) * 10**7,
        "q": Q,
        "state": [{"tau": row, "mode": "run"} for row in TAU.tolist()],
        "label": ["a"] * 50,
    }
    pl.DataFrame(frame).write_parquet(path)
    return path


def write_npz(path, save=np.savez):
    with path.open("wb") as file:
        save(file, times=T, positions=Q, torques=TAU.T, gains=np.ones(3), rate=100, names=NAMES)
    return path


def write_mat(path, **options):
    record = {"time": T, "drive": {"q": Q.T, "ticks": np.arange(50, dtype="i2")}, "name": "x", "n": 3}
    rows = np.array([(time, q) for time, q in zip(T, Q, strict=True)], [("t", "O"), ("q", "O")])
    content = {"rec": record, "rows": rows, "z": T * 1j, "cell": np.array([1, "a"], dtype=object)}
    scipy.io.savemat(path, content, appendmat=False, **options)
    return path


def write_aloha(path, action=Q + 0.5):
    with h5py.File(path, "w") as file:
        file["observations/qpos"], file["observations/effort"], file["action"] = Q, TAU, action
        file.create_dataset("observations/images/top", (50, 480, 640, 3), "u1", chunks=(1, 480, 640, 3))
    return path


def write_lerobot(folder, version="v3.0", action_names=None, **changes):
    names = [f"{name}.pos" for name in NAMES]
    features = {
        "observation.state": {"dtype": "float32", "shape": [3], "names": {"motors": names}},
        "action": {"dtype": "float32", "shape": [3], "names": action_names or names[::-1]},
        "observation.images.top": {"dtype": "video", "shape": [4, 6, 3]},
    }
    table = {"observation.state": Q, "action": Q[:, ::-1] + 0.5, "timestamp": T % 0.25}
    frame = pl.DataFrame({**table, "episode_index": np.arange(50) // 25})
    episodes = pl.DataFrame({"episode_index": [0, 1], "tasks": [["pick"], ["place"]], "length": [25, 25]})
    (folder / "data/chunk-000").mkdir(parents=True)
    (folder / "meta/episodes/chunk-000").mkdir(parents=True)
    if version == "v3.0":
        video = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
        frame.write_parquet(folder / "data/chunk-000/file-000.parquet")
        episodes.write_parquet(folder / "meta/episodes/chunk-000/file-000.parquet")
    else:
        video = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
        for k in (0, 1):
            frame[25 * k : 25 * k + 25].write_parquet(folder / f"data/chunk-000/episode_00000{k}.parquet")
        episodes.write_ndjson(folder / "meta/episodes.jsonl")
    info = {"codebase_version": version, "fps": 100, "robot_type": "arm", "features": features}
    (folder / "meta/info.json").write_text(json.dumps({**info, "video_path": video, **changes}))
    return folder
