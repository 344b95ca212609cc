"""The family as a Gaussian in coordinates in which every body can exist.

In the linear parameters, a payload's inertia about its centre is a small difference of large numbers. A
Gaussian there does not know that it is small, and gives it worse than the family's mean does.
"""

from dataclasses import dataclass

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.family._coordinates import as_table
from torquefit.family._parameters import to_linear
from torquefit.identify import invert_positive

_NUDGE = 1e-6
# The torques hold the answer to a narrow, curved valley, so they are given their weight by degrees.
_WEIGHTS = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, *[1.0] * 6)
_LONGEST_STEP = 2.0  # standard deviations, in any direction
_HALVINGS = 6


@dataclass(frozen=True, eq=False)
class BodyPrior:
    """Coordinates = `mean` + `root` · z, with z standard normal."""

    mean: Floats  # (n, 12)
    root: Floats  # (12n, 12n)

    def most_probable(self, normal: Floats, target: Floats, slope: Floats) -> tuple[Floats, Floats]:
        """Return the coordinates of least |z|² + rᵀ·(normal·r + 2·slope), and their covariance's root.

        r is their linear parameters less the (n, 12) `target`, flattened.
        """
        z = np.zeros(len(self.root))

        def cost(z: Floats, weight: float) -> float:
            miss = (_linear(self._at(z)) - target).ravel()
            return float(z @ z + weight * miss @ (normal @ miss + 2 * slope))

        for weight in _WEIGHTS:
            around = _linear(self._at(z) + _NUDGE * np.eye(13, 12, -1)[:, None])
            slopes = ((around[1:] - around[0]) / _NUDGE).transpose(1, 2, 0)
            jacobian = (slopes @ self.root.reshape(len(target), 12, -1)).reshape(self.root.shape)
            pulled = weight * jacobian.T @ normal
            covariance = invert_positive(pulled @ jacobian + np.eye(len(z)))
            step = -covariance @ (z + pulled @ (around[0] - target).ravel() + weight * slope @ jacobian)
            step /= max(1.0, float(np.abs(step).max()) / _LONGEST_STEP)
            before, tries = cost(z, weight), (z + step / 2**k for k in range(_HALVINGS))
            z = next((own for own in tries if cost(own, weight) < before), z)
        variances, axes = np.linalg.eigh(covariance)
        return self._at(z), self.root @ (axes * np.sqrt(variances.clip(0))) @ axes.T

    def _at(self, z: Floats) -> Floats:
        return self.mean + (self.root @ z).reshape(self.mean.shape)


def _linear(coordinates: Floats) -> Floats:
    """Friction may be negative here, or one that has reached zero could not come back."""
    return np.concatenate([to_linear(as_table(coordinates))[..., :10], coordinates[..., 10:]], axis=-1)
