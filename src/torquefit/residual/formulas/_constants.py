"""Fits the constants inside a formula, such as a ripple's period, and refuses values that blow up."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.model.terms.expressions import (
    MOST_NODES,
    Call,
    Expression,
    evaluate,
    is_bounded,
    nodes,
    signals,
    size,
)
from torquefit.residual.formulas._problem import Candidate, ResidualProblem

_PROBES = 2000
_MOST_GROWTH = 6.0  # a cube grows 2.7 times over the margin; a product of two signals can grow more

_MOST_STEPS = 8
_DIFFERENCE_STEP = 1e-6


def extrapolates_safely(problem: ResidualProblem, expression: Expression) -> bool:
    """Whether it is bounded within its signals' limits, and not much larger there than in training."""
    if size(expression) > MOST_NODES or not signals(expression) or not is_bounded(expression):
        return False
    random, probes = np.random.default_rng(0), {}
    for signal in signals(expression):
        seen = problem.samples(signal)
        low, high = signal.limits or (seen.min(), seen.max())
        # A third of the probes lie on the limits, where most formulas are largest.
        probes[signal] = low + (high - low) * random.uniform(-0.25, 1.25, _PROBES).clip(0, 1)
    seen = problem.samples(expression)
    middle = seen.mean()
    beyond = np.abs(evaluate(expression, probes.__getitem__) - middle).max()
    return bool(0 < beyond <= _MOST_GROWTH * np.abs(seen - middle).max() < 1e12)


def tuned(
    problem: ResidualProblem, candidate: Candidate, regions: Flags, beside: Sequence[Candidate] = ()
) -> Candidate:
    """With the constants that explain these regions best, by Gauss-Newton steps.

    The physical model, and the terms `beside` this one, are refitted at each step.
    """
    inside, fixed = regions[problem.regions], [(other.joint, problem.column(other)) for other in beside]

    def at(values: Floats) -> Candidate:
        return replace(candidate, expression=with_constants(candidate.expression, iter(values)))

    def fit(own: list[Floats]) -> tuple[Floats, float]:
        joints, columns = zip(*((candidate.joint, column) for column in own), *fixed, strict=True)
        masked = np.array(columns) * inside
        return problem.best_fit({k: masked * np.equal(joints, k)[:, None] for k in set(joints)})

    values = np.array(constants(candidate.expression))
    column = problem.column(candidate)
    saved = fit([column])[1]
    for _ in range(_MOST_STEPS):
        steps = np.diag(_DIFFERENCE_STEP * (np.abs(values) + 1e-3))
        slopes = [(problem.column(at(values + step)) - column) / step.max() for step in steps]
        solution, predicted = fit([column, *slopes])
        if predicted - saved < 0.01 or not solution[0]:
            break
        for length in (1.0, 0.3, 0.1):
            moved = values + length * solution[1 : 1 + len(values)] / solution[0]
            if extrapolates_safely(problem, at(moved).expression):
                tried = problem.column(at(moved))
                if (better := fit([tried])[1]) > saved:
                    values, column, saved = moved, tried, better
                    break
        else:
            break
    result = replace(candidate, expression=rounded(at(values).expression))
    return result if extrapolates_safely(problem, result.expression) else candidate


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
