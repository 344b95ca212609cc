"""Makes a bag's topics one episode: chooses the measured joints, and puts the rest on their clock."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from torquefit.base.errors import InputError, suggest
from torquefit.base.setup import LogSetup
from torquefit.logs._source import Columns, Source
from torquefit.logs.readers._bag_channels import BagClock, BagStreams, is_command
from torquefit.logs.readers._damage import first_few
from torquefit.logs.readers._joint_states import ArmTable, MessageGroup, arm_table, message_groups
from torquefit.logs.readers._topics import JOINT_STATE, Bag, Topic

_GRIPPER = re.compile(r"gripper|finger|hand(?![a-z])", re.IGNORECASE)
_USUAL = "/joint_states"


def bag_source(bag: Bag, format: str, files: Iterable[Path], setup: LogSetup) -> Source:
    """Return the bag as one source, or raise an `InputError` if its measured topic is in doubt."""
    grouped = {topic.name: message_groups(bag, topic) for topic in bag.of_kind(JOINT_STATE)}
    groups = {name: found for name, (found, _) in grouped.items() if found}
    if not groups:
        topics = [f"{x.name} ({x.kind})" for x in bag.topics.values()]
        topics += [f"{name} ({kind})" for name, kind in bag.unread.items()]
        cause = f"It has no JointState messages with values. Its topics: {first_few(topics) or 'none'}."
        raise InputError(
            bag.path, cause, "Record /joint_states too, or export the signals as CSV.", code="missing-signal"
        )
    name, chosen = _named(bag, groups, setup.topic) if setup.topic else _measured(bag, groups)
    topic = bag.topics[name]
    arm = arm_table(bag, name, chosen, setup.ignore)
    notes = [*grouped[name][1], *arm.notes]
    if len(groups) > 1 and not setup.topic:
        notes.insert(0, f"Of {len(groups)} JointState topics, {name} is taken as the measured one.")
    clock = BagClock(topic.stamps()[arm.rows], topic.received[arm.rows])
    if not clock.stamped:
        notes.append(f"The stamps of {name} are zero or stand still, so the times of recording are used.")
    channels = BagStreams(bag, clock, notes)
    columns = {"time": clock.time, **arm.columns}
    columns |= _held(topic, arm, channels)
    channels.add_all({other: found for other, found in groups.items() if other != name}, columns)
    if bag.unread:
        notes.append(f"Topics of other types are not read: {first_few(sorted(bag.unread))}.")
    facts = {"clock": f"{'header stamps' if clock.stamped else 'times of recording'} of {name}"}
    return Source.of(
        str(bag.path),
        format,
        files,
        columns,
        seconds=("time",),
        streams=channels.streams,
        cameras=channels.cameras(),
        facts=facts | channels.frames,
        notes=tuple(notes),
        row_word="message",
    )


def _named(bag: Bag, groups: dict[str, list[MessageGroup]], wanted: str) -> tuple[str, list[MessageGroup]]:
    name, _, publisher = wanted.partition("@")
    name = "/" + name.lstrip("/")
    if name not in groups:
        raise InputError(
            bag.path, f"It has no JointState topic '{name}'.", suggest(name, groups), code="not-found"
        )
    chosen = [group for group in groups[name] if publisher in ("", group.publisher)]
    if not chosen:
        mend = suggest(publisher, sorted({group.publisher for group in groups[name]}))
        raise InputError(bag.path, f"'{publisher}' does not publish on {name}.", mend, code="not-found")
    return name, chosen


def _measured(bag: Bag, groups: dict[str, list[MessageGroup]]) -> tuple[str, list[MessageGroup]]:
    def joints(name: str) -> set[str | int]:
        return {joint for group in groups[name] for joint in group.joints}

    def named(name: str) -> set[str]:
        return {joint for joint in joints(name) if isinstance(joint, str)}

    names = [name for name in groups if not is_command(name)]
    names = [name for name in names if not _GRIPPER.search(name)] or names
    # A topic without torque gives way only to one that has the same joints with it.
    loaded = [name for name in names if any(group.has_torque for group in groups[name])]
    if len(loaded) == 1 and all(named(name) & named(loaded[0]) for name in names):
        names = loaded
    if _USUAL in names and named(_USUAL):
        complete = _USUAL in loaded or not loaded
        names = [_USUAL] if complete and all(joints(name) <= joints(_USUAL) for name in names) else names
    if len(names) == 1:
        return names[0], groups[names[0]]
    lines = []
    for name, found in groups.items():
        count = sum(len(group.rows) for group in found)
        fields = ", ".join(dict.fromkeys(field for group in found for field in group.fields))
        kind = "unnamed joints" if isinstance(found[0].joints[0], int) else "joints"
        lines.append(f'# topic = "{name}"  # {count:,} messages, {len(joints(name))} {kind}: {fields}')
    cause = f"None of its JointState topics ({first_few(list(groups))}) is plainly the measured one."
    mend = "Choose one in your setup file, by taking away its first #:\n\n[log]\n" + "\n".join(lines)
    raise InputError(bag.path, cause, mend, code="ambiguous")


def _held(topic: Topic, arm: ArmTable, channels: BagStreams) -> Columns:
    """The joints that have messages of their own, each at its latest value in every row of the arm's."""
    stamps, received = topic.stamps(), topic.received
    pieces: dict[str, list[Columns]] = {}
    for group, columns in arm.others:
        time = channels.clock.place(stamps[group.rows], received[group.rows])
        channels.streams[f"{topic.name}/{len(channels.streams) + 2}"] = {"time": time, **columns}
        for name, values in columns.items():
            if name not in arm.columns:
                pieces.setdefault(name, []).append({"time": time, "values": values})
    held = {}
    for name, parts in pieces.items():
        time, values = (np.concatenate([part[key] for part in parts]) for key in ("time", "values"))
        order = np.argsort(time, kind="stable")
        latest = np.searchsorted(time[order], channels.clock.time, side="right") - 1
        held[name] = values[order][np.maximum(latest, 0)]
    if held:
        channels.notes.append(
            f"These come in other messages of {topic.name}, and are held at their latest value "
            f"in the arm's rows: {first_few(list(held))}."
        )
    return held
