"""Simulated arms. Importing this loads MuJoCo, so the jobs above do it on use."""

from torquefit.sim._demo_arm import demo_arm
from torquefit.sim._engines import ENGINES, record, record_many
from torquefit.sim._gazebo import gazebo_python
from torquefit.sim._plans import (
    TIMESTEP,
    Plan,
    along,
    move_seconds,
    multisine,
    random_poses,
    room,
    through,
    waypoints,
)
from torquefit.sim._plant import Pickup, Plant, Push, ball
from torquefit.sim._replay import Twin
from torquefit.sim._run import Controller, Record, Run, Sensors, Tick
from torquefit.sim._servo import Gains, stable_gains
from torquefit.sim._stage import Stage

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
    "Run",
    "Sensors",
    "Stage",
    "Tick",
    "Twin",
    "along",
    "ball",
    "demo_arm",
    "gazebo_python",
    "move_seconds",
    "multisine",
    "random_poses",
    "record",
    "record_many",
    "room",
    "stable_gains",
    "through",
    "waypoints",
]
