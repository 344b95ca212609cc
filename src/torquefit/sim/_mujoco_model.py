"""A plant and its servos as a MuJoCo model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import mujoco
import numpy as np

from torquefit.base.arrays import Floats, Integers
from torquefit.robot import inertia
from torquefit.sim._plans import TIMESTEP
from torquefit.sim._plant import Plant
from torquefit.sim._servo import Gains

# An elastic joint's damping, over its stiffness. Half a step of it keeps any spring stable.
_SPRING_TIME = 0.002  # s
_Off, _Input = mujoco.mjtDisableBit, mujoco.mjtCtrlInput
_ALL_INPUTS = int(_Input.mjINPUT_POS) | int(_Input.mjINPUT_VEL) | int(_Input.mjINPUT_FF)


def describe(plant: Plant) -> mujoco.MjSpec:
    """Joints are named "motor 0", "motor 1", …; an elastic one has "spring 0" after it, on the same axis."""
    spec, tree = mujoco.MjSpec(), plant.arm.tree
    spec.option.gravity, spec.option.integrator = tree.gravity, mujoco.mjtIntegrator.mjINT_EULER
    bodies = {-1: spec.worldbody}
    for k, pseudo in enumerate(inertia.to_pseudo(plant.links)):
        # MuJoCo refuses an inertia that breaks the triangle inequality, even by rounding.
        mass, centre, tensor = inertia.to_central(inertia.thickened(pseudo, 1e-9))
        moments, axes = np.linalg.eigh(tensor)
        pose = tree.placements[k]
        body = bodies[k] = bodies[tree.parents[k]].add_body(pos=pose[:3, 3], quat=_quaternion(pose[:3, :3]))
        body.explicitinertial, body.mass, body.inertia = True, mass, moments
        body.ipos, body.iquat = centre, _quaternion(axes * np.linalg.det(axes))

        kind = mujoco.mjtJoint.mjJNT_SLIDE if tree.slides[k] else mujoco.mjtJoint.mjJNT_HINGE
        motor = body.add_joint(name=f"motor {k}", type=kind, axis=tree.axes[k], damping=plant.viscous[k])
        motor.armature, motor.frictionloss = plant.rotor_inertia[k], plant.coulomb[k]
        # MuJoCo's default friction is soft enough to creep.
        motor.solimp_friction[:2], motor.solref_friction[0] = 0.9999, 2 * TIMESTEP
        if plant.elastic[k]:
            stiffness, play = plant.stiffness[k], plant.backlash[k] / 2
            body.add_joint(name=f"spring {k}", type=kind, axis=tree.axes[k], damping=_SPRING_TIME * stiffness)
            spec.add_tendon(stiffness=stiffness, springlength=[-play, play]).wrap_joint(f"spring {k}", 1.0)
    return spec


def motor_names(plant: Plant) -> list[str]:
    return [f"motor {k}" for k in range(len(plant.links))]


def add_servos(spec: mujoco.MjSpec, joints: Sequence[str], gains: Gains, effort: Floats) -> None:
    """MuJoCo's PID actuators. Each takes a position, a velocity and a feed-forward torque."""
    windup = gains.integral_for(np.where(np.isfinite(effort), effort, 0))
    for k, joint in enumerate(joints):
        servo = spec.add_actuator(target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        servo.set_to_pid(kp=gains.kp[k], kv=gains.kd[k], ki=gains.ki[k], imax=windup[k], ctrlspec=_ALL_INPUTS)
        if np.isfinite(effort[k]):
            servo.forcelimited, servo.forcerange = True, [-effort[k], effort[k]]


def compiled(spec: mujoco.MjSpec) -> mujoco.MjModel:
    """Contacts and joint stops are off, since their torques would be in no log."""
    spec.option.timestep = TIMESTEP
    spec.option.disableflags |= int(_Off.mjDSBL_CONTACT | _Off.mjDSBL_LIMIT | _Off.mjDSBL_AUTORESET)
    return spec.compile()


def places(model: mujoco.MjModel, joints: Sequence[str]) -> Integers:
    """In positions and velocities alike, as every joint has one degree of freedom."""
    return np.array([model.joint(name).dofadr[0] for name in joints], dtype=np.int64)


@contextmanager
def quiet() -> Iterator[None]:
    """MuJoCo would print of a run that diverges, and leave a log file in the working folder."""
    before = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda _: None)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(before)


def _quaternion(rotation: Floats) -> Floats:
    mujoco.mju_mat2Quat(quaternion := np.empty(4), rotation.flatten())
    return quaternion
