"""Bags of ros2_control and of drivers with a relay."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

import torquefit as tf
from tests.bags import START, Bag

NAMES = ["a", "b", "c"]
TIME = np.arange(200) / 100
Q = np.sin(TIME[:, None] + [0, 1, 2])
NONE = np.zeros(0)
STATE = "control_msgs/JointTrajectoryControllerState"
# Each release's points, those that it fills with the set point and the measurement, and what follows them.
RELEASES = {
    "noetic": ("desired actual error", "desired actual", []),
    "galactic": ("desired actual error", "desired actual", ["string[] multi_dof_joint_names"]),
    "humble": ("reference feedback error output desired actual", "reference feedback", ["string[] more"]),
    "humble, older topic": (
        "reference feedback error output desired actual",
        "desired actual",
        ["string[] more"],
    ),
    "jazzy": ("reference feedback error output", "reference feedback", ["string[] more", "float64 scaling"]),
}


def bag_with(kind, **definitions):
    bag = Bag(kind)
    bag.store = get_typestore(Stores.ROS1_NOETIC if kind == "bag" else Stores.ROS2_HUMBLE)
    for name, fields in definitions.items():
        bag.store.register(get_types_from_msg("\n".join(fields), f"control_msgs/msg/{name}"))
    return bag


def point(bag, q=NONE, effort=NONE, wait=0.0):
    due = bag.make("builtin_interfaces/Duration", *divmod(round(wait * 1e9), 10**9))
    return bag.make("trajectory_msgs/JointTrajectoryPoint", q.copy(), NONE, NONE, effort.copy(), due)


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("broadcast", [False, True])
def test_a_controllers_state_gives_the_commands_and_if_need_be_the_motion(tmp_path, release, broadcast):
    points, filled, rest = RELEASES[release]
    fields = [f"trajectory_msgs/JointTrajectoryPoint {name}" for name in points.split()]
    fields = ["std_msgs/Header header", "string[] joint_names", *fields, *rest]
    bag = bag_with("bag" if release == "noetic" else "mcap", JointTrajectoryControllerState=fields)
    for t, q in zip(TIME, Q[:, ::-1], strict=True):
        own = dict(zip(filled.split(), (point(bag, q + 0.1), point(bag, q, 2 * q)), strict=True))
        values = [own.get(name, point(bag)) for name in points.split()]
        for topic in ("/arm/controller_state", "/arm/state"):
            bag.add(topic, t, bag.make(STATE, bag.header(t), NAMES[::-1], *values, *[[], 1.0][: len(rest)]))
        if broadcast:
            bag.joints(t, NAMES[::-1], q, effort=3 * q)
    (episode,) = tf.read(bag.write(tmp_path / "log"))
    assert episode.joints == ("c", "b", "a")
    assert_allclose(episode.position, Q[:, ::-1])
    assert_allclose(episode.command, episode.position + 0.1)
    assert_allclose(episode.torque, (3 if broadcast else 2) * episode.position)


@pytest.mark.parametrize("broadcast", [False, True])
def test_dynamic_joint_states_give_the_currents(tmp_path, broadcast):
    bag = bag_with(
        "db3",
        InterfaceValue=["string[] interface_names", "float64[] values"],
        DynamicJointState=[
            "std_msgs/Header header",
            "string[] joint_names",
            "InterfaceValue[] interface_values",
        ],
    )
    for t, q in zip(TIME, Q, strict=True):
        parts = [(["force.x"], [1.0]), *((["temperature", "current", "position"], [40, x / 2, x]) for x in q)]
        values = [bag.make("control_msgs/InterfaceValue", names, np.array(x, float)) for names, x in parts]
        message = bag.make("control_msgs/DynamicJointState", bag.header(t), ["sensor", *NAMES], values)
        bag.add("/dynamic_joint_states", t, message)
        if broadcast:
            bag.joints(t, NAMES, q, effort=np.full(3, np.nan))
    (episode,) = tf.read(bag.write(tmp_path / "log"), setup={"log": {"current": {"gain": 8}}})
    assert episode.joints == tuple(NAMES)
    assert_allclose(episode.torque, 4 * Q)


@pytest.mark.parametrize(("every", "rows"), [(10, 200), (1, 199)])
def test_a_driver_is_chosen_over_a_relay_only_if_it_is_faster(tmp_path, every, rows):
    bag = Bag("db3")
    for k, (t, q) in enumerate(zip(TIME, Q, strict=True)):
        for topic in ("/arm/measured_joint_states", "/arm/external_joint_torques", "/arm/joint_states"):
            bag.joints(t, NAMES, q, effort=q if "external" in topic else 2 * q, topic=topic)
        if k and k % every == 0:
            bag.joints(t, [*NAMES, "finger"], [*q, 0], effort=[*2 * q, 0])
    (episode,) = tf.read(bag.write(tmp_path / "log"))
    assert_allclose(episode.torque[:, :3], 2 * Q[-rows:])


@pytest.mark.parametrize(("gear", "share"), [(100, 1), (1, 0.5)])
def test_a_faster_topic_with_other_values_is_no_driver(tmp_path, gear, share):
    bag = Bag("db3")
    for k, (t, q) in enumerate(zip(TIME, Q, strict=True)):
        bag.joints(t, NAMES, gear * q, effort=share * q, topic="/motor_states")
        if k % 2:
            bag.joints(t, NAMES, q, effort=q)
    assert len(tf.read(bag.write(tmp_path / "log"))[0].time) == 100


@pytest.mark.parametrize("kind", ["bag", "mcap"])
@pytest.mark.parametrize("start", [None, 0.2])
def test_a_goal_is_due_after_its_stamp_and_its_time_from_start(tmp_path, kind, start):
    bag = Bag(kind)
    for t, q in zip(TIME, Q, strict=True):
        bag.joints(t, NAMES, q)
        goal = point(bag, np.sin(t + 0.5 + np.arange(3)), wait=0.499 - (start or 0))
        header = bag.header(start and t + start)
        bag.add(
            "/arm/joint_trajectory", t, bag.make("trajectory_msgs/JointTrajectory", header, NAMES, [goal])
        )
    (episode,) = tf.read(bag.write(tmp_path / "log"))
    assert episode.time[0] == START
    assert np.isnan(episode.command[:50]).all()
    assert_allclose(episode.command[50:], Q[50:], atol=1e-9)
