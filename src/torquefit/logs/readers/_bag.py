"""Makes a bag's topics one episode: chooses the measured joints, and puts the rest on their clock."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from torquefit.base.errors import InputError
from torquefit.base.setup import LogSetup
from torquefit.logs._source import Columns, Source
from torquefit.logs.readers._bag_channels import BagClock, BagStreams
from torquefit.logs.readers._bag_choice import measured_topic, named_topic
from torquefit.logs.readers._damage import first_few
from torquefit.logs.readers._joint_states import ArmTable, arm_table, message_groups
from torquefit.logs.readers._states import state_topics
from torquefit.logs.readers._topics import DYNAMIC_STATE, Bag, Topic


def bag_source(bag: Bag, format: str, files: Iterable[Path], setup: LogSetup) -> Source:
    """Return the bag as one source, or raise an `InputError` if its measured topic is in doubt."""
    topics = {topic.name: topic for topic in state_topics(bag)}
    grouped = {name: message_groups(bag, topic) for name, topic in topics.items()}
    groups = {name: found for name, (found, _) in grouped.items() if found}
    if not groups:
        listed = [f"{x.name} ({x.kind})" for x in bag.topics.values()]
        listed += [f"{name} ({kind})" for name, kind in bag.unread.items()]
        cause = f"It has no JointState messages with values. Its topics: {first_few(listed) or 'none'}."
        raise InputError(
            bag.path, cause, "Record /joint_states too, or export the signals as CSV.", code="missing-signal"
        )
    name, chosen = (
        named_topic(bag, groups, setup.topic) if setup.topic else measured_topic(bag, topics, groups)
    )
    topic = topics[name]
    arm = arm_table(bag, name, chosen, setup.ignore)
    notes = [*grouped[name][1], *arm.notes]
    if len(groups) > 1 and not setup.topic:
        notes.insert(0, f"Of {len(groups)} topics of joint states, {name} is taken as the measured one.")
    clock = BagClock(topic.stamps()[arm.rows], topic.received[arm.rows])
    if not clock.stamped:
        notes.append(f"The stamps of {name} are zero or stand still, so the times of recording are used.")
    channels = BagStreams(bag, clock, notes)
    columns = {"time": clock.time, **arm.columns}
    columns |= _held(topic, arm, channels)
    others = [(topics[other], found) for other, found in groups.items() if other != name]
    channels.add_all(others, columns)
    for other in (other.name for other, _ in others if other.kind == DYNAMIC_STATE):
        columns |= _borrowed(other, columns, channels)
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


def _borrowed(topic: str, measured: Columns, channels: BagStreams) -> Columns:
    """The currents and efforts that ros2_control keeps on `topic`, for the joints that have none."""
    stream = channels.streams.get(topic, {})
    found: Columns = {}
    for name, values in stream.items():
        joint, _, signal = name.rpartition("_")
        lacking = f"{joint}_position" in measured and not np.nan_to_num(measured.get(name, 0.0)).any()
        if signal in ("current", "torque") and lacking and np.nan_to_num(values).any():
            order = np.argsort(stream["time"], kind="stable")
            found[name] = np.interp(measured["time"], stream["time"][order], values[order], np.nan, np.nan)
    if found:
        channels.notes.append(f"These are taken from {topic}: {first_few(list(found))}.")
    return found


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
