"""The MJCF's friction memory, friction curve and ripple, stepped in MuJoCo."""

import re
from pathlib import Path
from types import SimpleNamespace

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import butter, sosfiltfilt

import torquefit as tf
from tests.arms import TrueArm, multisine, random_urdf, rms
from tests.shared import played_torque
from tests.test_fit import dahl

JOINTS = ["j0", "j1", "j2"]
TIME = np.arange(6000) / 200
COUPLING = np.array([[1.0, 0, 0], [0, 1, 0], [0, 1, 1]])


@pytest.fixture(scope="module")
def geared(tmp_path_factory):
    """An arm with a shared motor, friction that builds up and thins with speed, and ripple."""
    folder, text = tmp_path_factory.mktemp("geared"), random_urdf(4, 3)
    (folder / "arm.urdf").write_text(text)
    arm = TrueArm.near(text, coupling=COUPLING)

    def episode(seed):
        q, dq, ddq = multisine(TIME, 3, seed)
        speed = dq @ COUPLING.T
        friction = dahl(q @ COUPLING.T, 0.01) + np.sign(speed) * np.sqrt(np.abs(speed))
        ripple = 0.3 * np.sin(3 * q + 1) + [0, 0, 0.4] * np.cos(q - 0.5)
        noise = np.random.default_rng(seed).normal(0, 0.02, q.shape)
        return tf.Episode(
            JOINTS, TIME, q, torque=arm.torque(q, dq, ddq) + friction @ COUPLING + ripple + noise
        )

    robot = tf.Robot.load(folder / "arm.urdf", setup={"transmission": {"matrix": COUPLING}})
    model, test = tf.fit(robot, episode(1), output=folder), episode(2)
    tf.export_mjcf(model, folder / "plain.xml", plain=True)
    return SimpleNamespace(model=model, out=folder, robot=robot, test=test, errors=tf.evaluate(model, test))


def load(path):
    return mujoco.MjModel.from_xml_path(str(path))


def played(geared, path, rows=2000):
    return played_torque(path, JOINTS, TIME[:rows], geared.test.position[:rows])[200:]


def edited(geared, folder, old, new, name="plain.xml"):
    text = (geared.out / name).read_text()
    assert old in text
    (folder / "mine.xml").write_text(text.replace(old, new, 1))
    return folder / "mine.xml"


def test_each_files_stated_error_is_mujocos_and_the_full_one_errs_far_less(geared):
    for kind, name in (("mjcf_export", "robot.xml"), ("plain_mjcf_export", "plain.xml")):
        miss = played(geared, geared.out / name, len(TIME)) - geared.test.torque[200:]
        below_band = sosfiltfilt(butter(4, geared.errors["band_hz"], fs=200, output="sos"), miss, axis=0)[
            :-200
        ]
        # The step itself errs by a hundredth of a N·m, on some 3 N·m of friction.
        assert_allclose(rms(below_band), geared.errors[kind], rtol=0.1, atol=0.015)
    assert np.divide(geared.errors["mjcf_export"], geared.errors["plain_mjcf_export"]).max() < 0.5


def test_the_played_torque_is_the_one_under_which_mujoco_follows_the_motion(geared):
    engine, time = load(geared.out / "robot.xml"), np.arange(500) * 0.002
    q = 0.2 * (1 - np.cos(8 * time[:, None])) ** 2 * [0.1, -0.2, 0.3]
    torque = played_torque(geared.out / "robot.xml", JOINTS, time, q)
    data = mujoco.MjData(engine)
    for position, data.ctrl[:] in zip(
        q, torque - engine.numeric("torquefit_sensor_offsets").data, strict=True
    ):
        assert_allclose(data.qpos, position, atol=1e-3)
        mujoco.mj_step(engine, data)


def test_the_controls_are_one_motor_a_joint_and_the_plain_file_has_nothing_more(geared):
    full, plain = load(geared.out / "robot.xml"), load(geared.out / "plain.xml")
    assert [full.actuator(k).name for k in range(full.nu)] == JOINTS
    assert full.na > 0
    assert (plain.nu, plain.nactuator, plain.na) == (3, 3, 0)


@pytest.mark.parametrize("integrator", ["IMPLICITFAST", "EULER"])
@pytest.mark.parametrize("timestep", [0.001, 0.002, 0.005])
def test_a_pushed_arm_comes_to_rest_and_its_friction_never_gives_energy(geared, integrator, timestep):
    engine = load(geared.out / "robot.xml")
    engine.opt.gravity[:], engine.opt.timestep = 0, timestep
    engine.opt.integrator = getattr(mujoco.mjtIntegrator, f"mjINT_{integrator}")
    data, rubs = mujoco.MjData(engine), engine.actuator_actadr >= 0
    data.qvel[:], work = [2, -2, 3], np.zeros(rubs.sum())
    while data.time < 6:
        mujoco.mj_step(engine, data)
        work += (data.actuator_force * data.actuator_velocity)[rubs] * timestep
        assert work.max() <= 0
    assert np.abs(data.qvel).max() < 1e-3


def test_friction_too_stiff_for_a_light_joint_is_left_to_the_constraint(load_urdf, tmp_path):
    text = re.sub(
        r'\b(i[xyz]{2}|value)="([^"]*)"', lambda x: f'{x[1]}="{float(x[2]) / 300}"', random_urdf(4, 1)
    )
    robot, (q, dq, ddq) = load_urdf(text), multisine(TIME, 1, 1)
    torque = robot.torque(q, dq, ddq) + dahl(q, 0.001) + 0.01 * dq
    tf.fit(robot, tf.Episode(JOINTS[:1], TIME, q, torque=torque), output=tmp_path)
    engine = load(tmp_path / "robot.xml")
    engine.opt.integrator, engine.opt.timestep = mujoco.mjtIntegrator.mjINT_EULER, 0.005
    (data := mujoco.MjData(engine)).qvel[:] = 1
    mujoco.mj_step(engine, data, 400)
    assert abs(data.qvel[0]) < 1e-3
    assert engine.dof_frictionloss[0] > 0.7


def test_an_arm_with_plain_friction_gets_no_passive_actuator(job):
    assert load(job.out / "robot.xml").nactuator == 3


def test_the_files_have_the_models_masses(geared):
    masses = [body.mass for body in list(geared.model.to_pinocchio().inertias)[1:]]
    for name in ("robot.xml", "plain.xml", "robot.urdf"):
        assert_allclose(load(geared.out / name).body_mass[-3:], masses, rtol=1e-3)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("<default>", '<default><position kp="9" forcerange="-.01 .01" delay=".01" nsample="6" gear="3"/>'),
        ("</actuator>", '<dcmotor joint="j1" input="none" resistance="1" lugre="99 1 2 2 1"/></actuator>'),
        ("</actuator>", '</actuator><keyframe><key qpos="1 1 1" ctrl="1 1 1"/></keyframe>'),
    ],
    ids=["defaults", "own friction", "keyframe"],
)
def test_a_users_mjcf_gets_the_memory_once(geared, tmp_path, old, new):
    tf.export_mjcf(geared.model, tmp_path / "copy.xml", into=edited(geared, tmp_path, old, new))
    tf.export_mjcf(geared.model, tmp_path / "again.xml", into=tmp_path / "copy.xml")
    assert load(tmp_path / "again.xml").nu == 3
    expected = played(geared, geared.out / "robot.xml", 500)
    assert_allclose(played(geared, tmp_path / "again.xml", 500), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ('"implicitfast"', '"RK4"', "RK4"),
        ("<option ", '<option timestep="0.01" ', "timestep"),
        ('<joint name="j1"', '<joint actuatorfrcrange="-9 9" name="j1"', "j1"),
    ],
)
def test_an_mjcf_that_cannot_step_the_memory_gets_the_plain_fit(geared, tmp_path, caplog, old, new, named):
    tf.export_mjcf(geared.model, tmp_path / "copy.xml", into=edited(geared, tmp_path, old, new, "robot.xml"))
    copy, plain = load(tmp_path / "copy.xml"), load(geared.out / "plain.xml")
    assert copy.nactuator == 3
    assert_allclose(copy.dof_frictionloss, plain.dof_frictionloss)
    assert named in caplog.text


def test_the_command_writes_the_plain_file(geared, run, tmp_path):
    run("export", geared.out / "model.tfit", "--to", "mjcf", "--plain", "-o", tmp_path / "plain.xml")
    assert (tmp_path / "plain.xml").read_bytes() == (geared.out / "plain.xml").read_bytes()


def test_the_replay_runs_the_file_with_its_memory(geared):
    short = tf.Episode(JOINTS, TIME[:800], geared.test.position[:800], torque=geared.test.torque[:800])
    assert tf.evaluate(geared.model, short, replay=True)["replay"]["mjcf_to_urdf"] < 0.2


@pytest.mark.parametrize("name", ["robot.xml", "plain.xml"])
def test_limits_survive_a_round_trip(geared, name):
    def limits(robot):
        return [(*joint.limits, joint.effort, joint.top_speed) for joint in robot._arm.joints]

    assert np.all(limits(geared.robot))
    assert_allclose(limits(tf.Robot.load(geared.out / name)), limits(geared.robot))


@pytest.mark.parametrize("folder", ["v1", "v2-runs"])
def test_an_earlier_models_one_mjcf_is_also_its_plain_one(folder, tmp_path):
    tf.load(Path(__file__).parent / "pinned" / folder / "fitted.tfit").save(tmp_path / "new.tfit")
    model = tf.load(tmp_path / "new.tfit")
    tf.export_mjcf(model, tmp_path / "full.xml")
    tf.export_mjcf(model, tmp_path / "plain.xml", plain=True)
    assert (tmp_path / "full.xml").read_bytes() == (tmp_path / "plain.xml").read_bytes()
    assert load(tmp_path / "full.xml").dof_frictionloss.all()
