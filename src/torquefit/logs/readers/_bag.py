"""Makes a bag's topics one episode: chooses the measured joints, and puts the rest on their clock."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from torquefit.base.errors import InputError, suggest
from torquefit.base.setup import LogSetup
from torquefit.logs._source import Columns, Source
from torquefit.logs.readers._bag_channels import Channels, Clock, is_command
from torquefit.logs.readers._damage import some
from torquefit.logs.readers._joint_states import Arm, Voice, arm_of, voices_of
from torquefit.logs.readers._topics import JOINT_STATE, Recording, Topic

_GRIPPER = re.compile(r"gripper|finger|hand(?![a-z])", re.IGNORECASE)
_USUAL = "/joint_states"


def bag_source(recording: Recording, format: str, files: Iterable[Path], setup: LogSetup) -> Source:
    heard = {topic.name: voices_of(recording, topic) for topic in recording.of_kind(JOINT_STATE)}
    voices = {name: found for name, (found, _) in heard.items() if found}
    if not voices:
        topics = [f"{x.name} ({x.kind})" for x in recording.topics.values()]
        topics += [f"{name} ({kind})" for name, kind in recording.unread.items()]
        cause = f"It has no JointState messages with values. Its topics: {some(topics) or 'none'}."
        raise InputError(recording.path, cause, "Record /joint_states too, or export the signals as CSV.")
    name, chosen = _named(recording, voices, setup.topic) if setup.topic else _measured(recording, voices)
    topic = recording.topics[name]
    arm = arm_of(recording, name, chosen, setup.ignore)
    notes = [*heard[name][1], *arm.notes]
    if len(voices) > 1 and not setup.topic:
        notes.insert(0, f"Of {len(voices)} JointState topics, {name} is taken as the measured one.")
    clock = Clock(topic.stamps()[arm.rows], topic.received[arm.rows])
    if not clock.stamped:
        notes.append(f"The stamps of {name} are zero or stand still, so the times of recording are used.")
    channels = Channels(recording, clock, notes)
    columns = {"time": clock.time, **arm.columns}
    columns |= _held(topic, arm, channels)
    channels.add_all({other: found for other, found in voices.items() if other != name}, columns)
    if recording.unread:
        notes.append(f"Topics of other types are not read: {some(sorted(recording.unread))}.")
    facts = {"clock": f"{'header stamps' if clock.stamped else 'times of recording'} of {name}"}
    return Source.of(
        str(recording.path),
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


def _named(recording: Recording, voices: dict[str, list[Voice]], wanted: str) -> tuple[str, list[Voice]]:
    name, _, publisher = wanted.partition("@")
    name = "/" + name.lstrip("/")
    if name not in voices:
        raise InputError(recording.path, f"It has no JointState topic '{name}'.", suggest(name, voices))
    chosen = [voice for voice in voices[name] if publisher in ("", voice.publisher)]
    if not chosen:
        mend = suggest(publisher, sorted({voice.publisher for voice in voices[name]}))
        raise InputError(recording.path, f"'{publisher}' does not publish on {name}.", mend)
    return name, chosen


def _measured(recording: Recording, voices: dict[str, list[Voice]]) -> tuple[str, list[Voice]]:
    def joints(name: str) -> set[str | int]:
        return {joint for voice in voices[name] for joint in voice.joints}

    def named(name: str) -> set[str]:
        return {joint for joint in joints(name) if isinstance(joint, str)}

    names = [name for name in voices if not is_command(name)]
    names = [name for name in names if not _GRIPPER.search(name)] or names
    # A topic without torque gives way only to one that has the same joints with it.
    loaded = [name for name in names if any(voice.has_torque for voice in voices[name])]
    if len(loaded) == 1 and all(named(name) & named(loaded[0]) for name in names):
        names = loaded
    if _USUAL in names and named(_USUAL):
        complete = _USUAL in loaded or not loaded
        names = [_USUAL] if complete and all(joints(name) <= joints(_USUAL) for name in names) else names
    if len(names) == 1:
        return names[0], voices[names[0]]
    lines = []
    for name, found in voices.items():
        count = sum(len(voice.rows) for voice in found)
        fields = ", ".join(dict.fromkeys(field for voice in found for field in voice.fields))
        kind = "unnamed joints" if isinstance(found[0].joints[0], int) else "joints"
        lines.append(f'# topic = "{name}"  # {count:,} messages, {len(joints(name))} {kind}: {fields}')
    cause = f"None of its JointState topics ({some(list(voices))}) is plainly the measured one."
    mend = "Choose one in your setup file, by taking away its first #:\n\n[log]\n" + "\n".join(lines)
    raise InputError(recording.path, cause, mend)


def _held(topic: Topic, arm: Arm, channels: Channels) -> Columns:
    """The joints that have messages of their own, each at its latest value in every row of the arm's."""
    stamps, received = topic.stamps(), topic.received
    pieces: dict[str, list[Columns]] = {}
    for voice, columns in arm.others:
        time = channels.clock.place(stamps[voice.rows], received[voice.rows])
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
            f"in the arm's rows: {some(list(held))}."
        )
    return held
