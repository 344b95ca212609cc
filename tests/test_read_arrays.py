"""The readers of Parquet, NumPy, MATLAB, HDF5 and LeRobot."""

import json
import pickle
import struct

import h5py
import numpy as np
import polars as pl
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal

from tests.binary_logs import (
    NAMES,
    TAU,
    Q,
    T,
    column,
    read,
    read_all,
    values,
    write_aloha,
    write_lerobot,
    write_mat,
    write_npz,
    write_parquet,
)
from tests.errors import raises
from torquefit.base.setup import SignalSetup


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


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_puts_time_along_rows(tmp_path, save):
    source = read(write_npz(tmp_path / "run", save))
    assert len(source.columns) == 7
    assert_array_equal(values(source, "positions[{}]"), Q)
    assert_array_equal(values(source, "torques[{}]"), TAU)
    assert source.notes[0].endswith(" torques.")


def test_the_setup_chooses_among_arrays_of_different_lengths(tmp_path):
    np.savez(tmp_path / "run.npz", q=Q, a=np.ones(70), b=np.ones(70))
    assert read(tmp_path / "run.npz").notes[0].endswith(" q.")
    assert_array_equal(values(read(tmp_path / "run.npz", position=SignalSetup(columns="q")), "q[{}]"), Q)


def test_records_are_read_and_pickles_never(tmp_path, monkeypatch):
    records = np.zeros(50, [("t", "M8[ms]"), ("q", "f8", 3)])
    records["t"], records["q"] = np.arange(50) * 10, Q
    np.savez(tmp_path / "run.npz", log=records, extra=np.array([{}] * 50))
    monkeypatch.delattr(pickle, "load")
    source = read(tmp_path / "run.npz")
    assert_array_equal(values(source, "log.q[{}]"), Q)
    assert_allclose(column(source, "log.t"), T)
    assert source.notes[0].endswith(" extra.")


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
    with raises("refused", tmp_path / "meta/info.json"):
        read_all(write_lerobot(tmp_path, video_path=template))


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


def element(kind, content):
    """One element of a MAT-file, for what SciPy cannot write."""
    return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)


def matrix(kind, name, shape, *parts):
    sides = element(5, np.array(shape, "<i4").tobytes()) if shape else b""
    return element(14, element(6, struct.pack("<II", kind, 0)) + sides + element(1, name) + b"".join(parts))


def opaque(name, kind):
    return matrix(
        17, name, (), element(1, b"MCOS"), element(1, kind), matrix(13, b"", (1, 1), element(6, bytes(4)))
    )


@pytest.mark.parametrize(
    ("beside", "noted"),
    [
        (lambda name: opaque(name, b"table"), True),
        (lambda name: matrix(4, name, (1, 3), element(16, "°C".encode())), False),  # Octave counts bytes
        (lambda name: matrix(4, name, (1, 2), element(17, "🦾".encode("utf-16-le"))), False),
        (lambda name: matrix(4, name, (1, 2), element(4, "Ã©".encode("utf-16-le"))), False),
        (lambda name: matrix(4, name, (1, 1), element(16, b"")), False),
    ],
    ids=["table", "utf-8", "utf-16", "uint16", "no text"],
)
def test_text_and_objects_never_stop_a_mat_file(tmp_path, beside, noted):
    fields = element(5, struct.pack("<i", 8)) + element(1, b"about\0\0\0t\0\0\0\0\0\0\0")
    record = matrix(2, b"log", (1, 1), fields, beside(b""), matrix(6, b"", (50, 1), element(9, T.tobytes())))
    header = b"MATLAB 5.0".ljust(124) + b"\x00\x01IM"
    (tmp_path / "run").write_bytes(header + beside(b"first") + beside(b"second") + record)
    source = read(tmp_path / "run")
    assert_array_equal(column(source, "log.t"), T)
    assert ("first, second, log.about" in " ".join(source.notes)) == noted
