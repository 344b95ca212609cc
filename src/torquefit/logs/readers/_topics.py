"""A bag's messages, gathered by topic, whichever container they came from.

Only ROS's standard types are decoded, by the definitions that rosbags ships. It turns a definition
into Python and runs it, so those that a bag carries are never used.
"""

import struct
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.logs._limits import check_columns, check_unpacked

JOINT_STATE, TRAJECTORY = "sensor_msgs/JointState", "trajectory_msgs/JointTrajectory"
CAMERA_INFO, IMAGES = "sensor_msgs/CameraInfo", ("sensor_msgs/Image", "sensor_msgs/CompressedImage")
NUMBER_LISTS = ("std_msgs/Float64MultiArray", "std_msgs/Float32MultiArray")
NUMBERS = (
    *(f"geometry_msgs/{kind}{end}" for kind in ("Wrench", "Pose", "Twist") for end in ("", "Stamped")),
    *(f"geometry_msgs/{kind}Stamped" for kind in ("Transform", "Point", "Vector3")),
    *(f"std_msgs/{kind}" for kind in ("Float64", "Float32", "Int32", "Bool")),
    *NUMBER_LISTS,
)
_READ = {JOINT_STATE, TRAJECTORY, CAMERA_INFO, *IMAGES, *NUMBERS}
_OVERHEAD = 100  # bytes that Python spends on keeping a message


class Channel(NamedTuple):
    topic: str
    kind: str
    encoding: str
    publisher: str  # only ROS 1 records it

    @classmethod
    def of(cls, topic: str, kind: str, encoding: str, publisher: str = "") -> "Channel":
        return cls("/" + topic.lstrip("/"), kind.replace("/msg/", "/"), encoding, publisher)

    @property
    def is_read(self) -> bool:
        return self.kind in _READ and self.encoding in ("cdr", "ros1")


@dataclass
class Topic:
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
        store = _types(self.encoding)
        decode = store.deserialize_ros1 if self.encoding == "ros1" else store.deserialize_cdr
        return decode(self.contents[index], self.kind.replace("/", "/msg/"))

    def stamps(self) -> Floats:
        """In seconds. Every type that has a header begins with it, after four bytes of other things."""
        stamps = []
        for content in self.contents:
            layout = "<II" if self.encoding == "ros1" else "<iI" if content[1] & 1 else ">iI"
            seconds, nanoseconds = struct.unpack_from(layout, content, 4)
            stamps.append(seconds + nanoseconds * 1e-9)
        return np.array(stamps)


class Recording:
    def __init__(self, path: Path, stored: int) -> None:
        self.path = path
        self.topics: dict[str, Topic] = {}
        self.unread: dict[str, str] = {}  # topic → its type
        self._stored, self._kept = stored, 0

    def add(self, channel: Channel, received: int, content: bytes) -> None:
        if not channel.is_read:
            self.unread[channel.topic] = channel.kind
            return
        topic = self.topics.get(channel.topic)
        if topic is None:
            topic = self.topics[channel.topic] = Topic(channel.topic, channel.kind, channel.encoding)
            check_columns(self.path, len(self.topics))
        if (topic.kind, topic.encoding) != (channel.kind, channel.encoding):
            cause = f"{topic.name} carries both {topic.kind} and {channel.kind}."
            raise InputError(self.path, cause, "Filter one of them out of the bag.")
        if channel.kind in IMAGES:
            content = content[:12]  # as far as the stamp
        self._kept += len(content) + _OVERHEAD
        check_unpacked(self.path, self._kept, self._stored)
        topic.contents.append(content)
        topic.nanoseconds.append(received)
        topic.publishers.append(channel.publisher)

    def of_kind(self, *kinds: str) -> list[Topic]:
        return [topic for _, topic in sorted(self.topics.items()) if topic.kind in kinds]

    def check_table(self, rows: int, columns: int) -> None:
        check_columns(self.path, columns)
        check_unpacked(self.path, 8 * rows * columns, self._stored)


@cache
def _types(encoding: str) -> Any:
    from rosbags.typesys import Stores, get_typestore

    return get_typestore(Stores.ROS1_NOETIC if encoding == "ros1" else Stores.ROS2_HUMBLE)
