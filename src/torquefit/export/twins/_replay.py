"""Plays a twin's MJCF in MuJoCo, to see that the file does what was fitted."""

from pathlib import Path
from typing import Any

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.export._check import spec_at
from torquefit.robot import mujoco_errors
from torquefit.twin import Plant, Stretch

_SECONDS, _RATE = 2.0, 50


def departure(plant: Plant, content: bytes, destination: Path) -> Floats:
    """Return each commanded joint's RMS distance from the plant's path, under slow sines with no contacts."""
    import mujoco

    time = np.arange(0, _SECONDS, 1 / _RATE)
    limits = np.array([joint.limits or (-1.0, 1.0) for joint in plant.arm.joints])
    start, reach = limits.mean(axis=1) * plant.driven, np.minimum(np.ptp(limits, axis=1) / 10, 0.1)
    command = start + reach * (1 - np.cos(np.outer(time, np.linspace(3, 5, len(start)))))
    stretch = Stretch("", time, np.tile(start, (len(time), 1)), command * plant.driven)
    with mujoco_errors(destination):
        model = spec_at(content, destination).compile()
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
        played = _played(model, plant, stretch)
    return np.asarray(np.sqrt(np.mean((played - plant.play(stretch)[:, plant.driven]) ** 2, axis=0)))


def _played(model: Any, plant: Plant, stretch: Stretch) -> Floats:
    import mujoco

    data, arm = mujoco.MjData(model), plant.arm
    ids = {model.joint(k).name: k for k in range(model.njnt)}
    for name, position in zip(arm.tree_joints, arm.tree.to_joints(stretch.position[:1])[0][0], strict=True):
        if name in ids:
            data.qpos[model.jnt_qposadr[ids[name]]] = position
    joints = [ids[name] for name, driven in zip(arm.names, plant.driven, strict=True) if driven]
    on_joints = np.where(
        model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT), model.actuator_trnid[:, 0], -1
    )
    actuators = [
        int(np.argmax((on_joints == joint) & (model.actuator_history[:, 0] > 0))) for joint in joints
    ]
    times = np.arange(0, stretch.seconds + model.opt.timestep, max(model.opt.timestep, 1e-5))
    commands = stretch.command[np.searchsorted(stretch.time, times + 1e-9, "right") - 1][:, plant.driven]
    for actuator, first in zip(actuators, commands[0], strict=True):
        mujoco.mj_initCtrlHistory(
            model, data, actuator, None, np.full(model.actuator_history[actuator, 0], first)
        )
    played = np.empty_like(commands)
    for row, command in enumerate(commands):
        data.ctrl[actuators], played[row] = command, data.qpos[model.jnt_qposadr[joints]]
        mujoco.mj_step(model, data)
    return np.column_stack([np.interp(stretch.time, times, column) for column in played.T])
