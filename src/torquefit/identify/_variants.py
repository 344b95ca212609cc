"""The model, and a refit for each export with only the terms that its format can hold."""

from dataclasses import replace

import numpy as np

from torquefit._progress import track
from torquefit.identify._estimates import urdf_friction
from torquefit.identify._problem import Problem, own_terms, still_joints
from torquefit.identify._select import Choice, select
from torquefit.identify._summary import Ledger, total
from torquefit.model import VARIANTS, terms

# With terms missing, the links would stand in for them at any cost in mass, if the prior let them.
_WEAKEST_EXPORT_PRIOR = 2.0


def fit_variants(problem: Problem, ledger: Ledger) -> dict[str, Choice]:
    layout, own = problem.layout, own_terms(problem.layout)
    side = "joint" if layout.drive.coupled else "motor"
    in_urdf = terms.Viscous(side=side), terms.Coulomb(side=side), terms.Offset(side="joint")
    in_mjcf = terms.Viscous | terms.Coulomb | terms.Offset | terms.RotorInertia | terms.Spring
    # A simulator's spring must pull back.
    passive = problem.prior.nonnegative | layout.where(lambda term: isinstance(term, terms.Spring))
    exported = replace(problem, prior=replace(problem.prior, nonnegative=passive))
    problems = {
        "model": problem.only(own),
        "urdf_export": exported.only(layout.where(lambda term: term in in_urdf)),
        "mjcf_export": exported.only(own & layout.where(lambda term: isinstance(term, in_mjcf))),
    }
    # A joint that never moved keeps the URDF's friction.
    unmoved = np.tile(still_joints(total(ledger.folds)), len(layout.drive.terms))
    kept = np.concatenate([np.zeros(layout.link_count), urdf_friction(layout).clip(0) * unmoved])

    choices = {}
    for name in track(VARIANTS, "Fitting"):
        allowed = np.isfinite(problems[name].prior.precision)
        optional = allowed & layout.where(lambda term: not term.basic)
        choice = select(
            problems[name], ledger.folds, optional, 0 if name == "model" else _WEAKEST_EXPORT_PRIOR
        )
        choices[name] = replace(choice, vector=choice.vector + kept)
    return choices
