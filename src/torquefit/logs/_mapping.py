"""Decides which of a source's columns is which joint's signal. It never chooses between two readings."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from torquefit.base.errors import InputError, suggest
from torquefit.base.findings import setup_lines
from torquefit.base.setup import LogSetup, SignalSetup
from torquefit.logs._clock import column_named, time_columns
from torquefit.logs._names import SIGNALS, Meaning, meaning_of, plain
from torquefit.logs._source import Source
from torquefit.logs._units import FACTORS, unit_of

Family = dict[str, Meaning]  # by column
# In these formats, the reader has made each column's name from a joint's.
_NAMED_BY_JOINT = ("arrays", "torquefit dataset", "ROS", "rostopic", "LeRobot")


@dataclass(frozen=True)
class Channel:
    column: str
    unit: str | None


@dataclass
class Mapping:
    signals: dict[str, dict[str, Channel]] = field(default_factory=dict)  # signal → joint, in the log's order
    listed: dict[str, list[str]] = field(default_factory=dict)  # the same joints, with the ignored ones
    steps: list[str] = field(default_factory=list)


def map_columns(source: Source, setup: LogSetup, free: Sequence[str], movable: Sequence[str]) -> Mapping:
    """`free` and `movable` are the robot's joints, or empty where there is no robot."""
    known = [*setup.rename, *(setup.joints or ()), *setup.ignore, *movable]
    known += _joints_named_like_other_things(source, known)
    columns = [*source.columns, *(name for name in source.streams.get("command", {}) if name != "time")]
    meanings = {name: meaning for name in columns if (meaning := meaning_of(name, known))}
    mapping, chosen, open_questions = Mapping(), {}, {}
    for signal in SIGNALS:
        if getattr(setup, signal).ignore:
            continue
        options = _options(source, setup, signal, meanings, known)
        if len(options) == 1:
            chosen[signal] = options[0]
        elif options and signal == "command":
            mapping.steps.append(f"Commands are not read, since they could be {_either(options)}.")
        elif options or signal == "position":
            open_questions[signal] = options
    # A column that the setup gives to one signal is no guess for another.
    given = {
        name for signal in chosen if getattr(setup, signal).columns is not None for name in chosen[signal]
    }
    chosen = {
        s: own for s, own in chosen.items() if getattr(setup, s).columns is not None or given.isdisjoint(own)
    }
    if open_questions:
        raise _question(source, chosen, open_questions)
    if "position" not in chosen:
        cause = "Its positions are ignored, or their columns are given to another signal."
        raise InputError(
            source.name, cause, "Correct that in your setup file, or set [log.position] columns."
        )
    if setup.position.columns is None:
        _refuse_strays(source, chosen["position"], meanings, [j for j in free if j not in setup.ignore])

    order = _joint_order(source, setup, chosen["position"], free, movable, mapping)
    for signal, family in chosen.items():
        listed = _channels(source, setup, signal, family, order, known)
        mapping.listed[signal] = list(listed)
        mapping.signals[signal] = {joint: c for joint, c in listed.items() if joint not in setup.ignore}
        if not all(
            name == f"{joint}_{signal}" for joint, c in mapping.signals[signal].items() for name in [c.column]
        ):
            units = sorted({channel.unit for channel in mapping.signals[signal].values() if channel.unit})
            mapping.steps.append(
                f"{signal.capitalize()} is {_shown(family)}{''.join(f', in {u}' for u in units)}."
            )
    return mapping


def _joints_named_like_other_things(source: Source, known: Sequence[str]) -> list[str]:
    """In a table, `ee_joint_position` would be an end effector's, and `ref_joint_position` a command."""
    if not source.format.startswith(_NAMED_BY_JOINT):
        return []
    meanings = {name: meaning_of(name, known) for name in source.columns if name.endswith("_position")}
    if source.format == "arrays" and not known:
        return [name.removesuffix("_position") for name in meanings]  # exactly as a program spelled them
    return [name.removesuffix("_position") for name, m in meanings.items() if not m or m.signal != "position"]


def _options(
    source: Source, setup: LogSetup, signal: str, meanings: Family, known: Sequence[str]
) -> list[Family]:
    own: SignalSetup = getattr(setup, signal)
    prefix = f"{own.file}:" if own.file and own.file != setup.position.file else ""
    apart = tuple(f"{getattr(setup, s).file}:" for s in SIGNALS if getattr(setup, s).file)
    pool = [
        name for name in source.columns if (name.startswith(prefix) if prefix else not name.startswith(apart))
    ]
    if own.columns is not None:
        return [_as_told(source, signal, own.columns, pool, prefix, known)]
    families: dict[str, Family] = defaultdict(dict)
    for name in [*pool, *(name for name in meanings if name not in source.columns and not own.file)]:
        meaning = meaning_of(name.removeprefix(prefix), known) if prefix else meanings.get(name)
        # A file of commands may call them positions.
        if meaning and (
            meaning.signal == signal or (prefix and (signal, meaning.signal) == ("command", "position"))
        ):
            families[
                plain(re.sub(r"(?i)(rad|deg|mm|m|nm|n)([_/]s)?$", "", meaning.family))
                + "{" * isinstance(meaning.joint, int)
            ][name] = meaning
    if own.file and not families:
        bare = Source(source.name, "", (), "", tuple(name.removeprefix(prefix) for name in pool), ())
        return [
            _numbered(
                [name for name in pool if name.removeprefix(prefix) not in time_columns(bare)], signal, known
            )
        ]
    options = list(families.values())
    for preferred in (
        lambda family: any(meaning.joint in known for meaning in family.values()),
        lambda family: any(meaning.family in (f"{{joint}}_{signal}", signal) for meaning in family.values()),
    ):
        options = [family for family in options if preferred(family)] or options  # type: ignore[no-untyped-call]
    return options


def _refuse_strays(source: Source, positions: Family, meanings: Family, free: Sequence[str]) -> None:
    """A joint whose column is spelled unlike the others' would pass for one that was not logged."""
    found = {meaning.joint for meaning in positions.values()}
    for name, meaning in meanings.items() if found.intersection(free) else ():
        if meaning.signal == "position" and meaning.joint in free and meaning.joint not in found:
            cause = f"'{name}' may be the position of '{meaning.joint}', but is unlike {_shown(positions)}."
            mend = "Rename it, list every one in [log.position] columns, or put that joint in [log] ignore."
            raise InputError(source.name, cause, mend)


def _as_told(
    source: Source,
    signal: str,
    told: str | list[str | int],
    pool: list[str],
    prefix: str,
    known: Sequence[str],
) -> Family:
    setting = f"[log.{signal}] columns"
    bare = Source(source.name, "", (), "", tuple(name.removeprefix(prefix) for name in pool), ())
    if isinstance(told, str) and "{joint}" in told:
        pattern = re.compile("(.+)".join(map(re.escape, (prefix + told).split("{joint}", 1))), re.IGNORECASE)
        matches = {name: match[1] for name in pool if (match := pattern.fullmatch(name))}
        if matches:
            return {
                name: _told(name, signal, int(x) if x.isdecimal() else x, told) for name, x in matches.items()
            }
    if isinstance(told, str):
        span = re.fullmatch(r"(\d{1,5}) *- *(\d{1,5})", told)
        entries = [name for name in bare.columns if re.fullmatch(re.escape(told) + r"\[\d+\]", name)]
        told = [*range(int(span[1]), int(span[2]) + 1)] if span else [*entries] or [told]
    if not told or len(set(told)) < len(told):
        raise InputError(
            source.name, f"{setting} is empty or repeats a column.", "Give one column per joint."
        )
    return _numbered([prefix + column_named(bare, key, setting) for key in told], signal, known)


def _numbered(names: list[str], signal: str, known: Sequence[str]) -> Family:
    """In the order given, unless every name says which joint it is."""
    joints = {plain(joint): joint for joint in known}
    said = [
        m.joint if (m := meaning_of(n, known)) else joints.get(plain(n.rpartition(":")[2])) for n in names
    ]
    named = all(joint in known for joint in said) and len(set(said)) == len(said)
    return {name: _told(name, signal, str(said[k]) if named else k, "") for k, name in enumerate(names)}


def _told(name: str, signal: str, joint: str | int, family: str) -> Meaning:
    guess = meaning_of(name, ())
    unit = unit_of(guess.unit, signal) if guess and guess.unit else None
    return Meaning(signal, joint, unit, guess.odd_unit if guess else None, family)


def _joint_order(
    source: Source,
    setup: LogSetup,
    positions: Family,
    free: Sequence[str],
    movable: Sequence[str],
    mapping: Mapping,
) -> list[str]:
    """The joints that numbered columns stand for."""
    joints = [meaning.joint for meaning in positions.values()]
    if setup.joints is not None:
        return setup.joints
    if not all(isinstance(joint, int) for joint in joints):
        return list(map(str, joints))
    if not free:
        return [f"joint_{k}" for k in range(1, len(joints) + 1)]
    # A model has locked the joints that its fit ignored, and a log still holds them.
    readings = free, [joint for joint in movable if joint in free or joint in setup.ignore], movable
    free = next((names for names in readings if len(names) == len(joints)), free)
    if len(free) != len(joints):
        cause = f"It has {len(joints)} joints without names, and the robot has {len(free)}."
        lines = setup_lines({"log": {"joints": list(free)}})
        raise InputError(
            source.name, cause, "List the logged ones, in order, in your setup file:\n" + "\n".join(lines)
        )
    mapping.steps.append(f"Its joints have no names, and are taken in the robot's order: {', '.join(free)}.")
    return list(free)


def _channels(
    source: Source, setup: LogSetup, signal: str, family: Family, order: list[str], known: Sequence[str]
) -> dict[str, Channel]:
    own: SignalSetup = getattr(setup, signal)
    numbers = sorted(meaning.joint for meaning in family.values() if isinstance(meaning.joint, int))
    if numbers and len(numbers) != len(order):
        cause = (
            f"Its {signal} ({_shown(family)}) has {len(numbers)} columns, "
            f"for the {len(order)} joints {', '.join(order)}."
        )
        mend = (
            f"Set [log] joints or [log.{signal}] columns in your setup file, "
            f"or  [log.{signal}]  ignore = true"
        )
        raise InputError(source.name, cause, mend)
    unit = own.unit and unit_of(own.unit, signal)
    if own.unit and not unit:
        raise InputError(
            f"[log.{signal}] unit", f"'{own.unit}' is not known.", suggest(own.unit, FACTORS[signal])
        )
    spelled = {plain(joint): joint for joint in (*order, *known)}
    channels: dict[str, Channel] = {}
    for name, meaning in sorted(
        family.items(), key=lambda item: item[1].joint if isinstance(item[1].joint, int) else 0
    ):
        joint = order[numbers.index(meaning.joint)] if isinstance(meaning.joint, int) else meaning.joint
        joint = joint if joint in known or joint in order else spelled.get(plain(joint), joint)
        joint = own.rename.get(renamed := setup.rename.get(joint, joint), renamed)
        if joint in setup.ignore:
            channels[joint] = Channel(name, None)
            continue
        if joint in channels:
            cause = f"'{channels[joint].column}' and '{name}' would both be the {signal} of '{joint}'."
            raise InputError(source.name, cause, f"Set [log.{signal}] columns, or correct the renaming.")
        if meaning.odd_unit and not unit and own.scale == 1:
            cause = f"'{name}' is in '{meaning.odd_unit}', which is not a known unit of {signal}."
            raise InputError(
                source.name,
                cause,
                f"Give its factor to SI in your setup file:  [log.{signal}]  scale = 0.001",
            )
        channels[joint] = Channel(name, unit or meaning.unit)
    return channels


def _shown(family: Family) -> str:
    first, *others = family
    return f"'{first}'" + (f" to '{others[-1]}'" if others else "")


def _either(options: list[Family]) -> str:
    return " or ".join(map(_shown, options))


def _question(source: Source, chosen: dict[str, Family], undecided: dict[str, list[Family]]) -> InputError:
    """An error that ends in a setup file, ready to edit."""

    def key(family: Family) -> Any:
        return next(iter(family.values())).family or list(family)

    causes, lines = [], []
    for signal, options in undecided.items():
        if options:
            causes.append(f"Its {signal} could be {_either(options)}.")
            keys = [setup_lines({"columns": key(family)})[0] for family in options]
            lines += [f"[log.{signal}]", keys[0], *(f"# {line}" for line in keys[1:])]
        else:
            listed = ", ".join(source.columns[:12]) + ", …" * (len(source.columns) > 12)
            causes.append(f"None of its {len(source.columns)} columns ({listed}) is named as a position.")
            lines += ["[log.time]", "column = 1", "[log.position]", 'columns = "2-7"  # or names: ["a", "b"]']
            lines += [] if "torque" in chosen else ["[log.torque]", 'columns = "8-13"']
    return InputError(
        source.name, " ".join(causes), "Edit this, and pass it with --setup:\n" + "\n".join(lines)
    )
