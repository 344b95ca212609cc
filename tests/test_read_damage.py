"""Binary logs that are too large, cut or scrambled."""

import bz2
import io
import struct
import zipfile
import zlib
from contextlib import suppress

import h5py
import numpy as np
import polars as pl
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from mcap.writer import CompressionType, Writer
from numpy.testing import assert_array_equal
from rosbags import rosbag1

from tests.binary_logs import (
    Q,
    arm_bag,
    column,
    read,
    reader_of,
    write_aloha,
    write_lerobot,
    write_mat,
    write_npz,
    write_parquet,
)
from tests.errors import raises
from torquefit.base.errors import InputError
from torquefit.base.setup import LogSetup


def npz_bomb(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive, archive.open("q.npy", "w") as member:
        np.save(member, np.zeros(20_000_000, "u1"))  # eight times that as floats


def mat_bomb(path):
    scipy.io.savemat(path, {"q": np.zeros(80_000_000, "u1")}, appendmat=False, do_compression=True)


def hdf5_bomb(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("q", (10**11, 6), "f8", chunks=(100, 6))


def parquet_bomb(path):
    pl.select(q=pl.zeros(10_000_000, pl.Int8)).write_parquet(path, row_group_size=10**7, data_page_size=10**9)


def bag_bomb(path):
    """Its chunk is 20 streams of 64 MiB. The worker is stopped before it has unpacked them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rosbag1.Writer, "set_compression", pack_zeros)
        arm_bag("bag").write(path, "BZ2")


def pack_zeros(writer, _):
    writer.compression_format, writer.compressor = "bz2", lambda _: bz2.compress(bytes(64 << 20)) * 20


def mcap_bomb(path):
    writer = Writer(str(path))
    writer.start()
    writer.add_message(writer.register_channel("/zeros", "cdr", 0), 0, bytes(80 << 20), 0)
    writer.finish()


def parquet_list_bomb(path):
    pl.select(q=pl.zeros(20_000, pl.Int8).implode()).write_parquet(path)


def deep_parquet(path):
    frame = pl.DataFrame({"q": [1.0]})
    for _ in range(20):
        frame = frame.select(a=pl.struct(pl.all()))
    frame.write_parquet(path)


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


BOMBS = npz_bomb, mat_bomb, hdf5_bomb, parquet_bomb, parquet_list_bomb, bag_bomb, mcap_bomb


@pytest.mark.parametrize("write", [*BOMBS, deep_hdf5, deep_mat, deep_parquet, wide_npy])
def test_a_file_past_the_limits_is_refused(tmp_path, write):
    write(tmp_path / "run")
    with raises("too-large", tmp_path / "run"):
        read(tmp_path / "run")


@pytest.mark.parametrize("kind", ["mat7", "npz", "mcap with checksums"])
def test_a_changed_number_is_seen_where_the_format_has_checksums(tmp_path, kind):
    path = tmp_path / "run"
    if kind == "mat7":
        scipy.io.savemat(path, {"q": Q}, appendmat=False)
        content = path.read_bytes()
        block = zlib.compress(content[128:], 0)  # stored, so that only the checksum can tell
        path.write_bytes(content[:128] + struct.pack("<II", 15, len(block)) + block)
    elif kind == "npz":
        write_npz(path)
    else:
        writer = Writer(str(path), compression=CompressionType.NONE)
        writer.start()
        writer.add_message(writer.register_channel("/q", "cdr", 0), 0, Q.tobytes(), 0)
        writer.finish()
    path.write_bytes(path.read_bytes().replace(Q[7, 1].tobytes(), bytes(8)))
    with raises("damaged-file", path):
        read(path)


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
