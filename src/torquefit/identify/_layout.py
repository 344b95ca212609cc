"""Where each parameter sits: in the one long vector, and among each joint's columns."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.model import Drive, Dynamics, terms
from torquefit.model.terms import Term


class Layout:
    """The vector is ten parameters per body, then one coefficient per term and channel.

    A joint's table holds only the columns that act on it, padded with zeros, and its torque last.
    """

    def __init__(self, drive: Drive) -> None:
        self.drive = drive
        self.joints = len(drive.arm.names)
        self.link_count = 10 * len(drive.arm.tree_joints)
        self.size = self.link_count + len(drive.terms) * self.joints
        # (coefficients, joints)
        acting = np.array([[term.acts_on(k)] for term in drive.terms for k in range(self.joints)])
        self.directions = np.concatenate([drive.directions(term) for term in drive.terms]) * acting
        acts = np.concatenate([np.repeat(drive.arm.tree.carries, 10, axis=1), self.directions.T != 0], axis=1)
        self.widths = acts.sum(axis=1)
        # The torque has the index `size`, and so has the padding, whose columns are zero.
        self.index = np.full((self.joints, self.widths.max() + 1), self.size)
        for joint, row in enumerate(acts):
            self.index[joint, : self.widths[joint]] = np.flatnonzero(row)

    def per_coefficient(self, value: Callable[[Term], float]) -> Floats:
        """Return a `value` of each drive coefficient's term, of shape (coefficients,)."""
        return np.repeat([float(value(term)) for term in self.drive.terms], self.joints)

    def where(self, test: Callable[[Term], bool]) -> Flags:
        """Return which drive coefficients' terms pass a `test`, of shape (coefficients,)."""
        return self.per_coefficient(test) > 0

    def dynamics(self, vector: Floats) -> Dynamics:
        """Return the model that a parameter vector stands for."""
        links, coefficients = np.split(vector, [self.link_count])
        return Dynamics(self.drive, links.reshape(-1, 10), coefficients.reshape(-1, self.joints))

    def vector(self, dynamics: Dynamics) -> Floats:
        """Return a model's parameter vector, of shape (size,)."""
        return np.concatenate([dynamics.links.ravel(), dynamics.coefficients.ravel()])

    def spread(self, vector: Floats) -> Floats:
        """Return (joints, columns) factors: times a joint's table, they give predicted less logged torque."""
        return np.append(vector, -1.0)[self.index]

    def squared_errors(self, grams: Floats, vector: Floats) -> Floats:
        """Return each joint's sum of squared errors over the rows that `grams` summarise."""
        factors = self.spread(vector)
        sums = (factors[:, None] @ grams @ factors[:, :, None])[:, 0, 0]
        return np.maximum(sums, 1e-14 * grams[:, -1, -1] + 1e-200)

    def normal_matrix(self, grams: Floats, weights: Floats) -> Floats:
        """Return the weighted sum of the joints' Gram matrices: (size + 1, size + 1), torque last."""
        side = self.size + 1
        sums = np.bincount(self._cells, (grams * weights[:, None, None]).ravel(), side**2)
        return np.asarray(sums, dtype=float).reshape(side, side)

    @cached_property
    def _cells(self) -> np.ndarray:
        return (self.index[:, :, None] * (self.size + 1) + self.index[:, None, :]).ravel()


def urdf_friction(layout: Layout) -> Floats:
    """Return the drive coefficients that the URDF's <dynamics> tags stand for."""
    drive = layout.drive
    given: dict[terms.Term, list[float]] = {
        terms.Viscous(side=drive.urdf_side): [joint.damping for joint in drive.arm.joints],
        terms.Coulomb(side=drive.urdf_side): [joint.friction for joint in drive.arm.joints],
    }
    return np.array([given.get(term, np.zeros(layout.joints)) for term in drive.terms]).ravel()
