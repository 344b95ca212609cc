"""Searches any file for the rows of logs, without knowing its layout."""

import base64
import io
import json
import re
import zipfile
from collections import defaultdict
from importlib.resources import files

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial import KDTree

_PLOTLY = files("plotly").joinpath("package_data/plotly.min.js").read_bytes()
_PLOTTED = re.compile(rb'"bdata": *"([^"]*)"')
_NUMBER = re.compile(rb"(?<![\w.])-?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?")
_EXACT, _ROUNDED, _BY_CHANCE = 2e-5, 2e-3, 20  # So many numbers may come near a pose to three digits.
_SHORTEST_SERIES, _SMOOTH = 60, 0.3


def members(name, content):
    """The file itself, or what an archive holds, by name."""
    if not content.startswith(b"PK\3\4"):
        return {name: content.replace(_PLOTLY, b"")}
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        inner = [members(f"{name}/{member}", archive.read(member)) for member in archive.namelist()]
    return {key: value for own in inner for key, value in own.items()}


def without_plots(content):
    return _PLOTTED.sub(b'"bdata": ""', content)


def arrays_in(name, content):
    """Every table of numbers. Series of one length are also put side by side, as joints might be."""
    if content.startswith(b"\x93NUMPY"):
        found = [np.load(io.BytesIO(content))]
    elif content.startswith(b"PAR1"):
        found = [column.to_numpy() for column in pl.read_parquet(content)]
    elif name.endswith(".onnx"):
        found = list(_tensors(content))
    else:
        found = [np.array(_NUMBER.findall(without_plots(content)), float)]
        found += [np.frombuffer(base64.b64decode(own), "<f4") for own in _PLOTTED.findall(content)]
        for text in [content] if name.endswith(".json") else re.findall(rb"\[[-+\d.eE, \n]+\]", content):
            found += _lists(json.loads(text))
    found = [
        np.nan_to_num(x.astype(float)).clip(-1e9, 1e9) for x in found if x.ndim and x.dtype.kind in "fiu"
    ]
    by_shape = defaultdict(list)
    for array in found:
        by_shape[array.shape].append(array)
    return found + [np.column_stack(own) for shape, own in by_shape.items() if len(shape) == 1 and own[1:]]


def _tensors(content):
    import onnx

    graphs = [onnx.load_from_string(content).graph]
    for graph in graphs:
        attributes = [attribute for node in graph.node for attribute in node.attribute]
        graphs += [own.g for own in attributes if own.HasField("g")]
        tensors = [*graph.initializer, *(own.t for own in attributes if own.HasField("t"))]
        yield from map(onnx.numpy_helper.to_array, tensors)


def _lists(data):
    if isinstance(data, list) and data and all(isinstance(x, int | float) for x in data):
        return [np.array(data)]
    inner = data.values() if isinstance(data, dict) else data if isinstance(data, list) else []
    return [array for own in inner for array in _lists(own)]


class RowSearch:
    """Finds one row to five digits, many poses to three, or any series that runs as a signal does."""

    def __init__(self, episodes):
        self._joints = len(episodes[0].joints)
        signals = (x for e in episodes for x in (e.position, e.velocity, e.torque))
        self._rows = KDTree(np.vstack([x for x in signals if x is not None]))
        # Resampled rows lie between the logged ones.
        poses = np.vstack(
            [np.linspace(e.position[:-1], e.position[1:], 10).reshape(-1, self._joints) for e in episodes]
        )
        self._poses = KDTree(np.vstack([poses, np.sin(poses)]))

    def __call__(self, name, content):
        """The members that hold rows, each with how it was found."""
        found = {key: self._in(arrays_in(key, own)) for key, own in members(name, content).items()}
        return {key: how for key, how in found.items() if how}

    def _in(self, arrays):
        found = set()
        for table in (x for array in arrays for x in (array, array.T) if array.size >= self._joints):
            windows = np.unique(sliding_window_view(table.ravel(), self._joints), axis=0)
            if _near(self._rows, windows, _EXACT):
                found.add("a row")
            if _near(self._poses, windows, _ROUNDED) > _BY_CHANCE:
                found.add("poses")
            if len(table) >= _SHORTEST_SERIES and any(map(_is_signal, table.reshape(len(table), -1).T)):
                found.add("a series")
        return found


def _near(tree, points, distance):
    return np.isfinite(tree.query(points, p=np.inf, distance_upper_bound=distance)[0]).sum()


def _is_signal(values):
    """Small steps, both up and down. A count or a sorted list is no signal."""
    steps = np.diff(values)
    return min(np.mean(steps > 0), np.mean(steps < 0)) > 0.2 and steps.std() < _SMOOTH * values.std()
