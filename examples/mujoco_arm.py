"""Stands in for a real arm in the controller examples: arm.urdf in MuJoCo, with what a URDF leaves out."""

from pathlib import Path

import mujoco
import numpy as np

import torquefit as tf

ROBOT = tf.Robot.load(URDF := Path(__file__).with_name("arm.urdf"))


class Arm:
    """Its forearm holds a tool, and its joints have rotors and friction."""

    def __init__(self, q):
        spec = mujoco.MjSpec.from_file(str(URDF))
        spec.option.timestep = 0.001
        spec.body("forearm").mass += 1.5
        for joint in spec.joints:
            joint.armature, joint.damping[0], joint.frictionloss = 0.3, 2.0, 1.0
        self._model = spec.compile()
        self._data = mujoco.MjData(self._model)
        self._data.qpos[:] = q

    @property
    def state(self):
        return self._data.qpos.copy(), self._data.qvel.copy()

    def apply(self, torque, seconds):
        self._data.qfrc_applied[:] = np.ravel(torque)
        mujoco.mj_step(self._model, self._data, round(seconds / self._model.opt.timestep))


def sines(time, seed):
    """q, dq and ddq, each (rows, 3), of a motion that starts at rest."""
    rates = np.random.default_rng(seed).uniform(0.5, 3, (4, 1, 3))
    phase, size = rates * time[:, None], 0.2 * np.array([1, -1, 1, -1])[:, None, None]
    return [
        (size * x).sum(axis=0) for x in (np.cos(phase), -rates * np.sin(phase), -(rates**2) * np.cos(phase))
    ]


def fitted_model():
    """Log half a minute under a stiff controller, and fit it."""
    time, rows = np.arange(0, 30, 0.002), []
    wanted, speeds, _ = sines(time, seed=0)
    arm = Arm(wanted[0])
    for target, speed in zip(wanted, speeds, strict=True):
        q, dq = arm.state
        rows.append((q, dq, torque := 1000 * (target - q) + 60 * (speed - dq)))
        arm.apply(torque, 0.002)
    return tf.fit(ROBOT, tf.Episode(ROBOT.joints, time, *np.swapaxes(rows, 0, 1)))


def tracking_error(control, wanted, period):
    """The RMS error in mrad along `wanted` positions, under control(tick, q, dq) → torque."""
    arm, errors = Arm(wanted[0]), []
    for tick, target in enumerate(wanted):
        q, dq = arm.state
        errors.append(target - q)
        arm.apply(control(tick, q, dq), period)
    return 1000 * np.sqrt(np.mean(np.square(errors)))
