"""Units, and what a column's name says: its signal, joint and unit, and whether it was measured."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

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


SIGNALS = ("position", "velocity", "torque", "current", "command")
_WORDS = {
    "position": "position positions pos q qpos ang angle angles theta",
    "velocity": "velocity velocities vel qd dq qdot qvel speed speeds omega",
    "torque": "torque torques torq trq tau effort efforts eff",
    "current": "current currents curr cur",
}
_SIGNAL_OF = {word: signal for signal, words in _WORDS.items() for word in words.split()}
_COMMANDED = {
    "command",
    "commands",
    "commanded",
    "cmd",
    "target",
    "targets",
    "desired",
    "des",
    "ref",
    "reference",
}
_COMMANDED |= {"goal", "setpoint", "action", "actions", "planned", "demand", "demanded", "requested"}
_MEASURED = {"actual", "act", "measured", "meas", "present", "feedback", "fb", "observation", "observations"}
_NOT_JOINT_SIGNALS = {
    "error",
    "err",
    "ext",
    "external",
    "tcp",
    "ee",
    "eef",
    "cartesian",
    "pose",
    "wrench",
    "ft",
    "imu",
}
_NOT_JOINT_SIGNALS |= {
    "limit",
    "max",
    "min",
    "gravity",
    "friction",
    "ff",
    "predicted",
    "estimated",
    "robot",
    "scaling",
}
_NOT_JOINT_SIGNALS |= {
    "acc",
    "accel",
    "acceleration",
    "accelerations",
    "qdd",
    "ddq",
    "jerk",
    "gain",
    "gains",
    "temperature",
}
_NOT_JOINT_SIGNALS |= {"feedforward", "est", "pred", "hat"}
_TIMES = {"time", "times", "t", "timestamp", "timestamps", "stamp", "stamps", "datetime", "clock", "elapsed"}
_TOKEN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+|°")
_PER_CENT = re.compile(r"(?i)%|(?<![a-z])(per_?cent|pct|per_?mille)(?![a-z])")
_BRACKETED = re.compile(r"\s*[\[(]([^\[\]()]*)[\])]\s*$")


@dataclass(frozen=True)
class ParsedName:
    """What one column's name says."""

    signal: str
    joint: str | int  # a number where the name has only that
    unit: str | None
    unknown_unit: str | None  # one that the header gives, and that is not known
    pattern: str  # the name with "{joint}" in the joint's place; the columns of one signal share it


def words(text: str) -> list[str]:
    return [word.lower() for word in _TOKEN.findall(text)]


def plain(name: str) -> str:
    """Joint names are compared without their case and punctuation."""
    return re.sub(r"[\W_]", "", name).lower() or name


def is_commanded(name: str) -> bool:
    return not _COMMANDED.isdisjoint(words(name))


def time_unit(name: str) -> tuple[bool, str | None]:
    """Whether this names a clock, and in what unit if it says."""
    bracket = _BRACKETED.search(name)
    own = words((name[: bracket.start()] if bracket else name).replace("µ", "u").replace("μ", "u"))
    unit = unit_of(bracket[1] if bracket else "".join(own[-1:]), "time")
    return not _TIMES.isdisjoint(own) or (len(own) == 1 and len(own[0]) > 3 and unit is not None), unit


def parse_name(name: str, joints: Sequence[str]) -> ParsedName | None:
    """None for a column that is no joint's signal. `joints` are names that it may hold."""
    joint, _, signal = name.rpartition("_")
    if signal in SIGNALS and joint in joints:
        return ParsedName(signal, joint, None, None, f"{{joint}}_{signal}")
    body, index, stated = name, None, None
    while bracket := _BRACKETED.search(body):
        body = body[: bracket.start()]
        index, stated = (int(bracket[1]), stated) if bracket[1].isdecimal() else (index, bracket[1])
    tokens = list(_TOKEN.finditer(body))
    own = [token[0].lower() for token in tokens]
    found = _known_joint(own, joints) if index is None else None
    inside = range(*found[1:]) if found else range(0)
    rest = [k for k in range(len(own)) if k not in inside]

    places = [k for k in rest if own[k] in _SIGNAL_OF] or [k for k in rest if own[k] in _COMMANDED]
    if not places or not _NOT_JOINT_SIGNALS.isdisjoint(
        own[k] for k in rest if found or index is not None or own[k] != "robot"
    ):
        return None
    # In "current_position" the later word is the signal; in "angular_velocity" too.
    at = places[-1]
    signal = _SIGNAL_OF.get(own[at], "position")
    placed = found is not None or index is not None  # so no other word is a joint's name
    # Franka's desired values end in "_d".
    if any(own[k] in _COMMANDED for k in rest) or (placed and own[rest[-1]] == "d"):
        if signal != "position":
            return None
        signal = "command"
    # A unit ends the name, or else stands between the signal and the joint.
    end = inside.start if found and inside.stop == len(own) else len(own)

    def unit_for(signal: str) -> tuple[str | None, int]:
        unit, length = _trailing_unit(own[:end], [k for k in rest if k > at], signal)
        return unit_of(stated, signal) if stated else unit, length

    unit, length = unit_for(signal)
    if signal == "torque" and not unit and (placed or stated) and (amperes := unit_for("current"))[0]:
        signal, (unit, length) = "current", amperes
    odd = stated if stated and not unit else None
    if signal == "torque" and not stated and _PER_CENT.search(body):
        odd = "per cent"
    if index is not None:
        return ParsedName(signal, index, unit, odd, body)

    if not found:
        spare = {*places, *range(len(own) - length, len(own))}
        left = [k for k in rest if k not in spare and own[k] not in _COMMANDED | _MEASURED]
        after = [k for k in left if k > at]
        left = after or left
        if not left:
            return None
        inside = range(left[0], left[-1] + 1)
    start, stop = tokens[inside[0]].start(), tokens[inside[-1]].end()
    leads = start == 0 or (inside[0] == 0 and name.startswith(tuple("=+-@'")))
    if not found and name == f"{joint}_{signal}" and leads and own[-2] not in _MEASURED | _COMMANDED:
        start, stop = 0, len(joint)  # A joint's name may begin or end with punctuation.
    text = body[start:stop]
    pattern = f"{body[:start]}{{joint}}{body[stop:]}"
    return ParsedName(
        signal, found[0] if found else int(text) if text.isdecimal() else text, unit, odd, pattern
    )


def _known_joint(own: list[str], joints: Sequence[str]) -> tuple[str, int, int] | None:
    """The longest of `joints` that a run of the words spells, and that run."""
    known = {plain(joint): joint for joint in joints}
    runs = [(a, b) for a in range(len(own)) for b in range(a + 1, len(own) + 1) if "".join(own[a:b]) in known]
    if not runs or len(own) > 40:
        return None
    a, b = max(runs, key=lambda run: len("".join(own[slice(*run)])))
    return known["".join(own[a:b])], a, b


def _trailing_unit(own: list[str], after: list[int], signal: str) -> tuple[str | None, int]:
    """A unit that the last words spell, and how many they are. One letter may be a joint's name."""
    for length in (3, 2, 1):
        if len(after) >= length and after[-length:] == list(range(len(own) - length, len(own))):
            text = " ".join(own[-length:])
            if (len(text) > 1 or text == "°" or after[0] > 1) and (unit := unit_of(text, signal)):
                return unit, length
    return None, 0
