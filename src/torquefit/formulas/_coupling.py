"""Finds neighbouring joints that share a motor, whose friction then turns with a sum of their speeds."""

import itertools
from dataclasses import replace

import msgspec
import numpy as np
from scipy.optimize import minimize_scalar

from torquefit._arrays import Floats
from torquefit._setup import Transmission
from torquefit.formulas._choose import is_convincing
from torquefit.formulas._leftover import Candidate, Leftover
from torquefit.formulas._terms import as_term
from torquefit.identify import Pilot, Problem, Rows, Summary, own_terms, solve, total, without
from torquefit.model import Drive
from torquefit.robot import Arm

Pair = tuple[int, int]
# The directions that are tried, as angles in the plane of the two joints' speeds.
_ANGLES = np.radians([*range(5, 90, 5), *range(95, 180, 5)])
_WORTH_A_FIT = 0.2  # of the two joints' squared error
_TIE, _CLEARLY = 1.02, 1.1  # ratios of squared errors


def with_shared_motor(pilot: Pilot, leftover: Leftover) -> Arm | None:
    """The arm with one more shared motor, if one predicts held-out motion clearly better."""
    arm = leftover.arm
    pairs = [(parent, child) for child, parent in enumerate(arm.tree.parents.tolist())]
    pairs = [p for p in pairs if set(p) <= set(leftover.joints) and not arm.coupling[:, p].all(axis=1).any()]
    screened = sorted(((*_best_direction(leftover, pair), pair) for pair in pairs), key=lambda x: -x[0])
    confirmed = (
        _confirmed(pilot, leftover, pair, own) for saved, own, pair in screened if saved > _WORTH_A_FIT
    )
    return next(filter(None, confirmed), None)


def _best_direction(leftover: Leftover, pair: Pair) -> tuple[float, Floats]:
    """The share of the pair's error that a further motor saves, and its angle per angle of each joint."""
    dq, ddq = (np.array([leftover.samples(leftover.signal(name, k)) for k in pair]) for name in ("dq", "ddq"))

    def direction(angle: float) -> Floats:
        own = np.array([np.cos(angle), np.sin(angle)])
        return own / own[np.abs(own).argmax()]

    def loss(angle: float) -> float:
        own = direction(angle)
        columns = np.array([leftover.filter @ x for x in (own @ ddq, own @ dq, np.tanh(own @ dq / 0.01))])
        acting = {k: gain * leftover.scale[k] * columns for k, gain in zip(pair, own, strict=True)}
        return -leftover.best_fit(acting)[1]

    start, reach = min(_ANGLES, key=loss), 0.9 * (_ANGLES[1] - _ANGLES[0])
    best = minimize_scalar(loss, bounds=(start - reach, start + reach), options={"xatol": 5e-4})
    error = max(np.sum(leftover.residual[list(pair)] ** 2), leftover.least_errors[:, pair].sum())
    return -best.fun / error, direction(best.x)


def _confirmed(pilot: Pilot, leftover: Leftover, pair: Pair, direction: Floats) -> Arm | None:
    """By whole fits, in which the shared motor has every drive term."""
    drive = leftover.drive
    before = _held_out_errors(pilot, leftover, drive)[:, pair]

    def shares(own: Drive) -> Floats:
        """Per region; they add up to one for the arm as it is."""
        return np.mean(_held_out_errors(pilot, leftover, own)[:, pair] / before.sum(axis=0), axis=1)

    # Gears often give a ratio of one, so that comes first, and wins a near tie.
    ratios = [np.sign(direction), direction.round(3)]
    arms = [
        arm
        for own in dict.fromkeys(map(tuple, ratios))
        for arm in _arms_with(leftover.arm, pair, np.array(own))
    ]
    if not arms:
        return None
    after = np.array([shares(replace(drive, arm=arm)) for arm in arms])
    best = int(np.argmax(after.sum(axis=1) <= _TIE * after.sum(axis=1).min()))
    gains = np.mean(before / before.sum(axis=0), axis=1) - after[best]
    freedom = len(pair) * leftover.freedom(np.ones(leftover.region_count, bool))
    if not is_convincing(gains.sum(), gains, freedom):
        return None
    # A drag or an inertia between the joints is no proof of a shared motor.
    crossed = [
        as_term(leftover, Candidate(joint, leftover.signal(name, other)))
        for joint, other in itertools.permutations(pair)
        for name in ("dq", "ddq")
    ]
    rival = shares(replace(drive, terms=(*drive.terms, *crossed)))
    return arms[best] if after[best].sum() <= _CLEARLY * rival.sum() else None


def _arms_with(arm: Arm, pair: Pair, direction: Floats) -> list[Arm]:
    """The motor may be either joint's; or both motors turn both joints, as in a differential."""
    (first, second), arms = pair, []
    for motors in {second: direction}, {first: direction}, {first: direction, second: direction * [1, -1]}:
        matrix = arm.coupling.copy()
        unshared = all(np.count_nonzero(matrix[motor]) == 1 for motor in motors)
        for motor, row in motors.items():
            matrix[motor, list(pair)] = row
        if unshared and direction.all() and np.linalg.matrix_rank(matrix) == len(matrix):
            joints = np.flatnonzero(matrix[np.count_nonzero(matrix, axis=1) > 1].any(axis=0))
            lines = Transmission(matrix[np.ix_(joints, joints)].tolist(), [arm.names[k] for k in joints])
            arms.append(
                Arm(arm.urdf, msgspec.structs.replace(arm.setup, transmission=lines), arm.setup_source)
            )
    return arms


def _held_out_errors(pilot: Pilot, leftover: Leftover, drive: Drive) -> Floats:
    """(regions that have rows, n): squared errors. Rows weigh the same whatever the drive is."""
    own = pilot.with_drive(drive)
    rows, layout = Rows.joined([rows for _, rows in own.excerpts]), own.recipe.layout
    chosen = [leftover.regions == region for region in np.unique(leftover.regions)]
    folds = [Summary.of(rows[inside], leftover.weights[:, inside], "coupling") for inside in chosen]
    problem = Problem.of(layout, leftover.band, total(folds), own_terms(layout))
    whole = problem.normal(total(folds))
    prior, start = problem.adapted(whole)
    vectors = [solve(without(whole, problem.normal(fold)), prior, start) for fold in folds]
    return np.array([layout.squared_errors(fold.grams, x) for fold, x in zip(folds, vectors, strict=True)])
