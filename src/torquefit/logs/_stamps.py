"""Dates and times of day, as seconds."""

import math
import re
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache

_STAMP = re.compile(
    r"(?:(?P<date>\d{1,4}[-./]\d\d?[-./]\d{1,4}|(?:\d\d?[-. ]+[A-Za-z]{3,9}|[A-Za-z]{3,9} \d\d?)[-., ]+\d{4})"
    r"(?:[T_ ]|, ) *)?"
    r"(?:(?P<days>\d{1,3}) days?,? )?"
    r"(?:(?P<hour>\d{1,3}):)?(?P<minute>\d\d?):(?P<second>\d\d)(?:(?:[.,]|:(?=\d{3}$))(?P<fraction>\d+))?"
    r" ?(?P<half>[AaPp][Mm])? ?(?P<zone>Z|[A-Z]{3,4}|[-+]\d\d(?::?\d\d)?)?"
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAY = 86_400
_MOST_LATE = 0.05  # of a clock's turn; a stamp that is earlier than the first by more is of the next turn


def is_stamp(cell: str) -> bool:
    """Whether a cell holds a time of day, with or without a date."""
    return ":" in cell and bool(_STAMP.fullmatch(cell))


def seconds(cell: str, first: str) -> float:
    """Return a stamp's seconds, or NaN. One with no zone is taken as UTC, which has no jumps.

    They count from 1970 where the date is sure, and otherwise from the midnight before `first`, the
    column's first stamp.
    """
    with suppress(ValueError, OverflowError):
        if cell[4:5] == "-":
            moment = datetime.fromisoformat(cell)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    stamp, start = _STAMP.fullmatch(cell), _STAMP.fullmatch(first)
    if not stamp or not start or bool(stamp["date"]) != bool(start["date"]):
        return math.nan
    if stamp["date"]:
        return _DAY * _days(stamp["date"], start["date"]) + _since_midnight(stamp)
    time, turn = _since_midnight(stamp), _DAY if stamp["hour"] else 3600
    return time + turn * (time < _since_midnight(start) - _MOST_LATE * turn)


def _since_midnight(stamp: re.Match[str]) -> float:
    hour, minute, second = (int(stamp[key] or 0) for key in ("hour", "minute", "second"))
    if stamp["date"] and not stamp["hour"]:
        hour, minute, second = minute, second, 0
    if stamp["half"]:
        hour = hour % 12 + 12 * (stamp["half"].lower() == "pm")
    zone = re.sub(r"\D", "", stamp["zone"] or "").ljust(4, "0")
    offset = (3600 * int(zone[:2]) + 60 * int(zone[2:])) * (-1 if "-" in (stamp["zone"] or "") else 1)
    whole = _DAY * int(stamp["days"] or 0) + 3600 * hour + 60 * minute + second - offset
    return whole + float(f"0.{stamp['fraction'] or 0}") if minute < 60 and second <= 60 else math.nan


@lru_cache(maxsize=64)
def _days(text: str, first: str) -> float:
    """Where day and month could be either way round, the way that puts two dates nearest is right."""
    own, start = _readings(text), _readings(first)
    if len(start) == 1:
        return next((own[order] for order in start if order in own), math.nan)
    return min((own[order] - start[order] for order in start if order in own), key=abs, default=math.nan)


def _readings(text: str) -> dict[str, int]:
    """Days since 1970, by each order of day, month and year that gives a date."""
    if name := re.search("[a-z]{3}", text.lower()):  # Another language's month gives no date.
        day, year = re.findall(r"\d+", text)
        text = f"{year}-{_MONTHS.index(name[0]) + 1 if name[0] in _MONTHS else 0}-{day}"
    numbers, found = re.findall(r"\d+", text), {}
    for order in ["ymd"] if len(numbers[0]) > 2 else ["dmy"] if "." in text else ["dmy", "mdy"]:
        y, m, d = (int(numbers[order.index(key)]) for key in "ymd")
        with suppress(ValueError):
            found[order] = (date(y + 2000 * (y < 100), m, d) - date(1970, 1, 1)).days
    return found
