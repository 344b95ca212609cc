"""A desk arm with known servos, simulated in MuJoCo by code that shares nothing with the twin's."""

import json
from dataclasses import dataclass, field

import mujoco
import numpy as np
import polars as pl

import torquefit as tf

TICK, RATE, TIMESTEP = 2 * np.pi / 4096, 30, 0.0005
JOINTS = ("base", "shoulder", "elbow", "gripper")


def _link(joint, parent, place, axis, mass, centre, limits="-1.8 1.8", more=""):
    low, high = limits.split()
    return f"""
<joint name="{joint}" type="revolute"><parent link="{parent}"/><child link="{joint}_link"/>
  <origin xyz="{place}"/><axis xyz="{axis}"/>
  <limit lower="{low}" upper="{high}" effort="10" velocity="5"/>{more}
</joint>
<link name="{joint}_link"><inertial><origin xyz="{centre}"/><mass value="{mass}"/>
  <inertia ixx="{mass / 900}" iyy="{mass / 800}" izz="{mass / 700}" ixy="0" ixz="0" iyz="0"/>
</inertial></link>"""


def urdf(fingers=False):
    links = [
        _link("base", "table", "0 0 0.05", "0 0 1", 0.15, "0 0 0.02"),
        _link("shoulder", "base_link", "0 0 0.05", "0 1 0", 0.15, "0 0 0.08"),
        _link("elbow", "shoulder_link", "0 0 0.14", "0 1 0", 0.3, "0.12 0 0"),
        _link("gripper", "elbow_link", "0.2 0 0", "0 0 1", 0.02, "0.02 0 0", "-0.2 1.6"),
    ]
    mimic = '<mimic joint="gripper" multiplier="-1" offset="0.1"/>'
    links += [_link("finger", "elbow_link", "0.2 0.01 0", "0 0 1", 0.02, "0.02 0 0", more=mimic)] * fingers
    return f'<robot name="desk"><link name="table"/>{"".join(links)}</robot>'


def teleoperation(seed, seconds=12):
    """A leader's positions: moves of many speeds, with pauses."""
    random, time = np.random.default_rng(seed), np.arange(seconds * RATE) / RATE
    columns = []
    for middle, reach in ((0, 1.0), (0.1, 1.0), (0, 1.1), (0.7, 0.7)):
        knots = np.cumsum(random.uniform(0.3, 1.2, 4 * seconds))
        targets = np.repeat(middle + reach * random.uniform(-1, 1, 2 * seconds), 2)
        place = np.interp(time, knots, np.arange(len(knots)))
        eased = np.floor(place) + (1 - np.cos(np.pi * (place % 1))) / 2
        columns.append(np.interp(eased, np.arange(len(knots)), targets))
    return time, np.column_stack(columns)


@dataclass
class ServoArm:
    gain: np.ndarray = field(default_factory=lambda: np.array([12.0, 14.0, 11.0, 12.0]))
    damping: float = 0.6
    armature: float = 0.015
    friction: float = 0.06
    delay: float = 0.045
    torque_limit: float = np.inf
    integral: float = 0.0
    compensated: bool = False
    impedance: tuple = (0, 0, 0, 0)  # at the gripper's origin
    obstacle: float = -np.inf  # that the gripper cannot close past
    tick: float = TICK

    def positions(self, time, command, start=None):
        spec = mujoco.MjSpec.from_string(urdf())
        spec.option.timestep = TIMESTEP
        for joint in spec.joints:
            joint.damping[0], joint.armature, joint.frictionloss = self.damping, self.armature, self.friction
            joint.solimp_friction[:2], joint.solref_friction[0] = 0.9999, 2 * TIMESTEP
            joint.limited = mujoco.mjtLimited.mjLIMITED_FALSE
        if np.isfinite(self.obstacle):
            gripper = spec.joint("gripper")
            gripper.limited, gripper.range = mujoco.mjtLimited.mjLIMITED_TRUE, [self.obstacle, 9]
        for body in spec.bodies[1:]:
            body.gravcomp = float(self.compensated)
        model = spec.compile()
        data, jacobian = mujoco.MjData(model), np.zeros((6, model.nv))
        data.qpos[:] = command[0] if start is None else start
        steps = np.arange(0, time[-1] + TIMESTEP, TIMESTEP)
        targets = command[(np.searchsorted(time, steps - self.delay + 1e-9, "right") - 1).clip(0)]
        springs, dampers = np.repeat(np.reshape(self.impedance, (2, 2)), 3, axis=1)
        positions, summed = np.empty_like(targets), 0.0
        for row, target in enumerate(targets):
            positions[row], error = data.qpos, target - data.qpos
            mujoco.mj_step1(model, data)
            summed = summed + self.integral * error * TIMESTEP
            data.qfrc_applied[:] = np.clip(self.gain * error + summed, -self.torque_limit, self.torque_limit)
            if springs.any():
                mujoco.mj_jacBody(model, data, jacobian[:3], jacobian[3:], model.nbody - 1)
                data.qfrc_applied += (
                    springs * (jacobian @ error) - dampers * (jacobian @ data.qvel)
                ) @ jacobian
            mujoco.mj_step2(model, data)
        positions = np.column_stack([np.interp(time, steps, column) for column in positions.T])
        return np.round(positions / self.tick) * self.tick

    def episode(self, seed, seconds=12):
        time, command = teleoperation(seed, seconds)
        start = np.maximum(command[0], [-9, -9, -9, self.obstacle])
        return tf.Episode(
            JOINTS, time, self.positions(time, command, start), command=command, name=f"run{seed}"
        )


def write_dataset(folder, states, actions, names=JOINTS, action_names=None, version="v3.0"):
    """A LeRobot dataset, from a (rows, joints) table of each for every episode."""

    def feature(own):
        return {"dtype": "float32", "shape": [len(own)], "names": [f"{name}.pos" for name in own]}

    frames = [
        pl.DataFrame(
            {
                "observation.state": np.float32(state),
                "action": np.float32(action),
                "timestamp": np.float32(np.arange(len(state)) / RATE),
                "episode_index": np.full(len(state), k),
            }
        )
        for k, (state, action) in enumerate(zip(states, actions, strict=True))
    ]
    (folder / "data/chunk-000").mkdir(parents=True)
    (folder / "meta").mkdir()
    for k, frame in enumerate([pl.concat(frames)] if version == "v3.0" else frames):
        frame.write_parquet(folder / f"data/chunk-000/file-{k:03}.parquet")
    features = {"observation.state": feature(names), "action": feature(action_names or names)}
    info = {"codebase_version": version, "fps": RATE, "features": features}
    (folder / "meta/info.json").write_text(json.dumps(info))
    return folder
