"""The units that a signal may be logged in, with their factors to SI."""

import math
import re

_ANGLES = {"rad": 1.0, "mrad": 1e-3, "deg": math.pi / 180, "rev": 2 * math.pi}
_LENGTHS = {"m": 1.0, "mm": 1e-3, "cm": 1e-2}
_SPEEDS = {f"{unit}/s": factor for unit, factor in (_ANGLES | _LENGTHS).items()} | {"rpm": math.pi / 30}

FACTORS = {
    "time": {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9},
    "position": _ANGLES | _LENGTHS,
    "command": _ANGLES | _LENGTHS,
    "velocity": _SPEEDS,
    "torque": {"nm": 1.0, "mnm": 1e-3, "ncm": 1e-2, "knm": 1e3, "n": 1.0},
    "current": {"a": 1.0, "ma": 1e-3},
}
_SPELLINGS = {
    r"°|degrees?": "deg",
    r"radians?": "rad",
    r"[µμ]": "u",
    r"milli(?=s)": "m",
    r"micro(?=s)": "u",
    r"nano(?=s)": "n",
    r"sec(ond)?s?": "s",
    r"amp(ere)?s?": "a",
    r"[ _]per[ _]|(?<=rad|deg)[ _]?p?(?=s$)|(?<=m)_(?=s$)": "/",
    r"[ ·⋅*._-]": "",
}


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
    base = unit.removesuffix("/s")
    return slides is None or not (base in _LENGTHS if not slides else base in _ANGLES or base == "rpm")
