"""The one table of units, and the ways in which people spell them."""

import math
import re
from functools import lru_cache

_INCH, _POUND, _KILOPOND = 0.0254, 4.4482216152605, 9.80665  # m, N and N
_DEGREE = math.pi / 180
_ANGLES = {
    "rad": 1.0,
    "mrad": 1e-3,
    "urad": 1e-6,
    "deg": _DEGREE,
    "mdeg": _DEGREE / 1e3,
    "cdeg": _DEGREE / 100,
    "rev": math.tau,
}
_ANGLES |= {"arcmin": _DEGREE / 60, "arcsec": _DEGREE / 3600}
_LENGTHS = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "in": _INCH, "ft": 12 * _INCH}
_SPEEDS = {
    f"{unit}/{per}": factor / seconds
    for unit, factor in (_ANGLES | _LENGTHS).items()
    for per, seconds in (("s", 1), ("min", 60))
}
# Moments whose factor is not that of their force, so that they cannot stand for a sliding joint's.
_MOMENTS = {
    force + arm: newtons * _LENGTHS[arm]
    for force, newtons, arms in (
        ("lb", _POUND, ("ft", "in")),
        ("oz", _POUND / 16, ("in",)),
        ("kg", _KILOPOND, ("cm",)),
        ("g", _KILOPOND / 1e3, ("cm",)),
    )
    for arm in arms
}
_FORCES = {"kn": 1e3, "lb": _POUND, "kg": _KILOPOND}
_METRIC = {
    "nm": 1.0,
    "mnm": 1e-3,
    "nmm": 1e-3,
    "ncm": 1e-2,
    "cnm": 1e-2,
    "unm": 1e-6,
    "dnm": 0.1,
    "danm": 10.0,
    "knm": 1e3,
    "kgm": _KILOPOND,
    "n": 1.0,
}

FACTORS = {
    "time": {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0},
    "position": _ANGLES | _LENGTHS,
    "command": _ANGLES | _LENGTHS,
    "velocity": _SPEEDS | {"rpm": math.tau / 60, "krpm": 1e3 * math.tau / 60},
    "torque": _METRIC | _MOMENTS | _FORCES,
    "current": {"a": 1.0, "ma": 1e-3, "ua": 1e-6},
}
# Units whose size only the drive's manual, or the file's author, knows.
DRIVE_UNIT = re.compile(
    r"(?i)[%‰]|(?<![a-z])(per_?cent|pct|per_?mille|ticks?|counts?|cnts?|cts|pulses?|increments|lsb|adc|volts?"
    r"|steps|normali[sz]ed|rated|grad|gon|hz|days)(?![a-z])"
)
# In order: words first, then the marks between them.
_SPELLINGS = {
    r"°|degrees?|degs": "deg",
    r"radians?": "rad",
    r"revolutions?|revs|turns?|rotations?": "rev",
    r"[µμ]|micro": "u",
    r"milli": "m",
    r"centi": "c",
    r"nano": "n",
    r"kilo": "k",
    r"met(er|re)s?": "m",
    r"newtons?": "n",
    r"inch(es)?": "in",
    r"f(oo|ee)t": "ft",
    r"pounds?|lbs|lbf(?!t)": "lb",
    r"ounces?|ozf": "oz",
    r"gf": "g",
    r"(?<!arc)sec(ond)?s?": "s",
    r"min(ute)?s?": "min",
    r"h(ou)?rs?": "h",
    r"amp(ere)?s?": "a",
    r"[ ·⋅*.]?(s|min)(\^?-1|⁻¹)$": r"/\1",
    r"^rps$": "rev/s",
    r"^dps$": "deg/s",
    r"^(1|r|u)?/min$": "rpm",
    r"^1?/s$": "rad/s",
    r"[ _]per[ _]|(?<=rad|deg|rev)[ _]?p?(?=(s|min)$)|(?<=m)[ _](?=(s|min)$)": "/",
    r"[ ·⋅*._-]": "",
    r"^(ft|in)(lb|oz)$": r"\2\1",
}


@lru_cache(maxsize=4096)
def unit_of(text: str, signal: str) -> str | None:
    """The plain spelling of a unit, or None if this signal has no such unit."""
    text = text.strip().lower()
    for pattern, plain in _SPELLINGS.items():
        text = re.sub(pattern, plain, text)
    if signal == "velocity" and text in _ANGLES | _LENGTHS:
        text += "/s"
    return text if text in FACTORS[signal] else None


def applies(unit: str, slides: bool | None) -> bool:
    """An angle's unit says nothing of a joint that slides, nor a length's of one that turns."""
    base = unit.partition("/")[0]
    return slides is None or not (base in _LENGTHS if not slides else base in _ANGLES or base.endswith("rpm"))


def contradicts(unit: str, slides: bool | None) -> bool:
    """Whether it is a force's unit on a joint that turns, or a moment's on one that slides."""
    return slides is not None and unit in (_MOMENTS if slides else _FORCES)
