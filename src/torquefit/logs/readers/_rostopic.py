"""JointState messages as `rostopic echo -p` prints them."""

import itertools
import math
import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from torquefit.base.errors import InputError
from torquefit.base.setup import LogSetup
from torquefit.logs._dialect import Dialect, decimal_mark
from torquefit.logs._source import Source
from torquefit.logs._text import has_header, text_lines

_SIGNALS = {"position": "position", "velocity": "velocity", "effort": "torque"}
# A spreadsheet may have saved it again, with other delimiters, quotes or a title.
_HEADER = re.compile(
    r'\s*"?%time"? *([,;\t])[ "]*field\.header\.seq\W+field\.header\.stamp\W.*field\.(name|position)0'
)
_Message = tuple[int, list[float]]  # its line; then its two stamps and its numbers


def claims(path: Path, head: bytes) -> bool:
    return has_header(head, _HEADER)


def read(path: Path, setup: LogSetup) -> list[Source]:
    """The header fits only the first message, so each row is taken apart by its own names."""
    lines = enumerate(text_lines(path), 1)
    found = next(filter(None, (_HEADER.match(line) for _, line in lines)), None)
    if found is None:  # Its line ends are of several kinds.
        raise InputError(path, "Its header has no line of its own.", "Save it again.", code="damaged-file")
    first_rows = list(itertools.islice(lines, 200))
    sample = [Dialect(found[1]).split(line) for _, line in first_rows]
    dialect = Dialect(found[1], setup.decimal or decimal_mark(sample, path))
    header = dialect.split(found.string)
    publishers: dict[tuple[tuple[str, ...], int], list[_Message]] = defaultdict(list)
    first_order: dict[tuple[str, ...], list[str]] = {}
    unnamed, cut = sum(name.startswith("field.position") for name in header), []
    for number, line in itertools.chain(first_rows, lines):
        cells = dialect.split(line)
        names = [cell for cell in cells[4:] if _is_name(cell, dialect)]
        values = [dialect.number(cell) for cell in cells[4 + len(names) :] if cell]
        count = len(names) or unnamed
        if count and len(values) in (count, 2 * count, 3 * count) and len(set(names)) == len(names):
            joints = tuple(first_order.setdefault(tuple(sorted(names)), names))
            order = [names.index(joint) for joint in joints] or list(range(count))
            stamps = [dialect.number(cells[k]) * 1e-9 for k in (2, 0)]
            ordered = np.reshape(values, (-1, count))[:, order].ravel().tolist()
            publishers[joints, len(values)].append((number, stamps + ordered))
        elif line.strip():
            cut.append(number)
    if not publishers:
        raise InputError(
            path, "It holds no whole JointState message.", "Record the topic again.", code="no-rows"
        )

    # The arm's messages are those with the most numbers in all; a gripper's are kept beside them.
    (arm, _), *others = sorted(publishers, key=lambda key: -key[1] * len(publishers[key]))
    main = max((key for key in publishers if key[0] == arm), key=lambda key: len(publishers[key]))
    fields = [field for field in _SIGNALS if f"field.{field}0" in header]
    stamped = all(message[0] > 0 for _, message in publishers[main])

    def columns(key: tuple[tuple[str, ...], int]) -> dict[str, np.ndarray]:
        table = np.array([message for _, message in publishers[key]]).T
        present = fields if len(fields) * (len(key[0]) or unnamed) == key[1] else list(_SIGNALS)
        names = [
            f"{key[0][k]}_{_SIGNALS[field]}" if key[0] else f"{_SIGNALS[field]}[{k}]"
            for field in present
            for k in range(len(key[0]) or unnamed)
        ]
        return {"time": table[0 if stamped else 1], **dict(zip(names, table[2:], strict=False))}

    streams = {" ".join(key[0]): columns(key) for key in others if not set(key[0]) & set(arm)}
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
    return [Source.of(str(path), "rostopic", [path], columns(main), **options)]


def _is_name(cell: str, dialect: Dialect) -> bool:
    return bool(cell) and math.isnan(dialect.number(cell)) and cell.lower() != "nan"
