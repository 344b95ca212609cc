"""ROS 1 bags, format 2.0.

The records are walked here, in the file's order, because rosbags unpacks a chunk without any bound.
"""

import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from torquefit.base.errors import InputError
from torquefit.base.setup import LogSetup
from torquefit.logs._source import Source
from torquefit.logs.readers._bag import bag_source
from torquefit.logs.readers._damage import Unpacker, decoding, take
from torquefit.logs.readers._topics import Channel, Recording

_MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _BAG_HEADER, _INDEX, _CHUNK, _CHUNK_INFO, _CONNECTION = (bytes([op]) for op in range(2, 8))
_MEND = "Copy it again, or recover what is left with `rosbag reindex`."
Fields = dict[bytes, bytes]


def claims(path: Path, head: bytes) -> bool:
    return head.startswith((b"#ROSBAG V", b"#ROSRECORD V"))


def read(path: Path, setup: LogSetup) -> list[Source]:
    with decoding(path, "ROS 1 bag", _MEND) as size, path.open("rb") as file:
        if file.read(len(_MAGIC)) != _MAGIC:
            raise InputError(path, "This bag is not of format 2.0.", "Convert it with `rosbag fix`.")
        records = _records(file, size)
        header, _ = next(records)
        if header.get(b"encryptor"):
            raise InputError(path, "This bag is encrypted.", "Run `rosbag decrypt` on it.")
        if header[b"op"] != _BAG_HEADER or not 0 < _number(header[b"index_pos"]) <= size:
            raise ValueError("it has no index")
        recording = Recording(path, size)
        channels: dict[bytes, Channel] = {}
        chunks = 0
        for fields, body in _unchunked(records, Unpacker(path, size)):
            if fields[b"op"] == _MESSAGE:
                seconds, nanoseconds = struct.unpack("<II", fields[b"time"])
                recording.add(channels[fields[b"conn"]], seconds * 10**9 + nanoseconds, body)
            elif fields[b"op"] == _CONNECTION:
                about = _fields(body)
                kind, publisher = about[b"type"].decode(), about.get(b"callerid", b"").decode()
                channels[fields[b"conn"]] = Channel.of(fields[b"topic"].decode(), kind, "ros1", publisher)
            elif fields[b"op"] == _CHUNK_INFO:
                chunks += 1
            elif fields[b"op"] != _INDEX:
                raise ValueError("a record is of an unknown kind")
        if chunks != _number(header[b"chunk_count"]):
            raise ValueError("its index is incomplete")
        return [bag_source(recording, "ROS 1 bag", [path], setup)]


def _unchunked(records: Iterator[tuple[Fields, bytes]], unpacker: Unpacker) -> Iterator[tuple[Fields, bytes]]:
    for fields, body in records:
        if fields[b"op"] == _CHUNK:
            content = unpacker.unpack(fields[b"compression"].decode(), body, _number(fields[b"size"]))
            yield from _records(io.BytesIO(content), len(content))
        else:
            yield fields, body


def _records(file: IO[bytes], end: int) -> Iterator[tuple[Fields, bytes]]:
    while file.tell() < end:
        fields = _fields(take(file, _number(take(file, 4, end)), end))
        yield fields, take(file, _number(take(file, 4, end)), end)


def _fields(header: bytes) -> Fields:
    fields, at = {}, 0
    while at < len(header):
        stop = at + 4 + _number(header[at : at + 4])
        name, equals, value = header[at + 4 : stop].partition(b"=")
        if not equals or stop > len(header):
            raise ValueError("a record's header is broken")
        fields[name], at = value, stop
    return fields


def _number(content: bytes) -> int:
    return int.from_bytes(content, "little")
