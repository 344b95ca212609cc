"""A bag's messages, gathered by topic, whichever container they came from.

Only ROS's standard types are decoded, by the definitions that rosbags ships and those below. It turns a
definition into Python and runs it, so those that a bag carries are never used.
"""

import struct
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.base.limits import check_columns, check_unpacked
from torquefit.logs.readers._decoders import Message, Wanted

JOINT_STATE, TRAJECTORY = "sensor_msgs/JointState", "trajectory_msgs/JointTrajectory"
DYNAMIC_STATE = "control_msgs/DynamicJointState"
CONTROLLER_STATE = "control_msgs/JointTrajectoryControllerState"
CAMERA_INFO, IMAGES = "sensor_msgs/CameraInfo", ("sensor_msgs/Image", "sensor_msgs/CompressedImage")
NUMBER_LISTS = ("std_msgs/Float64MultiArray", "std_msgs/Float32MultiArray")
NUMBERS = (
    *(f"geometry_msgs/{kind}{end}" for kind in ("Wrench", "Pose", "Twist") for end in ("", "Stamped")),
    *(f"geometry_msgs/{kind}Stamped" for kind in ("Transform", "Point", "Vector3")),
    *(f"std_msgs/{kind}" for kind in ("Float64", "Float32", "Int32", "Bool")),
    *NUMBER_LISTS,
)
# Of an image, only the bytes as far as its stamp are kept.
WANTED: Wanted = {
    spelling: 12 if kind in IMAGES else None
    for kind in (JOINT_STATE, DYNAMIC_STATE, CONTROLLER_STATE, TRAJECTORY, CAMERA_INFO, *IMAGES, *NUMBERS)
    for spelling in (kind, kind.replace("/", "/msg/"))
}
_NAMED = "std_msgs/Header header\nstring[] joint_names"
_POINTS = [
    f"trajectory_msgs/JointTrajectoryPoint {x}"
    for x in ["reference", "feedback", "error", "output", "desired", "actual"]
]
_CONTROL_MSGS = {
    "InterfaceValue": ["string[] interface_names", "float64[] values"],
    "DynamicJointState": [_NAMED, "control_msgs/InterfaceValue[] interface_values"],
    "ControllerStateStart": [_NAMED, *_POINTS[:2]],
    "HumbleControllerStateStart": [_NAMED, *_POINTS],
}
_OVERHEAD = 100  # bytes that Python spends on keeping a message


@dataclass
class Topic:
    """One topic's messages, still encoded, in the order of the file."""

    name: str
    kind: str
    encoding: str
    contents: list[bytes] = field(default_factory=list)
    nanoseconds: list[int] = field(default_factory=list)
    publishers: list[str] = field(default_factory=list)

    @property
    def received(self) -> Floats:
        return np.array(self.nanoseconds, dtype=float) / 1e9

    def message(self, index: int) -> Any:
        store = _control_store(self.encoding) if self.kind == DYNAMIC_STATE else typestore(self.encoding)
        decode = store.deserialize_ros1 if self.encoding == "ros1" else store.deserialize_cdr
        return decode(self.contents[index], self.kind.replace("/", "/msg/"))

    def start_of(self, index: int, kind: str, optional: bool = False) -> Any:
        """A message's first fields, which are those of `kind`. If `optional`, None for a shorter one."""
        store, content = _control_store(self.encoding), self.contents[index]
        layout = store.get_msgdef(f"control_msgs/msg/{kind}")
        with suppress(*(struct.error, ValueError) * optional):
            if self.encoding == "ros1":
                return layout.deserialize_ros1(content, 0, layout.cls, store)[0]
            decode = layout.deserialize_cdr_le if content[1] & 1 else layout.deserialize_cdr_be
            return decode(content[4:], 0, layout.cls, store)[0]
        return None

    def stamps(self) -> Floats:
        """In seconds. Every type that has a header begins with it, after four bytes of other things."""
        stamps = []
        for content in self.contents:
            layout = "<II" if self.encoding == "ros1" else "<iI" if content[1] & 1 else ">iI"
            seconds, nanoseconds = struct.unpack_from(layout, content, 4)
            stamps.append(seconds + nanoseconds * 1e-9)
        return np.array(stamps)


class Bag:
    """The topics of one bag, kept within the limits as its messages arrive."""

    def __init__(self, path: Path, stored: int) -> None:
        self.path = path
        self.topics: dict[str, Topic] = {}
        self.unread: dict[str, str] = {}  # topic → its type
        self._stored, self._kept = stored, 0

    def add(self, messages: Iterable[Message]) -> None:
        for (name, kind, encoding, publisher), received, content in messages:
            name, kind = "/" + name.lstrip("/"), kind.replace("/msg/", "/")
            if kind not in WANTED or encoding not in ("cdr", "ros1"):
                self.unread[name] = kind
                continue
            if (topic := self.topics.get(name)) is None:
                topic = self.topics[name] = Topic(name, kind, encoding)
                check_columns(self.path, len(self.topics))
            if (topic.kind, topic.encoding) != (kind, encoding):
                cause = f"{topic.name} carries both {topic.kind} and {kind}."
                raise InputError(self.path, cause, "Filter one of them out of the bag.", "ambiguous")
            topic.contents.append(content[: WANTED[kind]])
            topic.nanoseconds.append(received)
            topic.publishers.append(publisher)
            self._kept += len(topic.contents[-1]) + _OVERHEAD
            check_unpacked(self.path, self._kept, self._stored)

    def of_kind(self, *kinds: str) -> list[Topic]:
        return [topic for _, topic in sorted(self.topics.items()) if topic.kind in kinds]

    def check_table(self, rows: int, columns: int) -> None:
        check_columns(self.path, columns)
        check_unpacked(self.path, 8 * rows * columns, self._stored)


@cache
def typestore(encoding: str) -> Any:
    """Return ROS's standard types for the encoding, which take a while to load."""
    from rosbags.typesys import Stores, get_typestore

    return get_typestore(Stores.ROS1_NOETIC if encoding == "ros1" else Stores.ROS2_HUMBLE)


@cache
def _control_store(encoding: str) -> Any:
    """The same store, once it has those of control_msgs too."""
    from rosbags.typesys import get_types_from_msg

    for name, fields in _CONTROL_MSGS.items():
        typestore(encoding).register(get_types_from_msg("\n".join(fields), f"control_msgs/msg/{name}"))
    return typestore(encoding)
