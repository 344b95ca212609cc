"""The drive terms. A new one is a class, and a line in `candidates`."""

from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, TypeAlias

from torquefit.model.terms import expressions
from torquefit.model.terms._formula import SLIP_DISTANCE, Formula, FrictionFormula, read
from torquefit.model.terms._friction import (
    Breakaway,
    Coulomb,
    FrictionMemory,
    LoadFriction,
    LoadFrictionMemory,
    RootDrag,
    SoftCoulomb,
    Stribeck,
    StribeckMemory,
    Viscous,
)
from torquefit.model.terms._position import Cosine, Sine, Spring
from torquefit.model.terms._rotor import RotorInertia
from torquefit.model.terms._sensing import Lag, Offset, TorqueGain
from torquefit.model.terms._term import Term

__all__ = [
    "SLIP_DISTANCE",
    "AnyTerm",
    "Cosine",
    "Coulomb",
    "Formula",
    "FrictionFormula",
    "FrictionMemory",
    "Offset",
    "RotorInertia",
    "Sine",
    "SoftCoulomb",
    "Spring",
    "Term",
    "Viscous",
    "expressions",
    "read",
]


def candidates(band: float) -> tuple[Term, ...]:
    """The terms that a fit in this band, in Hz, chooses among."""
    return (
        RotorInertia(),
        Viscous(),
        Coulomb(),
        *(SoftCoulomb(speed) for speed in (0.05, 0.25)),
        *(FrictionMemory(distance) for distance in (1e-4, 1e-3, 1e-2, 1e-1)),
        *(Stribeck(speed) for speed in (0.03, 0.1, 0.3)),
        *(StribeckMemory(speed) for speed in (0.01, 0.05)),
        Breakaway(),
        RootDrag(),
        LoadFriction(),
        LoadFrictionMemory(),
        Spring(side="joint"),
        Sine(side="joint"),
        Cosine(side="joint"),
        TorqueGain(),
        Lag(float(f"{0.04 / band:.2g}")),
        Offset(side="joint"),
    )


if TYPE_CHECKING:
    AnyTerm: TypeAlias = Term
else:
    # What a file may hold. A term that stops being a candidate must be named here, for the old files.
    AnyTerm = reduce(or_, map(type, candidates(1.0)), Formula | FrictionFormula)
