"""The numbers in which the robots of a family differ: a table with a row per joint and its body."""

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.export import to_urdf
from torquefit.model import Dynamics, urdf_dynamics
from torquefit.robot import Arm, inertia

# The centre of mass is in the body's frame, and the inertia is about that centre.
NAMES = ("mass", "x", "y", "z", "Ixx", "Iyy", "Izz", "Ixy", "Ixz", "Iyz", "viscous", "coulomb")
KINDS = ("mass", *["centre"] * 3, *["inertia"] * 6, "viscous", "coulomb")
NEVER_NEGATIVE = np.isin(NAMES, ("mass", "Ixx", "Iyy", "Izz", "viscous", "coulomb"))
ROWS, COLUMNS = (0, 1, 2, 0, 0, 1), (0, 1, 2, 1, 2, 2)  # of the six inertias in the tensor


def units(arm: Arm, joint: int) -> tuple[str, ...]:
    torque, position = arm.joints[joint].torque_unit, arm.joints[joint].position_unit
    return ("kg", *["m"] * 3, *["kg·m²"] * 6, f"{torque}·s/{position}", torque)


def to_linear(table: Floats) -> Floats:
    """(..., 12) → (..., 12): the ten parameters in which the torque is linear, and the friction."""
    tensor = np.empty((*table.shape[:-1], 3, 3))
    tensor[..., ROWS, COLUMNS] = tensor[..., COLUMNS, ROWS] = table[..., 4:10]
    pseudo = inertia.from_central(table[..., 0], table[..., 1:4], tensor)
    return np.concatenate([inertia.from_pseudo(pseudo), table[..., 10:]], axis=-1)


def from_linear(linear: Floats) -> Floats:
    bodies = [inertia.to_central(body) for body in inertia.to_pseudo(linear[..., :10]).reshape(-1, 4, 4)]
    rows = np.array([[mass, *centre, *tensor[ROWS, COLUMNS]] for mass, centre, tensor in bodies])
    return np.concatenate([rows.reshape(*linear.shape[:-1], 10), linear[..., 10:]], axis=-1)


def as_dynamics(arm: Arm, table: Floats) -> Dynamics:
    linear = to_linear(table)
    return urdf_dynamics(arm, linear[:, :10], linear[:, 10:])


def as_urdf(arm: Arm, table: Floats) -> bytes:
    """Return the arm's URDF with the links and friction of an (n, 12) table."""
    return to_urdf(as_dynamics(arm, table))
