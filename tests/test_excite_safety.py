"""A designed motion keeps to all that a description states, as MuJoCo and Pinocchio see it."""

import shutil
from importlib.metadata import distribution
from itertools import combinations, product
from pathlib import Path

import mujoco
import numpy as np
import pinocchio as pin
import pytest
from numpy.testing import assert_allclose

import torquefit as tf
from tests.arms import rnea
from tests.test_excite import DEMO, TOOL_BOX, mujoco_gaps, nearest, quick, refusal
from torquefit.excitation._limits import find_limits
from torquefit.excitation._shapes import find_shapes

SHARE = Path(distribution("example-robot-data").locate_file("cmeel.prefix/share"))
REAL_ARMS = {
    "Panda": SHARE / "example-robot-data/robots/panda_description/urdf/panda.urdf",
    "UR10": SHARE / "example-robot-data/robots/ur_description/urdf/ur10_robot.urdf",
}
CUBE = " ".join(f"{x} {y} {z}" for x, y, z in product((-1, 1), repeat=3))
CUBE_OBJ = "".join(f"v {x} {y} {z}\n" for x, y, z in product((-1, 1), repeat=3))
CUBE_OBJ += "f 1 2 4 3\nf 5 7 8 6\nf 1 5 6 2\nf 3 4 8 7\nf 1 3 7 5\nf 2 6 8 4\n"
HAND = '<geom name="hand" type="capsule" size="0.04" fromto="0 0 0 0 0 0.4"/>'


def colliding_pairs(urdf, episode):
    """By Pinocchio, on the meshes' own triangles. Only links that one joint joins are left out."""
    model = pin.buildModelFromUrdf(str(urdf))
    shapes = pin.buildGeomFromUrdf(model, str(urdf), pin.GeometryType.COLLISION, package_dirs=[str(SHARE)])
    moved = [model.getJointId(name) for name in episode.joints]
    objects = list(shapes.geometryObjects)
    body = [max(set(model.supports[x.parentJoint]) & {0, *moved}) for x in objects]
    for a, b in combinations(range(len(objects)), 2):
        if abs(body[a] - body[b]) > 1:
            shapes.addCollisionPair(pin.CollisionPair(a, b))
    data, shape_data, q, found = model.createData(), shapes.createData(), pin.neutral(model), set()
    places = [model.idx_qs[k] for k in moved]
    for q[places] in episode.position:
        if pin.computeCollisions(model, data, shapes, shape_data, q, False):
            hits = zip(shapes.collisionPairs, shape_data.collisionResults, strict=True)
            found |= {(objects[x.first].name, objects[x.second].name) for x, hit in hits if hit.isCollision()}
    return found


@pytest.mark.whole_job
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("arm", REAL_ARMS)
def test_a_real_arms_default_motion_is_free_of_collisions(arm, seed):
    motion = tf.excite(tf.Robot.load(REAL_ARMS[arm]), seed=seed)
    assert np.ptp(motion.position, axis=0).min() > 1.5
    assert not colliding_pairs(REAL_ARMS[arm], motion)


@pytest.mark.parametrize("arm", REAL_ARMS)
def test_a_real_arm_is_refused_until_its_meshes_are_found(arm, tmp_path, monkeypatch):
    for variable in ("ROS_PACKAGE_PATH", "AMENT_PREFIX_PATH"):
        monkeypatch.delenv(variable, raising=False)
    robot = tf.Robot.load(shutil.copy(REAL_ARMS[arm], tmp_path))
    error = refusal(tf.excite, robot, output=tmp_path / "out/motion.csv", kind=tf.DataError)
    assert error.code == "unchecked-links"
    assert all(joint.child in error.cause for joint in robot._arm.joints[:6])
    assert not (tmp_path / "out").exists()
    # The control: without the meshes, the arm does hit itself.
    assert colliding_pairs(
        REAL_ARMS[arm], quick(robot, seconds=30, rate=10, accept=["unchecked-links"]).episode()
    )
    places = [("ROS_PACKAGE_PATH", SHARE), ("ROS_PACKAGE_PATH", SHARE / "example-robot-data")]
    for variable, folder in [*places, ("AMENT_PREFIX_PATH", SHARE.parent)]:
        with monkeypatch.context() as patch:
            patch.setenv(variable, str(folder))
            assert not find_shapes(robot._arm).unchecked


@pytest.mark.parametrize(
    "shape",
    ["", '<mesh filename="absent.stl"/>', '<mesh filename="broken.stl"/>', '<box size="0 0 0"/>', "<cone/>"],
)
def test_a_link_of_unknown_shape_is_refused_until_the_setup_gives_one(load_urdf, tmp_path, shape):
    (tmp_path / "broken.stl").write_text("solid nothing")
    text = DEMO.replace(TOOL_BOX, shape)
    error = refusal(tf.excite, load_urdf(text), kind=tf.DataError)
    assert error.code == "unchecked-links"
    assert find_shapes(load_urdf(text)._arm).unchecked.keys() == {"tool"}
    # The mend's own example is a setup file that works.
    example = [line for line in error.mend.splitlines() if line.startswith("  ")]
    (tmp_path / "setup.toml").write_text("\n".join(example))
    assert not find_shapes(tf.Robot.load(tmp_path / "arm.urdf", setup=tmp_path / "setup.toml")._arm).unchecked


def test_a_capsule_on_a_link_is_kept_clear(load_urdf):
    capsule = {"link": "tool", "radius": 0.06, "ends": [[-0.04, 0, 0.05], [0.08, 0, 0.05]]}  # round its box
    gaps = mujoco_gaps(
        quick(load_urdf(DEMO.replace(TOOL_BOX, ""), workspace={"capsules": [capsule]})).states[0]
    )
    assert gaps["tool", "floor"] > 0.02
    assert min(gaps.values()) > 0


def test_a_wall_mounted_arm_keeps_off_its_wall(load_urdf):
    assert nearest(mujoco_gaps(quick(load_urdf(DEMO, gravity=[9.81, 0, 0])).states[0]), "floor") > 0.0195


def mjcf(folder, head="", world="", hand=HAND, **setup):
    link = '<inertial pos="0 0 0.2" mass="1" diaginertia="0.02 0.02 0.002"/>'
    (folder / "arm.xml").write_text(f"""<mujoco><compiler angle="radian"/>{head}
    <default><joint axis="0 1 0" range="-2.5 2.5"/></default><worldbody>{world}
    <body pos="0 0 0.1"><joint name="a" axis="0 0 1"/><geom type="cylinder" size="0.05 0.1"/>
      <body pos="0 0 0.2"><joint name="b"/>{link}<geom type="capsule" size="0.04" fromto="0 0 0 0 0 0.4"/>
        <body name="tip" pos="0 0 0.4"><joint name="c"/>{link}{hand}</body></body></body>
    </worldbody></mujoco>""")
    return tf.Robot.load(folder / "arm.xml", setup=setup)


def least_distance(path, q, name):
    """Between a geom and those of the last two links, by MuJoCo."""
    model = mujoco.MjModel.from_xml_path(str(path))
    data, least, last = mujoco.MjData(model), 1.0, model.body("tip").id
    places = [model.joint(joint).qposadr[0] for joint in "abc"]
    for data.qpos[places] in q:
        mujoco.mj_kinematics(model, data)
        for geom in np.flatnonzero(np.isin(model.geom_bodyid, [last - 1, last])):
            least = mujoco.mj_geomDistance(model, data, geom, model.geom(name).id, least, None)
    return least


SCENE = """<geom name="ground" type="plane" size="0 0 1"/>
<geom name="plinth" size="0.1 0.01" type="cylinder"/>
<geom name="wall" type="plane" size="0 0 1" pos="0 0.55 0" zaxis="0 -1 0"/>
<frame pos="0.5 0 0" euler="0 0 1">
<geom name="egg" type="ellipsoid" size="0.1 0.15 0.3" pos="0 0 0.4"/></frame>
<body pos="-0.5 0 0.5"><freejoint/><geom name="loose" type="mesh" mesh="inline"/></body>
<body pos="0 -0.5 0.5" euler="1 0 0"><geom name="shelf" type="mesh" mesh="cube"/></body>
<geom name="drawn" size="0.1" pos="0.35 -0.35 0.7" contype="0" conaffinity="0"/>"""
ASSETS = f"""<compiler meshdir="parts"/><asset><mesh name="inline" vertex="{CUBE}" scale="0.1 0.1 0.2"/>
<mesh file="cube.obj" scale="0.2 0.1 0.05" refpos="0.5 0 0" refquat="1 0 1 0"/></asset>"""


def test_every_kind_of_geom_in_an_mjcfs_world_is_avoided(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/cube.obj").write_text(CUBE_OBJ)
    reachable = np.random.default_rng(0).uniform(-2, 2, (500, 3))
    design = quick(mjcf(tmp_path, ASSETS, SCENE))
    pairs, q = design.constraints.pairs, design.states[0]
    ours = pairs.distances.measure(q, np.ones(len(pairs.names))).min(axis=1)
    for name in ("ground", "wall", "egg", "loose", "shelf", "drawn"):
        assert least_distance(tmp_path / "arm.xml", reachable, name) < 0
        theirs = least_distance(tmp_path / "arm.xml", q, name)
        assert theirs > 0.0195
        rows = [k for k, (link, other) in enumerate(pairs.names) if other == name and link != "body3"]
        assert ours[rows].min() == pytest.approx(theirs, abs=1e-3)


def test_a_first_link_does_not_swing_into_what_it_stands_on(tmp_path):
    (tmp_path / "arm.xml").write_text("""<mujoco><worldbody><geom type="box" size="1 1 0.5" pos="0 0 0.5"/>
    <body pos="0 0 1.05"><joint name="a" axis="0 1 0" range="-170 170"/>
    <geom type="capsule" size="0.04" fromto="0 0 0 0 0 0.4"/></body></worldbody></mujoco>""")
    assert 1 < np.abs(quick(tf.Robot.load(tmp_path / "arm.xml")).states[0]).max() < np.pi / 2 + 0.025


GONE = """<asset><mesh file="gone.stl"/><mesh file="broken.stl"/>
<hfield name="h" nrow="2" ncol="2" size="1 1 1 1"/></asset>"""
DRAWN = 'contype="0" conaffinity="0"'


@pytest.mark.parametrize(
    ("hand", "world", "unknown"),
    [
        ("", "", {"tip"}),
        (HAND + '<geom type="mesh" mesh="gone"/>', "", {"tip"}),
        ('<geom type="capsule" mesh="broken"/>', "", {"tip"}),
        (f'<geom type="mesh" mesh="gone" {DRAWN}/>', "", {"tip"}),
        (HAND, '<geom type="mesh" mesh="gone"/>', {"world"}),
        (HAND, '<geom type="hfield" hfield="h"/>', {"world"}),
        (HAND + f'<geom type="mesh" mesh="gone" {DRAWN}/><body name="frame" pos="0 0 1"/>', "", set()),
        (f'<joint name="d" axis="1 0 0" pos="0 0 0.1"/><geom size="0.1" {DRAWN}/>', "", set()),
    ],
)
def test_an_mjcfs_unknown_shapes_are_named(tmp_path, hand, world, unknown):
    (tmp_path / "broken.stl").write_text("solid nothing")
    assert find_shapes(mjcf(tmp_path, GONE, world, hand)._arm).unchecked.keys() == unknown


def test_the_joints_of_a_closed_loop_are_not_moved_apart(tmp_path):
    loop = '<equality><connect body1="tip" anchor="0 0 0.4"/></equality>'
    assert refusal(tf.excite, mjcf(tmp_path, loop)).code == "unsupported"
    target = '<body name="target" mocap="true"/>'
    dragged = mjcf(tmp_path, '<equality><weld body1="tip" body2="target"/></equality>', target)
    assert not find_shapes(dragged._arm).loops


def test_the_rods_of_an_exported_mjcf_do_not_pass_for_shapes(job):
    assert (
        refusal(tf.excite, tf.Robot.load(job.out / "robot.xml"), kind=tf.DataError).code == "unchecked-links"
    )


@pytest.mark.parametrize(
    ("clamp", "actuators"),
    [
        (50, '<motor joint="c" forcerange="-10 10"/>'),
        (10, '<motor joint="c" forcerange="-50 50"/>'),
        (50, '<motor joint="c" gear="-5" forcerange="-2 3"/>'),
        (50, '<motor joint="c" gear="20" ctrlrange="-0.5 0.5" forcerange="-2 2"/>'),
        (
            50,
            '<general joint="c" gainprm="4" ctrlrange="-1 1"/><position joint="c" kp="9" forcerange="-6 6"/>',
        ),
        (10, '<motor joint="c"/><motor joint="c" forcerange="-1 1"/>'),
    ],
)
def test_the_effort_is_the_most_that_mujoco_gives_both_ways(tmp_path, clamp, actuators):
    mjcf(tmp_path, f"<actuator>{actuators}</actuator>")
    path = tmp_path / "arm.xml"
    path.write_text(path.read_text().replace('name="c"', f'name="c" actuatorfrcrange="-{clamp} {clamp}"'))
    model = mujoco.MjModel.from_xml_path(str(path))
    data, reached = mujoco.MjData(model), []
    for data.ctrl[:] in (1e6, -1e6):
        mujoco.mj_forward(model, data)
        reached.append(abs(data.qfrc_actuator[2]))
    assert tf.Robot.load(path)._arm.joints[2].effort == min(reached) == 10


def test_an_mjcfs_servos_are_not_sent_beyond_their_ranges(tmp_path):
    servos = (
        '<position joint="b" gear="2" kp="9" ctrlrange="-1 2"/><velocity joint="c" kv="3" ctrlrange="-1 1"/>'
    )
    limits = find_limits(mjcf(tmp_path, f"<actuator>{servos}</actuator>")._arm)
    assert_allclose([limits.lower[1], limits.upper[1], limits.velocity[2]], [-0.5, 1, 1])


def with_elbow(inside):
    start = DEMO.index("<limit", DEMO.index('<joint name="elbow"'))
    return DEMO[:start] + inside + DEMO[start:]


def derivatives(path):
    """As a controller would take them from the file's positions."""
    [episode] = tf.read(path)
    step = episode.time[1] - episode.time[0]
    return [np.diff(episode.position, order, axis=0) / step**order for order in range(4)]


def test_the_limits_of_urdf_1_2_and_the_setups_jerk_hold(load_urdf, tmp_path):
    text = DEMO.replace("<limit ", '<limit acceleration="1.5" ', 1)
    text = text.replace("<limit l", '<limit acceleration="inf" deceleration="1" l', 1)
    text = text.replace("<limit l", '<limit jerk="2" l', 1)
    quick(load_urdf(text, limits={"jerk": {"elbow": 50, "tool_roll": 3}}), tmp_path / "motion.csv", rate=1000)
    *_, acceleration, jerk = (np.abs(x).max(axis=0) for x in derivatives(tmp_path / "motion.csv"))
    assert_allclose([*acceleration[:2], *jerk[[2, 5]]], 0.75 * np.array([1.5, 1, 2, 3]), rtol=1 / 15)


def test_a_safety_controller_never_has_to_act(load_urdf):
    soft = '<safety_controller soft_lower_limit="-0.5" soft_upper_limit="1.5" k_position="1" k_velocity="9"/>'
    q, dq, ddq = quick(load_urdf(with_elbow(soft))).states
    torque, q, dq = rnea(pin.buildModelFromXML(DEMO), q, dq, ddq)[:, 2], q[:, 2], dq[:, 2]
    assert -0.3 <= q.min() < q.max() - 0.5 < 0.8
    slowest, fastest = np.clip(-0.5 - q, -3, 3), np.clip(1.5 - q, -3, 3)
    assert ((slowest <= dq) & (dq <= fastest)).all()
    assert ((9 * (slowest - dq) <= torque) & (torque <= 9 * (fastest - dq))).all()


def test_the_limits_of_ros2_control_and_half_a_soft_range_hold(load_urdf):
    control = """<ros2_control name="arm" type="system"><joint name="elbow">
    <command_interface name="position"><param name="min">-0.5</param></command_interface>
    <command_interface name="velocity"><param name="min">-0.7</param>
    <param name="max">1</param></command_interface>
    </joint></ros2_control></robot>"""
    text = with_elbow('<safety_controller soft_upper_limit="1" k_velocity="0"/>').replace("</robot>", control)
    limits = find_limits(load_urdf(text)._arm)
    assert (limits.lower[2], limits.upper[2], limits.velocity[2]) == (-0.5, 1, 0.7)
    assert refusal(tf.excite, load_urdf(text.replace("-0.7", "fast"))).code == "damaged-file"
