"""A kinematic tree as plain arrays, and the batch dynamics on it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from torquefit.base.arrays import Flags, Floats, Integers
from torquefit.kernels._dynamics import fill_mass_matrix, fill_regressor, fill_torque
from torquefit.kernels._runtime import in_threads, thread_count

# Below this, starting a thread costs more than it saves.
_SAMPLES_PER_THREAD = 8192


@dataclass(frozen=True, eq=False)
class Tree:
    """Joints in an order where each parent comes before its children. Joint i moves body i."""

    parents: Integers  # (n,), −1 for the base
    placements: Floats  # (n, 4, 4), the body's pose in its parent at q = 0
    axes: Floats  # (n, 3), unit vectors in the body's frame
    slides: Flags  # (n,), prismatic joints
    gravity: Floats  # (3,), m/s² in the base's frame

    @cached_property
    def carries(self) -> Flags:
        """(n, n): whether a joint (row) bears a body (column)."""
        carries = np.eye(len(self.parents), dtype=bool)
        for body, parent in enumerate(self.parents):
            if parent >= 0:
                carries[:, body] |= carries[:, parent]
        return carries

    def torque(self, links: Floats, q: Floats, dq: Floats, ddq: Floats) -> Floats:
        """Inverse dynamics of (samples, n) states, for (n, 10) link parameters."""
        links, q, dq, ddq = map(_plain, (links, q, dq, ddq))
        torque = np.empty(q.shape)

        def fill(rows: slice) -> None:
            states = q[rows], dq[rows], ddq[rows]
            fill_torque(self.parents, self._geometry, self.gravity, links, *states, torque[rows])

        shares = max(1, min(thread_count(), len(q) // _SAMPLES_PER_THREAD))
        size = len(q) // shares + 1
        in_threads(fill, [slice(k * size, (k + 1) * size) for k in range(shares)])
        return torque

    def regressor(self, q: Floats, dq: Floats, ddq: Floats) -> Floats:
        """(columns, samples): ten columns for each true entry of `carries`, in row order.

        The columns that are left out are zero, since a joint feels only the bodies that it bears.
        """
        regressor = np.empty((10 * int(self.carries.sum()), len(q)))
        states = _plain(q), _plain(dq), _plain(ddq)
        fill_regressor(self.parents, self._geometry, self.gravity, self.carries, *states, regressor)
        return regressor

    def mass_matrix(self, links: Floats, q: Floats) -> Floats:
        """Return the joint-space inertia matrix M(q) of the links, without the rotors.

        Args:
            links: Each body's ten parameters, of shape (n, 10).
            q: Joint positions in rad or m, of shape (samples, n).

        Returns:
            Symmetric matrices in kg·m² (kg for sliding joints), of shape (samples, n, n).
        """
        matrices = np.zeros((len(q), len(self.parents), len(self.parents)))
        fill_mass_matrix(self.parents, self._geometry, _plain(links), _plain(q), matrices)
        return matrices

    def poses(self, q: Floats) -> Floats:
        """(n + 1, samples, 4, 4), in the base's frame. The base itself is last, at the index −1."""
        poses = np.empty((len(self.parents) + 1, len(q), 4, 4))
        poses[-1] = np.eye(4)
        for body, (parent, axis) in enumerate(zip(self.parents, self.axes, strict=True)):
            twist, angle = np.zeros((4, 4)), q[:, body]
            if self.slides[body]:
                twist[:3, 3], factors = axis, [angle, angle]
            else:
                twist[:3, :3], factors = np.cross(np.eye(3), axis), [np.sin(angle), 1 - np.cos(angle)]
            series = self.placements[body] @ np.array([np.eye(4), twist, twist @ twist])
            local = np.column_stack([np.ones(len(q)), *factors]) @ series.reshape(3, 16)
            poses[body] = poses[parent] @ local.reshape(-1, 4, 4)
        return poses

    def jacobians(self, q: Floats) -> Floats:
        """(samples, pairs, 6), for each true entry of `carries` in row order.

        It is the velocity of the body's origin, and its turning, per unit of the joint's speed and
        along the base's axes.
        """
        poses, (joints, bodies) = self.poses(q)[:-1], np.nonzero(self.carries)
        axes, origins = (
            np.einsum("jsik,jk->sji", poses[..., :3, :3], self.axes),
            poses[..., :3, 3].swapaxes(0, 1),
        )
        axes, slides = axes[:, joints], self.slides[joints, None]
        moving = np.where(slides, axes, np.cross(axes, origins[:, bodies] - origins[:, joints]))
        return np.concatenate([moving, axes * ~slides], axis=2)

    @cached_property
    def _geometry(self) -> Floats:
        """(n, 13, 3): the constants of Rodrigues' formula, in the rows that the kernels name."""
        tables = []
        for placement, axis, slides in zip(self.placements, self.axes, self.slides, strict=True):
            rotation, place = placement[:3, :3], placement[:3, 3]
            turn, slide = axis * (not slides), axis * slides
            skew = np.cross(np.eye(3), turn)
            cosine = -rotation @ skew @ skew
            rows = [rotation - cosine, rotation @ skew, cosine, place, turn, slide, rotation @ slide]
            tables.append(np.vstack(rows))
        return np.array(tables)


def _plain(array: Floats) -> Floats:
    """The one layout that the kernels are compiled for."""
    return np.require(array, np.float64, ["C", "W", "A"])
