"""Turns a log into the ROS 2 bag that a driver would have recorded: python write_bag.py LOG BAG"""

import sys

from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

import torquefit as tf

KIND = "sensor_msgs/msg/JointState"

(log,) = tf.read(sys.argv[1])
store = get_typestore(Stores.ROS2_HUMBLE)
with Writer(sys.argv[2], version=9) as bag:
    topic = bag.add_connection("/joint_states", KIND, typestore=store)
    for time, *signals in zip(log.time, log.position, log.velocity, log.torque, strict=True):
        nanoseconds = round((1_700_000_000 + time) * 1e6) * 1000
        stamp = store.types["builtin_interfaces/msg/Time"](*divmod(nanoseconds, 10**9))
        header = store.types["std_msgs/msg/Header"](stamp, "")
        message = store.types[KIND](header, list(log.joints), *(row.copy() for row in signals))
        bag.write(topic, nanoseconds, store.serialize_cdr(message, KIND))
