"""What the binary readers share: one error for a damaged file, and reads that cannot run away."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from torquefit.base.errors import InputError, TorquefitError
from torquefit.base.files import lacks_memory, out_of_memory, reading
from torquefit.logs._limits import MOST_EXPANSION, SMALL, check_unpacked

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


@contextmanager
def decoding(path: Path, format: str, mend: str = "Copy or save it again.") -> Iterator[int]:
    """Gives the file's size, and turns whatever a decoder raises into an error that names the file."""
    with reading(path), path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
    try:
        yield size
    except (TorquefitError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in Polars is not an Exception
        if lacks_memory(error):
            raise out_of_memory(path) from None
        if isinstance(error, ImportError):
            raise
        detail = "".join(filter(str.isprintable, str(error).partition("\n")[0]))[:120].rstrip(".")
        cause = f"This {format} is cut short or damaged ({detail or type(error).__name__})."
        raise InputError(path, cause, mend) from None


def take(file: IO[bytes], count: int, end: int) -> bytes:
    """Exactly `count` bytes. A count that passes `end` is refused before anything is allocated."""
    if not 0 <= count <= end - file.tell():
        raise ValueError("a record runs past the end")
    return file.read(count)


def zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


class Unpacker:
    """Unpacks one file's compressed blocks, which are used one at a time and then let go."""

    def __init__(self, path: Path, stored: int) -> None:
        self._path, self._stored, self._total = path, stored, 0

    def count(self, size: int) -> None:
        self._total += size
        if self._total > max(SMALL, MOST_EXPANSION * self._stored):
            check_unpacked(self._path, self._total, self._stored)

    def unpack(self, method: str, block: bytes, size: int) -> bytes:
        """The block's `size` bytes. One that holds more is never unpacked further."""
        check_unpacked(self._path, size, len(block))
        self.count(size)
        if method in ("", "none"):
            content = block
        else:
            content, rest = b"", block
            for _ in range(1000):  # a block may be several frames
                decompressor = _decompressor(method)
                content += decompressor.decompress(rest, max_length=size + 1 - len(content))
                rest = decompressor.unused_data
                if not rest or len(content) >= size:
                    break
        if len(content) != size:
            raise ValueError("a chunk is not of its declared size")
        return content


def _decompressor(method: str) -> Any:
    if method == "bz2":
        import bz2

        return bz2.BZ2Decompressor()
    if method == "lz4":
        import lz4.frame  # type: ignore[import-untyped]

        return lz4.frame.LZ4FrameDecompressor()
    if method == "zstd":
        return zstd().ZstdDecompressor()
    raise ValueError(f"its compression '{method}' is unknown")


def some(names: list[str]) -> str:
    """The first few names, for a note."""
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
