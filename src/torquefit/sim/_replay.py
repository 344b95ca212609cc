"""Drives a twin of the arm with a log's commands, and sees how far it strays from the logged motion.

A linear servo C that saw the twin in place of the arm would have sent  τ + C(q − q_twin),  whatever
its setpoints and its feed-forward were. So the logged τ and q carry all that the commands did.
"""

import mujoco
import numpy as np

from torquefit.base.arrays import Floats
from torquefit.sim._mujoco import roll_out, servo_inputs
from torquefit.sim._mujoco_model import add_servos, compiled, describe, motor_names, places, quiet
from torquefit.sim._plans import Plan
from torquefit.sim._plant import Plant
from torquefit.sim._servo import Gains


class Twin:
    def __init__(self, spec: mujoco.MjSpec, joints: list[str], gains: Gains) -> None:
        """The gains may suit a heavier arm, so the servos' damping is integrated implicitly."""
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        self._own_inputs = len(spec.actuators)
        add_servos(spec, joints, gains, np.full(len(joints), np.inf))
        self._model = compiled(spec)
        self._places = places(self._model, joints)

    @classmethod
    def from_mjcf(cls, content: bytes, joints: list[str], gains: Gains) -> "Twin":
        return cls(mujoco.MjSpec.from_string(content.decode()), joints, gains)

    @classmethod
    def from_plant(cls, plant: Plant, gains: Gains) -> "Twin":
        return cls(describe(plant), motor_names(plant), gains)

    def strays(self, logged: Plan, torque: Floats) -> Floats:
        """(steps, n): the twin's position less the logged one, or NaN from where it diverged."""
        data = mujoco.MjData(self._model)
        data.qpos[self._places], data.qvel[self._places] = logged.q[0], logged.dq[0]
        controls = np.pad(servo_inputs(logged, torque), ((0, 0), (self._own_inputs, 0)))
        with quiet():
            states = roll_out(self._model, data, controls)
        return states[:-1, 1 + self._places] - logged.q
