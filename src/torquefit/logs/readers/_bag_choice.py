"""Chooses the topic that has the measured joints."""

import re
from collections.abc import Mapping

import numpy as np

from torquefit.base.errors import InputError, suggest
from torquefit.logs.readers._bag_channels import is_command
from torquefit.logs.readers._damage import first_few
from torquefit.logs.readers._joint_states import MessageGroup, label
from torquefit.logs.readers._topics import CONTROLLER_STATE, DYNAMIC_STATE, JOINT_STATE, Bag, Topic

_NO_ARM = re.compile(r"gripper|finger|hand(?![a-z])|external", re.IGNORECASE)
_USUAL = "/joint_states"
_SAME = 0.02  # of a signal's deviation
_FASTER = 1.5  # times the rate of a topic that only passes the driver's values on


def named_topic(
    bag: Bag, groups: dict[str, list[MessageGroup]], wanted: str
) -> tuple[str, list[MessageGroup]]:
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


def measured_topic(
    bag: Bag, topics: Mapping[str, Topic], groups: dict[str, list[MessageGroup]]
) -> tuple[str, list[MessageGroup]]:
    def joints(name: str) -> set[str | int]:
        return _joints(groups[name])

    def named(name: str) -> set[str]:
        return {joint for joint in joints(name) if isinstance(joint, str)}

    names = [name for name in groups if not is_command(name)]
    names = [name for name in names if not _NO_ARM.search(name)] or names
    kinds = JOINT_STATE, DYNAMIC_STATE, CONTROLLER_STATE
    names = next(filter(None, ([name for name in names if topics[name].kind == kind] for kind in kinds)), [])
    # On Humble, a controller publishes its state under two names.
    names = [name for name in names if re.sub("/state$", "/controller_state", name) not in {*names} - {name}]
    # A topic without torque gives way only to one that has the same joints with it.
    loaded = [name for name in names if any(group.has_torque for group in groups[name])]
    if len(loaded) == 1 and all(named(name) & named(loaded[0]) for name in names):
        names = loaded
    if _USUAL in names and named(_USUAL):
        complete = _USUAL in loaded or not loaded
        if complete and all(joints(name) <= joints(_USUAL) for name in names):
            names = _drivers(topics, groups, loaded or names) or [_USUAL]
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


def _drivers(
    topics: Mapping[str, Topic], groups: Mapping[str, list[MessageGroup]], others: list[str]
) -> list[str]:
    """Those `others` that are clearly faster than /joint_states, and whose values it only repeats."""

    def arm(name: str) -> MessageGroup:
        return max(groups[name], key=lambda group: (len(group.joints), len(group.rows)))

    def rate(name: str) -> float:
        rows = arm(name).rows
        return (len(rows) - 1) / max(float(np.ptp(topics[name].received[rows])), 1e-9)

    found = [x for x in others if rate(x) > _FASTER * rate(_USUAL) and _repeats(arm(_USUAL), arm(x))]
    return [name for name in found if "measured" in name] or found


def _repeats(relay: MessageGroup, driver: MessageGroup) -> bool:
    """Whether most of the relay's joints have the driver's positions and efforts, at whatever delay."""
    from scipy.spatial import KDTree

    joints = [joint for joint in relay.joints if joint in driver.joints]
    if 2 * len(joints) <= len(relay.joints) or "position" not in relay.fields:
        return False
    for signal in ("position", "torque")[: 1 + relay.has_torque]:
        names = [label(joint, signal) for joint in joints]
        if names[0] not in driver.columns:
            return False
        copies, values = (
            np.nan_to_num([x.columns[name] for name in names]).clip(-1e8, 1e8).T for x in (relay, driver)
        )
        misses = KDTree(values).query(copies[:: len(copies) // 200 + 1])[0]
        if np.median(misses) > _SAME * np.linalg.norm(values.std(axis=0)):
            return False
    return True


def _joints(groups: list[MessageGroup]) -> set[str | int]:
    return {joint for group in groups for joint in group.joints}
