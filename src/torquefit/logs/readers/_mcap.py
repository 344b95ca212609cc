"""The MCAP container (https://mcap.dev/spec), walked in the file's order with its checksums verified."""

import io
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from torquefit.logs.readers._damage import Unpacker, take
from torquefit.logs.readers._topics import Channel

MAGIC = b"\x89MCAP0\r\n"
_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK = 3, 4, 5, 6


def messages(path: Path, unpacker: Unpacker) -> Iterator[tuple[Channel, int, bytes]]:
    """Each message's channel, the time in ns at which it was recorded, and its content."""
    kinds: dict[bytes, str] = {b"\0\0": ""}
    channels: dict[bytes, Channel] = {}
    with path.open("rb") as file:
        end = file.seek(-len(MAGIC), io.SEEK_END)
        if file.read() != MAGIC or end < len(MAGIC):
            raise ValueError("it has no footer")
        file.seek(len(MAGIC))
        for op, body in _unchunked(_records(file, end), unpacker):
            if op == _MESSAGE:
                yield channels[body[:2]], struct.unpack_from("<Q", body, 6)[0], body[22:]
            elif op == _SCHEMA:
                kinds[body[:2]] = _string(body, 2)[0]
            elif op == _CHANNEL:
                topic, after = _string(body, 4)
                channels[body[:2]] = Channel.of(topic, kinds[body[2:4]], _string(body, after)[0])


def _records(file: IO[bytes], end: int) -> Iterator[tuple[int, bytes]]:
    while file.tell() < end:
        op, length = struct.unpack("<BQ", take(file, 9, end))
        if not op:
            raise ValueError("a record is of no kind")
        yield op, take(file, length, end)


def _unchunked(records: Iterator[tuple[int, bytes]], unpacker: Unpacker) -> Iterator[tuple[int, bytes]]:
    for op, body in records:
        if op != _CHUNK:
            yield op, body
            continue
        size, checksum = struct.unpack_from("<QI", body, 16)
        method, after = _string(body, 28)
        (stored,) = struct.unpack_from("<Q", body, after)
        content = unpacker.unpack(method, body[after + 8 : after + 8 + stored], size)
        if checksum and checksum != zlib.crc32(content):
            raise ValueError("a chunk fails its checksum")
        yield from _records(io.BytesIO(content), size)


def _string(body: bytes, at: int) -> tuple[str, int]:
    stop = at + 4 + struct.unpack_from("<I", body, at)[0]
    if stop > len(body):
        raise ValueError("a name runs past the end of its record")
    return body[at + 4 : stop].decode(), stop
