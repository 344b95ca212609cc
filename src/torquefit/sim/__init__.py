"""Simulated arms. Importing this loads MuJoCo, so the jobs above do it on use."""

from torquefit.sim._engines import ENGINES, record, record_many
from torquefit.sim._gazebo import gazebo_python
from torquefit.sim._mujoco import ReplayedArm
from torquefit.sim._plans import (
    TIMESTEP,
    Plan,
    along,
    motion_range,
    move_seconds,
    multisine,
    random_poses,
    through,
    waypoints,
)
from torquefit.sim._plant import Pickup, Plant, Push, ball
from torquefit.sim._run import Controller, Record, Run, Sensors, Tick
from torquefit.sim._scenario import SimulatedArm, demo_arm
from torquefit.sim._servo import Gains, stable_gains

__all__ = [
    "ENGINES",
    "TIMESTEP",
    "Controller",
    "Gains",
    "Pickup",
    "Plan",
    "Plant",
    "Push",
    "Record",
    "ReplayedArm",
    "Run",
    "Sensors",
    "SimulatedArm",
    "Tick",
    "along",
    "ball",
    "demo_arm",
    "gazebo_python",
    "motion_range",
    "move_seconds",
    "multisine",
    "random_poses",
    "record",
    "record_many",
    "stable_gains",
    "through",
    "waypoints",
]
