"""Distances between pairs of shapes over many poses. Bounding boxes leave Coal only the close ones."""

from collections.abc import Sequence

import coal
import numpy as np

from torquefit.base.arrays import Floats, Integers
from torquefit.excitation._shapes import Shape
from torquefit.kernels import Tree, kernel


@kernel
def _box_gaps(poses: Floats, half_sizes: Floats, pairs: Integers) -> Floats:
    """(pairs, samples): a lower bound, from the box round each shape along the other's axes."""
    gaps = np.zeros((len(pairs), poses.shape[1]))
    for pair in range(len(pairs)):
        for side in range(2):
            a, b = pairs[pair, side], pairs[pair, 1 - side]
            for s in range(poses.shape[1]):
                square = 0.0
                for i in range(3):
                    x, y, z = poses[a, s, 0, i], poses[a, s, 1, i], poses[a, s, 2, i]
                    apart = x * (poses[b, s, 0, 3] - poses[a, s, 0, 3])
                    apart += y * (poses[b, s, 1, 3] - poses[a, s, 1, 3])
                    apart += z * (poses[b, s, 2, 3] - poses[a, s, 2, 3])
                    gap = abs(apart) - half_sizes[a, i]
                    for k in range(3):
                        cosine = x * poses[b, s, 0, k] + y * poses[b, s, 1, k] + z * poses[b, s, 2, k]
                        gap -= abs(cosine) * half_sizes[b, k]
                    square += max(gap, 0.0) ** 2
                gaps[pair, s] = max(gaps[pair, s], np.sqrt(square))
    return gaps


class Distances:
    """Of pairs of shapes, in m. They are negative where the two overlap."""

    def __init__(self, tree: Tree, pairs: Sequence[tuple[Shape, Shape]]) -> None:
        self._tree = tree
        self._shapes = list(dict.fromkeys(shape for pair in pairs for shape in pair))
        index = {shape: k for k, shape in enumerate(self._shapes)}
        self._pairs = np.array([(index[a], index[b]) for a, b in pairs], dtype=np.int64).reshape(-1, 2)
        self._half_sizes = np.array([shape.half_size for shape in self._shapes]).reshape(-1, 3)
        self._solvers = [coal.ComputeDistance(a.solid, b.solid) for a, b in pairs]
        # (pairs, n): 1 for a joint that moves only the second shape, and −1 only the first.
        bears = np.vstack([tree.carries.T, np.zeros(len(tree.parents))])
        self._parts = np.array([bears[b.body] - bears[a.body] for a, b in pairs]).reshape(-1, len(bears.T))
        # Links a joint or two apart are often close, and slow to each other: a few samples do for them.
        in_arm = np.array([a.body >= 0 and b.body >= 0 for a, b in pairs], dtype=bool)
        self._strides = np.where(in_arm & (np.abs(self._parts).sum(axis=1) <= 2), 3, 1)

    def measure(self, q: Floats, within: Floats) -> Floats:
        """(pairs, samples): exact below each pair's `within`, and a lower bound beyond."""
        return self._measure(self._tree.poses(q), within, np.ones_like(self._strides))[0]

    def shortfall(self, q: Floats, wanted: Floats) -> tuple[float, Floats]:
        """The sum of squares by which the distances fall short of `wanted`, and its gradient by q."""
        bodies = self._tree.poses(q)
        gaps, (pairs, samples), contacts = self._measure(bodies, wanted, self._strides)
        short = np.maximum(wanted[pairs] - gaps[pairs, samples], 0)
        point, normal, frames = contacts[:, 0], contacts[:, 1], bodies[:-1, samples]
        axes = np.einsum("jcik,jk->jci", frames[..., :3, :3], self._tree.axes)
        moves = np.where(self._tree.slides[:, None, None], axes, np.cross(axes, point - frames[..., :3, 3]))
        opening = np.einsum("jci,ci->cj", moves, normal) * self._parts[pairs]
        gradient, weighted = np.zeros_like(q), short * self._strides[pairs]
        np.add.at(gradient, samples, -2 * weighted[:, None] * opening)
        return float(weighted @ short), gradient

    def _measure(
        self, bodies: Floats, within: Floats, strides: Integers
    ) -> tuple[Floats, tuple[Integers, ...], Floats]:
        """Also which entries are exact, and for each a nearest point and the normal toward the second."""
        poses = np.empty((len(self._shapes), *bodies.shape[1:]))
        for pose, shape in zip(poses, self._shapes, strict=True):
            np.matmul(bodies[shape.body].reshape(-1, 4), shape.pose, out=pose.reshape(-1, 4))
        gaps = _box_gaps(poses, self._half_sizes, self._pairs)
        pairs, samples = np.nonzero(gaps <= within[:, None])
        taken = samples % strides[pairs] == 0
        pairs, samples = close = pairs[taken], samples[taken]
        ends = [poses[self._pairs[pairs, side], samples] for side in range(2)]
        frames = [map(coal.Transform3s, end[:, :3, :3].copy(), end[:, :3, 3].copy()) for end in ends]
        request, result = coal.DistanceRequest(), coal.DistanceResult()
        exact, contacts, below = [], np.zeros((len(pairs), 2, 3)), within.tolist()
        for row, (pair, first, second) in enumerate(zip(pairs.tolist(), *frames, strict=True)):
            result.clear()
            exact.append(self._solvers[pair](first, second, request, result))
            if exact[-1] < below[pair]:
                contacts[row] = result.getNearestPoint1(), result.normal
        gaps[close] = np.where(np.abs(exact) < 1e6, exact, 0.0)  # Where Coal fails, they count as touching.
        return gaps, close, np.nan_to_num(contacts)
