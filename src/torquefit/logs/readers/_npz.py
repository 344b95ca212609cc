"""NumPy's .npz and .npy. Arrays of objects are pickles, and are never loaded."""

import math
import zipfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from torquefit.base.limits import check_columns, check_unpacked
from torquefit.base.setup import LogSetup
from torquefit.logs._names import lists_joints
from torquefit.logs._source import Source
from torquefit.logs.readers._array_table import Array, arrays_in, tabulate
from torquefit.logs.readers._damage import decoding, first_few

_NPY = b"\x93NUMPY"
Opener = Callable[[], IO[bytes]]


def claims(path: Path, head: bytes) -> bool:
    first_member = head[30 : 30 + int.from_bytes(head[26:28], "little")]
    return head.startswith(_NPY) or (head.startswith(b"PK\x03\x04") and first_member.endswith(b".npy"))


def read(path: Path, setup: LogSetup) -> list[Source]:
    with decoding(path, "NumPy file") as size, path.open("rb") as file:
        if file.read(len(_NPY)) == _NPY:
            return [_source(path, "NumPy .npy", [(path.stem, size, lambda: path.open("rb"))], setup)]
        with zipfile.ZipFile(file) as archive:
            entries = [entry for entry in archive.infolist() if entry.filename.endswith(".npy")]
            # zipfile unpacks other methods without a bound, and NumPy writes none of them.
            if any(x.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for x in entries):
                raise ValueError("it is not compressed as NumPy does")
            check_unpacked(path, sum(entry.file_size for entry in entries), size)
            members = [(x.filename[:-4], x.file_size, partial(archive.open, x)) for x in entries]
            return [_source(path, "NumPy .npz", list(members), setup)]


def _source(path: Path, format: str, members: list[tuple[str, int, Opener]], setup: LogSetup) -> Source:
    arrays: list[Array] = []
    pickled, joints = [], []
    for name, size, opener in members:
        with opener() as file:
            old = np.lib.format.read_magic(file) == (1, 0)
            header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
            shape, _, dtype = header(file)
            declared = file.tell() + math.prod(shape) * dtype.itemsize
        if dtype.hasobject:
            pickled.append(name)
        elif declared != size:
            raise ValueError(f"'{name}' is not of its declared size")
        elif dtype.kind in "US" and lists_joints(name):
            check_columns(path, math.prod(shape))
            joints = _load(opener).ravel().astype(str).tolist()
        else:
            arrays += arrays_in(path, name, shape, dtype, cache(partial(_load, opener)))
    notes = [f"Pickled objects are never loaded: {first_few(pickled)}."] if pickled else []
    return tabulate(path, format, arrays, setup, notes, joints=tuple(joints))


def _load(opener: Opener) -> Any:
    with opener() as file:
        return np.lib.format.read_array(file, allow_pickle=False)
