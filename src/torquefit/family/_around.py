"""A family round any arm: each body and each friction varies on its own."""

from functools import lru_cache

import numpy as np
from scipy.spatial.transform import Rotation

from torquefit.base.arrays import Floats
from torquefit.control import Tool
from torquefit.family._folder import Spread
from torquefit.family._parameters import from_linear
from torquefit.robot import Arm, inertia
from torquefit.sim import Plant, ball, random_poses

_GUESSED_FRICTION = 0.02  # of a joint's effort: the dry friction, and the viscous at unit speed
_PAYLOAD_REACH, _PAYLOAD_RADIUS = 0.1, 0.05  # m


def draw(arm: Arm, spread: Spread, random: np.random.Generator) -> Floats:
    """A body stays possible, since it is only weighted, stretched, turned and moved."""
    bodies = []
    for body in inertia.to_pseudo(arm.prior):
        mass, centre, tensor = inertia.to_central(body)
        variances, axes = np.linalg.eigh((np.trace(tensor) / 2 * np.eye(3) - tensor) / mass)
        weight, (stretch, turn, shift) = random.uniform(-1, 1), random.uniform(-1, 1, (3, 3))
        axes = Rotation.from_rotvec(spread.mass / 2 * turn).as_matrix() @ axes
        centre = centre + axes @ (spread.mass * shift * np.sqrt(variances.sum() / 3))
        mass *= 1 + spread.mass * weight
        second = mass * (axes * variances * (1 + spread.mass * stretch)) @ axes.T
        bodies.append(inertia.from_central(mass, centre, np.trace(second) * np.eye(3) - second))
    links = inertia.from_pseudo(np.array(bodies))
    factors = np.exp(random.uniform(np.log(spread.friction[0]), np.log(spread.friction[1]), (len(links), 2)))
    if spread.payload:
        place, mass = random.uniform(-_PAYLOAD_REACH, _PAYLOAD_REACH, 3), random.uniform(0, spread.payload)
        links += ball(arm, Tool(arm, None).name, place, mass, _PAYLOAD_RADIUS)
    return from_linear(np.hstack([links, _usual_friction(arm) * factors]))


@lru_cache(1)
def _usual_friction(arm: Arm) -> Floats:
    """(n, 2): viscous and dry. Most URDFs give none, and a multiple of none would not vary."""
    plant, guess = Plant.of(arm), _GUESSED_FRICTION * torque_scale(arm)
    given = np.column_stack([plant.viscous, plant.coulomb])
    return np.where((given > 0).all(axis=1, keepdims=True), given, np.maximum(given, guess[:, None]))


@lru_cache(1)
def torque_scale(arm: Arm) -> Floats:
    """(n,): each joint's effort limit, or the arm's largest gravity torque where it has none."""
    plant = Plant.of(arm)
    weight = np.abs(plant.gravity(random_poses(arm, 64, np.random.default_rng(0)))).max()
    return np.where(np.isfinite(plant.effort), plant.effort, max(weight, 1.0))


def guess_notices(arm: Arm) -> list[str]:
    guessed = ", ".join(joint.name for joint in arm.joints if min(joint.damping, joint.friction) <= 0)
    cause = f"It lacks the damping or friction of {guessed}, so the family's lies round a guess"
    mend = "If you know better, give both in <dynamics>, or use the robot.urdf of a fit."
    return [f"{arm.urdf.source}: {cause}: {_GUESSED_FRICTION:.0%} of the effort. {mend}"] if guessed else []
