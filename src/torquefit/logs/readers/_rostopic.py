"""JointState messages as `rostopic echo -p` and `ros2 topic echo --csv` print them."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from torquefit.base.errors import InputError
from torquefit.base.setup import LogSetup
from torquefit.logs import _text
from torquefit.logs._dialect import Dialect, decimal_mark, is_comment
from torquefit.logs._source import Source
from torquefit.logs.readers._joint_states import label

_SIGNALS = {"position": "position", "velocity": "velocity", "effort": "torque"}
# A spreadsheet may have saved it again, with other delimiters, quotes or a title.
_HEADER = re.compile(
    r'\s*"?%time"? *([,;\t])[ "]*field\.header\.seq\W+field\.header\.stamp\W.*field\.(name|position)0'
)
# ROS 2 prints no header: seconds, nanoseconds, the frame, and then the names.
_ROS2_ROW = re.compile(r'[\s"]*\d+[ "]*([,;\t])[ "]*\d{1,9}[ "]*\1[^,;\t]*\1[ "]*[^\W\d]')
_Layout = tuple[tuple[str | int, ...], tuple[str, ...]]  # a message's joints, and the fields that it fills
_Message = tuple[_Layout, list[float], list[float]]  # then its own and the recorder's stamp, and its values


def claims(path: Path, head: bytes) -> bool:
    lines = _text.first_lines(head)
    if any(map(_HEADER.match, lines)):
        return True
    rows = [line for line in lines if re.search(r"[,;\t].*\w", line) and not is_comment(line)]
    found = next(filter(None, map(_ROS2_ROW.match, rows)), None)
    if not found or not rows[0].lstrip('" ')[:1].isdecimal():  # With a header, it is a table like any other.
        return False
    dialect = Dialect(found[1], "")
    return 2 * sum(bool(_ros2_message(dialect.split(row), dialect)) for row in rows) >= len(rows)


def read(path: Path, setup: LogSetup) -> list[Source]:
    """A header fits only the first message, so each row is taken apart by its own names."""
    lines = enumerate(_text.text_lines(path), 1)
    starts = ((k, _HEADER.match(line) or _ROS2_ROW.match(line)) for k, line in lines)
    start, found = next((start for start in starts if start[1]), (0, None))
    if found is None:  # Its line ends are of several kinds.
        raise InputError(path, "Its header has no line of its own.", "Save it again.", code="damaged-file")
    if found.re is _ROS2_ROW and setup.position.columns is not None:
        return _text.read(path, setup)
    first_rows = [(start, found.string)] * (found.re is _ROS2_ROW) + list(itertools.islice(lines, 200))
    sample = [Dialect(found[1]).split(line) for _, line in first_rows]
    dialect = Dialect(found[1], setup.decimal or decimal_mark(sample, path))
    header = dialect.split(found.string) if found.re is _HEADER else None

    def messages() -> Iterator[tuple[int, _Message | None]]:
        for number, line in itertools.chain(first_rows, lines):
            if any(cells := dialect.split(line)) and not is_comment(line):
                yield (
                    number,
                    _ros1_message(cells, dialect, header) if header else _ros2_message(cells, dialect),
                )

    return [_source(path, messages())]


def _ros1_message(cells: list[str], dialect: Dialect, header: list[str]) -> _Message | None:
    names = [cell for cell in cells[4:] if _is_name(cell, dialect)]
    values = [dialect.number(cell) for cell in cells[4 + len(names) :] if cell]
    joints: tuple[str | int, ...] = tuple(names) or tuple(
        range(sum(name.startswith("field.position") for name in header))
    )
    if not joints or len(values) not in (len(joints), 2 * len(joints), 3 * len(joints)):
        return None
    fields = tuple(field for field in _SIGNALS if f"field.{field}0" in header)
    if len(fields) * len(joints) != len(values):
        fields = tuple(_SIGNALS)[: len(values) // len(joints)]
    return (joints, fields), [dialect.number(cells[k]) * 1e-9 for k in (2, 0)], values


def _ros2_message(cells: list[str], dialect: Dialect) -> _Message | None:
    """An empty array leaves one empty cell."""
    names = tuple(itertools.takewhile(lambda cell: _is_name(cell, dialect), cells[3:]))
    rest, fields = cells[3 + len(names) :], []
    values: list[float] = []
    for field in _SIGNALS:
        if not names or not rest:
            return None
        own, rest = (rest[: len(names)], rest[len(names) :]) if rest[0] else ([], rest[1:])
        if own and (len(own) < len(names) or not all(own) or any(_is_name(cell, dialect) for cell in own)):
            return None
        fields += [field] * bool(own)
        values += map(dialect.number, own)
    stamp = dialect.number(cells[0]) + 1e-9 * dialect.number(cells[1])
    return ((names, tuple(fields)), [stamp, math.nan], values) if fields and not any(rest) else None


def _source(path: Path, messages: Iterator[tuple[int, _Message | None]]) -> Source:
    publishers: dict[_Layout, list[tuple[int, list[float]]]] = defaultdict(list)
    first_order: dict[frozenset[str | int], tuple[str | int, ...]] = {}
    cut = []
    for number, message in messages:
        if message is None or len(set(message[0][0])) < len(message[0][0]):
            cut.append(number)
            continue
        (names, fields), stamps, values = message
        joints = first_order.setdefault(frozenset(names), names)
        ordered = np.reshape(values, (len(fields), -1))[:, [names.index(joint) for joint in joints]]
        publishers[joints, fields].append((number, stamps + ordered.ravel().tolist()))
    if not publishers:
        raise InputError(
            path, "It holds no whole JointState message.", "Record the topic again.", code="no-rows"
        )

    # The arm's messages are those with the most numbers in all; a gripper's are kept beside them.
    (arm, _), *others = sorted(publishers, key=lambda key: -len(key[0]) * len(key[1]) * len(publishers[key]))
    main = max((key for key in publishers if key[0] == arm), key=lambda key: len(publishers[key]))
    own, received = np.array([message[:2] for _, message in publishers[main]]).T
    # Simulated time may start at zero.
    stamped = bool((own[1:] > 0).all() and own.any()) or (np.isnan(received).all() and own.any())

    def columns(key: _Layout) -> dict[str, np.ndarray]:
        table = np.array([message for _, message in publishers[key]]).T
        names = [label(joint, _SIGNALS[field]) for field in key[1] for joint in key[0]]
        time = {"time": table[0 if stamped else 1]} if stamped or not np.isnan(received).all() else {}
        return time | dict(zip(names, table[2:], strict=True))

    streams = {" ".join(map(str, key[0])): columns(key) for key in others if not set(key[0]) & set(arm)}
    streams = {name: stream for name, stream in streams.items() if "time" in stream}
    cut += [
        number
        for key in publishers
        if key != main and set(key[0]) & set(arm)
        for number, _ in publishers[key]
    ]
    notes = [f"Messages of other joints are kept apart: {name}." for name in streams]
    if cut:
        notes.append(f"{len(cut)} cut or partial messages were left out, the first at line {min(cut)}.")
    facts = {"clock": "the messages' stamps" if stamped else "the recorder's"}
    options = {
        "seconds": ("time",),
        "streams": streams,
        "facts": facts,
        "notes": tuple(notes),
        "row_word": "message",
    }
    return Source.of(str(path), "rostopic", [path], columns(main), **options)


def _is_name(cell: str, dialect: Dialect) -> bool:
    return bool(cell) and math.isnan(dialect.number(cell)) and cell.lower() != "nan"
