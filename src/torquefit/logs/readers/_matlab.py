"""MATLAB's level 5 MAT-files (-v6 and -v7). Version 7.3 is HDF5."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from torquefit.base import worker
from torquefit.base.setup import LogSetup
from torquefit.logs._source import Source
from torquefit.logs.readers._array_table import Array, tabulate
from torquefit.logs.readers._damage import decoding, first_few
from torquefit.logs.readers._decoders import mat_arrays


def claims(path: Path, head: bytes) -> bool:
    return head[124:128] in (b"\x00\x01IM", b"\x01\x00MI")


def read(path: Path, setup: LogSetup) -> list[Source]:
    found: list[tuple[str, Any]] = []
    with decoding(path, "MAT-file"):
        worker.decode(mat_arrays, path, receive=found.append)
        arrays = [Array(name, x.shape, partial(np.asarray, x)) for name, x in found if x is not None]
        notes = []
        if objects := [name for name, values in found if values is None]:
            notes.append(f"Cells, tables, timeseries and other objects are not read: {first_few(objects)}.")
        return [tabulate(path, "MATLAB", arrays, setup, notes)]
