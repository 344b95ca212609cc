"""The recordings of real arms and their scorer, which live beside the checkout."""

import importlib.util
import sys
from functools import cache
from pathlib import Path

import mujoco
import numpy as np

ARMS = Path(__file__).parents[2] / "shared" / "arms"
CASES = ("baxter", "lwr4", "panda", "tx40", "ur10", "ur10e_one_run", "ur10e_six_runs")
SERVOS = ARMS.with_name("servos")
SERVO_CASES = ("xl330_pendulum", "wx200_waist", "so101_teleop", "panda_droid", "so101_designed")


@cache
def scorer(folder=ARMS):
    spec = importlib.util.spec_from_file_location("score", folder / "score.py")
    module = sys.modules["score"] = importlib.util.module_from_spec(spec)
    exec(
        compile((folder / "score.py").read_text(), spec.origin, "exec"), vars(module)
    )  # writes no bytecode there
    return module


def fit_case(name, output):
    import torquefit as tf

    folder = ARMS / "cases" / name
    setup = folder / "setup.toml"
    robot = tf.Robot.load(folder / "robot.urdf", setup=setup if setup.exists() else None)
    return tf.fit(robot, tf.read(folder / "train"), output=output)


def mujoco_torque(engine, joints, q, dq, ddq):
    """MuJoCo's inverse dynamics. Its dry friction is soft, so the full value is put in its place."""
    engine.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)
    data, torque = mujoco.MjData(engine), np.empty_like(q)
    places = [engine.joint(name).qposadr[0] for name in joints]
    dofs = [engine.joint(name).dofadr[0] for name in joints]
    tendons = np.zeros((engine.ntendon, engine.nv))
    for tendon, (start, count) in enumerate(zip(engine.tendon_adr, engine.tendon_num, strict=True)):
        tendons[tendon, engine.jnt_dofadr[engine.wrap_objid[start : start + count]]] = engine.wrap_prm[
            start : start + count
        ]
    for row in range(len(q)):
        data.qpos[places], data.qvel[dofs], data.qacc[dofs] = q[row], dq[row], ddq[row]
        mujoco.mj_inverse(engine, data)
        dry = engine.dof_frictionloss * np.tanh(data.qvel / 0.01)
        dry += (engine.tendon_frictionloss * np.tanh(tendons @ data.qvel / 0.01)) @ tendons
        torque[row] = (data.qfrc_inverse + dry)[dofs]
    return torque


def exported_mjcf_ratio(name, output):
    """The error of a fit's robot.xml in MuJoCo, offsets added back, relative to the textbook method's."""
    score = scorer()
    case = score.Case(ARMS / "cases" / name)
    engine = mujoco.MjModel.from_xml_path(str(output / "robot.xml"))
    predictions = []
    for log in case.test:
        q = score.low_pass(log.on_grid(log.position), 2 * case.band, log.step)
        dq = np.gradient(q, log.step, axis=0)
        torque = mujoco_torque(engine, case.joints, q, dq, np.gradient(dq, log.step, axis=0))
        predictions.append(torque + engine.numeric("torquefit_sensor_offsets").data)
    return score.geometric_mean(case.errors(predictions) / case.errors(score.textbook(case)[1]))


UR10E_LOAD = 2.805  # kg
UR10E_GAINS = [10.0, 10.6956, 8.4566, 9.0029, 9.48, 10.1232]  # the authors'


def ur10e_log(ending, half=None, factors=1.0):
    """A raw recording, or its first or second half."""
    import torquefit as tf

    columns = {"position": {"columns": "2-7"}, "velocity": {"columns": "8-13"}, "time": {"column": 1}}
    current = {"columns": "14-19", "gain": np.multiply(UR10E_GAINS, factors)}
    robot = tf.Robot.load(ARMS / "cases" / "ur10e_six_runs" / "robot.urdf")
    (path,) = (ARMS / "raw" / "ur10e").glob(f"*{ending}.csv")
    (log,) = tf.read(path, setup={"log": columns | {"current": current}}, robot=robot)
    if half is None:
        return log
    rows = np.array_split(np.arange(len(log.time)), 2)[half]
    signals = {"velocity": log.velocity[rows], "torque": log.torque[rows]}
    return tf.Episode(log.joints, log.time[rows], log.position[rows], **signals)
