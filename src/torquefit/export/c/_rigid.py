"""Newton-Euler inverse dynamics of one state, on a tape.

Each body's frame is turned so that its joint's axis is z. Most of the arm's constants are then 0 or ±1,
and the tape leaves their arithmetic out.
"""

from typing import Any

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.export.c._tape import apply, objects
from torquefit.kernels import Tree
from torquefit.robot import inertia

_ROUNDING = 1e-14  # what is left of a zero after a quarter turn
_ZERO = np.zeros(3, dtype=object)


def rigid_torque(tree: Tree, links: Floats, q: Any, dq: Any, ddq: Any, *, gravity: bool = True) -> Any:
    """(n,). The states are arrays of the tape's scalars."""
    count = len(tree.parents)
    turns = [*map(_z_onto, tree.axes), np.eye(4)]  # The base is last, at index −1.
    spin, spin_rate, sweep, acceleration = ({-1: x} for x in (_ZERO, _ZERO, np.zeros((3, 3)), _ZERO))
    acceleration[-1] = -tree.gravity.astype(object) * gravity
    force, moment, poses = {}, {}, {}
    for k, parent in enumerate(tree.parents):
        placement = turns[parent].T @ tree.placements[k] @ turns[k]
        poses[k] = pose = _Pose(placement, q[k], bool(tree.slides[k]))
        w, dw = pose.inward(spin[parent]), pose.inward(spin_rate[parent])
        a = pose.inward(acceleration[parent] + sweep[parent] @ pose.origin)
        speed, rate = objects([0.0, 0.0, dq[k]]), objects([0.0, 0.0, ddq[k]])
        if tree.slides[k]:
            a = a + rate + _cross(w, 2.0 * speed)
        else:
            w, dw = w + speed, dw + rate + _cross(w, speed)
        spin[k], spin_rate[k], acceleration[k], sweep[k] = w, dw, a, _skew(dw) + _skew(w) @ _skew(w)

        pseudo = inertia.moved(inertia.to_pseudo(links[k]), turns[k].T)
        spread, lever = pseudo[:3, :3].astype(object), pseudo[:3, 3].astype(object)
        force[k] = a * float(pseudo[3, 3]) + sweep[k] @ lever
        # Σ r × (sweep·r) dm, which needs only the second moments.
        product = sweep[k] @ spread
        moment[k] = _cross(lever, a) + (product - product.T)[[2, 0, 1], [1, 2, 0]]

    for k, parent in reversed(list(enumerate(tree.parents))):
        if parent >= 0:
            passed = poses[k].outward(force[k])
            force[parent] = force[parent] + passed
            moment[parent] = moment[parent] + poses[k].outward(moment[k]) + _cross(poses[k].origin, passed)
    return objects((force if tree.slides[k] else moment)[k][2] for k in range(count))


class _Pose:
    """A body's place in its parent."""

    def __init__(self, placement: Floats, position: Any, slides: bool) -> None:
        exact = np.where(np.abs(placement - placement.round()) < _ROUNDING, placement.round(), placement)
        self.fixed, self.origin = exact[:3, :3].astype(object), exact[:3, 3].astype(object)
        sine, cosine = (0.0, 1.0) if slides else (apply("sin", position), apply("cos", position))
        self.sine, self.cosine = sine, cosine
        if slides:
            self.origin = self.origin + self.fixed[:, 2] * position

    def inward(self, vector: Any) -> Any:
        """From the parent's axes to the body's."""
        x, y, z = self.fixed.T @ vector
        return objects([self.cosine * x + self.sine * y, self.cosine * y - self.sine * x, z])

    def outward(self, vector: Any) -> Any:
        x, y, z = vector
        return self.fixed @ objects([self.cosine * x - self.sine * y, self.cosine * y + self.sine * x, z])


def _z_onto(axis: Floats) -> Floats:
    """A 4×4 rotation that takes z to `axis`."""
    x = np.eye(3)[np.abs(axis).argmin()]
    x = x - axis * (x @ axis)
    x /= np.linalg.norm(x)
    turn = np.eye(4)
    turn[:3, :3] = np.column_stack([x, np.cross(axis, x), axis])
    return turn


def _skew(v: Any) -> Any:
    return np.array([[0.0, -v[2], v[1]], [v[2], 0.0, -v[0]], [-v[1], v[0], 0.0]], dtype=object)


def _cross(a: Any, b: Any) -> Any:
    return objects(a[k - 2] * b[k - 1] - a[k - 1] * b[k - 2] for k in range(3))
