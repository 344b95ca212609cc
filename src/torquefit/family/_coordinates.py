"""Coordinates in which every point is a body that can exist.

They are the logarithm of the mass, the centre, and the Cholesky factor L of the mass's covariance
with the logarithms of its diagonal. The inertia m·(tr(L·Lᵀ)·1 − L·Lᵀ) then always keeps the
triangle inequalities.
"""

import numpy as np
import torch

from torquefit.base.arrays import Floats
from torquefit.family._parameters import COLUMNS, ROWS
from torquefit.robot import inertia

_LEAST = 0.05  # of the family's mean mass, and of its mean variance along the thinnest axis


def to_coordinates(linear: Floats, usual: Floats) -> Floats:
    """Of (..., n, 12) linear parameters, made possible first. `usual` is the family's mean."""
    usual_mass, _, usual_covariance = moments(usual, 0.0)
    mass, centre, covariance = moments(linear, _LEAST * usual_mass)
    variances, axes = np.linalg.eigh(covariance)
    variances = np.maximum(variances, _LEAST * np.linalg.eigvalsh(usual_covariance)[..., :1])
    factor = np.linalg.cholesky((axes * variances[..., None, :]) @ axes.swapaxes(-1, -2))[..., COLUMNS, ROWS]
    parts = np.log(mass)[..., None], centre, np.log(factor[..., :3]), factor[..., 3:], linear[..., 10:]
    return np.concatenate(parts, axis=-1)


def from_coordinates(coordinates: torch.Tensor) -> torch.Tensor:
    """(..., 12) → the table."""
    mass, factor = coordinates[..., :1].exp(), coordinates.new_zeros((*coordinates.shape[:-1], 3, 3))
    factor[..., COLUMNS, ROWS] = torch.cat([coordinates[..., 4:7].exp(), coordinates[..., 7:10]], dim=-1)
    second = mass * (factor @ factor.mT)[..., ROWS, COLUMNS]
    inertias = second[..., :3].sum(dim=-1, keepdim=True) - second[..., :3]
    friction = coordinates[..., 10:].clamp(min=0)
    return torch.cat([mass, coordinates[..., 1:4], inertias, -second[..., 3:], friction], dim=-1)


def as_table(coordinates: Floats) -> Floats:
    return from_coordinates(torch.from_numpy(coordinates)).numpy()


def moments(linear: Floats, least_mass: Floats | float) -> tuple[Floats, Floats, Floats]:
    """Each body's mass, its centre, and the covariance of its mass about that."""
    mass = np.maximum(linear[..., 0], least_mass)
    pseudo = inertia.to_pseudo(linear[..., :10]) / mass[..., None, None]
    centre = pseudo[..., :3, 3]
    return mass, centre, pseudo[..., :3, :3] - centre[..., :, None] * centre[..., None, :]
