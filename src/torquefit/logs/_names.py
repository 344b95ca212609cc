"""What a column's name says: its signal, joint and unit, and whether it was measured."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from torquefit.base.errors import InputError
from torquefit.logs._units import DRIVE_UNIT, unit_of


def _set(text: str) -> set[str]:
    return set(text.split())


SIGNALS = ("position", "velocity", "torque", "current", "command")
_WORDS = {
    "position": "position positions pos q qpos ang angle angles theta",
    "velocity": "velocity velocities vel qd dq qdot qvel speed speeds omega",
    "torque": "torque torques torq trq tau effort efforts eff",
    "current": "current currents curr cur",
}
_SIGNAL_OF = {word: signal for signal, words in _WORDS.items() for word in words.split()}
_COMMANDED = _set(
    "command commands commanded cmd target targets desired des ref reference goal setpoint action actions "
    "planned demand demanded requested sent"
)
_MEASURED = _set("actual act measured meas present feedback fb observation observations")
_NOT_JOINT_SIGNALS = _set(
    "error err ext external tcp ee eef cartesian pose wrench ft imu limit max min gravity friction ff "
    "predicted estimated scaling acc accel acceleration accelerations qdd ddq jerk gain gains temperature "
    "feedforward est pred hat"
)
_OF_THE_SUPPLY = _set("bus supply battery")
# Another account of a signal than its plain one.
_COMPUTED = _set("computed model")
_SECONDARY = _COMPUTED | _set("raw filtered filt smoothed prev previous")
_QUALIFIERS = _COMMANDED | _MEASURED | _SECONDARY
_TIMES = _set("time times t timestamp timestamps stamp stamps datetime clock elapsed")
_ABOUT_A_SIGNAL = (_TIMES - {"t"}) | _set("valid flag flags status age")
_KINDS_OF_CLOCK = _set("utc gmt local unix epoch posix relative rel absolute abs monotonic ros sim wall")
_NO_SUFFIX = ("in", "ft", "turn", "rotation")  # At the end of a name, these are likelier words than units.
_LONGEST_NAME, _MOST_WORDS = 500, 40
_TOKEN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+|°")
_BRACKETED = re.compile(r" {0,9}[\[(]([^\[\]()]{0,100})[\])]\s*$")
_FACTOR = re.compile(r"(?:\d*\.\d+|1e-?\d+|(?<![^\W_])10{2,6}|(?<![^\W_])0p\d+)[ _]?([A-Za-z]{1,4})$")
_NUMBERED = re.compile(r"(?i)(?:j|joint|jnt|a|ax|axis|m|motor|servo|actuator)[ _.-]?(\d{1,3})")
UNIT_KEY = re.compile("(?i)units?")  # in metadata
JOINT_LIST = re.compile(r"(?i)(.*[./])?((joint|motor)_?names?|joints|names?)")


@dataclass(frozen=True)
class ParsedName:
    """What one column's name says."""

    signal: str
    joint: str | int  # a number where the name has only that
    unit: str | None
    unknown_unit: str | None  # one that the header gives, and that is not known
    pattern: str  # the name with "{joint}" in the joint's place; the columns of one signal share it

    @property
    def computed(self) -> bool:
        """Whether its name says that it comes from a model."""
        return not _COMPUTED.isdisjoint(words(self.pattern))

    @property
    def directness(self) -> int:
        """Of several accounts of one signal, the highest is the one to read."""
        own = set(words(self.pattern.replace("{joint}", " ")))
        if self.signal == "command":
            return ("sent" in own) - ("state" in own) - 2 * bool(own & _SECONDARY)
        # Beside q, a Franka's theta is the motor's angle.
        return bool(own & _MEASURED) - bool(own & {"motor", "theta"}) - 2 * bool(own & _SECONDARY)


def words(text: str) -> list[str]:
    return [word.lower() for word in _TOKEN.findall(text)]


def plain(name: str) -> str:
    """Joint names are compared without their case and punctuation."""
    return re.sub(r"[\W_]", "", name).lower() or name


def is_commanded(name: str) -> bool:
    return not _COMMANDED.isdisjoint(words(name))


def lists_joints(name: str) -> bool:
    """Whether a list of text under this name would be the names of the joints."""
    return bool(JOINT_LIST.fullmatch(name))


def listed_joints(lists: Collection[tuple[str, ...]], place: object) -> tuple[str, ...]:
    """The joints of a table's numbered columns, from the different lists of names that its rows have."""
    if len(lists) > 1 and len({frozenset(names) for names in lists}) < len(lists):
        cause = "Its rows list the joints in different orders, so a column is not one joint's."
        raise InputError(place, cause, "Give the bag itself, or save a column for each joint.", "ambiguous")
    return max(lists, key=len, default=())


def joint_number(joint: str | int) -> int | None:
    """Of a label that is only a number, such as J3 or axis_3."""
    if isinstance(joint, int):
        return joint
    return int(match[1]) if (match := _NUMBERED.fullmatch(joint)) else None


def time_unit(name: str) -> tuple[bool, str | None]:
    """Whether this names a clock, and in what unit if it says."""
    bracket = _BRACKETED.search(name)
    own = words((name[: bracket.start()] if bracket else name).replace("µ", "u").replace("μ", "u"))
    stated = bracket[1] if bracket and not bracket[1].isdecimal() else ""
    # As in "(seconds since start)". With a number, such as "[0.1 ms]", a word alone is not the unit.
    spellings = [stated] if re.match(r"\W*\d", stated) else [stated, *words(stated), *own[-1:]]
    unit = next(filter(None, (unit_of(text, "time") for text in spellings)), None)
    return not _TIMES.isdisjoint(own) or (len(own) == 1 and len(own[0]) > 3 and unit is not None), unit


def unknown_time_unit(name: str) -> str | None:
    """A unit that a clock's name states, and that is not known. Round brackets often hold a remark."""
    if time_unit(name)[1]:
        return None
    stated = _without_brackets(name)[2] or ""
    remark = name.rstrip().endswith(")") and not re.search(r"(?i)\d|cycle|frame|sample|day|year", stated)
    if stated.strip(" -") and not remark and _KINDS_OF_CLOCK.isdisjoint(words(stated)):
        return stated
    return match[0] if (match := DRIVE_UNIT.search(name.lstrip("%"))) else None


def parse_name(name: str, joints: Sequence[str]) -> ParsedName | None:
    """None for a column that is no joint's signal. `joints` are names that it may hold."""
    joint, _, signal = name.rpartition("_")
    if signal in SIGNALS and joint in joints:
        return ParsedName(signal, joint, None, None, f"{{joint}}_{signal}")
    if len(name) > _LONGEST_NAME:
        return None
    body, index, stated = _without_brackets(name)
    tokens = list(_TOKEN.finditer(body))
    own = [token[0].lower() for token in tokens]
    found = _known_joint(own, joints) if index is None else None
    inside = range(*found[1:]) if found else range(0)
    rest = [k for k in range(len(own)) if k not in inside]
    places = [k for k in rest if own[k] in _SIGNAL_OF] or [k for k in rest if own[k] in _COMMANDED]
    if not places:
        return None
    # In "current_position" the later word is the signal; in "angular_velocity" too.
    at = places[-1]
    signal, after = _SIGNAL_OF.get(own[at], "position"), [k for k in rest if k > at]
    placed = found is not None or index is not None  # so no other word is a joint's name
    if signal == "current" and placed and own[at - 1 : at] == ["robot"]:  # the whole arm's
        return None
    # Franka's desired values have "_d" at their end, or before the joint's number.
    desired = re.fullmatch("(.* )?d" if placed else r"(j )?d \d+", " ".join(own[k] for k in after))
    if desired or any(own[k] in _COMMANDED for k in rest):
        if signal != "position":
            return None
        signal = "command"

    if signal == "current" and not _OF_THE_SUPPLY.isdisjoint(own[k] for k in rest):
        return None

    # Where the joint is not known, a word before the signal's may be its name.
    before = [k for k in rest if k < at and (placed or re.search(rf"[(\[]{own[k]}[)\]]", body.lower()))]
    unit, spelled = _unit_among(tokens, before, after, signal, placed)
    if signal == "torque" and not unit and (placed or stated):
        amperes = _unit_among(tokens, before, after, "current", placed)
        if unit_of(stated, "current") if stated else amperes[0]:
            signal, (unit, spelled) = "current", amperes
    rest = [k for k in rest if k not in spelled]
    if any(own[k] in _NOT_JOINT_SIGNALS or (k > at and own[k] in _ABOUT_A_SIGNAL) for k in rest):
        return None
    counted = [k for k in rest if DRIVE_UNIT.fullmatch(own[k])]
    if stated:
        odd = None if (unit := unit_of(stated, signal)) else stated
    else:
        odd = own[counted[0]] if counted else "per cent" if re.search(r"(?i)%|per[ _]cent", body) else None
    if not stated and (factor := _FACTOR.search(body)) and unit_of(factor[1], signal):
        unit, odd = None, factor[0]
    if index is not None:
        return ParsedName(signal, index, unit, odd, body)

    if not found:
        spare = {*places, *counted, *(k for k in after[:-1] if signal == "command" and own[k] == "d")}
        left = [k for k in rest if k not in spare and own[k] not in _QUALIFIERS]
        left = [k for k in left if k > at] or left or [k for k in rest if k < at and own[k] in _SECONDARY]
        if not left:
            return None
        inside = range(left[0], left[-1] + 1)
    start, stop = tokens[inside[0]].start(), tokens[inside[-1]].end()
    leads = start == 0 or (inside[0] == 0 and name.startswith(tuple("=+-@'")))
    qualified = own[-2:-1] and own[-2] in _QUALIFIERS
    if not found and name == f"{joint}_{signal}" and leads and not qualified:
        start, stop = 0, len(joint)  # A joint's name may begin or end with punctuation.
    text = body[start:stop]
    pattern = f"{body[:start]}{{joint}}{body[stop:]}"
    return ParsedName(
        signal, found[0] if found else int(text) if text.isdecimal() else text, unit, odd, pattern
    )


def stated_unit(name: str, signal: str) -> str | None:
    """The unit, known or not, in the name of a column that the setup gives to `signal`."""
    guess = parse_name(name, ()) or parse_name(f"{signal} 1 {name}", ())
    return guess.unit or guess.unknown_unit if guess else _without_brackets(name)[2]


def _without_brackets(name: str) -> tuple[str, int | None, str | None]:
    """The name before its last brackets, and the index and the unit that those hold."""
    index, stated, remarks = None, None, ""
    while bracket := _BRACKETED.search(name):
        name = name[: bracket.start()]
        if bracket[1].isdecimal():
            index = int(bracket[1])
        elif bracket[1].lower() in _QUALIFIERS | {"motor"} and bracket[1].lower() != "raw":
            remarks = bracket[0] + remarks
        else:
            stated = bracket[1]
    return name + remarks, index, stated


def _known_joint(own: list[str], joints: Sequence[str]) -> tuple[str, int, int] | None:
    """The longest of `joints` that a run of the words spells, and that run."""
    if len(own) > _MOST_WORDS:
        return None
    known = {plain(joint): joint for joint in joints}
    runs = [(a, b) for a in range(len(own)) for b in range(a + 1, len(own) + 1) if "".join(own[a:b]) in known]
    if not runs:
        return None
    a, b = max(runs, key=lambda run: len("".join(own[slice(*run)])))
    return known["".join(own[a:b])], a, b


def _unit_among(
    tokens: list[re.Match[str]], before: list[int], after: list[int], signal: str, placed: bool
) -> tuple[str | None, list[int]]:
    """A unit among the words `after` or `before` the signal's, and its words' places."""
    own = [token[0].lower() for token in tokens]
    after = [k for k in after if own[k] not in _QUALIFIERS]
    for length in (4, 3, 2, 1):
        ends = [(after[-length:], after), (after[:length], after), (before[-length:], before)]
        for run, among in (end for end in ends if len(end[0]) == length):
            text, following = " ".join(own[k] for k in run), run[-1] + 1
            if among is before:
                sure = len(text) > 1
            elif run[-1] == after[-1]:  # One letter may be a joint's name, as in "current_A".
                sure = len(text) > 1 or text == "°" or placed or after[0] > 1
            else:  # It may begin the joint's name, as in "q_m1" and "pos_Rev1".
                apart = len(text) > 1 and tokens[following].start() > tokens[run[-1]].end()
                sure = apart or own[after[length]].isalpha()
            if sure and text not in _NO_SUFFIX and (unit := unit_of(text, signal)):
                return unit, run
    return None, []
