"""How well an arm near its URDF explains one reading of the logs.

The cost is minus the log of the reading's probability, with the parameters integrated out. Rows are
not independent, since what a model misses is smooth, so each joint counts as a few dozen samples.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from torquefit._arrays import Flags, Floats
from torquefit.checks.dynamics._belief import Belief
from torquefit.checks.dynamics._points import MOVING, Points

_ARM_FLOOR = 0.1  # in a joint's floor, the share of the arm's largest deviation beside its own
_GAIN = 0.15
_LOAD_FRICTION = 0.15
_SPRING = 0.1  # of a torque's deviation, like the next two
_DRIVE = 0.5
_WRONG_WAY = 0.015  # how far below zero friction or a rotor's inertia may seem to be
_OFFSET = 0.3
_TAIL = 2.0  # degrees of freedom of the Student's t that payloads, offsets, springs and gains follow
_STEPS = 7


@dataclass(frozen=True, eq=False)
class Reading:
    """What the logged numbers are taken to mean."""

    points: Points
    gravity: Floats  # (3,)
    scale: Floats  # (joints,), logged units for one N·m
    gravity_removed: bool = False

    @classmethod
    def plain(cls, belief: Belief, points: Points) -> "Reading":
        return cls(points, belief.arm.tree.gravity, np.ones(len(points.q)))


@dataclass(frozen=True)
class Trust:
    weight: float  # of each independent sample
    floor: float  # of a torque's deviation; a smaller error is no better an explanation


@dataclass(frozen=True, eq=False)
class Refit:
    cost: float
    error: Floats  # (joints,), RMS, in logged units

    def error_against(self, other: "Refit", joints: Flags) -> float:
        """The geometric mean of the joints' ratios."""
        return float(np.exp(np.log((self.error + 1e-12) / (other.error + 1e-12))[joints].mean()))


def refit(belief: Belief, reading: Reading, trust: Trust) -> Refit:
    points = reading.points
    grams, kinds = _grams(belief, reading)
    joints, shared, own = len(grams), len(belief.payload), len(kinds)
    count = trust.weight * points.samples * points.moves
    floor = trust.floor**2 * (points.spread**2 + (_ARM_FLOOR * points.largest) ** 2) + ~points.moves
    kind = np.concatenate([np.where(belief.payload, _PAYLOAD, _NORMAL), np.tile(kinds, joints)])
    blocks = shared + own * np.arange(joints)[:, None] + np.arange(own)

    def normal_equations(weights: Floats) -> tuple[Floats, Floats]:
        hessian, weighted = np.zeros((len(kind), len(kind))), weights[:, None, None] * grams[:, shared:]
        top = np.tensordot(weights, grams[:, :shared], 1)
        hessian[:shared, :shared] = top[:, :shared]
        hessian[shared:, :shared] = weighted[:, :-1, :shared].reshape(-1, shared)
        hessian[blocks[:, :, None], blocks[:, None]] = weighted[:, :-1, shared:-1]
        return hessian, np.concatenate([top[:, -1], weighted[:, :-1, -1].ravel()])

    precision: Floats = np.ones(len(kind))
    squares = 10 * floor
    for _ in range(_STEPS):
        hessian, right = normal_equations(count / (squares + floor))
        _, x, failed = lapack.dposv(hessian + np.diag(precision), right, lower=1)
        if failed or not np.isfinite(x).all():
            raise np.linalg.LinAlgError("The normal equations are not positive definite.")
        vectors = np.hstack([np.tile(x[:shared], (joints, 1)), x[blocks], -np.ones((joints, 1))])
        squares = np.maximum((vectors[:, None] @ grams @ vectors[:, :, None]).ravel(), 0)
        surprise, precision = _prior(x, kind)
    root, _ = lapack.dpotrf(hessian + np.eye(len(kind)), lower=1)
    cost = count @ np.log(squares + floor) / 2 + surprise + np.log(np.abs(np.diag(root))).sum()
    return Refit(float(cost), np.sqrt(squares))


_NORMAL, _LOOSE, _POSITIVE, _PAYLOAD = range(4)


def _prior(x: Floats, kind: np.ndarray) -> tuple[float, Floats]:
    """The parameters' cost, and the precisions of the Gaussian that touches it at `x`."""
    precision = np.where((kind == _POSITIVE) & (x < 0), (_DRIVE / _WRONG_WAY) ** 2, 1.0)
    cost = precision * x**2 / 2
    loose, payload = kind == _LOOSE, kind == _PAYLOAD
    precision[loose] = (_TAIL + 1) / (_TAIL + x[loose] ** 2)
    cost[loose] = (_TAIL + 1) / 2 * np.log1p(x[loose] ** 2 / _TAIL)
    size, power = float(x[payload] @ x[payload]), _TAIL + 4
    precision[payload], cost[payload] = power / (power + size), 0
    return float(cost.sum() + power / 2 * np.log1p(size / power)), precision


def rigid_torque(belief: Belief, reading: Reading) -> tuple[Floats, Floats]:
    """(joints, points) each, in N·m: the URDF's torque, and the part of it that the log leaves out."""
    points, arm = reading.points, belief.arm
    tree = arm.tree if reading.gravity is arm.tree.gravity else replace(arm.tree, gravity=reading.gravity)
    torque, rest = tree.torque(arm.prior, points.q.T, points.dq.T, points.ddq.T).T, 0 * points.q.T
    return torque, tree.torque(arm.written, points.q.T, rest, rest).T if reading.gravity_removed else rest.T


def _grams(belief: Belief, reading: Reading) -> tuple[Floats, np.ndarray]:
    """Per joint, the Gram matrix of [links | its own terms | torque less the URDF's]; the terms' kinds."""
    points, arm = reading.points, belief.arm
    tree = arm.tree if reading.gravity is arm.tree.gravity else replace(arm.tree, gravity=reading.gravity)
    nominal, removed = (reading.scale[:, None] * x for x in rigid_torque(belief, reading))
    terms = _own_terms(points, nominal, arm.coupling)
    shared = len(belief.payload)
    table = np.empty((len(nominal), shared + len(terms) + 1, nominal.shape[1]))
    regressor, start = tree.regressor(points.q.T, points.dq.T, points.ddq.T), 0
    for joint, carried in enumerate(np.repeat(tree.carries, 10, axis=1)):
        directions = reading.scale[joint] * belief.directions[carried]
        table[joint, :shared] = directions.T @ regressor[start : start + len(directions)]
        start += len(directions)
    for k, (_, column) in enumerate(terms):
        table[:, shared + k] = column
    table[:, -1] = points.torque + removed - nominal
    table *= np.sqrt(points.weight / nominal.shape[1])[:, None]
    return table @ table.swapaxes(1, 2), np.array([kind for kind, _ in terms])


def _own_terms(points: Points, nominal: Floats, coupling: Floats) -> list[tuple[int, Floats]]:
    """Each column is scaled to its coefficient's deviation."""
    spread = points.spread[:, None]
    stray = np.hypot(spread, _ARM_FLOOR * points.largest)

    def sized(column: Floats, size: Floats) -> Floats:
        return size * column / (np.sqrt(np.mean(column**2, axis=1, keepdims=True)) + 1e-3)

    shift, direction = points.q - points.q.mean(axis=1, keepdims=True), points.friction[:, 0]
    drive = [points.dq, points.ddq, direction * np.sqrt(np.abs(points.dq))]
    coupled: Flags = np.count_nonzero(coupling, axis=0) + np.count_nonzero(coupling, axis=1) > 2
    if coupled.any():
        speed, rate = coupling @ points.dq, coupling @ points.ddq
        drive += [coupled[:, None] * (coupling.T @ x) for x in (speed, rate, np.tanh(speed / MOVING))]
    return [
        (_NORMAL, _GAIN * nominal),
        (_LOOSE, _OFFSET * stray + 0 * shift),
        (_LOOSE, sized(shift, _SPRING * stray)),
        (_NORMAL, sized(shift**2 - np.mean(shift**2, axis=1, keepdims=True), _SPRING / 2 * stray)),
        (_NORMAL, sized(shift**3, _SPRING / 2 * stray)),
        (_POSITIVE, _LOAD_FRICTION * direction * np.abs(nominal)),
        *((_POSITIVE, sized(column, _DRIVE * spread)) for column in drive),
        *((_POSITIVE, _DRIVE * spread * shape) for shape in points.friction.swapaxes(0, 1)),
    ]
