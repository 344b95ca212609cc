"""Stands in for a servo arm: python play_on_servos.py ROBOT.urdf PLAN.csv LOG.csv

It plays a planned motion in MuJoCo, and logs the commands and the positions in whole ticks.
"""

import sys

import mujoco
import numpy as np

import torquefit as tf

GAIN, DAMPING, ARMATURE, FRICTION, DELAY = 300.0, 20.0, 0.3, 2.0, 0.04
TICK = 2 * np.pi / 4096

urdf, plan_file, log_file = sys.argv[1:]
(plan,) = tf.read(plan_file)
spec = mujoco.MjSpec.from_file(urdf)
spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
for name in plan.joints:
    joint = spec.joint(name)
    joint.damping[0], joint.armature, joint.frictionloss = DAMPING, ARMATURE, FRICTION
    joint.solimp_friction[:2], joint.solref_friction[0] = 0.9999, 0.004
    spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT).set_to_position(GAIN)
model = spec.compile()
data = mujoco.MjData(model)
data.qpos[:] = plan.position[0]

positions = []
for time in plan.time:
    while data.time < time - model.opt.timestep / 2:
        data.ctrl[:] = plan.position[max(0, np.searchsorted(plan.time, data.time - DELAY, "right") - 1)]
        mujoco.mj_step(model, data)
    positions.append(np.round(data.qpos / TICK) * TICK)

header = ",".join(
    ["time", *(f"{name}_{signal}" for signal in ("command", "position") for name in plan.joints)]
)
np.savetxt(
    log_file, np.column_stack([plan.time, plan.position, positions]), "%.6f", ",", header=header, comments=""
)
