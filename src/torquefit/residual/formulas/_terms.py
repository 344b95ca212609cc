"""From a candidate to a drive term, with its name, its part and its coefficient's unit."""

from collections import Counter

import numpy as np

from torquefit.model import spelled
from torquefit.model.terms import Formula, FrictionFormula
from torquefit.model.terms.expressions import Call, Expression, Signal, evaluate
from torquefit.residual.formulas._leftover import Candidate, Leftover
from torquefit.robot import Arm

_POWERS = {"add": 1, "abs": 1, "square": 2, "cube": 3}
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def as_term(leftover: Leftover, candidate: Candidate) -> Formula:
    arm, expression = leftover.arm, candidate.expression
    kind = FrictionFormula if _opposes_by_direction(leftover, candidate) else Formula
    name = candidate.name or spelled(expression, arm.names)
    return kind(candidate.joint, expression, name, _coefficient_unit(arm, candidate), side="joint")


def _opposes_by_direction(leftover: Leftover, candidate: Candidate) -> bool:
    """Whether it changes sign when the whole motion is reversed, as friction does."""

    def backward(signal: Signal) -> np.ndarray:
        return leftover.samples(signal) * (-1 if signal.name in ("dq", "z") else 1)

    forward = leftover.samples(candidate.expression)
    with np.errstate(all="ignore"):
        return bool(np.std(forward + evaluate(candidate.expression, backward)) < 0.1 * np.std(forward))


def _coefficient_unit(arm: Arm, candidate: Candidate) -> str:
    powers = Counter({arm.joints[candidate.joint].torque_unit: 1})
    powers.subtract(_units(arm, candidate.expression))

    def product(sign: int) -> list[str]:
        return [
            unit
            if sign * power == 1
            else (f"({unit})" if "·" in unit else unit) + str(sign * power).translate(_SUPERSCRIPTS)
            for unit, power in powers.items()
            if sign * power > 0
        ]

    above, below = "·".join(product(1)), "·".join(product(-1))
    return f"{above or 1}/{f'({below})' if '·' in below else below}" if below else above


def _units(arm: Arm, expression: Expression) -> Counter[str]:
    """Each unit's power. A sum has those of its first part; the constants in the others make up for it."""
    if isinstance(expression, Signal):
        joint, name = arm.joints[expression.channel], expression.name
        if name in ("load", "z"):
            return Counter({joint.torque_unit: int(name == "load")})
        return Counter({joint.position_unit: 1, "s": -name.count("d")})
    powers: Counter[str] = Counter()
    if isinstance(expression, Call):
        factors = {"multiply": (1, 1), "divide": (1, -1)}.get(
            expression.function, (_POWERS.get(expression.function, 0),)
        )
        for factor, argument in zip(factors, expression.arguments, strict=False):
            powers.update({unit: factor * power for unit, power in _units(arm, argument).items()})
    return powers
