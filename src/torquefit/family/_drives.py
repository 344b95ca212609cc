"""What a real arm's drives and sensors add to its torque, beside plain friction. None of it is estimated."""

from functools import lru_cache

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.family._around import torque_scale
from torquefit.family._folder import PERIOD
from torquefit.family._parameters import to_linear
from torquefit.model import Drive, terms
from torquefit.robot import Arm
from torquefit.sim import motion_range, random_poses

FRICTION = (
    terms.Viscous(side="joint"),
    terms.SoftCoulomb(1e-9, side="joint"),  # The engines do not round their dry friction off near rest.
)
TERMS = (
    terms.RotorInertia(side="joint"),
    terms.Offset(side="joint"),
    terms.LoadFriction(side="joint"),
    terms.Stribeck(0.1, side="joint"),
    terms.RootDrag(side="joint"),
)
_ROTOR = 0.025  # s², the most: a geared motor's inertia over its effort
_OFFSET = 0.005  # of the effort, as a deviation
_LOAD_FRICTION = 0.15  # the most, of the load
_OF_DRY = 0.5  # the most of the dry friction that depends on load, and likewise on slow speed
_USUAL_SPEED = 0.15  # of a joint's top speed
_STATES = 2000


def draw(arm: Arm, table: Floats, random: np.random.Generator) -> Floats:
    """The (terms, n) coefficients of a robot with this (n, 12) table."""
    effort, (viscous, dry), count = torque_scale(arm), table[:, 10:].T, len(table)
    usual_load = _plain_parts(arm)[2, 1]
    by_load = np.minimum(_LOAD_FRICTION, _OF_DRY * dry / (usual_load + 1e-9))
    sizes = _ROTOR * effort, _OFFSET * effort, by_load, _OF_DRY * dry, viscous
    return sizes * np.vstack([random.random(count), random.normal(size=count), random.random((3, count))])


def columns(drive: Drive, q: Floats, dq: Floats, ddq: Floats) -> Floats:
    """(terms, rows, n), of a drive with `FRICTION` and some first `TERMS`.

    The richer friction has no plain part, so a robot's viscous and dry friction stand for all of it.
    """
    found = _whole_columns(drive, q, dq, ddq)
    found[2:] -= np.einsum("tpn,prn->trn", _plain_parts(drive.arm)[: len(found) - 2], found[:2])
    return found


def added_torque(arm: Arm, table: Floats, coefficients: Floats, signals: Floats) -> Floats:
    """The (rows, n) torque that they add along a run's (rows, 3, n) signals, had its servos kept to them."""
    drive = Drive(arm, FRICTION + TERMS, to_linear(table)[:, :10], np.zeros(len(table)))
    q, dq, _ = signals.swapaxes(0, 1)
    return np.einsum("tn,trn->rn", coefficients, columns(drive, q, dq, np.gradient(dq, PERIOD, axis=0))[2:])


def _whole_columns(drive: Drive, q: Floats, dq: Floats, ddq: Floats) -> Floats:
    channels = drive.channels((q, dq, ddq), None, {})["joint"]
    return np.array([term.column(channels) for term in drive.terms])


@lru_cache(4)
def _plain_parts(arm: Arm) -> Floats:
    """(terms, 2, n): the viscous and dry friction that is nearest to each term, over ordinary motion."""
    random = np.random.default_rng(0)
    q = random_poses(arm, _STATES, random)
    dq = _USUAL_SPEED * motion_range(arm)[2] * random.laplace(size=q.shape)
    found = _whole_columns(Drive(arm, FRICTION + TERMS, arm.prior, 0 * q[0]), q, dq, 0 * q)
    parts = np.array([np.linalg.lstsq(own[:, :2], own[:, 2:])[0] for own in found.T]).T
    return parts * np.array([term.part == "friction" for term in TERMS])[:, None, None]
