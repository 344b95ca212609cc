"""Decides which of a source's columns is which joint's signal. It chooses only where the names are clear."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from torquefit.base.errors import InputError, suggest
from torquefit.base.findings import setup_lines
from torquefit.base.setup import LogSetup, SignalSetup
from torquefit.logs._clock import column_named, time_columns
from torquefit.logs._names import SIGNALS, ParsedName, joint_number, parse_name, plain, stated_unit
from torquefit.logs._questions import Question, UndecidedError
from torquefit.logs._source import Source
from torquefit.logs._units import DRIVE_UNIT, FACTORS, unit_of

ColumnGroup = dict[str, ParsedName]  # by column
# In these formats, the reader has made each column's name from a joint's.
_NAMED_BY_JOINT = ("arrays", "torquefit dataset", "ROS", "rostopic", "LeRobot")


@dataclass(frozen=True)
class Channel:
    """The column that holds one joint's signal, and its unit where that is stated."""

    column: str
    unit: str | None


@dataclass
class ColumnMapping:
    """Which column is which joint's signal, with a sentence for each guess."""

    signals: dict[str, dict[str, Channel]] = field(default_factory=dict)  # signal → joint, in the log's order
    listed: dict[str, list[str]] = field(default_factory=dict)  # the same joints, with the ignored ones
    steps: list[str] = field(default_factory=list)


def map_columns(
    source: Source, setup: LogSetup, free: Sequence[str], movable: Sequence[str]
) -> ColumnMapping:
    """`free` and `movable` are the robot's joints, or empty where there is no robot."""
    known = [*setup.rename, *(setup.joints or ()), *setup.ignore, *movable]
    known += _joints_named_like_other_things(source, known)
    columns = [*source.columns, *(name for name in source.streams.get("command", {}) if name != "time")]
    parsed_names = {name: parsed for name in columns if (parsed := parse_name(name, known))}
    mapping, undecided = ColumnMapping(), {}
    chosen: dict[str, ColumnGroup] = {}
    for signal in SIGNALS:
        if getattr(setup, signal).ignore:
            continue
        every = _options(source, setup, signal, parsed_names, known)
        options = _narrowed(every, signal, known, len(chosen.get("position", ())))
        if len(options) == 1:
            chosen[signal] = options[0]
            if passed := [group for group in every if len(group) == len(options[0]) and group != options[0]]:
                mapping.steps.append(f"Its other {signal}s are not read: {_either(passed)}.")
        elif options and signal == "command":
            mapping.steps.append(f"Commands are not read, since they could be {_either(options)}.")
        elif options or signal == "position":
            undecided[signal] = options
    # A column that the setup gives to one signal is no guess for another.
    given = {
        name for signal in chosen if getattr(setup, signal).columns is not None for name in chosen[signal]
    }
    chosen = {
        s: own for s, own in chosen.items() if getattr(setup, s).columns is not None or given.isdisjoint(own)
    }
    torques = list(chosen.get("torque", {}).values())
    if "current" in chosen and setup.torque.columns is None and torques and torques[0].computed:
        mapping.steps.append(f"{_shown(chosen.pop('torque'))} is not read, since it was not measured.")
    if undecided:
        raise _ambiguity(source, chosen, undecided)
    if "position" not in chosen:
        cause = "Its positions are ignored, or their columns are given to another signal."
        raise InputError(
            source.name,
            cause,
            "Correct that in your setup file, or set [log.position] columns.",
            code="bad-setting",
        )
    if setup.position.columns is None:
        _refuse_odd_spellings(
            source, chosen["position"], parsed_names, [j for j in free if j not in setup.ignore]
        )

    if _only_numbered(chosen["position"], setup, free, known):
        chosen = {signal: _by_number(group, known) for signal, group in chosen.items()}
    order = _joint_order(source, setup, chosen["position"], free, movable, mapping)
    for signal, group in chosen.items():
        listed = _channels(source, setup, signal, group, order, known)
        mapping.listed[signal] = list(listed)
        mapping.signals[signal] = {joint: c for joint, c in listed.items() if joint not in setup.ignore}
        if not all(
            name == f"{joint}_{signal}" for joint, c in mapping.signals[signal].items() for name in [c.column]
        ):
            units = sorted({channel.unit for channel in mapping.signals[signal].values() if channel.unit})
            mapping.steps.append(
                f"{signal.capitalize()} is {_shown(group)}{''.join(f', in {u}' for u in units)}."
            )
    return mapping


def _joints_named_like_other_things(source: Source, known: Sequence[str]) -> list[str]:
    """In a table, `ee_joint_position` would be an end effector's, and `ref_joint_position` a command."""
    if not source.format.startswith(_NAMED_BY_JOINT):
        return []
    parsed_names = {name: parse_name(name, known) for name in source.columns if name.endswith("_position")}
    if source.format == "arrays" and not known:
        return [name.removesuffix("_position") for name in parsed_names]  # exactly as a program spelled them
    return [
        name.removesuffix("_position") for name, m in parsed_names.items() if not m or m.signal != "position"
    ]


def _options(
    source: Source, setup: LogSetup, signal: str, parsed_names: ColumnGroup, known: Sequence[str]
) -> list[ColumnGroup]:
    own: SignalSetup = getattr(setup, signal)
    prefix = f"{own.file}:" if own.file and own.file != setup.position.file else ""
    other_files = tuple(f"{file}:" for s in (*SIGNALS, "time") if (file := getattr(setup, s).file))
    pool = [
        name
        for name in source.columns
        if (name.startswith(prefix) if prefix else not name.startswith(other_files))
    ]
    if own.columns is not None:
        return [_from_setup(source, signal, own.columns, pool, prefix, known)]
    groups: dict[str, ColumnGroup] = defaultdict(dict)
    for name in [*pool, *(name for name in parsed_names if name not in source.columns and not own.file)]:
        parsed = parse_name(name.removeprefix(prefix), known) if prefix else parsed_names.get(name)
        # A file of commands may call them positions.
        if parsed and (
            parsed.signal == signal or (prefix and (signal, parsed.signal) == ("command", "position"))
        ):
            groups[
                plain(re.sub(r"(?i)(rad|deg|mm|m|nm|n)([_/]s)?$", "", parsed.pattern))
                + "{" * isinstance(parsed.joint, int)
            ][name] = parsed
    if own.file and not groups:
        bare = Source(source.name, "", (), "", tuple(name.removeprefix(prefix) for name in pool), ())
        return [
            _numbered(
                [name for name in pool if name.removeprefix(prefix) not in time_columns(bare)], signal, known
            )
        ]
    return list(groups.values())


def _narrowed(options: list[ColumnGroup], signal: str, known: Sequence[str], width: int) -> list[ColumnGroup]:
    """First the robot's joints, then torquefit's own layout, the positions' `width`, and directness."""

    def rank(group: ColumnGroup) -> tuple[bool, bool, bool, int]:
        return (
            any(parsed.joint in known for parsed in group.values()),
            any(parsed.pattern in (f"{{joint}}_{signal}", signal) for parsed in group.values()),
            len(group) == width if width else len(group) > 1,
            max((parsed.directness for parsed in group.values()), default=0),
        )

    best = max(map(rank, options), default=None)
    return [group for group in options if rank(group) == best]


def _only_numbered(
    positions: ColumnGroup, setup: LogSetup, free: Sequence[str], known: Sequence[str]
) -> bool:
    """Labels such as J1 to J6 are numbers too, for a robot of six joints that have other names."""
    labels = [parsed.joint for parsed in positions.values()]
    if all(isinstance(label, int) for label in labels):
        return True
    numbers = sorted(k for label in labels if label not in known and (k := joint_number(label)) is not None)
    count = len(setup.joints or free)
    # Where the robot's names have numbers of their own, those may mean another order.
    own = [int(match[1]) for name in setup.joints or free if (match := re.search(r"(\d{1,3})\D*$", name))]
    if (len(set(own)) == count and own != sorted(own)) or any(x.endswith(str(labels[0])) for x in free):
        return False
    return len(labels) == count and numbers in (list(range(count)), list(range(1, count + 1)))


def _by_number(group: ColumnGroup, known: Sequence[str]) -> ColumnGroup:
    numbers = [None if parsed.joint in known else joint_number(parsed.joint) for parsed in group.values()]
    if len(set(numbers) - {None}) < len(group):
        return group
    return {
        name: replace(parsed, joint=k or 0) for (name, parsed), k in zip(group.items(), numbers, strict=True)
    }


def _refuse_odd_spellings(
    source: Source, positions: ColumnGroup, parsed_names: ColumnGroup, free: Sequence[str]
) -> None:
    """A joint whose column is spelled unlike the others' would pass for one that was not logged."""
    found = {parsed.joint for parsed in positions.values()}
    for name, parsed in parsed_names.items() if found.intersection(free) else ():
        if parsed.signal == "position" and parsed.joint in free and parsed.joint not in found:
            cause = f"'{name}' may be the position of '{parsed.joint}', but is unlike {_shown(positions)}."
            mend = "Rename it, list every one in [log.position] columns, or put that joint in [log] ignore."
            raise InputError(source.name, cause, mend, code="ambiguous")


def _from_setup(
    source: Source,
    signal: str,
    setting_value: str | list[str | int],
    pool: list[str],
    prefix: str,
    known: Sequence[str],
) -> ColumnGroup:
    setting = f"[log.{signal}] columns"
    bare = Source(source.name, "", (), "", tuple(name.removeprefix(prefix) for name in pool), ())
    if isinstance(setting_value, str) and "{joint}" in setting_value:
        pattern = re.compile(
            "(.+)".join(map(re.escape, (prefix + setting_value).split("{joint}", 1))), re.IGNORECASE
        )
        matches = {name: match[1] for name in pool if (match := pattern.fullmatch(name))}
        if matches:
            return {
                name: _parsed_as(name, signal, int(x) if x.isdecimal() and len(x) < 9 else x, setting_value)
                for name, x in matches.items()
            }
    if isinstance(setting_value, str):
        span = re.fullmatch(r"(\d{1,5}) *- *(\d{1,5})", setting_value)
        entries = [name for name in bare.columns if re.fullmatch(re.escape(setting_value) + r"\[\d+\]", name)]
        setting_value = [*range(int(span[1]), int(span[2]) + 1)] if span else [*entries] or [setting_value]
    if not setting_value or len(set(setting_value)) < len(setting_value):
        raise InputError(
            source.name,
            f"{setting} is empty or repeats a column.",
            "Give one column per joint.",
            code="bad-setting",
        )
    return _numbered([prefix + column_named(bare, key, setting) for key in setting_value], signal, known)


def _numbered(names: list[str], signal: str, known: Sequence[str]) -> ColumnGroup:
    """In the order given, unless every name says which joint it is."""
    joints = {plain(joint): joint for joint in known}
    stated = [
        m.joint if (m := parse_name(n, known)) else joints.get(plain(n.rpartition(":")[2])) for n in names
    ]
    named = all(joint in known for joint in stated) and len(set(stated)) == len(stated)
    return {
        name: _parsed_as(name, signal, str(stated[k]) if named else k, "") for k, name in enumerate(names)
    }


def _parsed_as(name: str, signal: str, joint: str | int, pattern: str) -> ParsedName:
    stated = stated_unit(name, signal)
    unit = stated and unit_of(stated, signal)
    return ParsedName(signal, joint, unit, None if unit else stated, pattern)


def _joint_order(
    source: Source,
    setup: LogSetup,
    positions: ColumnGroup,
    free: Sequence[str],
    movable: Sequence[str],
    mapping: ColumnMapping,
) -> list[str]:
    """The joints that numbered columns stand for."""
    joints = [parsed.joint for parsed in positions.values()]
    if setup.joints is not None:
        return setup.joints
    if not all(isinstance(joint, int) for joint in joints):
        return list(map(str, joints))
    # A list that has none of the robot's joints may be of something else.
    ours = not free or not {*free, *setup.rename}.isdisjoint(source.joints)
    if ours and len(set(source.joints)) == len(source.joints) == len(joints):
        mapping.steps.append(
            f"Its numbered columns are the joints that it lists: {', '.join(source.joints)}."
        )
        return list(source.joints)
    if not free:
        return [f"joint_{k}" for k in range(1, len(joints) + 1)]
    # A model has locked the joints that its fit ignored, and a log still holds them.
    readings = free, [joint for joint in movable if joint in free or joint in setup.ignore], movable
    free = next((names for names in readings if len(names) == len(joints)), free)
    if len(free) != len(joints):
        cause = f"It has {len(joints)} joints without names, and the robot has {len(free)}"
        cause += f": {', '.join(free)}."
        example = [*free, *(f"extra_{k}" for k in range(len(joints)))][: len(joints)]
        lines = setup_lines({"log": {"joints": example}})
        mend = "List the logged ones, in order, in your setup file. For example:\n" + "\n".join(lines)
        error = UndecidedError(source.name, cause, mend, code="mismatch")
        raise error.asking(Question(("joints",), [example], example=True))
    mapping.steps.append(f"Its joints have no names, and are taken in the robot's order: {', '.join(free)}.")
    return list(free)


def _channels(
    source: Source, setup: LogSetup, signal: str, group: ColumnGroup, order: list[str], known: Sequence[str]
) -> dict[str, Channel]:
    own: SignalSetup = getattr(setup, signal)
    numbers = sorted(parsed.joint for parsed in group.values() if isinstance(parsed.joint, int))
    if numbers and len(numbers) != len(order):
        cause = (
            f"Its {signal} ({_shown(group)}) has {len(numbers)} columns, "
            f"for the {len(order)} joints {', '.join(order)}."
        )
        mend = (
            f"Set [log] joints or [log.{signal}] columns in your setup file, "
            f"or  [log.{signal}]  ignore = true"
        )
        error = UndecidedError(source.name, cause, mend, code="mismatch")
        raise error.asking(*[Question((signal, "ignore"), [True])] * (signal not in ("position", "torque")))
    unit = own.unit and unit_of(own.unit, signal)
    if own.unit and not unit:
        raise InputError(
            f"[log.{signal}] unit",
            f"'{own.unit}' is not known.",
            suggest(own.unit, FACTORS[signal]),
            code="bad-setting",
        )
    spelled = {plain(joint): joint for joint in (*order, *known)}
    channels: dict[str, Channel] = {}
    for name, parsed in sorted(
        group.items(), key=lambda item: item[1].joint if isinstance(item[1].joint, int) else 0
    ):
        joint = order[numbers.index(parsed.joint)] if isinstance(parsed.joint, int) else parsed.joint
        joint = joint if joint in known or joint in order else spelled.get(plain(joint), joint)
        joint = own.rename.get(renamed := setup.rename.get(joint, joint), renamed)
        if joint in setup.ignore:
            channels[joint] = Channel(name, None)
            continue
        if joint in channels:
            cause = f"'{channels[joint].column}' and '{name}' would both be the {signal} of '{joint}'."
            raise InputError(
                source.name, cause, f"Set [log.{signal}] columns, or correct the renaming.", code="ambiguous"
            )
        arrays = name.rpartition("[")[0], name.removesuffix(f".{parsed.joint}")
        if not parsed.unit and (stated := next(filter(None, map(source.units.get, (name, *arrays))), None)):
            known_unit = unit_of(stated, signal)
            parsed = replace(parsed, unit=known_unit, unknown_unit=None if known_unit else stated)
        # A gain can only be per count of a drive's own unit. For "0.1 A" it may as well be per ampere.
        per_count = getattr(own, "gain", None) is not None and DRIVE_UNIT.search(parsed.unknown_unit or "")
        if parsed.unknown_unit and not unit and own.scale == 1 and not per_count:
            cause = f"'{name}' is in '{parsed.unknown_unit}', which is not a known unit of {signal}."
            mend = f"Give its factor to SI in your setup file:  [log.{signal}]  scale = 0.001"
            error = UndecidedError(source.name, cause, mend, code="unknown-unit")
            raise error.asking(Question((signal, "scale"), [0.001], example=True))
        channels[joint] = Channel(name, unit or parsed.unit)
    return channels


def _shown(group: ColumnGroup) -> str:
    first, *others = group
    return f"'{first}'" + (f" to '{others[-1]}'" if others else "")


def _either(options: list[ColumnGroup]) -> str:
    return " or ".join(map(_shown, options))


def _ambiguity(
    source: Source, chosen: dict[str, ColumnGroup], undecided: dict[str, list[ColumnGroup]]
) -> InputError:
    """An error that ends in a setup file, ready to edit."""
    if (
        "command" in chosen
        and chosen.keys().isdisjoint(("position", "torque", "current"))
        and not undecided.get("position")
    ):
        cause = f"It has commands ({_shown(chosen['command'])}) and no positions."
        mend = (
            "Add a column <joint>_position for each joint; for a twin to play it, the first row's is enough. "
            "If columns hold them, name them with [log.position] columns."
        )
        return InputError(source.name, cause, mend, code="missing-signal")

    def key(group: ColumnGroup) -> Any:
        return next(iter(group.values())).pattern or list(group)

    causes, lines = [], []
    for signal, options in undecided.items():
        if options:
            causes.append(f"Its {signal} could be {_either(options)}.")
            keys = [setup_lines({"columns": key(group)})[0] for group in options]
            lines += [f"[log.{signal}]", keys[0], *(f"# {line}" for line in keys[1:])]
        else:
            listed = ", ".join(source.columns[:12]) + ", …" * (len(source.columns) > 12)
            causes.append(f"None of its {len(source.columns)} columns ({listed}) is named as a position.")
            lines += ["[log.time]", "column = 1", "[log.position]", 'columns = "2-7"  # or names: ["a", "b"]']
            lines += [] if "torque" in chosen else ["[log.torque]", 'columns = "8-13"']
            lines += [
                "# These numbers are only examples. If a model was fitted on such logs, give its setup.",
                "# Velocities go under [log.velocity], and currents with their gain under [log.current].",
            ]
    said = source.name, " ".join(causes), "Edit this, and pass it with --setup:\n" + "\n".join(lines)
    if not all(undecided.values()):
        return InputError(*said, code="missing-signal")
    questions = (Question((signal, "columns"), list(map(key, own))) for signal, own in undecided.items())
    return UndecidedError(*said, code="ambiguous").asking(*questions)
