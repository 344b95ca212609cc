"""One state's inverse dynamics in a few dozen array operations, for a graph to hold.

Spatial vectors are rows, angular part first, and all the bodies are handled at once in the base's
frame (Featherstone, Rigid Body Dynamics Algorithms, chapters 2 and 5).
"""

import numpy as np
from scipy.linalg import expm

from torquefit.base.arrays import Floats
from torquefit.kernels import Tree

_SWAP = np.roll(np.eye(6), 3, axis=0)  # X⁻¹ = swap · Xᵀ · swap


def _skew(vector: Floats) -> Floats:
    return np.cross(np.eye(3), vector)


def _cross(motion: Floats) -> Floats:
    turn, slide = _skew(motion[:3]), _skew(motion[3:])
    return np.block([[turn, 0 * turn], [slide, turn]])


_CROSS = np.array([_cross(unit) for unit in np.eye(6)])
_MOTION_CROSS, _FORCE_CROSS = _CROSS.transpose(0, 2, 1).reshape(36, 6), -_CROSS.reshape(36, 6)


def spatial_torque(tree: Tree, links: Floats, q: Floats, dq: Floats, ddq: Floats) -> Floats:
    """As `Tree.torque`, for (1, n) states."""
    count, carries = len(links), tree.carries.astype(float)
    axes = np.hstack([tree.axes * ~tree.slides[:, None], tree.axes * tree.slides[:, None]])
    frames = _frames(tree, axes, q)

    def rows(vectors: Floats) -> Floats:
        return vectors.reshape(count, 1, 6)

    def in_bodies(motions: Floats) -> Floats:
        return frames @ motions.reshape(count, 6, 1)

    def crossed(left: Floats, right: Floats, table: Floats) -> Floats:
        return (left.reshape(count, 6, 1) @ rows(right)).reshape(count, 36) @ table

    screws = (rows(axes @ _SWAP) @ frames).reshape(count, 6) @ _SWAP
    own = screws * dq.reshape(count, 1)
    velocity = carries.T @ own
    change = screws * ddq.reshape(count, 1) + crossed(velocity, own, _MOTION_CROSS)
    velocity, acceleration = in_bodies(velocity), in_bodies(carries.T @ change - np.pad(tree.gravity, (3, 0)))
    inertias = np.array([_inertia(link) for link in links])
    forces = rows(inertias @ acceleration) + rows(crossed(velocity, inertias @ velocity, _FORCE_CROSS))
    return np.sum(screws * (carries @ (forces @ frames).reshape(count, 6)), axis=1).reshape(1, count)


def _frames(tree: Tree, axes: Floats, q: Floats) -> Floats:
    """(n, 6, 6): from the base's frame to each body's."""
    count = len(axes)
    # A joint's transform is linear in 1, sin q and cos q, or in 1 and q if it slides.
    table = np.zeros((3, count, count + 1, 6, 6))
    constant = np.tile(np.eye(6), (count + 1, 1, 1))
    for k, (placement, axis) in enumerate(zip(tree.placements, axes, strict=True)):
        fixed = np.kron(np.eye(2), placement[:3, :3].T) @ expm(-_cross(np.pad(placement[:3, 3], (3, 0))))
        first, second = -_cross(axis) @ fixed, _cross(axis) @ _cross(axis) @ fixed
        table[2 if tree.slides[k] else 0, k, k], table[1, k, k], constant[k] = first, -second, fixed + second
    factors = np.concatenate([np.sin(q), np.cos(q), q], axis=1)
    frames = (factors @ table.reshape(3 * count, -1)).reshape(count + 1, 6, 6) + constant
    # Each round doubles the number of ancestors that a frame includes. The last one is the base's.
    ancestors = np.append(tree.parents, -1)
    while (ancestors >= 0).any():
        frames, ancestors = frames @ frames[ancestors], ancestors[ancestors]
    return frames[np.arange(count)]


def _inertia(link: Floats) -> Floats:
    tensor, moment = link[4:][np.array([[0, 1, 3], [1, 2, 4], [3, 4, 5]])], _skew(link[1:4])
    return np.block([[tensor, moment], [moment.T, link[0] * np.eye(3)]])
