"""The data on which Mower, Zong and Bou-Ammar's variants are compared: a simulated Panda, and real arms."""

import re
import xml.etree.ElementTree as ET
from dataclasses import dataclass

import mujoco
import numpy as np
import pinocchio as pin

import torquefit as tf
from tests.arms import multisine, rms, rnea
from tests.shared import ARMS, scorer
from torquefit.prepare.signals import total_variation

DAMPING = np.array([6.75, 6, 5.25, 4.5, 3.75, 3, 2.25])
FEATURES = ("q", "dq", "ddq", "jerk", "inertial", "coriolis", "gravity")
_STEP, _SECONDS, _RUNS = 0.001, 10, 10
_KP = np.array([200, 400, 200, 300, 60, 50, 20])
_KD = np.array([10, 30, 10, 15, 3, 3, 0.5])
_MOST_ROWS = 10_000


@dataclass
class Split:
    episodes: list
    rows: list  # per episode, the logged rows that the arrays below stand for
    features: np.ndarray  # (rows, 7·n): each of FEATURES, for every joint
    torque: np.ndarray  # (rows, n)

    @property
    def rigid(self):
        """(rows, n): the URDF's torque."""
        return self.features.reshape(len(self.torque), len(FEATURES), -1)[:, 4:].sum(axis=1)

    def relative_errors(self, predicted):
        """Per joint. The paper does not name its normaliser; this is the RMS of the measured torque."""
        return rms(predicted - self.torque) / rms(self.torque)


@dataclass
class Protocol:
    robot: tf.Robot
    train: Split
    test: Split


def simulated(folder, runs=_RUNS, seconds=_SECONDS, hand=True, pace=1.0, seed=0):
    """A Panda in MuJoCo under PID with gravity compensation, with joint damping and no noise.

    `pace` multiplies the motion's frequencies.
    """
    root = ET.parse(ARMS / "cases" / "panda" / "robot.urdf").getroot()
    for element in root.iter():
        for child in [x for x in element if x.tag in ("visual", "collision", "dynamics", "mimic")]:
            element.remove(child)
        if not hand and element.tag == "link" and re.search("hand|finger", element.get("name")):
            element[:] = []
        if element.get("type") == "prismatic":
            element.set("type", "fixed")
    (folder / "panda.urdf").write_text(text := ET.tostring(root, encoding="unicode"))
    engine, model = mujoco.MjModel.from_xml_string(text), pin.buildModelFromXML(text)
    engine.dof_damping, engine.opt.timestep = DAMPING, _STEP
    engine.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)
    logs = [_run(engine, model, 2 * runs * seed + k, seconds, pace) for k in range(2 * runs)]
    return Protocol(
        tf.Robot.load(folder / "panda.urdf"), _split(model, logs[:runs]), _split(model, logs[runs:])
    )


def _run(engine, model, seed, seconds, pace):
    time = np.arange(round(seconds / _STEP)) * _STEP
    low, high = model.lowerPositionLimit, model.upperPositionLimit
    wanted, speed, _ = (x * (high - low) / 8 for x in multisine(pace * time, model.nv, seed))
    wanted, speed = wanted + (low + high) / 2, pace * speed
    data, scratch, integral = mujoco.MjData(engine), model.createData(), 0.0
    data.qpos, data.qvel = wanted[0], speed[0]
    q, dq, ddq, torque = np.empty((4, *wanted.shape))
    for row in range(len(time)):
        q[row], dq[row] = data.qpos, data.qvel
        error = wanted[row] - q[row]
        integral += _STEP * error
        feedback = _KP * (error + integral) + _KD * (speed[row] - dq[row])
        torque[row] = data.qfrc_applied = feedback + pin.computeGeneralizedGravity(model, scratch, q[row])
        mujoco.mj_step(engine, data)
        ddq[row] = data.qacc
    episode = tf.Episode(list(model.names)[1:], time, q, velocity=dq, torque=torque, name=f"run {seed}")
    return episode, (q, dq, ddq, np.gradient(ddq, _STEP, axis=0)), torque


def real(name):
    """One of the shared cases, with derivatives by total variation."""
    case = scorer().Case(ARMS / "cases" / name)
    robot = tf.Robot.load(case.folder / "robot.urdf", setup=case.setup if case.setup.exists() else None)

    def differentiated(log):
        grid = np.arange(log.time[0], log.time[-1], log.step)
        orders = total_variation(log.on_grid(log.position), 0.16 / case.band / log.step, 4)
        nearest = np.searchsorted(grid, log.time - log.step / 2).clip(0, len(grid) - 1)
        torque = scorer().low_pass(log.on_grid(log.torque), case.band, log.step)
        states = [(x / log.step**order)[nearest] for order, x in enumerate(orders)]
        return tf.read(log.path)[0], states, torque[nearest]

    model = scorer().load_arm(case)
    return Protocol(robot, *(_split(model, [*map(differentiated, logs)]) for logs in (case.train, case.test)))


def _split(model, logs):
    """Evenly thinned, and without each log's ends."""
    stride = sum(len(torque) for _, _, torque in logs) // _MOST_ROWS + 1
    rows = [slice(len(torque) // 40, -len(torque) // 40, stride) for _, _, torque in logs]
    thinned = [
        [x[own] for x in (*states, torque)] for (_, states, torque), own in zip(logs, rows, strict=True)
    ]
    q, dq, ddq, jerk, torque = map(np.concatenate, zip(*thinned, strict=True))
    gravity = rnea(model, q, 0 * dq, 0 * ddq)
    inertial, coriolis = rnea(model, q, 0 * dq, ddq) - gravity, rnea(model, q, dq, 0 * ddq) - gravity
    features = np.hstack([q, dq, ddq, jerk, inertial, coriolis, gravity])
    return Split([episode for episode, _, _ in logs], rows, features, torque)
