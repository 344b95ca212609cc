"""Actions that are poses of the end effector, made by Pinocchio from known targets of the joints."""

import numpy as np
import pinocchio as pin
import pytest
from numpy.testing import assert_allclose

import torquefit as tf
from tests.errors import raises
from tests.servo_arm import JOINTS, urdf, write_dataset

FORMS = {
    "ee.wx ee.wy ee.wz": pin.log3,
    "roll pitch yaw": pin.rpy.matrixToRpy,
    "rx ry rz": pin.rpy.matrixToRpy,
    "qx qy qz qw": lambda rotation: pin.Quaternion(rotation).coeffs(),
}


def tool_poses(log, xyz=(0, 0, 0)):
    model = pin.buildModelFromXML(urdf())
    data = model.createData()
    for q in log.command:
        pin.forwardKinematics(model, data, q)
        yield data.oMi[len(JOINTS)] * pin.SE3(np.eye(3), np.array(xyz, dtype=float))


def dataset(folder, log, actions, names):
    return write_dataset(folder / "set", [log.position], [np.array(actions)], action_names=names.split())


@pytest.mark.parametrize("form", FORMS)
def test_poses_play_as_the_joints_targets_that_they_came_from(desk, tmp_path, form):
    actions = [[*pose.translation, *FORMS[form](pose.rotation)] for pose in tool_poses(desk.test)]
    (log,) = tf.read(dataset(tmp_path, desk.test, actions, f"x y z {form}"))
    joints = tf.Episode(JOINTS, log.time, log.position, command=desk.test.command)
    assert_allclose(desk.twin.play(log), desk.twin.play(joints), atol=1e-5)
    assert tf.evaluate(desk.twin, log)["twin"] == pytest.approx(
        tf.evaluate(desk.twin, joints)["twin"], rel=0.01
    )


def test_a_position_fixes_three_joints_and_the_gripper_keeps_its_own_command(desk, tmp_path):
    log = desk.logs[0]
    actions = np.column_stack([[pose.translation for pose in tool_poses(log)], log.command[:, 3]])
    servos = tf.fit_twin(desk.robot, dataset(tmp_path, log, actions, "x y z gripper")).servos
    assert [servos[joint]["gain"] for joint in JOINTS[1:3]] == pytest.approx([14, 11], rel=0.1)
    assert [servo["delay"] for servo in servos.values()] == pytest.approx([0.045] * 4, abs=0.005)


def test_a_tool_that_the_description_lacks_is_refused_and_so_are_more_joints_than_a_pose_fixes(
    desk, load_urdf, tmp_path
):
    actions = [pose.translation for pose in tool_poses(desk.test, (0.08, 0, 0))]
    folder = dataset(tmp_path, desk.test, actions, "x y z")
    tool = """<joint name="mount" type="fixed"><parent link="gripper_link"/><child link="tool"/>
    <origin xyz="0.08 0 0"/></joint><link name="tool"/></robot>"""
    for text, link in ((urdf(), "gripper_link"), (urdf().replace("</robot>", tool), "tool")):
        with raises("missing-signal") as caught:
            tf.fit_twin(load_urdf(text), folder)
        assert link in caught.value.cause
