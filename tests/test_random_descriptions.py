"""Any description is read and exported to its reference loader's torques, or refused by name.

TORQUEFIT_SEEDS=2000 tries more of them.
"""

import os
import re

import mujoco
import numpy as np
import pinocchio as pin
import pytest
from numpy.testing import assert_allclose

import torquefit as tf
from tests.arms import rnea
from tests.random_descriptions import any_mjcf, any_urdf, model_of
from tests.shared import mujoco_torque
from tests.test_descriptions import write

SEEDS = range(int(os.environ.get("TORQUEFIT_SEEDS", 40)))
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # MuJoCo's, of settings that it deprecates


@pytest.fixture(autouse=True)
def away_from_the_sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs its warnings to the working folder.


def states_of(robot):
    return np.random.default_rng(1).uniform(-1.5, 1.5, (3, 6, len(robot.joints)))


def pinocchio_torque(path, robot, friction):
    engine = pin.buildModelFromUrdf(str(path))
    engine.gravity.linear = robot._arm.tree.gravity
    dofs = [engine.idx_vs[engine.getJointId(name)] for name in robot.joints]
    q, dq, ddq = whole = np.zeros((3, 6, engine.nv))
    whole[..., dofs] = states_of(robot)
    rubbing = engine.damping * dq + engine.friction * np.tanh(dq / 0.01)
    return (rnea(engine, q, dq, ddq) + friction * rubbing)[:, dofs]


def assert_mjcf_gives_the_fit(path, robot, model):
    engine, fit = mujoco.MjModel.from_xml_path(str(path)), model._fitted.variants["mjcf_export"]
    engine.body_gravcomp[:], engine.opt.enableflags = 0, 0
    torque = mujoco_torque(engine, robot.joints, *states_of(robot)) + fit.sensor_offsets
    assert_allclose(torque, fit.torque(tuple(states_of(robot))), atol=1e-4)


def assert_exports_give_the_fit(robot, model, folder):
    tf.export_urdf(model, folder / "new.urdf")
    expected = model._fitted.variants["urdf_export"].torque(tuple(states_of(robot)))
    assert_allclose(pinocchio_torque(folder / "new.urdf", robot, friction=True), expected, atol=1e-6)
    tf.export_mjcf(model, folder / "new.xml")
    assert_mjcf_gives_the_fit(folder / "new.xml", robot, model)


def refusal(action, *arguments, **named):
    try:
        action(*arguments, **named)
    except tf.InputError as error:
        return error
    return None


def assert_names_its_line(error, setting):
    """The place holds a setting that the message names."""
    assert ", line " in error.place, error
    file, line = error.place.rsplit(", line ", 1)
    named = re.search(setting, error.cause)
    assert named, error
    with open(file, encoding="utf-8") as text:  # noqa: PTH123
        assert named[0] in text.readlines()[int(line) - 1], error


@pytest.mark.parametrize("seed", SEEDS)
def test_any_urdf(job, tmp_path, seed):
    path = write(tmp_path, {"arm.urdf": any_urdf(seed)})
    if error := refusal(tf.Robot.load, path):
        assert_names_its_line(error, "quat_xyzw|<axis/>")
        return
    robot = tf.Robot.load(path)
    assert_allclose(robot.torque(*states_of(robot)), pinocchio_torque(path, robot, False), atol=1e-8)
    assert_exports_give_the_fit(robot, model_of(robot, job.model._fitted, seed), tmp_path)


@pytest.mark.parametrize("seed", SEEDS)
def test_any_mjcf(job, tmp_path, seed):
    path = write(tmp_path, any_mjcf(seed))
    if error := refusal(tf.Robot.load, path):  # Fusing changes what the compiler bounds and scales.
        assert_names_its_line(error, "fusestatic|settotalmass|boundmass|boundinertia")
        return
    robot, engine = tf.Robot.load(path), mujoco.MjModel.from_xml_path(str(path))
    data, ids = mujoco.MjData(engine), [engine.joint(name).id for name in robot.joints]
    for state in zip(*states_of(robot), strict=True):
        data.qpos[engine.jnt_qposadr[ids]], data.qvel[engine.jnt_dofadr[ids]] = state[:2]
        mujoco.mj_fwdPosition(engine, data)
        mujoco.mj_fwdVelocity(engine, data)
        data.qacc[engine.jnt_dofadr[ids]] = state[2]
        mujoco.mj_rne(engine, data, 1, torque := np.zeros(engine.nv))
        assert_allclose(robot.torque(*state), torque[engine.jnt_dofadr[ids]], atol=1e-5)

    model, copy = (
        model_of(robot, job.model._fitted, seed),
        tmp_path / ("out/copy.xml" if seed % 2 else "copy.xml"),
    )
    assert_exports_give_the_fit(robot, model, tmp_path)
    if not (error := refusal(tf.export_mjcf, model, copy, into=path)):
        assert_mjcf_gives_the_fit(copy, robot, model)
        return
    assert not copy.exists()
    if error.code == "mismatch":
        assert engine.body_jntnum.max() > 1
    else:
        settings = "bound(mass|inertia)|settotalmass|inertiafromgeom|viscosity|armature|damping|stiffness"
        assert_names_its_line(error, f'{settings}|frictionloss|\\w+="disable"|<frame|<replicate')
