"""The CSV layout: `time`, then `<joint>_position`, `<joint>_velocity` and `<joint>_torque`."""

import csv
import hashlib
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from torquefit._files import reading
from torquefit.errors import InputError
from torquefit.logs._episode import SIGNALS, Columns, Recording, not_finite

_PART_BYTES = 12 << 20
_LONGEST_LINE = 1 << 20
_LAYOUT = "The first line must name the columns, between commas: time, <joint>_position, <joint>_torque."


def read_csv(path: Path) -> Recording:
    """Checks the header and finds the parts. Their cells are parsed when they are needed."""
    with reading(path), path.open("rb") as file:
        header = file.readline(_LONGEST_LINE)
        names = _column_names(path, header)
        stamp = _stamp(path)
        body = stamp[0] - len(header)
        size = body // -(-max(body, 1) // _PART_BYTES) + 1
        digest, parts, line = hashlib.sha256(header), [], 2
        while content := file.read(size) + file.readline():
            if not content.isspace():
                parts.append(_Part(path, stamp, names, file.tell() - len(content), len(content), line))
            digest.update(content)
            line += int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")))
    if not parts:
        raise InputError(path, "It has a header but no rows.", "Record the log again, or leave it out.")
    return Recording(str(path), path, digest.hexdigest(), names, tuple(parts))


def write_csv(columns: Columns) -> bytes:
    return pl.DataFrame(columns).write_csv().encode()


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _column_names(path: Path, header: bytes) -> tuple[str, ...]:
    if not header:
        raise InputError(path, "The file is empty.", "Record the log again, or leave it out.")
    place = f"{path}, line 1"
    try:
        cells = next(csv.reader([header.decode("utf-8-sig")], skipinitialspace=True), [])
    except (UnicodeDecodeError, csv.Error):
        cause = "This is not a line of UTF-8 text."
        raise InputError(place, cause, "Save the log as comma-separated UTF-8.") from None
    names = tuple(cell.strip() for cell in cells)
    if "time" not in names:
        raise InputError(place, "There is no column 'time'.", _LAYOUT)
    if not any(name.endswith("_position") for name in names):
        raise InputError(place, "No column's name ends in '_position'.", _LAYOUT)
    for name in names:
        if (name == "time" or name.rpartition("_")[2] in SIGNALS) and names.count(name) > 1:
            raise InputError(place, f"Two columns are named '{name}'.", "Remove or rename one.")
    return names


@dataclass(frozen=True)
class _Part:
    path: Path
    stamp: tuple[int, int]
    names: tuple[str, ...]
    offset: int
    size: int
    first_line: int

    def __call__(self, wanted: Sequence[str]) -> Columns:
        with reading(self.path), self.path.open("rb") as file:
            if _stamp(self.path) != self.stamp:
                cause = "It has changed since it was opened."
                raise InputError(self.path, cause, "Wait until the recording is complete, and start again.")
            file.seek(self.offset)
            content = file.read(self.size)
        places = [self.names.index(name) for name in wanted]
        columns = self._quickly(content, places)
        if columns is None:
            columns = list(np.array(list(self._row_by_row(content, places))).reshape(-1, len(places)).T)
        return dict(zip(wanted, columns, strict=True))

    def _quickly(self, content: bytes, places: list[int]) -> list[np.ndarray] | None:
        """None where any row is not plainly right."""
        schema = {str(k): pl.Float64 if k in places else pl.String for k in range(len(self.names))}
        try:
            table = pl.read_csv(content.strip(), has_header=False, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        columns = [table[str(k)].to_numpy() for k in places]
        # An empty last cell may be a short row, whose other cells have moved.
        whole = not table[:, -1].has_nulls() and all(np.isfinite(column).all() for column in columns)
        return columns if whole else None

    def _row_by_row(self, content: bytes, places: list[int]) -> Iterator[list[float]]:
        """Passes over empty lines and padding, and names the line of anything else."""
        text = io.StringIO(content.decode("utf-8", errors="replace"), newline="")
        reader = csv.reader(text, skipinitialspace=True)

        def place() -> str:
            return f"{self.path}, line {self.first_line + reader.line_num - 1}"

        try:
            for cells in reader:
                if not any(cell.strip() for cell in cells):
                    continue
                if len(cells) < len(self.names) or any(cell.strip() for cell in cells[len(self.names) :]):
                    cause = f"This row has {len(cells)} cells, and the header has {len(self.names)}."
                    raise InputError(place(), cause, "Remove the row if it was cut off or garbled.")
                row = []
                for k in places:
                    cell = cells[k].strip()
                    try:
                        row.append(float(cell.replace("_", "?") or "nan"))
                    except ValueError:
                        cause = f"'{self.names[k]}' is '{cell[:40]}', which is not a number."
                        mend = "Write numbers with a decimal point and no unit, or remove the row."
                        raise InputError(place(), cause, mend) from None
                    if not abs(row[-1]) < np.inf:
                        raise not_finite(place(), self.names[k], cell or "empty")
                yield row
        except csv.Error as error:
            raise InputError(place(), f"This is not CSV ({error}).", "Remove or mend the row.") from None
