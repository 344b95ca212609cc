"""Exported files, loaded in Pinocchio and MuJoCo."""

from types import SimpleNamespace

import mujoco
import numpy as np
import pinocchio as pin
import pytest
from lxml import etree
from numpy.testing import assert_allclose

import torquefit as tf
from tests.arms import TrueArm, multisine, random_urdf, rms, rnea
from tests.shared import mujoco_torque, settled_refit_torque

EXTRAS = """
<!-- a comment to keep -->
<joint name="mount" type="fixed"><parent link="l2"/><child link="camera"/>
  <origin xyz="0.1 0 0" rpy="0 1 0"/></joint>
<link name="camera">
  <inertial><mass value="0.4"/><inertia ixx="0" iyy="0" izz="0" ixy="0" ixz="0" iyz="0"/></inertial>
  <visual><geometry><mesh filename="package://arm/camera.stl" scale="2 2 2"/></geometry></visual>
  <collision><geometry><box size="0.1 0.2 0.3"/></geometry></collision>
</link>
<joint name="frame" type="fixed"><parent link="l3"/><child link="world"/></joint>
<link name="world"/>
<gazebo reference="l1"><mu1>0.2</mu1></gazebo>
</robot>"""
FREE = ["j0", "j1", "j2", "j3"]
STATES = np.array(multisine(np.arange(0, 10, 0.1), 4, seed=8))


def with_locked(states):
    """The fifth joint rests at 0.6."""
    whole = np.pad(states, ((0, 0), (0, 0), (0, 1)))
    whole[0, :, 4] = 0.6
    return whole


@pytest.fixture(scope="module")
def rich(tmp_path_factory):
    """A tilted arm with a slide, a coupling, a spring, welded links and a locked joint."""
    folder = tmp_path_factory.mktemp("rich")
    text = (
        random_urdf(2, 5).replace('"j1" type="revolute"', '"j1" type="prismatic"').replace("</robot>", EXTRAS)
    )
    (folder / "arm.urdf").write_text(text)
    coupling = np.eye(5)
    coupling[3, 2] = 1
    arm, gravity = TrueArm.near(text, coupling=coupling), [0, 5, -8.44]
    arm.model.gravity.linear = np.array(gravity)
    time = np.arange(4000) / 100
    states = with_locked(multisine(time, 4, seed=1))
    torque = arm.torque(*states)[:, :4] + [2, 0, 0, 0] * states[0, :, :4]
    setup = {"gravity": gravity, "locked": {"j4": 0.6}, "transmission": {"matrix": coupling[:4, :4]}}
    episode = tf.Episode(FREE, time, states[0, :, :4], torque=torque)
    model = tf.fit(tf.Robot.load(folder / "arm.urdf", setup=setup), episode, output=folder / "out")
    return SimpleNamespace(model=model, out=folder / "out", text=text, arm=arm, gravity=gravity)


def refit_torque(model, variant):
    return settled_refit_torque(model._fitted.variants[variant], *STATES)


def engine_torque(path, way=np.sign):
    engine = mujoco.MjModel.from_xml_path(str(path))
    return mujoco_torque(engine, FREE, *STATES, way) + engine.numeric("torquefit_sensor_offsets").data


def test_the_urdf_gives_its_refits_torque_in_pinocchio(rich):
    engine = pin.buildModelFromUrdf(str(rich.out / "robot.urdf"))
    engine.gravity.linear = np.array(rich.gravity)
    q, dq, ddq = with_locked(STATES)
    torque = rnea(engine, q, dq, ddq) + engine.damping * dq + engine.friction * np.tanh(dq / 0.01)
    offsets = refit_torque(rich.model, "urdf_export") - torque[:, :4]
    assert_allclose(offsets - rich.model._fitted.variants["urdf_export"].sensor_offsets, 0, atol=1e-7)


def test_the_urdf_keeps_all_else(rich):
    def without_dynamics(content):
        root = etree.fromstring(content, etree.XMLParser(remove_blank_text=True))
        etree.strip_elements(root, "inertial", "dynamics")
        return etree.tostring(root)

    assert without_dynamics((rich.out / "robot.urdf").read_bytes()) == without_dynamics(rich.text.encode())


def test_the_mjcf_gives_its_refits_torque_in_mujoco_which_is_the_true_one(rich):
    torque = engine_torque(rich.out / "robot.xml")
    assert_allclose(torque, refit_torque(rich.model, "mjcf_export"), atol=1e-7)
    true = rich.arm.torque(*with_locked(STATES))[:, :4] + [2, 0, 0, 0] * STATES[0]
    rounded = engine_torque(
        rich.out / "robot.xml", lambda speed: np.tanh(speed / 0.01)
    )  # as the true arm's is
    assert rms(rounded - true).max() < 0.05


def test_the_mjcf_runs_forward_and_slows_down(rich):
    engine = mujoco.MjModel.from_xml_path(str(rich.out / "robot.xml"))
    engine.opt.gravity[:] = 0
    data = mujoco.MjData(engine)
    data.qvel[:] = 1
    mujoco.mj_step(engine, data, 10_000)
    assert np.abs(data.qvel).max() < 0.1
    assert (engine.nu, engine.ntendon) == (4, 1)


TETRAHEDRON = "v 0 0 0\nv 0.1 0 0\nv 0 0.1 0\nv 0 0 0.1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


def users_mjcf(rich, folder):
    """The same arm with other body names and frames, in degrees, on a turned base, with mass from shapes."""
    engine = mujoco.MjModel.from_xml_path(str(rich.out / "robot.xml"))
    mujoco.mj_kinematics(engine, data := mujoco.MjData(engine))
    bodies, before = "", np.zeros(3)
    for name in FREE:
        joint = data.joint(name)
        origin = joint.xanchor + 0.05 * joint.xaxis
        kind = "slide" if name == "j1" else "hinge"
        place, axis = (" ".join(map(str, x)) for x in (origin - before, joint.xaxis))
        bodies += f'<body name="my_{name}" pos="{place}"><joint name="{name}" type="{kind}" axis="{axis}"/>'
        bodies += (
            '<geom type="mesh" mesh="part"/><body pos="0 0.1 0" euler="30 0 0"><geom size="0.03"/></body>'
        )
        before = origin
    (folder / "meshes").mkdir(parents=True)
    (folder / "meshes" / "part.obj").write_text(TETRAHEDRON)
    (folder / "extra.xml").write_text('<mujoco><sensor><jointpos joint="j2"/></sensor></mujoco>')
    (folder / "mine.xml").write_text(f"""<mujoco>
  <!-- my own notes -->
  <compiler meshdir="meshes"/>
  <option gravity="-5 0 -8.44"/>
  <default><joint damping="9" armature="9" stiffness="9"/></default>
  <asset><mesh name="part" file="part.obj"/></asset>
  <worldbody><body pos="1 2 3" euler="0 0 90">{bodies}{"</body>" * 5}</worldbody>
  <actuator><position joint="j0" kp="100"/></actuator>
  <include file="extra.xml"/>
</mujoco>""")
    return folder / "mine.xml"


@pytest.mark.parametrize("where", ["mine", "elsewhere/deeper"])
def test_a_users_mjcf_gets_the_fit_and_keeps_the_rest(rich, tmp_path, where, caplog):
    mine, result = users_mjcf(rich, tmp_path / "mine"), tmp_path / where / "fitted.xml"
    tf.export_mjcf(rich.model, result, into=mine)
    tf.export_mjcf(rich.model, again := result.with_name("again.xml"), into=result)
    for path in (result, again):
        assert_allclose(engine_torque(path), refit_torque(rich.model, "mjcf_export"), atol=1e-5)
        engine = mujoco.MjModel.from_xml_path(str(path))
        assert (engine.nu, engine.nsensor, engine.nmesh, engine.ntendon) == (1, 1, 1, 1)
    assert "my own notes" in result.read_text()
    assert not caplog.records


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ('name="j3"', 'name="j_3"', "unknown-joint"),
        ('name="j2"', 'name="j2" ref="40"', "mismatch"),
        ('type="slide"', 'type="hinge"', "mismatch"),
        ("part.obj", "gone.obj", "damaged-file"),
        ("<compiler ", '<compiler inertiafromgeom="true" ', "unsupported"),
    ],
)
def test_an_mjcf_that_is_another_arm_is_refused(rich, tmp_path, old, new, code):
    mine = users_mjcf(rich, tmp_path)
    mine.write_text(mine.read_text().replace(old, new))
    with pytest.raises(tf.InputError) as caught:
        tf.export_mjcf(rich.model, tmp_path / "new.xml", into=mine)
    assert caught.value.code == code
    assert not (tmp_path / "new.xml").exists()


def test_a_users_mjcf_is_never_overwritten(rich, tmp_path):
    mine = users_mjcf(rich, tmp_path)
    with pytest.raises(tf.InputError) as caught:
        tf.export_mjcf(rich.model, mine, into=mine)
    assert caught.value.code == "exists"


def test_an_included_files_mesh_folder_is_still_found(rich, tmp_path):
    mine = users_mjcf(rich, tmp_path / "mine")
    mine.write_text(mine.read_text().replace('meshdir="meshes"', ""))
    mine.with_name("extra.xml").write_text('<mujoco><compiler meshdir="meshes"/></mujoco>')
    tf.export_mjcf(rich.model, tmp_path / "fitted.xml", into=mine)
    assert mujoco.MjModel.from_xml_path(str(tmp_path / "fitted.xml")).nmesh == 1


@pytest.mark.parametrize("out", ["private/urdf", "private/urdf/out", "private/out", "elsewhere/out"])
def test_the_urdf_finds_its_meshes_and_names_no_folder(job, tmp_path, out):
    home = tmp_path / "private"
    meshes = {"urdf/parts/a.obj": "mtllib a.mtl\n" + TETRAHEDRON, "meshes/b.obj": TETRAHEDRON}
    others = {"urdf/parts/a.mtl": "newmtl m\nmap_Kd skin/a.png", "urdf/parts/skin/a.png": "", "key": "secret"}
    shapes = "".join(
        f'<{tag}><geometry><mesh filename="{name}"/></geometry></{tag}>'
        for tag, name in (
            ("collision", "parts/a.obj"),
            ("collision", "../meshes/b.obj"),
            ("visual", "../key"),
        )
    )
    urdf = {"urdf/arm.urdf": job.text.replace("</link>", shapes + "</link>", 1)}
    for name, text in (meshes | others | urdf).items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    tf.fit(tf.Robot.load(home / "urdf/arm.urdf"), tf.read(job.logs[0]), output=tmp_path / out)
    tf.export_urdf(tf.load(tmp_path / out / "model.tfit"), tmp_path / "later/arm.urdf")
    for path in (tmp_path / out / "robot.urdf", tmp_path / "later/arm.urdf"):
        a, b, _ = (path.parent / name for name in etree.parse(path).xpath("//mesh/@filename"))
        assert [a.read_text(), b.read_text()] == list(meshes.values())
        assert (a.parent / "skin/a.png").exists()
        assert "private" not in path.read_text()
    assert list(tmp_path.rglob("key")) == [home / "key"]


def test_an_mjcfs_gravity_reaches_the_model_and_both_exports(job, tmp_path):
    wall = tmp_path / "wall.xml"
    wall.write_text((job.out / "robot.xml").read_text().replace('"0.0 0.0 -9.81"', '"9.81 0 0"'))
    time = np.arange(2000) / 100
    states, joints = multisine(time, 3, seed=1), FREE[:3]
    torque = mujoco_torque(mujoco.MjModel.from_xml_path(str(wall)), joints, *states)
    tf.fit(tf.Robot.load(wall), tf.Episode(joints, time, states[0], torque=torque), output=tmp_path / "out")
    assert rms(tf.load(tmp_path / "out/model.tfit").torque(*states) - torque).max() < 0.1
    for name in ("robot.xml", "robot.urdf"):
        assert_allclose(mujoco.MjModel.from_xml_path(str(tmp_path / "out" / name)).opt.gravity, [9.81, 0, 0])
        assert_allclose(tf.Robot.load(tmp_path / "out" / name)._arm.tree.gravity, [9.81, 0, 0])
    assert pin.buildModelFromUrdf(str(tmp_path / "out/robot.urdf")).nv == 3
    assert tf.Robot.load(wall, setup={"gravity": [0, 0, -9.81]})._arm.tree.gravity[2] == -9.81
