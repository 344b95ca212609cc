"""The family as a Gaussian in coordinates in which every body can exist.

In the linear parameters, a payload's inertia about its centre is a small difference of large numbers. A
Gaussian there does not know that it is small, and gives it worse than the family's mean does.
"""

from dataclasses import dataclass

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.family._coordinates import as_table, moments, to_coordinates
from torquefit.family._parameters import to_linear
from torquefit.identify import invert_positive
from torquefit.robot import inertia

_NUDGE = 1e-6
# The torques hold the answer to a narrow, curved valley, so they are given their weight by degrees.
_WEIGHTS = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, *[1.0] * 6)
_LONGEST_STEP = 2.0  # standard deviations, in any direction
_SHARES = np.array([1, 1 / 2, 1 / 4, 1 / 8, 1 / 32, 0])  # of a step, of which the best is taken


@dataclass(frozen=True, eq=False)
class BodyPrior:
    """Coordinates = `mean` + `root` · z, with z standard normal."""

    mean: Floats  # (n, 12)
    root: Floats  # (12n, 12n)
    axes: Floats  # (n, 3, 3), of the frames in which the coordinates are taken

    @classmethod
    def of(cls, linear: Floats) -> "BodyPrior":
        """From (robots, n, 12) parameters.

        Each body's longest axis comes first, or a rod that tilts would have coordinates far from Gaussian.
        """
        axes = np.linalg.eigh(moments(linear.mean(axis=0), 0.0)[2])[1][..., ::-1]
        turned = _turned(linear, axes.swapaxes(1, 2))
        return cls(*gaussian(to_coordinates(turned, turned.mean(axis=0))), axes)

    def linear(self, coordinates: Floats) -> Floats:
        """Friction may be negative here, or one that has reached zero could not come back."""
        links = _turned(to_linear(as_table(coordinates)), self.axes)[..., :10]
        return np.concatenate([links, coordinates[..., 10:]], axis=-1)

    def most_probable(self, normal: Floats, target: Floats, slope: Floats) -> tuple[Floats, Floats]:
        """Return the coordinates of least |z|² + rᵀ·(normal·r + 2·slope), and their covariance's root.

        r is their linear parameters less the (n, 12) `target`, flattened.
        """
        z = np.zeros(len(self.root))

        for weight in _WEIGHTS:
            around = self.linear(self._at(z) + _NUDGE * np.eye(13, 12, -1)[:, None])
            slopes = ((around[1:] - around[0]) / _NUDGE).transpose(1, 2, 0)
            jacobian = (slopes @ self.root.reshape(len(target), 12, -1)).reshape(self.root.shape)
            pulled = weight * jacobian.T @ normal
            covariance = invert_positive(pulled @ jacobian + np.eye(len(z)))
            step = -covariance @ (z + pulled @ (around[0] - target).ravel() + weight * slope @ jacobian)
            step /= max(1.0, float(np.abs(step).max()) / _LONGEST_STEP)
            tries = z + _SHARES[:, None] * step
            misses = (self.linear(self._at(tries)) - target).reshape(tries.shape)
            z = tries[np.argmin(np.sum(tries**2 + weight * misses * (misses @ normal + 2 * slope), axis=1))]
        return self._at(z), self.root @ symmetric_root(covariance)

    def _at(self, z: Floats) -> Floats:
        return self.mean + (z @ self.root.T).reshape(*z.shape[:-1], *self.mean.shape)


def gaussian(samples: Floats) -> tuple[Floats, Floats]:
    """The mean of (robots, n, 12) values, and a root of their covariance along its principal axes."""
    flat = samples.reshape(len(samples), -1)
    scale = flat.std(axis=0)
    variances, axes = np.linalg.eigh(np.cov((flat / np.where(scale > 0, scale, 1)).T))
    return samples.mean(axis=0), scale[:, None] * axes * np.sqrt(variances.clip(0))


def symmetric_root(covariance: Floats) -> Floats:
    """Unlike Cholesky's, it exists for a singular covariance too."""
    variances, axes = np.linalg.eigh(covariance)
    return (axes * np.sqrt(variances.clip(0))) @ axes.T


def _turned(linear: Floats, rotations: Floats) -> Floats:
    poses = np.tile(np.eye(4), (len(rotations), 1, 1))
    poses[:, :3, :3] = rotations
    links = inertia.from_pseudo(poses @ inertia.to_pseudo(linear[..., :10]) @ poses.swapaxes(1, 2))
    return np.concatenate([links, linear[..., 10:]], axis=-1)
