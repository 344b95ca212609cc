"""HDF5: ALOHA episodes, MATLAB's version 7.3, and any other file of named arrays."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from torquefit.base.files import to_text
from torquefit.base.limits import check_columns, check_nesting, check_unpacked
from torquefit.base.setup import LogSetup
from torquefit.logs._names import UNIT_KEY, lists_joints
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
            cameras, units, joints = [], {}, _attribute(file, lists_joints)
            for name, dataset in _datasets(path, file, (), {file.id}, elsewhere):
                if name.startswith(_IMAGES) or (dataset.ndim > 2 and min(dataset.shape[1:3]) > 16):
                    cameras.append((Camera(name.rpartition("/")[2], f"{path}#{name}"), len(dataset)))
                    continue
                check_unpacked(path, math.prod(dataset.chunks or ()) * dataset.dtype.itemsize, size)
                joints = (
                    joints or _attribute(dataset, lists_joints) or _attribute(dataset.parent, lists_joints)
                )
                if len(stated := set(_attribute(dataset, UNIT_KEY.fullmatch))) == 1:
                    units[_ALOHA.get(name, name) if name.startswith("observations/") else name] = stated.pop()
                load = cache(partial(_load, path, size, dataset, matlab))
                if matlab and _is_struct_field(dataset):
                    items = (file[reference] for reference in load().ravel("F"))
                    arrays += _struct_rows(path, size, name.replace("/", "."), items)
                elif h5py.check_string_dtype(dataset.dtype) and lists_joints(name):
                    check_columns(path, dataset.size)
                    joints = tuple(map(to_text, dataset[()].ravel()))
                elif not matlab:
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
            filmed = tuple(
                replace(x, share=min(1.0, frames / (rows or frames or 1))) for x, frames in cameras
            )
            return [
                tabulate(path, format, arrays, setup, notes, rows, cameras=filmed, joints=joints, units=units)
            ]


def _attribute(item: Any, wanted: Callable[[str], object]) -> tuple[str, ...]:
    """The text of the first attribute whose name is wanted."""
    texts: list[Any] = next((np.ravel(item.attrs[key]).tolist() for key in item.attrs if wanted(key)), [])
    return tuple(to_text(x) if isinstance(x, bytes) else x for x in texts if isinstance(x, bytes | str))


def _is_struct_field(dataset: Any) -> bool:
    """In an array of structs, a field is an array of references. So is a cell array, but that has a class."""
    import h5py

    return h5py.check_ref_dtype(dataset.dtype) is h5py.Reference and "MATLAB_class" not in dataset.attrs


def _struct_rows(path: Path, stored: int, name: str, items: Iterable[Any], depth: int = 0) -> Iterator[Array]:
    """One field of every struct, a row for each, if all of them hold vectors of one length."""
    import h5py

    check_nesting(path, depth)
    rows: list[Any] = []
    groups = []
    for item in items:
        if isinstance(item, h5py.Group):
            groups.append(item)
        elif item.is_virtual or item.external or not item.shape or item.size not in item.shape:
            return
        elif "MATLAB_empty" in item.attrs:  # as in structs that were allocated and never filled
            rows.append(None)
        elif _is_matlab_number(item):
            check_unpacked(path, 8 * item.size * (len(rows) + 1), stored)
            rows.append(item[()].ravel())
        else:
            return
    for key in groups[0] if groups and not rows else ():
        if all(isinstance(group.get(key, getlink=True), h5py.HardLink) for group in groups):
            yield from _struct_rows(
                path, stored, f"{name}.{key}", (group[key] for group in groups), depth + 1
            )
    if not groups and len(widths := {len(row) for row in rows if row is not None}) == 1:
        check_unpacked(path, 8 * max(widths) * len(rows), stored)
        table = np.array([np.full(max(widths), np.nan) if row is None else row for row in rows])
        yield Array(name, table.shape, table.copy)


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
    if dataset.dtype.hasobject and dataset.dtype.names:  # records with text in them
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
