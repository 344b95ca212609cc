"""What a Parquet file declares of its size, read before Polars allocates on its word.

The footer is a Thrift struct in the compact protocol. Fields go by their numbers in parquet.thrift.
"""

import os
from pathlib import Path
from typing import Any

from torquefit.logs._limits import DEEPEST_NESTING, check_columns, check_nesting, check_unpacked
from torquefit.logs.readers._damage import take

MAGIC = b"PAR1"
_BYTE_ARRAYS = (6, 7)
_SLACK = 1 << 21  # bytes; a footer's total is taken as rough, so that no sound file is refused


def check_footer(path: Path, size: int) -> None:
    with path.open("rb") as file:
        file.seek(-8, os.SEEK_END)
        length, magic = int.from_bytes(file.read(4), "little"), file.read(4)
        if magic != MAGIC or length > size - 12:
            raise ValueError("it has no footer")
        file.seek(-8 - length, os.SEEK_END)
        footer = _Thrift(take(file, length, size)).struct(0)
    schema, rows, groups = footer[2], footer[3], footer[4]
    check_columns(path, sum(not element.get(5) for element in schema))
    waiting: list[int] = []  # how many children each open group of the schema has yet to list
    for element in schema:
        while waiting and not waiting[-1]:
            waiting.pop()
        if waiting:
            waiting[-1] -= 1
        if not 0 <= element.get(5, 0) < len(schema):
            raise ValueError("its schema does not add up")
        waiting.append(element.get(5, 0))
        check_nesting(path, len(waiting) // 2)  # a list takes two levels
    chunks = [column[3] for group in groups for column in group[1]]
    counts = [rows, *(group[3] for group in groups), *(chunk[key] for chunk in chunks for key in (5, 6, 7))]
    if min(counts) < 0 or any(chunk[7] > size for chunk in chunks):
        raise ValueError("its sizes do not add up")
    # Text and images are never loaded.
    numeric = [chunk for chunk in chunks if chunk[1] not in _BYTE_ARRAYS]
    check_unpacked(path, max(8 * rows, sum(max(8 * chunk[5], chunk[6]) for chunk in numeric)), size)
    check_unpacked(path, max((chunk[6] for chunk in chunks), default=0), size)
    if rows != sum(group[3] for group in groups) or any(c[3][5] < g[3] for g in groups for c in g[1]):
        raise ValueError("its row counts disagree")
    if sum(chunk[7] for chunk in chunks) > size:
        raise ValueError("its columns are larger than the file")
    with path.open("rb") as file:
        for chunk in numeric:
            file.seek(min(chunk.get(11) or chunk[9], chunk[9] or size))
            _check_pages(take(file, chunk[7], size), chunk[5], 2 * chunk[6] + _SLACK)


def _check_pages(content: bytes, values: int, unpacked: int) -> None:
    """Each page declares its own sizes, and together they must keep to the footer's."""
    pages = _Thrift(content)
    while values > 0:
        page = pages.struct(0)
        count = (page.get(5) or page.get(8) or {1: 0})[1]
        entries = page[7][1] if 7 in page else 0  # of a dictionary
        values, unpacked = values - count, unpacked - page[2]
        if min(count, values, unpacked, page[2], page[3], entries) < 0 or entries > 8 * page[2]:
            raise ValueError("a page is not of its declared size")
        pages.skip(page[3])


class _Thrift:
    def __init__(self, content: bytes) -> None:
        self._content, self._at = content, 0

    def struct(self, depth: int) -> dict[int, Any]:
        fields: dict[int, Any] = {}
        number = 0
        while tag := self._byte():
            number = number + (tag >> 4) if tag >> 4 else self._signed()
            kind = tag & 15
            fields[number] = kind == 1 if kind in (1, 2) else self._value(kind, depth + 1)
        return fields

    def skip(self, length: int) -> None:
        self._at += length

    def _value(self, kind: int, depth: int) -> Any:
        if depth > DEEPEST_NESTING:
            raise ValueError("its footer nests without end")
        if kind in (1, 2, 3):
            return self._byte()
        if kind in (4, 5, 6):
            return self._signed()
        if kind in (7, 8):  # a double or a string, neither of which is needed
            self.skip(8 if kind == 7 else self._unsigned())
            return None
        if kind in (9, 10):
            tag = self._byte()
            count = self._unsigned() if tag >> 4 == 15 else tag >> 4
            if count > len(self._content) - self._at:
                raise ValueError("a list runs past the end of its footer")
            return [self._value(tag & 15, depth + 1) for _ in range(count)]
        if kind == 12:
            return self.struct(depth)
        raise ValueError("its footer has an unknown type")

    def _byte(self) -> int:
        self._at += 1
        return self._content[self._at - 1]

    def _unsigned(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self._byte()
            value |= (byte & 127) << shift
            if byte < 128:
                return value
        raise ValueError("a number in its footer has no end")

    def _signed(self) -> int:
        value = self._unsigned()
        return (value >> 1) ^ -(value & 1)
