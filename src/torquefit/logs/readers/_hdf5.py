"""HDF5: ALOHA episodes, MATLAB's version 7.3, and any other file of named arrays."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from torquefit.base.limits import check_nesting, check_unpacked
from torquefit.base.setup import LogSetup
from torquefit.logs._source import Camera, Source
from torquefit.logs.readers._array_table import Array, arrays_in, tabulate
from torquefit.logs.readers._damage import decoding, first_few

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_MATLAB = b"MATLAB 7.3"
_ALOHA = {
    "observations/qpos": "position",
    "observations/qvel": "velocity",
    "observations/effort": "torque",
    "action": "command",
}
_IMAGES = "observations/images"


def claims(path: Path, head: bytes) -> bool:
    return head.startswith(_MATLAB) or any(head.startswith(_SIGNATURE, at) for at in (0, 512, 1024, 2048))


def read(path: Path, setup: LogSetup) -> list[Source]:
    import h5py

    with decoding(path, "HDF5 file") as size, path.open("rb") as raw:
        matlab = raw.read(len(_MATLAB)) == _MATLAB
        with h5py.File(path, "r", locking=False) as file:
            elsewhere: list[str] = []
            arrays: list[Array] = []
            cameras = []
            for name, dataset in _datasets(path, file, (), {file.id}, elsewhere):
                if name.startswith(_IMAGES) or (dataset.ndim > 2 and min(dataset.shape[1:3]) > 16):
                    cameras.append(Camera(name.rpartition("/")[2], f"{path}#{name}"))
                    continue
                check_unpacked(path, math.prod(dataset.chunks or ()) * dataset.dtype.itemsize, size)
                load = cache(partial(_load, path, size, dataset, matlab))
                if not matlab:
                    arrays += arrays_in(path, name, dataset.shape, dataset.dtype, load)
                elif _is_matlab_number(dataset):
                    arrays.append(Array(name.replace("/", "."), dataset.shape[::-1], load))
            notes = [f"Links and data in other files are not followed: {first_few(elsewhere)}."] * bool(
                elsewhere
            )
            format, rows = "MATLAB 7.3" if matlab else "HDF5", None
            qpos = next((x for x in arrays if _ALOHA.get(x.name) == "position" and len(x.shape) == 2), None)
            if qpos is not None:
                format, rows, arrays = "ALOHA", qpos.shape[0], _as_aloha(arrays, qpos, notes)
            return [tabulate(path, format, arrays, setup, notes, rows, cameras=tuple(cameras))]


def _datasets(
    path: Path, group: Any, above: tuple[str, ...], seen: set[Any], elsewhere: list[str]
) -> Iterator[tuple[str, Any]]:
    """Every dataset whose data is in this file. A group is visited once, however many links it has."""
    import h5py

    check_nesting(path, len(above))
    for key in group:
        name = "/".join((*above, key))
        if not isinstance(group.get(key, getlink=True), h5py.HardLink):
            elsewhere.append(name)
            continue
        item = group[key]
        if isinstance(item, h5py.Group) and item.id not in seen and not key.startswith("#"):
            seen.add(item.id)
            yield from _datasets(path, item, (*above, key), seen, elsewhere)
        elif isinstance(item, h5py.Dataset):
            if item.is_virtual or item.external:
                elsewhere.append(name)
            elif item.shape:
                yield name, item


def _load(path: Path, stored: int, dataset: Any, matlab: bool) -> Any:
    check_unpacked(path, math.prod(dataset.shape) * dataset.dtype.itemsize, stored)
    if dataset.dtype.hasobject:  # records with text in them
        return dataset.fields([key for key in dataset.dtype.names if not dataset.dtype[key].hasobject])[()]
    return dataset[()].T if matlab else dataset[()]  # MATLAB stores the axes in reverse


def _is_matlab_number(dataset: Any) -> bool:
    """Text, objects and empty arrays are stored as integers too."""
    if dataset.dtype.kind not in "iuf" or {"MATLAB_empty", "MATLAB_object_decode"} & set(dataset.attrs):
        return False
    return dataset.attrs.get("MATLAB_class") not in (b"char", "char")


def _as_aloha(arrays: list[Array], qpos: Array, notes: list[str]) -> list[Array]:
    names = dict(_ALOHA)
    for array in arrays:
        if array.name == "action" and array.shape != qpos.shape:
            names["action"] = "policy_output"
            notes.append("'action' is not one number per joint, so it is kept as 'policy_output'.")
        if array.name == "observations/effort":
            notes.append("'effort' is taken as torque. On Dynamixel servos it is a current in mA.")
    return [replace(x, name=names.get(x.name, x.name)) for x in arrays if x.name != "compress_len"]
