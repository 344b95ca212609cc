"""The demo's arm in MuJoCo: heavier, stickier and noisier than its URDF admits."""

from importlib.resources import files

import mujoco
import numpy as np

from torquefit._arrays import Floats
from torquefit.logs import Episode
from torquefit.robot import inertia

_TIMESTEP = 0.001
_STEPS_PER_ROW = 4
_ENCODER_STEP = 2 * np.pi / 2**17
_NOISE = 0.002  # of each joint's largest effort
_SERVO_FREQUENCY = 40.0  # rad/s


class DemoArm:
    """MuJoCo reads the URDF itself, so nothing here shares the fit's own dynamics."""

    def __init__(self, seed: int) -> None:
        self.urdf = files("torquefit.sim").joinpath("demo_arm.urdf").read_text(encoding="utf-8")
        self._random = random = np.random.default_rng(seed)
        self._model = model = mujoco.MjModel.from_xml_string(self.urdf)
        self.joints = [model.joint(k).name for k in range(model.njnt)]
        self._effort = model.jnt_actfrcrange[:, 1].copy()
        model.opt.timestep = _TIMESTEP
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
        bodies, count = model.jnt_bodyid, model.njnt
        heavier = random.uniform(0.9, 1.4, count)
        model.body_mass[bodies] *= heavier
        model.body_inertia[bodies] *= (heavier * random.uniform(0.8, 1.3, count))[:, None]
        model.body_ipos[bodies] += random.normal(0, 0.01, (count, 3))
        model.body_sameframe[bodies] = 0  # MuJoCo would otherwise skip the inertial frames just moved.
        model.dof_armature[:] = self._effort * random.uniform(0.002, 0.005, count)
        model.dof_damping[:] = self._effort * random.uniform(0.015, 0.04, count)
        model.dof_frictionloss[:] = self._effort * random.uniform(0.015, 0.04, count)
        # MuJoCo's default friction is soft enough to creep.
        model.dof_solimp[:, :2] = 0.9999
        mujoco.mj_setConst(model, mujoco.MjData(model))

    def truth(self) -> dict[str, float]:
        """The hidden parameters, by "joint.parameter"."""
        model = self._model
        values: dict[str, float] = {}
        for k, (joint, body) in enumerate(zip(self.joints, model.jnt_bodyid, strict=True)):
            mujoco.mju_quat2Mat(axes := np.empty(9), model.body_iquat[body])
            tensor = (axes.reshape(3, 3) * model.body_inertia[body]) @ axes.reshape(3, 3).T
            link = inertia.from_pseudo(
                inertia.from_central(model.body_mass[body], model.body_ipos[body], tensor)
            )
            own = dict(zip(inertia.PARAMETER_NAMES, link, strict=True))
            own |= {"rotor inertia": model.dof_armature[k], "viscous": model.dof_damping[k]}
            own |= {"coulomb": model.dof_frictionloss[k]}
            values |= {f"{joint}.{name}": float(value) for name, value in own.items()}
        return values

    def record(self, seconds: float, name: str) -> Episode:
        """A new random motion under a PD servo, as encoders and noisy torque sensors see it."""
        model, data = self._model, mujoco.MjData(self._model)
        time = np.arange(round(seconds / _TIMESTEP)) * _TIMESTEP
        wanted = self._random_motion(time)
        wanted_speed = np.gradient(wanted, _TIMESTEP, axis=0)
        stiffness = _SERVO_FREQUENCY**2 / model.dof_invweight0
        damping = 2 * _SERVO_FREQUENCY / model.dof_invweight0
        position, torque = np.empty((2, *wanted.shape))
        for k in range(len(time)):
            position[k] = data.qpos
            servo = stiffness * (wanted[k] - data.qpos) + damping * (wanted_speed[k] - data.qvel)
            torque[k] = data.qfrc_applied[:] = servo + data.qfrc_bias
            mujoco.mj_step(model, data)
        rows = slice(None, None, _STEPS_PER_ROW)
        noise = self._random.normal(0, _NOISE * self._effort, torque[rows].shape)
        counted = np.round(position[rows] / _ENCODER_STEP) * _ENCODER_STEP
        return Episode(self.joints, time[rows].round(6), counted, torque=torque[rows] + noise, name=name)

    def _random_motion(self, time: Floats) -> Floats:
        """A sum of sines that fades in from rest and keeps inside the joints' limits."""
        shape = (6, len(self.joints))
        hertz = np.geomspace(0.04, 0.6, shape[0])[:, None] * self._random.uniform(0.8, 1.2, shape)
        phase = 2 * np.pi * (time[:, None, None] * hertz + self._random.random(shape))
        motion = (np.sin(phase) / (0.1 + hertz)).sum(axis=1)
        fade = np.sin(np.pi / 2 * np.minimum(time / 3, 1))[:, None] ** 2
        return fade * motion / np.abs(motion).max(axis=0) * 0.7 * self._model.jnt_range[:, 1]
