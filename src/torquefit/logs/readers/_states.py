"""The joints' values in each message of a topic, whichever of ROS's types carries them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from torquefit.logs.readers._topics import CONTROLLER_STATE, DYNAMIC_STATE, JOINT_STATE, Bag, Topic

State = tuple[str, list[str], dict[str, Any]]  # the frame, the joints' names, and their values by field
_REFERENCE = "/reference"


def state_topics(bag: Bag) -> list[Topic]:
    """A controller's state counts twice: as its measurement, and under `/reference` as its set point."""
    topics = bag.of_kind(JOINT_STATE, DYNAMIC_STATE, CONTROLLER_STATE)
    references = [replace(x, name=x.name + _REFERENCE) for x in topics if x.kind == CONTROLLER_STATE]
    return topics + references


def is_reference(topic: Topic) -> bool:
    return topic.kind == CONTROLLER_STATE and topic.name.endswith(_REFERENCE)


def states(topic: Topic) -> Iterator[State]:
    for row in range(len(topic.contents)):
        if topic.kind == JOINT_STATE:
            message = topic.message(row)
            fields = {"position": message.position, "velocity": message.velocity, "effort": message.effort}
            yield message.header.frame_id, message.name, fields
        elif topic.kind == DYNAMIC_STATE:
            yield _interfaces(topic.message(row))
        else:
            yield _controlled(topic, row)


def _interfaces(message: Any) -> State:
    """Sensors and other parts that have no position are no joints."""
    pairs = zip(message.joint_names, message.interface_values, strict=False)
    parts = {name: dict(zip(own.interface_names, own.values, strict=False)) for name, own in pairs}
    joints = {name: values for name, values in parts.items() if "position" in values}
    kinds = dict.fromkeys(kind for values in joints.values() for kind in values)
    fields = {kind: np.array([values.get(kind, np.nan) for values in joints.values()]) for kind in kinds}
    return message.header.frame_id, list(joints), fields


def _controlled(topic: Topic, row: int) -> State:
    """In every release the set point comes first and the measurement second, whatever they are called.

    Only Humble's older topic leaves those empty, and fills `desired` and `actual` further on.
    """
    message = topic.start_of(row, "ControllerStateStart")
    if message.joint_names and not len(message.feedback.positions) and topic.encoding == "cdr":
        longer = topic.start_of(row, "HumbleControllerStateStart", optional=True)
        message = replace(message, reference=longer.desired, feedback=longer.actual) if longer else message
    if is_reference(topic):
        return message.header.frame_id, message.joint_names, {"position": message.reference.positions}
    point = message.feedback
    fields = {"position": point.positions, "velocity": point.velocities, "effort": point.effort}
    return message.header.frame_id, message.joint_names, fields
