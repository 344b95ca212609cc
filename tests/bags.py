"""Writes ROS bags with rosbags' own writers."""

from functools import cache

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

START = 1_700_000_000


@cache
def _store(ros1):
    return get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)


class Bag:
    """`kind` is "bag", "db3" or "mcap". Times are in seconds after START."""

    def __init__(self, kind):
        self.kind, self.store, self.messages = kind, _store(kind == "bag"), []

    def make(self, kind, *fields, **named):
        return self.store.types[kind.replace("/", "/msg/")](*fields, **named)

    def header(self, time, frame=""):
        ticks = 0 if time is None else START * 10**9 + round(time * 1e9)
        stamp = self.make("builtin_interfaces/Time", *divmod(ticks, 10**9))
        return self.make("std_msgs/Header", *([0] * (self.kind == "bag")), stamp, frame)

    def add(self, topic, time, message, publisher="/driver"):
        self.messages.append((time, topic, publisher, message))

    def joints(self, time, names, q, dq=(), effort=(), topic="/joint_states", stamp=..., publisher="/driver"):
        header = self.header(time if stamp is ... else stamp)
        arrays = (np.array(x, dtype=float) for x in (q, dq, effort))
        self.add(topic, time, self.make("sensor_msgs/JointState", header, list(names), *arrays), publisher)

    def write(self, path, compression=None, in_order=True):
        """Every message is recorded 2 ms after its time."""
        if self.kind == "bag":
            writer = rosbag1.Writer(path)
            if compression:
                writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
        else:
            plugin = rosbag2.StoragePlugin["MCAP" if self.kind == "mcap" else "SQLITE3"]
            writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
            if compression:
                writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
        serialise = self.store.serialize_ros1 if self.kind == "bag" else self.store.serialize_cdr
        connections = {}
        with writer:
            for time, topic, publisher, message in sorted(self.messages, key=lambda x: x[0] * in_order):
                who = {"callerid": publisher} if self.kind == "bag" else {}
                key, kind = (topic, *who.values()), message.__msgtype__
                if key not in connections:
                    connections[key] = writer.add_connection(topic, kind, typestore=self.store, **who)
                ticks = START * 10**9 + round((time + 0.002) * 1e9)
                writer.write(connections[key], ticks, serialise(message, kind))
        return path
