"""The readers of ROS bags."""

import json
import re
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from mcap.writer import CompressionType, IndexType, Writer
from numpy.testing import assert_allclose, assert_array_equal

from tests.bags import START, Bag
from tests.binary_logs import NAMES, TAU, Q, T, arm_bag, column, read, values
from tests.errors import raises


@pytest.mark.parametrize(
    ("kind", "compression"),
    [
        *(("bag", method) for method in (None, "BZ2", "LZ4")),
        *(("db3", mode) for mode in (None, "FILE", "MESSAGE")),
        *(("mcap", mode) for mode in (None, "FILE", "MESSAGE", "STORAGE")),
    ],
)
def test_joints_are_matched_by_name_in_every_message(tmp_path, kind, compression):
    paths = [arm_bag(kind).write(tmp_path / "run", compression)]
    if kind != "bag":
        store = next(file for file in paths[0].iterdir() if file.suffix != ".yaml")
        paths.append(tmp_path / "lone #1?")
        paths[1].write_bytes(store.read_bytes())
    for source in map(read, paths):
        assert_array_equal(values(source, "{}_position", NAMES), Q)
        assert_array_equal(values(source, "{}_torque", NAMES), TAU)
        assert_allclose(column(source, "time") - START, T, atol=1e-6)
        assert not [name for name in source.columns if "velocity" in name]


def test_a_bags_own_type_definitions_are_not_used(tmp_path):
    store = next(arm_bag("db3").write(tmp_path / "run").glob("*.db3"))
    with closing(sqlite3.connect(store)) as database:
        database.execute("DROP TABLE message_definitions")
    assert_array_equal(values(read(store), "{}_position", NAMES), Q)


@pytest.mark.parametrize("kind", ["bag", "mcap"])
def test_a_gripper_on_the_same_topic_is_held_on_the_arms_clock(tmp_path, kind):
    bag = arm_bag(kind)
    for k in range(100):  # it speaks more often than the arm
        bag.joints(0.001 + k * 0.005, ["finger"], [k], publisher="/gripper")
    source = read(bag.write(tmp_path / "run"))
    assert_array_equal(values(source, "{}_position", NAMES), Q)
    assert_array_equal(column(source, "finger_position"), [0, *range(1, 99, 2)])
    (stream,) = source.streams.values()
    assert_array_equal(stream["finger_position"], range(100))


@pytest.mark.parametrize("kind", ["bag", "db3"])
def test_two_accounts_of_the_same_joints_are_never_interleaved(tmp_path, kind):
    def with_second(name, **fields):
        bag = arm_bag(kind)
        for time in T[::5]:
            bag.joints(time + 0.005, NAMES.tolist(), [0, 0, 0], publisher="/other", **fields)
        return bag.write(tmp_path / name)

    for source in map(read, [with_second("positions"), with_second("zeros", effort=[0, 0, 0])]):
        assert_array_equal(values(source, "{}_position", NAMES), Q)
        assert [note.split()[0] for note in source.notes] == ["10"]  # the messages left out
    both = with_second("efforts", effort=[1, 1, 1])
    with raises("two-publishers", both):
        read(both)
    if kind == "bag":
        assert_array_equal(values(read(both, topic="/joint_states@/driver"), "{}_torque", NAMES), TAU)


def test_a_driver_that_restarts_under_a_new_name_is_one_arm(tmp_path):
    bag = Bag("bag")
    for k, time in enumerate(T):
        bag.joints(time, NAMES.tolist(), Q[k], publisher=f"/driver_{k // 30}")
    assert_array_equal(values(read(bag.write(tmp_path / "run")), "{}_position", NAMES), Q)


def test_zero_stamps_give_way_to_the_time_of_recording(tmp_path):
    source = read(arm_bag("mcap", stamp=None).write(tmp_path / "run"))
    assert_allclose(column(source, "time") - START, T + 0.002, atol=1e-6)
    assert source.facts["clock"] == "times of recording of /joint_states"


def test_commands_and_other_channels_stay_apart(tmp_path):
    bag = arm_bag("db3", topic="/arm/state")
    for k, time in enumerate(T):
        bag.joints(time, NAMES.tolist(), Q[k] + 0.5, topic="/arm/joint_states_desired")
        force, moment = (bag.make("geometry_msgs/Vector3", 0.0, 0.0, z) for z in (float(k), 0.0))
        wrench = bag.make("geometry_msgs/Wrench", force, moment)
        # The sensor's own clock is an hour off.
        bag.add("/ft", time, bag.make("geometry_msgs/WrenchStamped", bag.header(time + 3600, "tool"), wrench))
    source = read(bag.write(tmp_path / "run"))
    assert_array_equal(values(source, "{}_position", NAMES), Q)
    assert_array_equal(source.streams["command"]["lift_command"], Q[:, 1] + 0.5)
    assert_array_equal(source.streams["/ft"]["wrench.force.z"], range(50))
    assert_allclose(source.streams["/ft"]["time"] - START, T, atol=1e-6)
    assert source.facts["frame:/ft"] == "tool"


@pytest.mark.parametrize("kind", ["bag", "mcap"])
def test_cameras_are_kept_by_reference(tmp_path, kind):
    bag = arm_bag(kind)
    for time in T[::10]:
        image = bag.make("sensor_msgs/CompressedImage", bag.header(time - 0.03), "jpeg", np.zeros(99, "u1"))
        bag.add("/wrist/image_raw/compressed", time, image)
    region = bag.make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    lens = ("plumb_bob", np.zeros(5), np.arange(9.0), np.zeros(9), np.zeros(12), 0, 0, region)
    bag.add("/wrist/camera_info", 0, bag.make("sensor_msgs/CameraInfo", bag.header(0), 480, 640, *lens))
    (camera,) = read(bag.write(tmp_path / "run")).cameras
    assert_allclose(camera.time - START, T[::10] - 0.03, atol=1e-6)
    assert_allclose(camera.received - START, T[::10], atol=1e-6)
    assert json.loads(json.dumps(camera.calibration))["k"] == list(range(9))


def test_two_measured_topics_ask_for_a_choice(tmp_path):
    bag = Bag("bag")
    for k, time in enumerate(T):
        bag.joints(time, [], Q[k], topic="/left")
        bag.joints(time, [], -Q[k], topic="/right")
    path = bag.write(tmp_path / "run")
    with raises("ambiguous", path) as caught:
        read(path)
    assert re.findall('topic = "(.*)"', caught.value.mend) == ["/left", "/right"]
    with raises("not-found", path) as caught:
        read(path, topic="/rigth")
    assert "'/right'" in caught.value.mend
    assert_array_equal(values(read(path, topic="right"), "position[{}]"), -Q)


def test_a_database_that_would_run_its_own_sql_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "run")) as database:
        database.execute("CREATE TABLE topics(id, name, type, serialization_format)")
        database.execute("CREATE VIEW messages AS SELECT 1 AS topic_id, 1 AS timestamp, x'00' AS data")
    with raises("unknown-format", tmp_path / "run"):
        read(tmp_path / "run")


@pytest.mark.parametrize(
    ("name", "topic"),
    [
        ("ros/ros1_panda_static.bag", None),
        ("ros/ros1_ur_contact.bag", None),
        ("ros/ros1_racer_unnamed_joints.bag", "/joint_state"),
        ("ros/ros2_lbr_static", None),
        ("ur10/ur10_exciting_trajectory.db3", None),
    ],
)
def test_real_bags_agree_with_rosbags(real_arms, name, topic):
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore

    path = real_arms / "raw" / name
    with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as bag:
        wanted = [x for x in bag.connections if x.topic == (topic or "/joint_states")]
        messages = [bag.deserialize(content, x.msgtype) for x, _, content in bag.messages(wanted)]
    joints = messages[0].name
    torque = values(read(path, topic=topic), "{}_torque" if joints else "torque[{}]", joints or range(6))
    assert_array_equal(torque, [message.effort for message in messages])


@pytest.mark.parametrize("kind", ["bag", "db3", "mcap"])
def test_a_clock_that_restarts_does_not_shuffle_the_messages(tmp_path, kind):
    bag = Bag(kind)
    for k, time in enumerate(T):
        bag.joints(time % 0.25, NAMES.tolist(), Q[k], publisher=f"/driver_{k // 25}")
    assert_array_equal(values(read(bag.write(tmp_path / "run", in_order=False)), "{}_position", NAMES), Q)


def test_a_ros1_definition_need_not_be_text(tmp_path):
    path = arm_bag("bag").write(tmp_path / "run")
    content = path.read_bytes()
    assert b"float64[] effort" in content
    path.write_bytes(
        content.replace(b"float64[] effort", b"# 20 \xb0C, not UTF").replace(b"md5sum=", b"absent=")
    )
    assert_array_equal(values(read(path), "{}_position", NAMES), Q)


@pytest.mark.parametrize(
    ("profile", "options"),
    [
        ("ros1", {"compression": CompressionType.LZ4}),
        ("ros2", {"use_chunking": False}),
        ("", {"index_types": IndexType.NONE, "use_statistics": False, "repeat_channels": False}),
    ],
)
def test_mcap_of_any_profile_is_read_beside_channels_of_other_encodings(tmp_path, profile, options):
    bag, encoding = arm_bag("bag" if profile == "ros1" else "mcap"), "ros1" if profile == "ros1" else "cdr"
    kind = "sensor_msgs/JointState" if profile == "ros1" else "sensor_msgs/msg/JointState"
    writer = Writer(str(path := tmp_path / "run"), **options)
    writer.start(profile)
    joints = writer.register_channel("/joint_states", encoding, writer.register_schema(kind, "", b""))
    for name, schema in (("json", "jsonschema"), ("protobuf", "protobuf")):
        other = writer.register_channel(f"/{name}", name, writer.register_schema("Log", schema, b"\xff"))
        writer.add_message(other, 0, b"{}", 0)
    for k, (*_, message) in enumerate(bag.messages):
        content = getattr(bag.store, f"serialize_{encoding}")(message, message.__msgtype__)
        writer.add_message(joints, k, bytes(content), k)
    writer.finish()
    source = read(path)
    assert_array_equal(values(source, "{}_torque", NAMES), TAU)
    assert "/json, /protobuf" in " ".join(source.notes)
