"""Works out how a text table is written, from its first lines."""

import csv
import math
import re
from collections import Counter
from dataclasses import dataclass

from torquefit.base.errors import InputError
from torquefit.base.limits import check_columns
from torquefit.base.setup import LogSetup
from torquefit.logs._names import listed_joints, lists_joints
from torquefit.logs._stamps import is_stamp
from torquefit.logs._units import DRIVE_UNIT, FACTORS, unit_of

# A spreadsheet's error cell starts with "#" too.
is_comment = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|%|//)").match
_DELIMITERS = (";", "\t", "|", ",", " ")
_LINES = 60
_NUMBER = re.compile(
    r"[-+−]?(\d[\d.,'’ \xa0\u202f]*|[.,]\d+)([eE][-+]?\d+)?|[-+]?(nan|inf|infinity)", re.IGNORECASE
)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:(?P<mark>[.,'’ \xa0\u202f])\d{3})(?:(?P=mark)\d{3})*(?:[.,]\d*)?")
_ACCOUNTING_NEGATIVE = re.compile(r"\((\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)\)|(\d[\d.,]*(?:[eE][-+]?\d+)?)-")
_BARE_LIST = re.compile(r'(?<!["\w])(\[[^\[\]"]*\])(?!")')
_NUMBER_LIST = re.compile(r"\[\s*[-+.\d][-+.\deE]*(?:[, ]+(?:[-+.\d][-+.\deE]*|nan|-?inf))+[, ]*\]")
# Where a spreadsheet would start a formula. Some split a line at semicolons or tabs, whatever its quotes.
_CELL_START, _FORMULA = r"(^|[;\t\r\n])", r"""(?=['"\s]*[-=+@＝＋－＠]|'*[\t\r])"""


@dataclass(frozen=True)
class Dialect:
    """A table's delimiter and decimal mark."""

    delimiter: str
    decimal: str = "."  # empty if the first rows hold only whole numbers; each cell's last mark is then it

    def split(self, line: str) -> list[str]:
        if "[" in line:
            line = _BARE_LIST.sub(r'"\1"', line) if _NUMBER_LIST.search(line) else line
        if '"' not in line:
            return (
                line.split()
                if self.delimiter == " "
                else [cell.strip() for cell in line.split(self.delimiter)]
            )
        try:
            line = line.strip() if self.delimiter == " " else line
            return [
                cell.strip()
                for cell in next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True))
            ]
        except csv.Error:
            return [line]

    def number(self, cell: str) -> float:
        """NaN for anything that is not a number with this decimal mark."""
        if not self.decimal:
            return Dialect(self.delimiter, max(".,", key=cell.rfind)).number(cell)
        if self.decimal == "." and "_" not in cell:
            try:
                return float(cell)
            except ValueError:
                pass
        cell = _with_leading_minus(cell).replace("−", "-")
        if (grouped := _GROUPED.fullmatch(cell)) and grouped["mark"] != self.decimal:
            cell = cell.replace(grouped["mark"], "")
        if not _NUMBER.fullmatch(cell) or ("." if self.decimal == "," else ",") in cell:
            return math.nan
        try:
            return float(cell.replace(",", "."))
        except ValueError:
            return math.nan


def _with_leading_minus(cell: str) -> str:
    """Spreadsheets can write a negative number as (1.5) or 1.5-."""
    match = _ACCOUNTING_NEGATIVE.fullmatch(cell)
    return f"-{match[1] or match[2]}" if match else cell


def escape_formula(text: str) -> str:
    """Put an apostrophe before whatever a spreadsheet would run as a formula."""
    return re.sub(_CELL_START + _FORMULA, r"\1'", text)


def unescape_formula(text: str) -> str:
    """Undo `escape_formula`."""
    return re.sub(f"{_CELL_START}'{_FORMULA}", r"\1", text)


def entries(cell: str) -> list[str] | None:
    """Of a cell that holds a list."""
    listed = cell[:1] + cell[-1:] in ("[]", "()") and not _ACCOUNTING_NEGATIVE.fullmatch(cell)
    return cell[1:-1].replace(",", " ").split() if listed else None


@dataclass(frozen=True)
class Field:
    """Where a column's numbers are."""

    cell: int
    entry: int | None = None  # within a list
    entries: int = 0
    first_stamp: str = ""  # of a column of dates or times of day


@dataclass(frozen=True)
class TableLayout:
    """Where a text table's rows start, and which cell holds each column."""

    dialect: Dialect
    skipped: int  # lines before the first row
    header: tuple[str, ...]  # by cell; numbers from 1 where the file has no header
    fields: dict[str, Field]
    joints: tuple[str, ...]  # the names that each row lists for its numbered columns, if any


def find_layout(lines: list[str], setup: LogSetup, place: object) -> TableLayout:
    """Return the layout that a table's first lines show, or raise an `InputError`."""
    filled = [line for line in lines if line.strip() and not is_comment(line)]
    if not filled:
        raise InputError(
            place, "The file is empty.", "Record the log again, or leave it out.", code="no-rows"
        )
    # The later lines are the surest to be rows, and not titles.
    sample = filled[: 4 * _LINES][-_LINES:]
    if setup.delimiter is not None and len(setup.delimiter) != 1:
        raise InputError(
            "[log] delimiter", f"It is {setup.delimiter!r}.", "Give one character.", code="bad-setting"
        )
    dialect = max(map(Dialect, setup.delimiter or _DELIMITERS), key=lambda d: _score(d, sample))
    rows = [cells for cells in map(dialect.split, sample) if _is_row(cells)]
    if not rows:
        mend = "Give a log with a row per sample; docs/log-formats.md lists the formats."
        raise InputError(place, "It has no rows of numbers.", mend, code="no-rows")
    first = next(k for k, line in enumerate(lines) if not is_comment(line) and _starts(dialect, line, rows))
    width = Counter(map(len, rows)).most_common(1)[0][0]
    check_columns(place, width)
    header = _header(dialect, lines[:first], width, all(not cells[-1] for cells in rows), place, first)
    # The first row too, since a time of day counts from it.
    rows = [cells for cells in [dialect.split(lines[first]), *rows] if len(cells) >= len(header)]
    dialect = Dialect(dialect.delimiter, setup.decimal or decimal_mark(rows, place))
    return TableLayout(
        dialect, first, header, _fields(header, rows, place), _listed_joints(header, rows, place)
    )


def _is_value(cell: str) -> bool:
    cell = _with_leading_minus(cell)
    if len(listed := entries(cell) or []):
        return all(_NUMBER.fullmatch(entry) for entry in listed)
    return bool(is_stamp(cell) or (_NUMBER.fullmatch(cell) and (" " not in cell or _GROUPED.fullmatch(cell))))


def _is_row(cells: list[str]) -> bool:
    values = sum(map(_is_value, cells))
    return values > 0 and 2 * values >= sum(map(bool, cells))


def _uncommented(line: str) -> str:
    return line.lstrip().lstrip("#%/ ") if is_comment(line) else line


def is_commented_row(dialect: Dialect, comment: str, width: int) -> bool:
    """Whether a comment is a row that someone took out."""
    cells = dialect.split(_uncommented(comment))
    return len(cells) >= width and _is_row(cells)


def _starts(dialect: Dialect, line: str, rows: list[list[str]]) -> bool:
    """A title may hold a number too, but not as many cells as the rows have."""
    cells = dialect.split(line)
    return _is_row(cells) and 2 * sum(map(bool, cells)) > min(
        sum(map(bool, row)) for row in rows[len(rows) // 2 :]
    )


def _score(dialect: Dialect, sample: list[str]) -> tuple[bool, float]:
    """Ties go to the earlier delimiter, so a comma counts only where no other splits as cleanly."""
    rows = [[cell for cell in cells if cell] for cells in map(dialect.split, sample) if _is_row(cells)]
    cells = [cell for row in rows for cell in row]
    clean = sum(map(_is_value, cells)) / max(1, len(cells))
    return len(cells) > 1.5 * len(rows), round(clean * len(rows) / len(sample), 1)


def _header(
    dialect: Dialect, before: list[str], width: int, padded: bool, place: object, first: int
) -> tuple[str, ...]:
    units: list[str] = []
    for line in reversed(before):
        commented = is_comment(line)
        if dialect.delimiter == " ":
            line = re.sub(r" +(?=[\[(])", "", line)
        cells = dialect.split(_uncommented(line))
        if not any(cells) or (commented and is_commented_row(dialect, line, width)):
            continue
        if len(cells) == width and not units and _are_units(cells):
            units = [cell.strip("[]()-") for cell in cells]
        elif len(cells) in (width, width - padded) or (len(cells) > width and not any(cells[width:])):
            named = zip(map(unescape_formula, cells[:width]), units or [""] * width, strict=False)
            return tuple(
                f"{name} [{unit}]" if unit else name or str(k) for k, (name, unit) in enumerate(named, 1)
            )
        elif not commented and 2 * sum(map(bool, cells)) > width > 2:
            cause = f"The header has {len(cells)} cells, and the rows have {width}."
            mend = "Give every column a name. With decimal commas, separate the cells by semicolons."
            raise InputError(f"{place}, line {first + 1}", cause, mend, code="mismatch")
    return tuple(str(k) for k in range(1, width + 1))


def _are_units(cells: list[str]) -> bool:
    """Other columns may have units that are not known. Names would not repeat, as units do."""
    texts = [text for cell in cells if (text := cell.strip("[]()-"))]
    known = sum(
        bool(DRIVE_UNIT.fullmatch(text)) or any(unit_of(text, signal) for signal in FACTORS) for text in texts
    )
    return known == len(texts) or (2 * known > len(texts) > len(set(texts)))


def decimal_mark(rows: list[list[str]], place: object) -> str:
    """A mark before exactly three digits may group thousands, so other numbers decide first."""
    numbers = [cell for cells in rows for cell in cells if _NUMBER.fullmatch(cell)]
    marked = [(re.findall("[.,]", cell)[-1], cell) for cell in numbers if "." in cell or "," in cell]
    sure = Counter(
        mark for mark, cell in marked if not ((g := _GROUPED.fullmatch(cell)) and g["mark"] == mark)
    )
    counts = (sure or Counter(mark for mark, _ in marked)).most_common()
    if len(counts) > 1 and counts[1][1] > 0.05 * counts[0][1]:
        cause = "Some numbers have a decimal point and others a decimal comma."
        raise InputError(
            place, cause, 'Use one, and name it in your setup file:  [log]  decimal = ","', code="ambiguous"
        )
    return counts[0][0] if counts else ""


def _fields(header: tuple[str, ...], rows: list[list[str]], place: object) -> dict[str, Field]:
    fields: dict[str, Field] = {}
    for k, name in enumerate(header):
        cells = [cells[k] for cells in rows if cells[k]]
        if name in fields or f"{name}[0]" in fields:
            raise InputError(
                place, f"Two columns are named '{name}'.", "Remove or rename one.", code="ambiguous"
            )
        lengths = Counter(len(listed) for cell in cells if (listed := entries(cell)) is not None)
        if 2 * lengths.total() > len(cells):
            count = lengths.most_common(1)[0][0]
            check_columns(place, len(fields) + count)
            fields |= {f"{name}[{entry}]": Field(k, entry, count) for entry in range(count)}
        else:
            stamps = list(filter(is_stamp, cells))
            fields[name] = Field(k, first_stamp=stamps[0] if 2 * len(stamps) > len(cells) else "")
    return fields


def _listed_joints(header: tuple[str, ...], rows: list[list[str]], place: object) -> tuple[str, ...]:
    """As a table of JointState messages has them: a list in one cell, or a name in each of several."""
    places = [k for k, name in enumerate(header) if lists_joints(re.sub(r"[_.\[]?\d+\]?$", "", name))]
    lists = {
        tuple(
            name.strip("'\"") for k in places for name in entries(cells[k]) or re.split(" *[,;] *", cells[k])
        )
        for cells in rows
    }
    lists = {names for names in lists if len(names) > 1 and all(names) and not any(map(_is_value, names))}
    return listed_joints(sorted(lists), place)
