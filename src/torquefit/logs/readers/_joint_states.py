"""One topic's JointState messages as a table, matched by name in every message."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from torquefit.base.arrays import Floats, Integers
from torquefit.base.errors import InputError
from torquefit.logs._source import Columns
from torquefit.logs.readers._damage import some
from torquefit.logs.readers._topics import Recording, Topic

_SIGNALS = {"position": "position", "velocity": "velocity", "effort": "torque"}
_MOST_VOICES = 256
_FEWEST_ARM_JOINTS = 3
Joint = str | int  # a name, or else a place in the message


@dataclass(eq=False)
class Voice:
    """The messages that have one publisher and frame, one set of joints, and the same arrays filled."""

    publisher: str
    frame: str
    joints: tuple[Joint, ...]
    fields: tuple[str, ...]
    rows: list[int] = field(default_factory=list)  # places among the topic's messages
    values: list[Any] = field(default_factory=list)  # for each row, (fields, joints)

    @cached_property
    def columns(self) -> Columns:
        values = np.array(self.values, dtype=float).reshape(len(self.rows), len(self.fields), -1)
        return {
            label(joint, _SIGNALS[name]): values[:, i, k]
            for i, name in enumerate(self.fields)
            for k, joint in enumerate(self.joints)
        }

    @cached_property
    def has_torque(self) -> bool:
        if "effort" not in self.fields:
            return False
        return any((np.abs(self.columns[label(joint, "torque")]) > 0).any() for joint in self.joints)

    def overlaps(self, other: "Voice") -> bool:
        return self.rows[0] < other.rows[-1] and other.rows[0] < self.rows[-1]


@dataclass(frozen=True, eq=False)
class Arm:
    rows: Integers  # the messages that are the arm's
    columns: Columns
    others: list[tuple[Voice, Columns]]  # the joints that come in messages of their own
    notes: list[str]


def label(joint: Joint, signal: str) -> str:
    return f"{signal}[{joint}]" if isinstance(joint, int) else f"{joint}_{signal}"


def voices_of(recording: Recording, topic: Topic) -> tuple[list[Voice], list[str]]:
    """The topic's voices, and notes on what could not be matched to a joint."""
    voices: dict[object, Voice] = {}
    layouts: dict[object, tuple[Voice, Any]] = {}
    misfits = dict.fromkeys(["name", *_SIGNALS], 0)
    for row, publisher in enumerate(topic.publishers):
        message = topic.message(row)
        sizes = [len(getattr(message, name)) for name in _SIGNALS]
        count = len(message.name) or next((size for size in sizes if size), 0)
        recording.check_table(1, count)
        joints = tuple(message.name or range(count))
        fields = tuple(name for name, size in zip(_SIGNALS, sizes, strict=True) if size == count > 0)
        for name, size in zip(_SIGNALS, sizes, strict=True):
            misfits[name] += size not in (0, count)
        if not fields:
            continue
        # Where publishers are not recorded, efforts that are all zero mark one that only relays positions.
        relay = not publisher and count >= _FEWEST_ARM_JOINTS and not message.effort.any()
        origin = (publisher, message.header.frame_id)
        layout = (origin, joints, fields, relay)
        if layout not in layouts:
            places = {joint: k for k, joint in enumerate(joints)}
            if len(places) < count:
                misfits["name"] += 1
                continue
            voice = voices.setdefault(
                (origin, frozenset(joints), fields, relay), Voice(*origin, joints, fields)
            )
            layouts[layout] = voice, np.array([places[joint] for joint in voice.joints])
            if len(voices) > _MOST_VOICES:
                cause = (
                    f"{topic.name} has over {_MOST_VOICES} different sets of joints, frames or publishers."
                )
                raise InputError(recording.path, cause, "Filter the bag down to the arm's messages.")
        voice, order = layouts[layout]
        voice.rows.append(row)
        voice.values.append(np.array([getattr(message, name) for name in fields])[:, order])
    notes = [
        f"In {count:,} messages of {topic.name}, '{name}' is not one entry per joint, and is left out."
        for name, count in misfits.items()
        if count
    ]
    return list(voices.values()), notes


def arm_of(recording: Recording, topic: str, voices: list[Voice], ignored: Collection[str] = ()) -> Arm:
    def likeness_to_an_arm(voice: Voice) -> tuple[bool, bool, int, int]:
        count = sum(joint not in ignored for joint in voice.joints)
        enough = count >= _FEWEST_ARM_JOINTS
        return enough, enough and voice.has_torque, count, len(voice.rows)

    first, *rest = sorted(voices, key=likeness_to_an_arm, reverse=True)
    own, notes = [first], []
    others: list[tuple[Voice, Columns]] = []
    for voice in rest:
        shared = set(voice.joints) & set(first.joints)
        rivals = [x for x in own if x.overlaps(voice) and _origin(x) != _origin(voice)] if shared else []
        if shared and not rivals:
            own.append(voice)
            continue
        if rivals and (voice.has_torque or not first.has_torque) and voice.fields == rivals[0].fields:
            raise _two_publishers(recording, topic, [rivals[0].publisher, voice.publisher])
        if rivals:
            whose = f" from {voice.publisher}" if voice.publisher else ""
            notes.append(
                f"{len(voice.rows):,} messages of {topic}{whose} give the arm's joints a second time, "
                "without the same signals. Those values are left out."
            )
        repeated = {label(joint, signal) for joint in shared for signal in _SIGNALS.values()}
        if columns := {name: x for name, x in voice.columns.items() if name not in repeated}:
            others.append((voice, columns))
    rows = np.sort(np.concatenate([voice.rows for voice in own]))
    names = dict.fromkeys(name for voice in own for name in voice.columns)
    recording.check_table(len(rows), len(names) + sum(len(columns) for _, columns in others))
    columns = {name: np.full(len(rows), np.nan) for name in names}
    for voice in own:
        places = np.searchsorted(rows, voice.rows)
        for name, values in voice.columns.items():
            columns[name][places] = values
    if "position" in first.fields:
        positions = np.column_stack([columns[label(joint, "position")] for joint in first.joints])
        if _alternates(positions):
            raise _two_publishers(recording, topic, [])
    if len(publishers := sorted({voice.publisher for voice in own})) > 1:
        notes.append(f"The arm's messages come from {some(publishers)}, one after the other.")
    return Arm(rows, columns, others, notes)


def _origin(voice: Voice) -> object:
    return voice.publisher, voice.frame, voice.fields, voice.has_torque


def _alternates(positions: Floats) -> bool:
    """Whether the positions keep jumping away and straight back, which no arm can do.

    ROS 2 does not record who published a message, so this is all that shows a second publisher.
    """
    q = positions[np.isfinite(positions).all(axis=1)]
    if len(q) < 10:
        return False
    with np.errstate(all="ignore"):
        steps = np.abs(np.diff(q, axis=0)).max(axis=1)
        jumps = np.minimum(steps[:-1], steps[1:])
        # A second publisher may hold still, so it is the jump that must be large, not the motion.
        there_and_back = (jumps > 0.02) & (np.abs(q[2:] - q[:-2]).max(axis=1) < 0.1 * jumps)
        there_and_back &= jumps > 0.02 * np.ptp(q, axis=0).max()
    return bool(there_and_back.sum() >= max(5, 0.01 * len(q)))


def _two_publishers(recording: Recording, topic: str, publishers: list[str]) -> InputError:
    if len(set(publishers)) == 2:
        cause = f"On {topic}, {' and '.join(publishers)} publish the same joints at the same time."
        lines = "".join(f'\n# topic = "{topic}@{publisher}"' for publisher in publishers)
        return InputError(recording.path, cause, f"Choose the driver in your setup file:\n\n[log]{lines}")
    cause = f"The messages on {topic} alternate between two accounts of the same joints."
    mend = "Stop the second publisher (often joint_state_publisher) and record again, or filter the bag."
    return InputError(recording.path, cause, mend)
