"""What a real arm's drives and sensors add to its torque, beside plain friction. None of it is estimated."""

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.family._around import torque_scale
from torquefit.family._folder import PERIOD
from torquefit.family._parameters import to_linear
from torquefit.model import Drive, Dynamics, terms
from torquefit.robot import Arm

TERMS = (
    terms.RotorInertia(side="joint"),
    terms.Offset(side="joint"),
    terms.LoadFriction(side="joint"),
    terms.Stribeck(0.1, side="joint"),
    terms.RootDrag(side="joint"),
    terms.TorqueGain(side="joint"),
)
_ROTOR = 0.025  # s², the most: a geared motor's inertia over its effort
_OFFSET, _GAIN = 0.005, 0.03  # deviations: of the effort, and of one
_LOAD_FRICTION, _STRIBECK = 0.15, 0.3  # the most: of the load, and of the dry friction


def draw(arm: Arm, table: Floats, random: np.random.Generator) -> Floats:
    """The (terms, n) coefficients of a robot with this (n, 12) table."""
    (rotor, load, stribeck, drag), (offset, gain) = (
        random.random((4, len(table))),
        random.normal(size=(2, len(table))),
    )
    effort, (viscous, dry) = torque_scale(arm), table[:, 10:].T
    return np.array(
        [
            _ROTOR * effort * rotor,
            _OFFSET * effort * offset,
            _LOAD_FRICTION * load,
            _STRIBECK * dry * stribeck,
            viscous * drag,
            _GAIN * gain,
        ]
    )


def added_torque(arm: Arm, table: Floats, coefficients: Floats, signals: Floats) -> Floats:
    """The (rows, n) torque that they add along a run's (rows, 3, n) signals, had its servos kept to them."""
    links, (q, dq, _) = to_linear(table)[:, :10], signals.swapaxes(0, 1)
    drive = Drive(arm, TERMS, links, np.zeros(len(table)))
    return Dynamics(drive, 0 * links, coefficients).torque((q, dq, np.gradient(dq, PERIOD, axis=0)))
