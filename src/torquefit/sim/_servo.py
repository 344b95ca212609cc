"""The joints' PID servos, and gains that suit an arm."""

from dataclasses import dataclass

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.sim._plans import TIMESTEP, motion_range
from torquefit.sim._plant import Plant

BANDWIDTH = 40.0  # rad/s
_POSES = 128
_LEAST_DAMPING = 0.3  # of the critical
_FRICTION_ERROR = 0.02  # rad or m, that friction at unit speed may cause


@dataclass(frozen=True, eq=False)
class Gains:
    """τ = kp·e + ki·∫e + kd·ė, with e the command less the motor's position. Each is (n,)."""

    kp: Floats
    ki: Floats
    kd: Floats

    def torque(self, error: Floats, integral: Floats, rate: Floats) -> Floats:
        """Return the (..., n) torque for these position errors, their integrals and their rates."""
        return self.kp * error + self.ki * integral + self.kd * rate

    def integral_for(self, torque: Floats) -> Floats:
        """Return the (n,) integrals that give this torque, or zero where there is no integral action."""
        return np.divide(torque, self.ki, out=np.zeros_like(self.ki), where=self.ki > 0)


def stable_gains(
    plant: Plant, bandwidth: float = BANDWIDTH, delay: float = 0.0, heaviest: Plant | None = None
) -> Gains:
    """Return gains that are critically damped for each joint's mean inertia, or softer if unstable.

    A sampled damper is stable while the eigenvalues of h·kd·M⁻¹ are below 2, h being the step and
    twice the delay.

    Args:
        plant: The arm as it starts.
        bandwidth: The servos' natural frequency in rad/s.
        delay: The seconds from the servo to the motor.
        heaviest: The arm with all that it will pick up.
    """
    horizon, matrices = TIMESTEP + 2 * delay, mass_matrices(plant)
    inertia = np.diagonal((mass_matrices(heaviest) if heaviest else matrices).mean(axis=0))
    yielding = np.linalg.inv(matrices)
    # Behind a spring, the damper acts on the rotor alone.
    for joint in np.flatnonzero(plant.elastic):
        yielding[:, joint, joint] += 1 / plant.rotor_inertia[joint]

    kp = np.maximum(bandwidth**2 * inertia, (plant.coulomb + plant.viscous) / _FRICTION_ERROR)
    kd = np.minimum(2 * np.sqrt(kp * inertia), 0.8 / (horizon * np.einsum("pjj->pj", yielding).max(axis=0)))
    kd /= max(1.0, horizon * np.linalg.eigvalsh(yielding * np.sqrt(np.outer(kd, kd))).max())
    damping = kd + plant.viscous
    kp = np.min([kp, (damping / (2 * _LEAST_DAMPING)) ** 2 / inertia, damping / (4 * horizon)], axis=0)
    # Routh's criterion wants ki below kp·damping/inertia, in every pose.
    return Gains(kp, kp * np.minimum(kp / (8 * damping), damping / (16 * inertia)), kd)


def mass_matrices(plant: Plant) -> Floats:
    """(poses, n, n), at random poses and at zero, where many arms stand straight and turn most easily."""
    middle, reach, _ = motion_range(plant.arm)
    poses = middle + reach * np.random.default_rng(0).uniform(-1, 1, (_POSES, len(middle)))
    poses[0] = np.clip(0, middle - reach, middle + reach)
    return plant.arm.tree.mass_matrix(plant.links, poses) + np.diag(plant.rotor_inertia)
