"""From logs to a fitted model."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from torquefit.base.arrays import Flags
from torquefit.identify._errors import Excerpt, errors_of
from torquefit.identify._estimates import estimates
from torquefit.identify._pilot import Pilot, run_pilot
from torquefit.identify._recipe import Recipe
from torquefit.identify._scan import summarise
from torquefit.identify._select import Selection, fit_variants
from torquefit.identify._summary import Summaries, Summary, total
from torquefit.logs import Recording
from torquefit.model import Coverage, Fitted, Input, Results
from torquefit.robot import Arm

_LIBRARIES = ("torquefit", "numpy", "scipy", "numba", "pin", "polars")
_MASS_WORTH_A_NOTICE = 3.0  # times the URDF's, or that many times less


def identify(
    arm: Arm, logs: Sequence[Recording], seed: int, derivatives: str | None = None
) -> tuple[Fitted, list[Excerpt]]:
    """Fit the physical model, and a refit for each export.

    Args:
        arm: The arm, with only the logged joints free.
        logs: Prepared logs.
        seed: Varies how the motion is cut into folds.
        derivatives: "tv" for total variation; otherwise a filter.

    Returns:
        The fit, and some rows to plot, each predicted by a fit that left it out.

    Raises:
        DataError: If there is too little motion.
    """
    # The matrices are small, and BLAS's own threads would only fight with ours.
    with threadpool_limits(1, user_api="blas"):
        return fit_logs(run_pilot(arm, logs, seed, derivatives), logs, seed)


def fit_logs(
    pilot: Pilot, logs: Sequence[Recording], seed: int, barred: Flags | None = None
) -> tuple[Fitted, list[Excerpt]]:
    """Fit whole logs under a pilot's recipe. `identify` explains the rest, and `select` `barred`."""
    recipe = pilot.recipe
    summaries, notices = summarise(logs, recipe)
    on = (
        f"the training motion, each of its {len(summaries.folds)} regions predicted by a fit that left it out"
    )
    fitted, selection = fit_summaries(recipe, pilot.period, summaries, on, barred)
    results = msgspec.structs.replace(
        fitted.results,
        notices=notices + fitted.results.notices,
        settings={"seed": seed} | fitted.results.settings,
        inputs=[Input("train", log.name, log.digest) for log in logs],
    )
    excerpts = [
        Excerpt.of(log, rows, recipe.layout, selection.held_out, recipe.regions.of(rows))
        for log, rows in pilot.excerpts
        if len(rows)
    ]
    return replace(fitted, results=results), excerpts


def fit_summaries(
    recipe: Recipe, period: float, summaries: Summaries, on: str, barred: Flags | None = None
) -> tuple[Fitted, Selection]:
    """Fit from summaries alone, with no rows.

    Args:
        recipe: What the summaries were made under.
        period: The seconds between logged rows.
        summaries: Those of all the training motion.
        on: What the folds are, in words.
        barred: As for `select`.

    Returns:
        The fit, and the model's selection with its held-out vectors.
    """
    layout, band = recipe.layout, recipe.smoothing.band
    selections = fit_variants(layout, band, summaries, barred)
    selection, arm = selections["model"], layout.drive.arm
    links, drive, combinations = estimates(selection, summaries.blocks)
    variants = {name: layout.dynamics(own.vector) for name, own in selections.items()}
    whole = total(summaries.folds)
    results = Results(
        validation=errors_of(
            layout, band, summaries.plain, {k: own.held_out for k, own in selections.items()}, on
        ),
        test=None,
        links=links,
        drive=drive,
        combinations=combinations,
        coverage=_coverage(arm, whole),
        notices=_unmeasured_notices(arm, whole) + _mass_notices(arm, variants["model"].links),
        settings={"link_prior": selection.prior.strength, "drive_prior": selection.drive_strength},
        inputs=[],
        versions={library: version(library) for library in _LIBRARIES},
    )
    return Fitted(variants, recipe.smoothing, period, results), selection


def _coverage(arm: Arm, summary: Summary) -> list[Coverage]:
    table = np.vstack([-summary.extremes[0], summary.extremes[1:], summary.moving]).T.tolist()
    return [Coverage(name, *row) for name, row in zip(arm.names, table, strict=True)]


def _unmeasured_notices(arm: Arm, summary: Summary) -> list[str]:
    return [
        f"No log has the torque of {name}. The model's torque there is untested: it comes from the fitted "
        "links, and any friction that no other joint feels is the URDF's."
        for name, known in zip(arm.names, summary.measured, strict=True)
        if not known
    ]


def _mass_notices(arm: Arm, links: np.ndarray) -> list[str]:
    return [
        f"The links that '{name}' moves weigh {new:.3g} kg in the fit, against {old:.3g} kg in the URDF. "
        "Check for a tool or payload that differs from the URDF's, and the torque's unit and sign."
        for name, old, new in zip(arm.tree_joints, arm.prior[:, 0], links[:, 0], strict=True)
        if abs(np.log(new / old)) > np.log(_MASS_WORTH_A_NOTICE)
    ]
