"""The readers of binary logs, on files that each format's own library wrote."""

import datetime
import io
import json
import pickle
import sqlite3
import struct
import zipfile
import zlib
from contextlib import closing, suppress

import h5py
import numpy as np
import polars as pl
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.bags import START, Bag
from torquefit._setup import LogSetup, SignalSetup
from torquefit.errors import InputError
from torquefit.logs.readers import READERS, _parquet_process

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


# Bags


@pytest.mark.parametrize(
    ("kind", "compression"),
    [
        *(("bag", method) for method in (None, "BZ2", "LZ4")),
        *(("db3", mode) for mode in (None, "FILE", "MESSAGE")),
        *(("mcap", mode) for mode in (None, "FILE", "MESSAGE", "STORAGE")),
    ],
)
def test_joints_are_matched_by_name_in_every_message(tmp_path, kind, compression):
    paths = [arm_bag(kind).write(tmp_path / "run", compression)]
    if kind != "bag":
        store = next(file for file in paths[0].iterdir() if file.suffix != ".yaml")
        paths.append(tmp_path / "lone #1?")
        paths[1].write_bytes(store.read_bytes())
    for source in map(read, paths):
        assert_array_equal(values(source, "{}_position", NAMES), Q)
        assert_array_equal(values(source, "{}_torque", NAMES), TAU)
        assert_allclose(column(source, "time") - START, T, atol=1e-6)
        assert not [name for name in source.columns if "velocity" in name]


def test_a_bags_own_type_definitions_are_not_used(tmp_path):
    store = next(arm_bag("db3").write(tmp_path / "run").glob("*.db3"))
    with closing(sqlite3.connect(store)) as database:
        database.execute("DROP TABLE message_definitions")
    assert_array_equal(values(read(store), "{}_position", NAMES), Q)


@pytest.mark.parametrize("kind", ["bag", "mcap"])
def test_a_gripper_on_the_same_topic_is_held_on_the_arms_clock(tmp_path, kind):
    bag = arm_bag(kind)
    for k in range(100):  # it speaks more often than the arm
        bag.joints(0.001 + k * 0.005, ["finger"], [k], publisher="/gripper")
    source = read(bag.write(tmp_path / "run"))
    assert_array_equal(values(source, "{}_position", NAMES), Q)
    assert_array_equal(column(source, "finger_position"), [0, *range(1, 99, 2)])
    (stream,) = source.streams.values()
    assert_array_equal(stream["finger_position"], range(100))


@pytest.mark.parametrize("kind", ["bag", "db3"])
def test_two_accounts_of_the_same_joints_are_never_interleaved(tmp_path, kind):
    def with_second(name, **fields):
        bag = arm_bag(kind)
        for time in T[::5]:
            bag.joints(time + 0.005, NAMES.tolist(), [0, 0, 0], publisher="/other", **fields)
        return bag.write(tmp_path / name)

    for source in map(read, [with_second("positions"), with_second("zeros", effort=[0, 0, 0])]):
        assert_array_equal(values(source, "{}_position", NAMES), Q)
        assert "second time" in " ".join(source.notes)
    both = with_second("efforts", effort=[1, 1, 1])
    with pytest.raises(InputError, match="same joints"):
        read(both)
    if kind == "bag":
        assert_array_equal(values(read(both, topic="/joint_states@/driver"), "{}_torque", NAMES), TAU)


def test_a_driver_that_restarts_under_a_new_name_is_one_arm(tmp_path):
    bag = Bag("bag")
    for k, time in enumerate(T):
        bag.joints(time, NAMES.tolist(), Q[k], publisher=f"/driver_{k // 30}")
    assert_array_equal(values(read(bag.write(tmp_path / "run")), "{}_position", NAMES), Q)


def test_zero_stamps_give_way_to_the_time_of_recording(tmp_path):
    source = read(arm_bag("mcap", stamp=None).write(tmp_path / "run"))
    assert_allclose(column(source, "time") - START, T + 0.002, atol=1e-6)
    assert "recording" in source.facts["clock"]


def test_commands_and_other_channels_stay_apart(tmp_path):
    bag = arm_bag("db3", topic="/arm/state")
    for k, time in enumerate(T):
        bag.joints(time, NAMES.tolist(), Q[k] + 0.5, topic="/arm/joint_states_desired")
        force, moment = (bag.make("geometry_msgs/Vector3", 0.0, 0.0, z) for z in (float(k), 0.0))
        wrench = bag.make("geometry_msgs/Wrench", force, moment)
        # The sensor's own clock is an hour off.
        bag.add("/ft", time, bag.make("geometry_msgs/WrenchStamped", bag.header(time + 3600, "tool"), wrench))
    source = read(bag.write(tmp_path / "run"))
    assert_array_equal(values(source, "{}_position", NAMES), Q)
    assert_array_equal(source.streams["command"]["lift_command"], Q[:, 1] + 0.5)
    assert_array_equal(source.streams["/ft"]["wrench.force.z"], range(50))
    assert_allclose(source.streams["/ft"]["time"] - START, T, atol=1e-6)
    assert source.facts["frame:/ft"] == "tool"


@pytest.mark.parametrize("kind", ["bag", "mcap"])
def test_cameras_are_kept_by_reference(tmp_path, kind):
    bag = arm_bag(kind)
    for time in T[::10]:
        image = bag.make("sensor_msgs/CompressedImage", bag.header(time - 0.03), "jpeg", np.zeros(99, "u1"))
        bag.add("/wrist/image_raw/compressed", time, image)
    region = bag.make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    lens = ("plumb_bob", np.zeros(5), np.arange(9.0), np.zeros(9), np.zeros(12), 0, 0, region)
    bag.add("/wrist/camera_info", 0, bag.make("sensor_msgs/CameraInfo", bag.header(0), 480, 640, *lens))
    (camera,) = read(bag.write(tmp_path / "run")).cameras
    assert_allclose(camera.time - START, T[::10] - 0.03, atol=1e-6)
    assert_allclose(camera.received - START, T[::10], atol=1e-6)
    assert json.loads(json.dumps(camera.calibration))["k"] == list(range(9))


def test_two_measured_topics_ask_for_a_choice(tmp_path):
    bag = Bag("bag")
    for k, time in enumerate(T):
        bag.joints(time, [], Q[k], topic="/left")
        bag.joints(time, [], -Q[k], topic="/right")
    path = bag.write(tmp_path / "run")
    with pytest.raises(InputError, match=r'(?s)\[log\].*topic = "/left".*topic = "/right"'):
        read(path)
    with pytest.raises(InputError, match="Did you mean '/right'"):
        read(path, topic="/rigth")
    assert_array_equal(values(read(path, topic="right"), "position[{}]"), -Q)


def test_a_database_that_would_run_its_own_sql_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "run")) as database:
        database.execute("CREATE TABLE topics(id, name, type, serialization_format)")
        database.execute("CREATE VIEW messages AS SELECT 1 AS topic_id, 1 AS timestamp, x'00' AS data")
    with pytest.raises(InputError, match="no plain table 'messages'"):
        read(tmp_path / "run")


# Tables and arrays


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


def test_parquet_is_flattened(tmp_path):
    source = read(write_parquet(tmp_path / "run[1]"))
    assert_array_equal(values(source, "q[{}]"), Q)
    assert_array_equal(values(source, "state.tau[{}]"), TAU)
    assert_allclose(column(source, "stamp") - 1704067200, T, atol=1e-6)
    assert_array_equal(column(source, "ticks"), np.arange(50) * 1e7)
    assert source.seconds == ("stamp",)


def test_a_list_of_another_length_is_not_guessed_at(tmp_path):
    pl.DataFrame({"q": [[1.0, 2.0], [3.0], None, [5.0, 6.0]]}).write_parquet(tmp_path / "run")
    assert_array_equal(column(read(tmp_path / "run"), "q[0]"), [1, np.nan, np.nan, 5])


def test_parquet_is_read_again_after_its_decoder_dies(tmp_path):
    path = write_parquet(tmp_path / "run")
    read(path)
    worker = _parquet_process._worker()
    worker.kill()
    worker.wait()
    assert_array_equal(values(read(path), "q[{}]"), Q)


def write_npz(path, save=np.savez):
    with path.open("wb") as file:
        save(file, times=T, positions=Q, torques=TAU.T, gains=np.ones(3), rate=100, names=NAMES)
    return path


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_puts_time_along_rows(tmp_path, save):
    source = read(write_npz(tmp_path / "run", save))
    assert len(source.columns) == 7
    assert_array_equal(values(source, "positions[{}]"), Q)
    assert_array_equal(values(source, "torques[{}]"), TAU)
    assert "second axis" in source.notes[0]


def test_the_setup_chooses_among_arrays_of_different_lengths(tmp_path):
    np.savez(tmp_path / "run.npz", q=Q, a=np.ones(70), b=np.ones(70))
    assert "left out: q" in read(tmp_path / "run.npz").notes[0]
    assert_array_equal(values(read(tmp_path / "run.npz", position=SignalSetup(columns="q")), "q[{}]"), Q)


def test_records_are_read_and_pickles_never(tmp_path, monkeypatch):
    records = np.zeros(50, [("t", "M8[ms]"), ("q", "f8", 3)])
    records["t"], records["q"] = np.arange(50) * 10, Q
    np.savez(tmp_path / "run.npz", log=records, extra=np.array([{}] * 50))
    monkeypatch.delattr(pickle, "load")
    source = read(tmp_path / "run.npz")
    assert_array_equal(values(source, "log.q[{}]"), Q)
    assert_allclose(column(source, "log.t"), T)
    assert "never loaded: extra" in source.notes[0]


def write_mat(path, **options):
    record = {"time": T, "drive": {"q": Q.T, "ticks": np.arange(50, dtype="i2")}, "name": "x", "n": 3}
    rows = np.array([(time, q) for time, q in zip(T, Q, strict=True)], [("t", "O"), ("q", "O")])
    content = {"rec": record, "rows": rows, "z": T * 1j, "cell": np.array([1, "a"], dtype=object)}
    scipy.io.savemat(path, content, appendmat=False, **options)
    return path


@pytest.mark.parametrize("compressed", [False, True])
def test_matlab_structs_are_flattened(tmp_path, compressed):
    source = read(write_mat(tmp_path / "run", do_compression=compressed))
    assert_array_equal(values(source, "rec.drive.q[{}]"), Q)
    assert_array_equal(values(source, "rows.q[{}]"), Q)
    assert_array_equal(column(source, "rec.drive.ticks"), range(50))
    assert_array_equal(column(source, "rec.time"), T)
    assert len(source.columns) == 9


def test_matlab_7_3_has_its_axes_reversed(tmp_path):
    with h5py.File(tmp_path / "run", "w", userblock_size=512) as file:
        file["rec/q"], file["rec/text"], file["#refs#/a"] = Q.T, np.ones((50, 1), "u2"), T
        file["rec/text"].attrs["MATLAB_class"] = np.bytes_("char")
    with (tmp_path / "run").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    source = read(tmp_path / "run")
    assert (len(source.columns), source.notes) == (3, ())
    assert_array_equal(values(source, "rec.q[{}]"), Q)


def write_aloha(path, action=Q + 0.5):
    with h5py.File(path, "w") as file:
        file["observations/qpos"], file["observations/effort"], file["action"] = Q, TAU, action
        file.create_dataset("observations/images/top", (50, 480, 640, 3), "u1", chunks=(1, 480, 640, 3))
    return path


def test_aloha_names_its_signals(tmp_path):
    source = read(write_aloha(tmp_path / "run"))
    for signal, expected in {"position": Q, "torque": TAU, "command": Q + 0.5}.items():
        assert_array_equal(values(source, signal + "[{}]"), expected)
    assert [camera.name for camera in source.cameras] == ["top"]
    assert "command[0]" not in read(write_aloha(tmp_path / "other", np.ones((50, 7)))).columns


def test_hdf5_never_reads_another_file(tmp_path):
    other = str(write_aloha(tmp_path / "other"))
    layout = h5py.VirtualLayout(Q.shape, "f8")
    layout[:] = h5py.VirtualSource(other, "action", Q.shape)
    with h5py.File(tmp_path / "run", "w") as file:
        file["log/t"], file["linked"] = T, h5py.ExternalLink(other, "action")
        file["soft"], file["log/loop"] = h5py.SoftLink("/linked"), file["log"]
        file.create_virtual_dataset("virtual", layout)
        file.create_dataset("raw", (50,), "f8", external=[(other, 0, 400)])
    assert read(tmp_path / "run").columns == ("log/t",)


# LeRobot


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


@pytest.mark.parametrize(("version", "video"), [("v2.1", "episode_000001.mp4"), ("v3.0", "file-000.mp4")])
def test_lerobot_gives_a_source_per_episode(tmp_path, version, video):
    _, second = read_all(write_lerobot(tmp_path, version))
    assert_array_equal(values(second, "{}_position", NAMES), Q[25:])
    assert_array_equal(values(second, "{}_command", NAMES), Q[25:] + 0.5)
    assert (second.facts["robot"], second.facts["task"]) == ("arm", "place")
    assert second.cameras[0].reference.endswith(video)


def test_an_action_in_task_space_is_not_a_joint_command(tmp_path):
    first, _ = read_all(write_lerobot(tmp_path, action_names=["x", "y", "z"]))
    assert not [name for name in first.columns if "command" in name]
    assert_array_equal(first.streams["action"]["x"], Q[:25, 2] + 0.5)


@pytest.mark.parametrize(
    "template", ["../a.mp4", "/a.mp4", "{video_key.__class__}", "{file_index:0999999999d}"]
)
def test_a_path_template_can_only_name_a_file_within(tmp_path, template):
    with pytest.raises(InputError, match="video_path"):
        read_all(write_lerobot(tmp_path, video_path=template))


# Limits and damage


def npz_bomb(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive, archive.open("q.npy", "w") as member:
        np.save(member, np.zeros(20_000_000, "u1"))  # eight times that as floats


def mat_bomb(path):
    block = zlib.compress(struct.pack("<II", 14, 1 << 31) + bytes(1000))
    path.write_bytes(b"MATLAB 5.0".ljust(124) + b"\x00\x01IM" + struct.pack("<II", 15, len(block)) + block)


def hdf5_bomb(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("q", (10**11, 6), "f8", chunks=(100, 6))


def parquet_bomb(path):
    pl.select(q=pl.zeros(10_000_000, pl.Int8)).write_parquet(path, row_group_size=10**7, data_page_size=10**9)


def bag_bomb(path):
    content = arm_bag("bag").write(path, "BZ2").read_bytes()
    at = content.index(b"size=") + 5
    path.write_bytes(content[:at] + b"\xff" * 4 + content[at + 4 :])


def deep_hdf5(path):
    with h5py.File(path, "w") as file:
        file["a/" * 40 + "q"] = Q


def deep_mat(path):
    record = {"q": Q}
    for _ in range(40):
        record = {"a": record}
    scipy.io.savemat(path, record, appendmat=False)


def wide_npy(path):
    content = io.BytesIO()
    np.savez(content, t=np.arange(2), q=np.ones((2, 20_000)))
    path.write_bytes(content.getvalue())


@pytest.mark.parametrize(
    ("write", "refusal"),
    [
        *((write, "unpack to") for write in (npz_bomb, mat_bomb, hdf5_bomb, parquet_bomb, bag_bomb)),
        *((write, "nests more") for write in (deep_hdf5, deep_mat)),
        (wide_npy, "columns"),
    ],
)
def test_a_file_past_the_limits_is_refused(tmp_path, write, refusal):
    write(tmp_path / "run")
    with pytest.raises(InputError, match=refusal):
        read(tmp_path / "run")


WRITERS = {
    "bag": lambda path: arm_bag("bag").write(path),
    "lz4": lambda path: arm_bag("bag").write(path, "LZ4"),
    "db3": lambda path: next(arm_bag("db3").write(path).glob("*.db3")),
    "mcap": lambda path: next(arm_bag("mcap").write(path).glob("*.mcap")),
    "zstd": lambda path: next(arm_bag("mcap").write(path, "FILE").glob("*.zstd")),
    "parquet": write_parquet,
    "npz": write_npz,
    "mat": write_mat,
    "mat7": lambda path: write_mat(path, do_compression=True),
    "hdf5": write_aloha,
}
EDITS = st.lists(st.tuples(st.floats(0, 0.999999), st.binary(min_size=1, max_size=4)), min_size=1, max_size=6)


def scrambled(content, edits):
    changed = bytearray(content)
    for place, noise in edits:
        at = int(place * len(content))
        changed[at : at + len(noise)] = noise
    return bytes(changed)


@pytest.fixture(scope="module", params=WRITERS)
def sample(request, tmp_path_factory):
    path = WRITERS[request.param](tmp_path_factory.mktemp("sample") / "run")
    return reader_of(path), path.with_name("damaged"), path.read_bytes(), read(path)


@given(share=st.floats(0, 0.999999))
def test_a_cut_file_is_refused_or_gives_true_values(sample, share):
    reader, path, content, whole = sample
    path.write_bytes(content[: int(share * len(content))])
    with suppress(InputError):
        (source,) = reader.read(path, LogSetup())
        for name in source.columns:  # a MAT-file may end after any variable
            assert_array_equal(column(source, name), column(whole, name))


@given(edits=EDITS)
def test_a_scrambled_file_raises_nothing_but_an_input_error(sample, edits):
    reader, path, content, _ = sample
    path.write_bytes(scrambled(content, edits))
    reader_of(path)
    with suppress(InputError):
        reader.read(path, LogSetup())


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    top = tmp_path_factory.mktemp("folders")
    lerobot = [write_lerobot(top / version, version) for version in ("v2.1", "v3.0")]
    made = [*lerobot, arm_bag("db3").write(top / "bag")]
    return [(reader_of(x), x, file) for x in made for file in sorted(x.rglob("*.*")) if file.is_file()]


@given(edits=EDITS, choice=st.integers(0, 100))
def test_a_folder_with_a_scrambled_file_raises_nothing_but_an_input_error(folders, edits, choice):
    reader, folder, file = folders[choice % len(folders)]
    content = file.read_bytes()
    file.write_bytes(scrambled(content, edits))
    try:
        with suppress(InputError):
            reader.read(folder, LogSetup())
    finally:
        file.write_bytes(content)


@pytest.mark.parametrize("text", ["time,q\n0,1\n", "PAR1,PAR2\n0,1\n", "# MATLAB export\n1 2\n", ""])
def test_text_is_left_unclaimed(tmp_path, text):
    (tmp_path / "run.mat").write_text(text)
    assert reader_of(tmp_path / "run.mat") is None


# Real recordings


@pytest.mark.parametrize(
    ("name", "topic"),
    [
        ("ros/ros1_panda_static.bag", None),
        ("ros/ros1_ur_contact.bag", None),
        ("ros/ros1_racer_unnamed_joints.bag", "/joint_state"),
        ("ros/ros2_lbr_static", None),
        ("ur10/ur10_exciting_trajectory.db3", None),
    ],
)
def test_real_bags_agree_with_rosbags(real_arms, name, topic):
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore

    path = real_arms / "raw" / name
    with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as bag:
        wanted = [x for x in bag.connections if x.topic == (topic or "/joint_states")]
        messages = [bag.deserialize(content, x.msgtype) for x, _, content in bag.messages(wanted)]
    joints = messages[0].name
    torque = values(read(path, topic=topic), "{}_torque" if joints else "torque[{}]", joints or range(6))
    assert_array_equal(torque, [message.effort for message in messages])


def test_real_arrays_agree_with_their_libraries(real_arms):
    path = real_arms / "raw/kr300/FF_A.mat"
    expected = scipy.io.loadmat(path, simplify_cells=True, variable_names=["rec"])["rec"]["act_pos_mot_deg"]
    assert_array_equal(values(read(path), "rec.act_pos_mot_deg[{}]", range(6)), expected.T)
    path = real_arms / "raw/lwr4/measurements_3.npz"
    with np.load(path) as arrays:
        assert_array_equal(values(read(path), "torques[{}]", range(7)), arrays["torques"])


@pytest.mark.parametrize("name", ["lerobot_v3_so101", "lerobot_v21_so101_bimanual"])
def test_real_lerobot_sets_give_every_frame(real_arms, name):
    folder = real_arms / "raw/lerobot" / name
    info, sources = json.loads((folder / "meta/info.json").read_text()), read_all(folder)
    assert len(sources) == info["total_episodes"]
    assert sum(len(column(source, "time")) for source in sources) == info["total_frames"]
    assert len(sources[0].columns) == 1 + 2 * info["features"]["action"]["shape"][0]
