"""The recordings of real arms and their scorer, which live beside the checkout."""

import importlib.util
import sys
from functools import cache
from pathlib import Path

import mujoco
import numpy as np
from scipy.interpolate import CubicSpline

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


def mujoco_torque(engine, joints, q, dq, ddq, way=lambda speed: np.tanh(speed / 0.01)):
    """MuJoCo's inverse dynamics. Its dry friction is soft, so the full value is put in its place.

    Passive actuators count as they do once their bristles have settled.
    """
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
        dry = engine.dof_frictionloss * way(data.qvel)
        dry += (engine.tendon_frictionloss * way(tendons @ data.qvel)) @ tendons
        torque[row] = (data.qfrc_inverse + dry - settled_torque(engine, data))[dofs]
    return torque


def settled_torque(engine, data):
    passive = np.flatnonzero(engine.actuator_ctrlnum == 0)
    if not len(passive):
        return 0.0
    for k in passive[engine.actuator_actadr[passive] >= 0]:
        (coulomb, static, stribeck), speed = engine.actuator_biasprm[k, 3:6], data.actuator_velocity[k]
        level = coulomb + (static - coulomb) * np.exp(-((speed / stribeck) ** 2))
        data.act[engine.actuator_actadr[k]] = np.sign(speed) * level / engine.actuator_dynprm[k, 5]
    engine.actuator_group[engine.actuator_ctrlnum > 0], engine.opt.disableactuator = 1, 2
    mujoco.mj_fwdActuation(engine, data)
    return data.qfrc_actuator


def settled_refit_torque(refit, q, dq, ddq):
    """An export's torque once each memory has settled in the direction of the motion, however slow."""
    from torquefit.model import terms

    speeds = dq @ (coupling := refit.drive.arm.coupling).T
    unsettled = refit.coefficient(terms.FrictionMemory) * (np.sign(speeds) - np.tanh(speeds / 0.01))
    return refit.torque((q, dq, ddq)) + unsettled @ coupling


def played_torque(path, joints, time, q):
    """The torque under which `mj_step` follows a motion, at the file's own step, with its offsets added.

    Nothing stands in for MuJoCo's friction. Only limits and contacts are off.
    """
    engine = mujoco.MjModel.from_xml_path(str(path))
    engine.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_LIMIT | mujoco.mjtDisableBit.mjDSBL_CONTACT
    engine.opt.enableflags |= mujoco.mjtEnableBit.mjENBL_INVDISCRETE
    data, step = mujoco.MjData(engine), engine.opt.timestep
    dofs = [engine.joint(name).dofadr[0] for name in joints]
    ticks = np.arange(time[0] - step, time[-1] + 2 * step, step)
    positions = CubicSpline(time, q)(ticks)
    speeds = np.diff(positions, axis=0) / step
    torque = np.empty((len(ticks) - 2, len(joints)))
    for k, acceleration in enumerate(np.diff(speeds, axis=0) / step):
        data.qpos[dofs], data.qvel[dofs], data.qacc[dofs] = positions[k + 1], speeds[k], acceleration
        mujoco.mj_inverse(engine, data)
        mujoco.mj_fwdActuation(engine, data)
        torque[k] = (data.qfrc_inverse - data.qfrc_actuator)[dofs]
        mujoco.mj_step(engine, data)  # for the friction's state
    # Friction may switch between a log's rows, so each row gets the mean over its own interval.
    impulse = np.vstack([0 * torque[0], np.cumsum(torque, axis=0) * step])
    edges = np.concatenate([time[:1], (time[1:] + time[:-1]) / 2, time[-1:]])
    at_edges = np.column_stack([np.interp(edges, ticks[1:] - step / 2, x) for x in impulse.T])
    means = np.diff(at_edges, axis=0) / np.diff(edges)[:, None]
    return means + engine.numeric("torquefit_sensor_offsets").data


def smoothed_tests(name):
    """A case, and the time and the smoothed positions of each of its test logs."""
    case = scorer().Case(ARMS / "cases" / name)
    smoothed = [scorer().low_pass(log.on_grid(log.position), 2 * case.band, log.step) for log in case.test]
    return case, [(log.step * np.arange(len(q)), q) for log, q in zip(case.test, smoothed, strict=True)]


def played_errors(name, path):
    """Per scored joint, the error of an MJCF in MuJoCo on a case's test logs, and the textbook method's."""
    case, motions = smoothed_tests(name)
    played = [played_torque(path, case.joints, time, q) for time, q in motions]
    return case.errors(played), case.errors(scorer().textbook(case)[1])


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
