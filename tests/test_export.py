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
from tests.shared import mujoco_torque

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
    return model._fitted.variants[variant].torque(tuple(STATES))


def engine_torque(path):
    engine = mujoco.MjModel.from_xml_path(str(path))
    return mujoco_torque(engine, FREE, *STATES) + engine.numeric("torquefit_sensor_offsets").data


def test_the_urdf_gives_its_refits_torque_in_pinocchio(rich):
    engine = pin.buildModelFromUrdf(str(rich.out / "robot.urdf"))
    engine.gravity.linear = np.array(rich.gravity)
    q, dq, ddq = with_locked(STATES)
    torque = rnea(engine, q, dq, ddq) + engine.damping * dq + engine.friction * np.tanh(dq / 0.01)
    offsets = refit_torque(rich.model, "urdf_export") - torque[:, :4]
    assert_allclose(offsets - rich.model._fitted.variants["urdf_export"].coefficients[-3], 0, atol=1e-7)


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
    assert rms(torque - true).max() < 0.05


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
    assert "Gravity" not in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('name="j3"', 'name="j_3"', "no joint 'j3'.*Did you mean 'j_3'"),
        ('name="j2"', 'name="j2" ref="40"', "do not lie as the URDF's do"),
        ('type="slide"', 'type="hinge"', "'j1' has another type"),
        ("part.obj", "gone.obj", "MuJoCo cannot load it"),
        ("<compiler ", '<compiler inertiafromgeom="true" ', "would override"),
    ],
)
def test_an_mjcf_that_is_another_arm_is_refused(rich, tmp_path, old, new, said):
    mine = users_mjcf(rich, tmp_path)
    mine.write_text(mine.read_text().replace(old, new))
    with pytest.raises(tf.InputError, match=said):
        tf.export_mjcf(rich.model, tmp_path / "new.xml", into=mine)
    assert not (tmp_path / "new.xml").exists()


def test_a_users_mjcf_is_never_overwritten(rich, tmp_path):
    mine = users_mjcf(rich, tmp_path)
    with pytest.raises(tf.InputError, match="never overwritten"):
        tf.export_mjcf(rich.model, mine, into=mine)
