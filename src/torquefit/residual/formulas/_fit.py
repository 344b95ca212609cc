"""From logs to a fitted model with formulas."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from torquefit.base.extras import require
from torquefit.identify import Excerpt, Survey, fit_logs, survey
from torquefit.logs import Recording
from torquefit.model import Drive, Fitted
from torquefit.residual.formulas._coupling import with_shared_motor
from torquefit.residual.formulas._describe import as_term, describe
from torquefit.residual.formulas._problem import ResidualProblem
from torquefit.residual.formulas._search import SearchResult, discover, discover_ripples
from torquefit.robot import Arm

_LIBRARIES = ("pysindy", "pyoperon", "sympy")
_USUAL_MINUTES = 0.15


def fit_with_formulas(
    arm: Arm,
    logs: Sequence[Recording],
    seed: int,
    derivatives: str | None,
    minutes: float | None,
    accept: Sequence[str] = (),
) -> tuple[Fitted, list[Excerpt]]:
    """Fit the physical model, and add the shared motors and formulas that hold on unseen motion.

    Args:
        arm: The robot, with its logged joints free.
        logs: Prepared logs with torques.
        seed: Varies the folds and the symbolic regression.
        derivatives: "filter", "tv", or None for the default.
        minutes: The budget of the symbolic regression, or None for the default.
        accept: As for `identify`.

    Returns:
        The model, and held-out rows to plot.

    Raises:
        InputError: If the extra `formulas` is not installed.
        DataError: If there is too little motion.
    """
    require("formulas", "--residual formula", *_LIBRARIES)
    with threadpool_limits(1, user_api="blas"):
        problem = ResidualProblem((surveyed := survey(arm, logs, seed, derivatives, accept)).pilot)
        # A transmission that the user gave is never changed.
        while arm.setup.transmission is None and (coupled := with_shared_motor(surveyed.pilot, problem)):
            problem = ResidualProblem((surveyed := survey(coupled, logs, seed, derivatives, accept)).pilot)
        search = discover(problem, 60 * (minutes or _USUAL_MINUTES), seed)
        fitted, excerpts = _refit(surveyed, problem, search, seed)

    pilot = surveyed.pilot.with_drive(fitted.dynamics.drive)
    formulas, samples = describe(search, fitted, pilot, fitted.arm is not arm)
    versions = fitted.results.versions | {library: version(library) for library in _LIBRARIES}
    settings = fitted.results.settings | {"minutes": minutes or _USUAL_MINUTES}
    results = msgspec.structs.replace(fitted.results, formulas=formulas, versions=versions, settings=settings)
    return replace(fitted, results=results, samples=samples), excerpts


def fit_with_ripples(
    arm: Arm, logs: Sequence[Recording], seed: int, derivatives: str | None, accept: Sequence[str] = ()
) -> tuple[Fitted, list[Excerpt]]:
    """Fit the physical model with the gear ripples that hold on unseen motion, as further drive terms.

    A ripple turns many times a radian, which is too fine for a network to learn. The arguments and the
    results are those of `fit_with_formulas`, but no extra is needed.
    """
    with threadpool_limits(1, user_api="blas"):
        problem = ResidualProblem((surveyed := survey(arm, logs, seed, derivatives, accept)).pilot)
        return _refit(surveyed, problem, discover_ripples(problem), seed)


def _refit(
    surveyed: Survey, problem: ResidualProblem, search: SearchResult, seed: int
) -> tuple[Fitted, list[Excerpt]]:
    """Everything together, on the whole logs. A region's stated error uses the terms found without it."""
    if not search.terms:
        return fit_logs(surveyed, seed)
    drive, choices = problem.drive, [*search.held_out, search.terms]
    every = list(dict.fromkeys(term for own in reversed(choices) for term in own))
    terms = (*drive.terms, *(as_term(problem, term) for term in every))
    barred = [[False] * len(drive.terms) + [term not in own for term in every] for own in choices]
    widened = surveyed.with_drive(replace(drive, terms=terms))
    fitted, excerpts = fit_logs(widened, seed, np.repeat(barred, len(drive.centre), axis=1))
    return _with_only(fitted, replace(drive, terms=terms[: len(drive.terms) + len(search.terms)])), excerpts


def _with_only(fitted: Fitted, drive: Drive) -> Fitted:
    """Without the terms that served only to state the errors."""
    count = len(drive.terms)
    variants = {
        name: replace(own, drive=drive, coefficients=own.coefficients[:count])
        for name, own in fitted.variants.items()
    }
    return replace(fitted, variants=variants)
