"""How far a sound arm's links may lie from its URDF."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from torquefit.base.arrays import Flags, Floats, Integers
from torquefit.diagnose._points import Points
from torquefit.robot import Arm, inertia

_LINK = 0.2  # of each link's mass, and of its size for its centre
_ALL_MASSES = 0.2  # all links alike
_GUESSED = 2.0  # in place of _LINK, where the URDF gives no mass
_LEAST_SIZE = 0.25  # of the arm's typical link; URDFs often give a link too little inertia
_PAYLOAD = 0.08  # of the moving mass
_TOOL = 0.3  # of the last link's mass, besides
_PAYLOAD_SIZE = 0.3  # of the arm's typical link


@dataclass(frozen=True, eq=False)
class LinkPrior:
    """Link parameters = the URDF's + directions · x, where each x has a deviation of one."""

    arm: Arm
    directions: Floats  # (10·bodies, x)
    payload: Flags  # (x,), which belong to the payload
    has_mass: Flags  # (joints,), whether the URDF gives most of the mass that a joint bears

    @cached_property
    def limbs(self) -> list[tuple[Integers, Integers, list[Floats]]]:
        """Each limb's joints, the x that they feel, and each one's (x, carried parameters) directions."""
        carried, found = np.repeat(self.arm.tree.carries, 10, axis=1), []
        limbs = self.arm.tree.limbs[self.arm.bodies]
        for joints in (np.flatnonzero(limbs == limb) for limb in np.unique(limbs)):
            felt = np.flatnonzero(self.directions[carried[joints].any(axis=0)].any(axis=0))
            found.append((joints, felt, [self.directions[np.ix_(carried[k], felt)].T.copy() for k in joints]))
        return found


def with_guess_scaled(arm: Arm, points: Points) -> Arm:
    """Return an arm that has no masses with its guessed links as heavy as the torques' size suggests.

    A guess that is far off explains nothing, and so hides every fault. Signs do not affect that size.
    """
    if arm.written[:, 0].any():
        return arm
    guessed = arm.tree.torque(arm.prior, points.q.T, points.dq.T, points.ddq.T).std(axis=0)[points.moves]
    if not guessed.any():
        return arm
    return arm.with_prior(arm.prior * np.linalg.norm(points.spread[points.moves]) / np.linalg.norm(guessed))


def link_prior(arm: Arm) -> LinkPrior:
    """Return how far the links, and a payload at each tip, may lie from an arm's description."""
    tree, masses = arm.tree, arm.prior[:, 0]
    guessed = arm.written[:, 0] < 0.5 * masses
    size = arm.typical_length
    links = [
        _perturbations(inertia.thickened(body, 0.1, (_LEAST_SIZE * size) ** 2))
        * (_GUESSED if guess else _LINK)
        for body, guess in zip(inertia.to_pseudo(arm.prior), guessed, strict=True)
    ]
    each, limbs = block_diag(*links), np.repeat(tree.limbs, 10)
    # By limb, so that a joint's table needs only the columns of the limbs that it carries.
    own = [_observable(arm, each[:, limbs == limb]) for limb in np.unique(limbs)]
    columns = [np.hstack([*own, _ALL_MASSES * arm.prior.reshape(-1, 1)])]
    for tip in np.flatnonzero(tree.supports.sum(axis=1) == 1):
        centre, mass = arm.prior[tip, 1:4] / masses[tip], _PAYLOAD * masses.sum() + _TOOL * masses[tip]
        ball = inertia.from_central(mass, centre, 2 * mass * (_PAYLOAD_SIZE * size) ** 2 * np.eye(3))
        columns.append(np.zeros((arm.prior.size, 10)))
        columns[-1][10 * tip : 10 * tip + 10] = _perturbations(ball)
    directions = np.hstack(columns)
    payload = np.arange(directions.shape[1]) >= columns[0].shape[1]
    return LinkPrior(
        arm, directions, payload, tree.carries @ (masses * guessed) < 0.3 * (tree.carries @ masses)
    )


def _observable(arm: Arm, directions: Floats) -> Floats:
    """The combinations that change some torque under some gravity. The rest would only cost time."""
    random, carried = np.random.default_rng(0), np.repeat(arm.tree.carries, 10, axis=1)
    torques = []
    for gravity in 10 * np.eye(3):
        regressor = replace(arm.tree, gravity=gravity).regressor(*random.normal(size=(3, 20, len(carried))))
        blocks = np.split(regressor, np.cumsum(carried.sum(axis=1))[:-1])
        torques += [block.T @ directions[own] for block, own in zip(blocks, carried, strict=True)]
    _, sizes, combinations = np.linalg.svd(np.vstack(torques), full_matrices=False)
    return np.asarray(directions @ combinations[sizes > 1e-10 * sizes[0]].T)


def _perturbations(pseudo: Floats) -> Floats:
    """(10, 10): the changes L·E·Lᵀ of a body L·Lᵀ, one for each symmetric unit matrix E."""
    # With the mass ordered first, the root's columns are the centre and the spread around it.
    root = np.linalg.cholesky(pseudo[::-1, ::-1])[::-1]
    changes = [np.outer(root[:, a], root[:, b]) for a, b in zip(*np.triu_indices(4), strict=True)]
    both = [change if np.array_equal(change, change.T) else change + change.T for change in changes]
    return inertia.from_pseudo(np.array(both)).T
