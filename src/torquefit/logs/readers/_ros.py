"""ROS 1 bags, and ROS 2 bags: SQLite or MCAP, as a lone file or a folder, with or without zstd."""

import sqlite3
import struct
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from torquefit.base import worker
from torquefit.base.errors import InputError
from torquefit.base.files import reading, scratch_folder, writing
from torquefit.base.limits import LONGEST_LINE, SMALL, check_expansion, check_unpacked
from torquefit.base.setup import LogSetup
from torquefit.logs._source import Source
from torquefit.logs.readers._bag import bag_source
from torquefit.logs.readers._damage import decoding
from torquefit.logs.readers._decoders import ZSTD_MAGIC, Message, mcap_messages, ros1_messages
from torquefit.logs.readers._topics import WANTED, Bag, typestore

_ROS1 = b"#ROSBAG V", b"#ROSRECORD V"
_SQLITE, _MCAP = b"SQLite format 3\0", b"\x89MCAP0\r\n"
_METADATA = "rosbag2_bagfile_information"
_MEND = "Copy it again, or recover what is left with `mcap recover` or SQLite's `.recover`."


def claims(path: Path, head: bytes) -> bool:
    if head.startswith(_ROS1):
        return True
    try:
        if not head:
            with (path / "metadata.yaml").open("rb") as file:
                return _METADATA.encode() in file.read(4096)
        if head.startswith(ZSTD_MAGIC):
            with _zstd().open(path) as file:
                head = file.read(len(_SQLITE))
    except (OSError, EOFError, _zstd().ZstdError):
        return False
    return head.startswith((_SQLITE, _MCAP))


def read(path: Path, setup: LogSetup) -> list[Source]:
    with reading(path):
        is_ros1 = not path.is_dir() and _head(path).startswith(_ROS1)
    return [_ros1(path, setup) if is_ros1 else _ros2(path, setup)]


def _ros1(path: Path, setup: LogSetup) -> Source:
    with decoding(path, "ROS 1 bag", "Copy it again, or recover what is left with `rosbag reindex`.") as size:
        bag = Bag(path, size)
        worker.decode(ros1_messages, path, WANTED, receive=bag.add, meanwhile=lambda: typestore("ros1"))
        return bag_source(bag, "ROS 1 bag", [path], setup)


def _ros2(path: Path, setup: LogSetup) -> Source:
    stores = _listed(path) if path.is_dir() else [path]
    with reading(path):
        bag = Bag(path, sum(store.stat().st_size for store in stores))
    for store in stores:
        with decoding(store, "ROS 2 bag", _MEND) as size:
            _add_store(bag, store, size)
    files = [*stores, path / "metadata.yaml"] if path.is_dir() else stores
    with decoding(stores[0], "ROS 2 bag", _MEND):
        return bag_source(bag, "ROS 2 bag", files, setup)


def _listed(folder: Path) -> list[Path]:
    import yaml  # type: ignore[import-untyped]

    metadata = folder / "metadata.yaml"
    with decoding(metadata, "bag description", "Write it again with `ros2 bag reindex`.") as size:
        if size > 4 * LONGEST_LINE:
            raise ValueError("it is far too long")
        listed = yaml.safe_load(metadata.read_bytes())[_METADATA]["relative_file_paths"]
        # Early versions put the folder's name in front. Only the last part counts, so none leads outside.
        stores = list(dict.fromkeys(folder / Path(name).name for name in listed))
        if not stores:
            raise ValueError("it lists no files")
        for store in stores:
            if not store.is_file():
                cause = f"It lists '{store.name}', which is not in the folder."
                raise InputError(
                    metadata,
                    cause,
                    "Restore that file, or give the other files themselves.",
                    code="not-found",
                )
    return stores


def _add_store(bag: Bag, path: Path, stored: int) -> None:
    """Add the messages of one SQLite or MCAP file. zstd may have packed the file, or each message."""
    unpacked = 0

    def count(size: int) -> None:
        nonlocal unpacked
        check_expansion(path, unpacked := unpacked + size, stored)

    def plain_messages(messages: Iterable[Message]) -> Iterator[Message]:
        for channel, received, content in messages:
            if content.startswith(ZSTD_MAGIC) and channel[1] in WANTED:
                count(size := _zstd().get_frame_info(content).decompressed_size)
                check_unpacked(path, size, len(content))
                content = _zstd().ZstdDecompressor().decompress(content, size + 1)
                if len(content) != size:
                    raise ValueError("a message is not of its declared size")
            yield channel, received, content

    def add(messages: Iterable[Message]) -> None:
        bag.add(plain_messages(messages))

    with ExitStack() as stack:
        plain = path
        if _head(path).startswith(ZSTD_MAGIC):
            with writing(folder := Path(tempfile.gettempdir())):
                plain = stack.enter_context(scratch_folder(folder)) / path.name
                with _zstd().open(path) as packed, plain.open("wb") as file:
                    while block := packed.read(SMALL // 16):
                        count(len(block))
                        file.write(block)
        if _head(plain).startswith(_MCAP):
            worker.decode(
                mcap_messages, path, WANTED, receive=add, copy=plain, meanwhile=lambda: typestore("cdr")
            )
        else:
            add(_rows(plain, path))


def _zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(100)


def _rows(path: Path, place: Path) -> Iterator[Message]:
    journal = path.with_name(f"{path.name}-wal")
    if journal.is_file() and journal.stat().st_size:
        cause = f"It was not closed, and some of its messages are still in {journal.name}."
        raise InputError(
            place, cause, f"Run: sqlite3 {path.name} 'PRAGMA wal_checkpoint(TRUNCATE)'", code="unclosed-file"
        )
    # SQLite reads the missing end of a page as zeros.
    page, pages = struct.unpack_from(">H10xI", _head(path), 16)
    if path.stat().st_size < (65536 if page == 1 else page) * pages:
        raise ValueError("it is shorter than its header says")
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&immutable=1", uri=True)) as database:
        database.execute("PRAGMA trusted_schema = OFF")
        database.execute("PRAGMA cell_size_check = ON")
        # A view, a virtual table or a computed column would run the file's own SQL.
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
        tables = {name for (name,) in database.execute(query)}
        for table in ("topics", "messages"):
            if table not in tables or any(x[-1] for x in database.execute(f"PRAGMA table_xinfo({table})")):
                cause = f"This SQLite database is not a ROS 2 bag: it has no plain table '{table}'."
                raise InputError(place, cause, "Export its signals as CSV.", code="unknown-format")
        topics = database.execute("SELECT id, name, type, serialization_format FROM topics")
        channels = {key: (topic, kind, encoding, "") for key, topic, kind, encoding in topics}
        rows = database.execute("SELECT topic_id, timestamp, data FROM messages ORDER BY rowid")
        for key, received, content in rows:
            yield channels[key], received, content
