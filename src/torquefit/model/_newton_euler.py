"""The recursive Newton-Euler algorithm for one state, in NumPy that can be traced.

Each body's frame is turned so that its joint's axis is z. Most of the arm's constants are then 0 or ±1,
and the back ends leave their arithmetic out. Vectors are rows.
"""

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.kernels import Tree
from torquefit.robot import inertia

_ROUNDING = 1e-14  # what is left of a zero after a quarter turn
_Z = np.array([0.0, 0.0, 1.0])


def newton_euler(tree: Tree, links: Floats, q: Floats, dq: Floats, ddq: Floats) -> Floats:
    """Return the (1, n) torque of (1, n) states, as `Tree.torque` does for many."""
    if tree.linkage:
        q, dq, ddq = tree.to_joints(q, dq, ddq)
    alignments = [*map(_z_onto, tree.axes), np.eye(4)]  # The base is last, at the index −1.
    sine, cosine = np.sin(q), np.cos(q)
    # `sweep` takes a point of a body to its acceleration relative to the body's origin.
    sweep: dict[int, Floats] = {-1: np.zeros((3, 3))}
    spin, spin_rate = {-1: np.zeros(3)}, {-1: np.zeros(3)}
    acceleration, poses = {-1: -tree.gravity}, []
    for k, parent in enumerate(tree.parents):
        placement = alignments[parent].T @ tree.placements[k] @ alignments[k]
        placement = np.where(np.abs(placement - placement.round()) < _ROUNDING, placement.round(), placement)
        fixed, origin, turn = placement[:3, :3], placement[:3, 3], np.eye(3)
        if tree.slides[k]:
            origin = origin + fixed[:, 2] * q[0, k]
        else:
            entries = np.concatenate([cosine[:, k], sine[:, k], -sine[:, k], [0.0, 1.0]])
            turn = entries[np.array([[0, 2, 3], [1, 0, 3], [3, 3, 4]])]
        carried = np.stack([spin[parent], spin_rate[parent], acceleration[parent] + sweep[parent] @ origin])
        w, dw, a = carried @ fixed @ turn
        speed, rate = _Z * dq[0, k], _Z * ddq[0, k]
        if tree.slides[k]:
            a = a + rate + 2 * (_skew(w) @ speed)
        else:
            w, dw = w + speed, dw + rate + _skew(w) @ speed
        spin[k], spin_rate[k], acceleration[k], sweep[k] = w, dw, a, _skew(dw) + _skew(w) @ _skew(w)
        poses.append((fixed, turn, origin))

    wrenches = _wrenches(links, alignments, sweep, acceleration)
    for k, parent in reversed(list(enumerate(tree.parents))):
        if parent >= 0:
            fixed, turn, origin = poses[k]
            force, moment = wrenches[k] @ np.transpose(turn) @ fixed.T
            wrenches[parent] = wrenches[parent] + np.stack([force, moment + _skew(origin) @ force])
    along_axes = [wrench[0 if tree.slides[k] else 1, 2] for k, wrench in enumerate(wrenches)]
    return tree.from_joints(np.stack(along_axes)[None])


def _wrenches(
    links: Floats, alignments: list[Floats], sweep: dict[int, Floats], acceleration: dict[int, Floats]
) -> list[Floats]:
    """Each body's own force and moment about its origin, as (2, 3)."""
    bodies = range(len(links))
    pseudo = np.array([inertia.moved(inertia.to_pseudo(links[k]), alignments[k].T) for k in bodies])
    motion = np.stack([np.concatenate([sweep[k], acceleration[k][:, None]], axis=1) for k in bodies])
    # ∫ a(r)·[r, 1]ᵀ dm: the last column is the force, and the rest's antisymmetric part the moment.
    product = motion @ pseudo
    moments = product[:, [2, 0, 1], [1, 2, 0]] - product[:, [1, 2, 0], [2, 0, 1]]
    return list(np.stack([product[:, :, 3], moments], axis=1))


def _z_onto(axis: Floats) -> Floats:
    """A 4×4 rotation that takes z to `axis`."""
    x = np.eye(3)[np.abs(axis).argmin()]
    x = x - axis * (x @ axis)
    x /= np.linalg.norm(x)
    rotation = np.eye(4)
    rotation[:3, :3] = np.column_stack([x, np.cross(axis, x), axis])
    return rotation


def _skew(vector: Floats) -> Floats:
    """The matrix of the cross product with `vector`."""
    return np.concatenate([vector, -vector, [0.0]])[np.array([[6, 5, 1], [2, 6, 3], [4, 0, 6]])]
