"""Fits the constants inside a formula, such as a ripple's period."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.model.terms.expressions import Call, Expression, nodes
from torquefit.residual.formulas._guard import is_tame
from torquefit.residual.formulas._leftover import Candidate, Leftover

_MOST_STEPS = 8
_NUDGE = 1e-6


def tuned(
    leftover: Leftover, candidate: Candidate, regions: Flags, beside: Sequence[Candidate] = ()
) -> Candidate:
    """With the constants that explain these regions best, by Gauss-Newton steps.

    The physical model, and the terms `beside` this one, are refitted at each step.
    """
    inside, fixed = regions[leftover.regions], [(other.joint, leftover.column(other)) for other in beside]

    def at(values: Floats) -> Candidate:
        return replace(candidate, expression=with_constants(candidate.expression, iter(values)))

    def fit(own: list[Floats]) -> tuple[Floats, float]:
        joints, columns = zip(*((candidate.joint, column) for column in own), *fixed, strict=True)
        masked = np.array(columns) * inside
        return leftover.best_fit({k: masked * np.equal(joints, k)[:, None] for k in set(joints)})

    values = np.array(constants(candidate.expression))
    column = leftover.column(candidate)
    saved = fit([column])[1]
    for _ in range(_MOST_STEPS):
        nudges = np.diag(_NUDGE * (np.abs(values) + 1e-3))
        slopes = [(leftover.column(at(values + nudge)) - column) / nudge.max() for nudge in nudges]
        solution, hoped = fit([column, *slopes])
        if hoped - saved < 0.01 or not solution[0]:
            break
        for length in (1.0, 0.3, 0.1):
            moved = values + length * solution[1 : 1 + len(values)] / solution[0]
            if is_tame(leftover, at(moved).expression):
                tried = leftover.column(at(moved))
                if (better := fit([tried])[1]) > saved:
                    values, column, saved = moved, tried, better
                    break
        else:
            break
    result = replace(candidate, expression=rounded(at(values).expression))
    return result if is_tame(leftover, result.expression) else candidate


def rounded(expression: Expression) -> Expression:
    """So that the printed constants are the stored ones. A large one, a frequency say, keeps its decimals."""
    values = [round(x, 2) if abs(x) >= 1 else float(f"{x:.3g}") for x in constants(expression)]
    return with_constants(expression, iter(values))


def constants(expression: Expression) -> list[float]:
    return [node for node in nodes(expression) if isinstance(node, float)]


def with_constants(expression: Expression, values: Iterator[float]) -> Expression:
    if isinstance(expression, Call):
        return Call(expression.function, tuple(with_constants(x, values) for x in expression.arguments))
    return float(next(values)) if isinstance(expression, float) else expression
