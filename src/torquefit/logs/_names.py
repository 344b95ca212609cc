"""What a column's name says: its signal, joint and unit, and whether it was measured."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from torquefit.logs._units import unit_of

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
_FOREIGN = {"error", "err", "ext", "external", "tcp", "ee", "eef", "cartesian", "pose", "wrench", "ft", "imu"}
_FOREIGN |= {"limit", "max", "min", "gravity", "friction", "ff", "predicted", "estimated", "robot", "scaling"}
_FOREIGN |= {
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
_FOREIGN |= {"feedforward", "est", "pred", "hat"}
_TIMES = {"time", "times", "t", "timestamp", "timestamps", "stamp", "stamps", "datetime", "clock", "elapsed"}
_TOKEN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+|°")
_PER_CENT = re.compile(r"(?i)%|(?<![a-z])(per_?cent|pct|per_?mille)(?![a-z])")
_BRACKETED = re.compile(r"\s*[\[(]([^\[\]()]*)[\])]\s*$")


@dataclass(frozen=True)
class Meaning:
    signal: str
    joint: str | int  # a number where the name has only that
    unit: str | None
    odd_unit: str | None  # one that the header gives, and that is not known
    family: str  # the name with "{joint}" in the joint's place; the columns of one signal share it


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


def meaning_of(name: str, joints: Sequence[str]) -> Meaning | None:
    """None for a column that is no joint's signal. `joints` are names that it may hold."""
    joint, _, signal = name.rpartition("_")
    if signal in SIGNALS and joint in joints:
        return Meaning(signal, joint, None, None, f"{{joint}}_{signal}")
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
    if not places or not _FOREIGN.isdisjoint(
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
        return Meaning(signal, index, unit, odd, body)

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
    family = f"{body[:start]}{{joint}}{body[stop:]}"
    return Meaning(signal, found[0] if found else int(text) if text.isdecimal() else text, unit, odd, family)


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
