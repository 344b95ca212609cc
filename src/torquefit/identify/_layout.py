"""Where each parameter sits: in the one long vector, and among each joint's columns."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TypeVar

import numpy as np

from torquefit.base.arrays import Flags, Floats, Integers
from torquefit.identify._normal import Normal, Sparsity
from torquefit.model import Drive, Dynamics, terms
from torquefit.model.terms import Term

Item = TypeVar("Item")
Result = TypeVar("Result")

_JOINTS_FOR_THREADS = 9


class Layout:
    """The vector is ten parameters per body, then one coefficient per term and channel.

    A joint's table holds only the columns that act on it, and its torque last.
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
        # The torque has the index `size`.
        self.columns = [np.append(np.flatnonzero(row), self.size) for row in acts]
        self.widths = np.array([len(own) for own in self.columns])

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

    def spread(self, vector: Floats) -> list[Floats]:
        """Return each joint's factors: times its table, they give predicted less logged torque."""
        whole = np.append(vector, -1.0)
        return [whole[own] for own in self.columns]

    def squared_errors(self, grams: Floats, vector: Floats) -> Floats:
        """Return each joint's sum of squared errors over the rows that a summary's `grams` are of."""
        pairs = zip(by_joint(grams, self.widths), self.spread(vector), strict=True)
        return np.array([max(x @ gram @ x, 1e-14 * gram[-1, -1] + 1e-200) for gram, x in pairs])

    def normal_matrix(self, grams: Floats, weights: Floats) -> Normal:
        """Return the weighted sum of the joints' Gram matrices."""
        return self.sparsity.normal(grams, weights)

    def each(self, solves: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Return `solves` on every item. On a small arm they are mostly Python, which threads only slow."""
        from torquefit.kernels import in_threads  # It loads Numba, which the C export does without.

        return in_threads(solves, items) if self.joints >= _JOINTS_FOR_THREADS else list(map(solves, items))

    @cached_property
    def sparsity(self) -> Sparsity:
        """That of the normal matrices."""
        return Sparsity(self.link_count, self.size, self.columns)


def by_joint(grams: Floats, widths: Integers) -> list[Floats]:
    """Return a view of each joint's square matrix, of those that lie flat and end to end."""
    ends = np.cumsum(widths**2).tolist()
    return [grams[end - x * x : end].reshape(x, x) for x, end in zip(widths.tolist(), ends, strict=True)]


def urdf_friction(layout: Layout) -> Floats:
    """Return the drive coefficients that the URDF's <dynamics> tags stand for."""
    drive = layout.drive
    given: dict[terms.Term, list[float]] = {
        terms.Viscous(side=drive.urdf_side): [joint.damping for joint in drive.arm.joints],
        terms.Coulomb(side=drive.urdf_side): [joint.friction for joint in drive.arm.joints],
    }
    return np.array([given.get(term, np.zeros(layout.joints)) for term in drive.terms]).ravel()
