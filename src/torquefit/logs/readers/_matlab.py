"""MATLAB's level 5 MAT-files (-v6 and -v7). Version 7.3 is HDF5.

SciPy's loader is not used: it allocates what a file declares, and a damaged file can crash it.
"""

import math
import struct
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from torquefit.base.setup import LogSetup
from torquefit.logs._limits import check_nesting, check_unpacked
from torquefit.logs._source import Source
from torquefit.logs.readers._array_table import Array, tabulate
from torquefit.logs.readers._damage import decoding, some

_HEADER = 128
_NUMBERS = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_MATRIX, _COMPRESSED = 14, 15  # types of element
_CELL, _STRUCT, _OBJECT, _OPAQUE, _NUMERIC = 1, 2, 3, 17, range(6, 16)  # classes of array
_COMPLEX = 0x800


def claims(path: Path, head: bytes) -> bool:
    return head[124:_HEADER] in (b"\x00\x01IM", b"\x01\x00MI")


def read(path: Path, setup: LogSetup) -> list[Source]:
    with decoding(path, "MAT-file") as size:
        check_unpacked(path, size, size)
        content = memoryview(path.read_bytes())
        walk = _Walk(path, size, "<" if bytes(content[126:_HEADER]) == b"IM" else ">")
        arrays = list(walk.variables(content[_HEADER:]))
        notes = []
        if walk.skipped:
            notes.append(f"Cells, tables, timeseries and other objects are not read: {some(walk.skipped)}.")
        return [tabulate(path, "MATLAB", arrays, setup, notes)]


class _Walk:
    def __init__(self, path: Path, stored: int, order: str) -> None:
        self.path, self.stored, self.order = path, stored, order
        self.unpacked = 0
        self.skipped: list[str] = []

    def variables(self, content: memoryview) -> Iterator[Array]:
        for kind, body in self._elements(content):
            if kind == _COMPRESSED:
                kind, body = next(self._elements(self._inflated(body)))
            if kind != _MATRIX:
                raise ValueError("a variable is not an array")
            yield from self._arrays(body, None, 0)

    def _elements(self, content: memoryview) -> Iterator[tuple[int, memoryview]]:
        at = 0
        while at < len(content):
            kind, size = struct.unpack_from(f"{self.order}II", content, at)
            if kind >> 16:  # up to four bytes share the tag's eight
                kind, size, start, after = kind & 0xFFFF, kind >> 16, at + 4, at + 8
            else:
                start, after = at + 8, at + 8 + size + (0 if kind == _COMPRESSED else -size % 8)
            if start + size > min(after, len(content)):
                raise ValueError("an array runs past the end")
            yield kind, content[start : start + size]
            at = after

    def _inflated(self, block: memoryview) -> memoryview:
        (size,) = struct.unpack_from(f"{self.order}I", zlib.decompressobj().decompress(block[:4096], 8), 4)
        self.unpacked += size
        check_unpacked(self.path, self.unpacked, self.stored)
        inflater = zlib.decompressobj()
        content = inflater.decompress(block, size + 16)  # its tag and padding
        if not inflater.eof:
            raise ValueError("a variable is not of its declared size")
        return memoryview(content)

    def _arrays(self, body: memoryview, name: str | None, depth: int) -> Iterator[Array]:
        check_nesting(self.path, depth)
        if not body:
            return
        parts = self._elements(body)
        (flags,) = struct.unpack_from(f"{self.order}I", next(parts)[1])
        kind = flags & 0xFF
        shape = () if kind == _OPAQUE else tuple(np.frombuffer(next(parts)[1], f"{self.order}u4").tolist())
        if len(shape) > 32:
            raise ValueError("an array has too many dimensions")
        own_name = _text(next(parts)[1])
        name = name or own_name
        if not name:  # the workspace of the file's objects
            return
        if kind in _NUMERIC and not flags & _COMPLEX:
            stored_as, numbers = next(parts)
            values = np.frombuffer(numbers, self.order + _NUMBERS[stored_as]).reshape(shape, order="F")
            yield Array(name, shape, partial(np.asarray, values))
        elif kind == _STRUCT:
            (width,) = struct.unpack(f"{self.order}I", next(parts)[1])
            names = next(parts)[1]
            fields = [_text(names[at : at + width]) for at in range(0, len(names), width or 1)]
            yield from self._struct(parts, name, fields, math.prod(shape), depth)
        elif kind in (_CELL, _OBJECT, _OPAQUE):
            self.skipped.append(name)

    def _struct(
        self, parts: Iterator[tuple[int, memoryview]], name: str, fields: list[str], count: int, depth: int
    ) -> Iterator[Array]:
        """A struct's fields. In an array of structs whose fields are vectors, each struct is one row."""
        found: dict[str, list[Array]] = {}
        for _ in range(count if fields else 0):
            for field in fields:
                for array in self._arrays(next(parts)[1], f"{name}.{field}", depth + 1):
                    found.setdefault(array.name, []).append(array)
        for key, rows in found.items():
            if count == 1:
                yield from rows
            elif len(rows) == count and len({row.shape for row in rows}) == 1 and len(rows[0].sides) < 2:
                values = np.array([row.load().ravel() for row in rows])
                yield Array(key, values.shape, partial(np.asarray, values))
            else:
                self.skipped.append(key)


def _text(content: memoryview) -> str:
    return bytes(content[:256]).partition(b"\0")[0].decode(errors="replace")
