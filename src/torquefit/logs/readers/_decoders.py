"""What the worker process runs: the libraries for Parquet, workbooks, MAT-files, ROS 1 bags and MCAP.

The worker loads this file alone, so it imports nothing from torquefit but `base`, and libraries on use.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from torquefit.base.errors import InputError
from torquefit.base.files import to_text
from torquefit.base.limits import check_columns, check_expansion, check_nesting, check_unpacked

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
Channel = tuple[str, str, str, str]  # topic, type, encoding and publisher
Message = tuple[Channel, int, bytes]  # with its time of recording in ns, and its content
# By type, how many of a message's bytes are wanted; None is all. Of any other type, only the channel is.
Wanted = Mapping[str, int | None]

_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_BATCH_BYTES = 1 << 20


def parquet_columns(path: Path, joint_lists: str) -> Iterator[tuple[str, Any, bool]]:
    """Yield each flat column's name, its values (None unless they are numbers), and if they are seconds.

    A column of lists of text whose name matches `joint_lists` gives its different lists.
    """
    import polars as pl

    left: list[str] = []

    def wanted(name: str, kind: Any) -> bool:
        if not _holds_numbers(path, kind):
            left.append(name)
        return _holds_numbers(path, kind) or (
            kind == pl.List(pl.String) and bool(re.fullmatch(joint_lists, name))
        )

    frame, stored = _parquet_frame(path, wanted), path.stat().st_size
    for name in left:
        lists = frame[name].drop_nulls().unique().head(100).to_list() if name in frame.columns else None
        yield name, lists, False
    flat = (
        column for name in frame.columns for column in flat_columns(path, name, frame.drop_in_place(name))
    )
    for count, (name, values, is_time) in enumerate(flat, 1):
        check_columns(path, count)
        check_unpacked(path, 8 * count * len(values), stored)
        yield name, values, is_time


def parquet_rows(path: Path, unwanted: str) -> Iterator[dict[str, Any]]:
    """Yield each row of a small table, without the columns whose names start with `unwanted`."""
    frame = _parquet_frame(path, lambda name, _: not name.startswith(unwanted))
    check_unpacked(path, frame.estimated_size(), path.stat().st_size)
    yield from frame.iter_rows(named=True)


def _parquet_frame(path: Path, wanted: Callable[[str, Any], bool]) -> Any:
    import polars as pl

    # An open file, because Polars takes a path for a pattern or an address.
    with path.open("rb") as file:
        table = pl.scan_parquet(file)
        schema, rows = table.collect_schema(), table.select(pl.len()).collect().item()
        check_columns(path, sum(len(_leaves(path, kind)) for kind in schema.values()))
        places = [k for k, (name, kind) in enumerate(schema.items()) if wanted(name, kind)]
        check_unpacked(path, 8 * rows * len(places), path.stat().st_size)
        frame = table.select(pl.nth(places)).collect() if places else pl.DataFrame()
    if places and frame.height != rows:
        raise ValueError("its row counts disagree")
    return frame


def _leaves(path: Path, kind: Any, depth: int = 0) -> list[Any]:
    """The plain types within a Polars type."""
    import polars as pl

    check_nesting(path, depth)
    if isinstance(kind, pl.Struct):
        return [leaf for field in kind.fields for leaf in _leaves(path, field.dtype, depth + 1)]
    return _leaves(path, kind.inner, depth + 1) if isinstance(kind, pl.List | pl.Array) else [kind]


def _holds_numbers(path: Path, kind: Any) -> bool:
    import polars as pl

    others = pl.Boolean, pl.Datetime, pl.Duration, pl.Time
    return any(leaf.is_numeric() or leaf in others for leaf in _leaves(path, kind))


def flat_columns(path: Path, name: str, series: Any) -> Iterator[tuple[str, Any, bool]]:
    import numpy as np
    import polars as pl

    kind = series.dtype
    if not _holds_numbers(path, kind):
        return
    if isinstance(kind, pl.Struct):
        for field in series.struct.unnest():
            yield from flat_columns(path, f"{name}.{field.name}", field)
    elif isinstance(kind, pl.List | pl.Array):
        lists = series.arr.to_list() if isinstance(kind, pl.Array) else series
        lengths = lists.list.len().fill_null(0).to_numpy()
        widths, counts = np.unique(lengths[lengths > 0], return_counts=True)
        width = int(widths[counts.argmax()]) if len(widths) else 0
        check_columns(path, width)
        # In a list of another length, nobody can say which entry is which.
        if (lengths != width).any():
            lists = lists.to_frame("x").select(pl.when(pl.col("x").list.len() == width).then("x")).to_series()
        for k in range(width):
            yield from flat_columns(path, f"{name}[{k}]", lists.list.get(k, null_on_oob=True))
    elif kind.is_temporal():
        ticks = series.to_physical().cast(pl.Float64).to_numpy()
        yield name, ticks / _PER_SECOND[getattr(kind, "time_unit", "ns")], True
    else:
        yield name, series.cast(pl.Float64).to_numpy(), False


def workbook_sheets(path: Path) -> Iterator[tuple[str, bytes]]:
    """Yield each visible sheet's name, and its cells as CSV. A formula gives the value that was saved."""
    import fastexcel
    import polars as pl

    stored = path.stat().st_size
    check_unpacked(path, stored, stored)
    book = fastexcel.read_excel(path.read_bytes())
    for name in book.sheet_names:
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        check_columns(path, sheet.width)
        if sheet.visible == "visible" and sheet.width:
            cells = sheet.to_polars().select(pl.all().str.replace_all(r"[\r\n]+", " "))
            content = cells.write_csv(include_header=False).encode()
            check_unpacked(path, len(content), stored)
            yield name, content


def mat_arrays(path: Path) -> Iterator[tuple[str, Any]]:
    """Yield the name and values of each real vector or matrix, and with None the name of each object."""
    from scipy.io.matlab import _mio5_params, loadmat, varmats_from_mat

    # SciPy fails on text that has fewer characters than it declares, as Octave's "°C" has. Text is never
    # used, so each byte may count as one.
    for layout in _mio5_params.MDTYPES.values():
        layout["codecs"].update(dict.fromkeys(layout["codecs"], "latin-1"))
    stored, unpacked = path.stat().st_size, 0
    check_unpacked(path, stored, stored)
    with path.open("rb") as file:
        variables = varmats_from_mat(file)  # One by one, since loadmat keeps only the last of a name.
    while variables:
        name, content = variables.pop(0)
        if not name:  # the workspace of the file's objects
            continue
        value = loadmat(content, chars_as_strings=False, uint16_codec="latin-1")[name]
        if isinstance(value, str):  # loadmat's way to report an unreadable variable
            raise ValueError(value)
        check_unpacked(path, unpacked := unpacked + _size(value), stored)
        for key, values in _mat_numbers(path, name, value):
            if values is None or sum(side != 1 for side in values.shape) in (1, 2):
                yield key, values


def _size(value: Any) -> int:
    """The bytes of a variable, with all that its structs and cells hold."""
    if not hasattr(value, "flat"):
        return 0
    if value.dtype.names:
        return sum(_size(value[field]) for field in value.dtype.names)
    return value.nbytes + (sum(map(_size, value.flat)) if value.dtype.hasobject else 0)


def _mat_numbers(path: Path, name: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """A struct gives its fields. In an array of structs whose fields are vectors, each struct is a row."""
    import numpy as np
    from scipy.io.matlab import MatlabFunction, MatlabOpaque

    check_nesting(path, depth)
    if not isinstance(value, np.ndarray) or isinstance(value, MatlabFunction):
        return
    if value.dtype.kind in "biuf":
        yield name, value
    elif isinstance(value, MatlabOpaque) and name == "None":  # SciPy leaves its name in the first field.
        yield to_text(value.item(0)[0]), None
    elif type(value) is not np.ndarray or value.dtype == object:
        yield name, None
    elif value.dtype.names:
        found: dict[str, list[Any]] = {}
        for record, field in itertools.product(value.ravel("F"), value.dtype.names):
            for key, values in _mat_numbers(path, f"{name}.{field}", record[field], depth + 1):
                found.setdefault(key, []).append(values)
        for key, rows in found.items():
            shapes = {getattr(row, "shape", None) for row in rows}
            alike = len(rows) == value.size and len(shapes) == 1 and None not in shapes
            if value.size == 1:
                yield key, rows[0]
            elif alike and sum(side != 1 for side in rows[0].shape) < 2:
                yield key, np.array([row.ravel() for row in rows])
            else:
                yield key, None


def ros1_messages(path: Path, wanted: Wanted) -> Iterator[list[Message]]:
    """Yield a ROS 1 bag's messages in batches, in the order of the file."""
    return _batches(_ros1_messages(path, wanted), wanted)


def _ros1_messages(path: Path, wanted: Wanted) -> Iterator[Message]:
    from rosbags.interfaces import Connection
    from rosbags.rosbag1.reader import Header, Reader, RecordType

    channels: dict[int, Channel] = {}
    stored, unpacked = path.stat().st_size, 0

    class WithoutDefinitions(Reader):
        """The definitions are never used, so one that is missing or not UTF-8 must not stop the bag."""

        def read_connection(self) -> Connection:
            file: Any = self.bio
            record, about = Header.read(file, RecordType.CONNECTION), Header.read(file)
            key, topic, kind = record.get_uint32("conn"), record.get_string("topic"), about.get_string("type")
            channels[key] = topic, kind, "ros1", about.get_string("callerid") if "callerid" in about else ""
            unused: Any = None
            return Connection(key, topic, kind, unused, "", 0, unused, self)

    def counted(decompress: Callable[[bytes], bytes], block: bytes) -> bytes:
        nonlocal unpacked
        content = decompress(block)
        check_expansion(path, unpacked := unpacked + len(content), stored)
        return content

    with path.open("rb") as file:
        if file.readline(20) != b"#ROSBAG V2.0\n":
            raise InputError(
                path, "This bag is not of format 2.0.", "Convert it with `rosbag fix`.", "unsupported"
            )
        if Header.read(file).get("encryptor"):
            raise InputError(path, "This bag is encrypted.", "Run `rosbag decrypt` on it.", "unsupported")
    with WithoutDefinitions(path) as bag:
        if sum(map(len, bag.indexes.values())) != sum(
            sum(x.connection_counts.values()) for x in bag.chunk_infos
        ):
            raise ValueError("its index is incomplete")
        for place, chunk in bag.chunks.items():
            bag.chunks[place] = chunk._replace(decompressor=partial(counted, chunk.decompressor))
        entries = []
        for key, index in bag.indexes.items():
            entries += index if channels[key][1] in wanted else index[:1]
        # rosbags merges the connections by time, which would shuffle a bag whose clock restarts.
        for first in bag.connections[:1]:
            bag.indexes = {first.id: sorted(entries, key=lambda entry: (entry.chunk_pos, entry.offset))}
            yield from ((channels[x.id], received, content) for x, received, content in bag.messages([first]))


def mcap_messages(path: Path, wanted: Wanted) -> Iterator[list[Message]]:
    """Yield an MCAP file's messages in batches, in the order of the file, with its checksums verified.

    rosbags refuses a file that has a channel in ROS 1's encoding, JSON or Protobuf, so mcap reads them.
    """
    return _batches(_mcap_messages(path), wanted)


def _mcap_messages(path: Path) -> Iterator[Message]:
    from mcap import records
    from mcap.stream_reader import StreamReader, breakup_chunk

    kinds = {0: ""}
    channels: dict[int, Channel] = {}
    stored, unpacked, count = path.stat().st_size, 0, 0
    with path.open("rb") as file:
        for outer in StreamReader(file, emit_chunks=True, record_size_limit=stored).records:
            inner = [outer]
            if isinstance(outer, records.Chunk):
                check_unpacked(path, outer.uncompressed_size, len(outer.data))
                check_expansion(path, unpacked := unpacked + outer.uncompressed_size, stored)
                if outer.compression not in ("", "lz4", "zstd"):
                    raise ValueError(f"its compression '{outer.compression}' is unknown")
                inner = breakup_chunk(outer, validate_crc=True)
            for record in inner:
                if isinstance(record, records.Message):
                    count += 1
                    yield channels[record.channel_id], record.log_time, record.data
                elif isinstance(record, records.Schema):
                    kinds[record.id] = record.name
                elif isinstance(record, records.Channel):
                    channels[record.id] = record.topic, kinds[record.schema_id], record.message_encoding, ""
                elif isinstance(record, records.Statistics) and count < record.message_count:
                    raise ValueError("some of its messages are missing")


def _batches(messages: Iterable[Message], wanted: Wanted) -> Iterator[list[Message]]:
    batch, size = [], 0
    for channel, received, content in messages:
        if channel[1] not in wanted or not content.startswith(ZSTD_MAGIC):
            content = content[: wanted.get(channel[1], 0)]
        batch.append((channel, received, content))
        if (size := size + len(content) + 100) > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch
