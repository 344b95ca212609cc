"""The model, and a refit for each export with only the terms that its format can hold."""

from dataclasses import replace

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.base.progress import track
from torquefit.identify._estimates import urdf_friction
from torquefit.identify._layout import Layout
from torquefit.identify._problem import Problem, own_terms, still_joints
from torquefit.identify._select import Choice, select
from torquefit.identify._summary import Ledger, total
from torquefit.model import VARIANTS, terms

# With terms missing, the links stand in for them at any cost in mass. So an export's masses are
# held ever harder, until each is within a factor of the URDF's or the model's.
_EXPORT_ANCHORS = (20.0, 200.0, 2000.0, 20000.0)
_PLAUSIBLE_FACTOR = 1.75


def fit_variants(
    layout: Layout, band: float, ledger: Ledger, barred: Flags | None = None
) -> dict[str, Choice]:
    whole = total(ledger.folds)
    choices: dict[str, Choice] = {}
    for name in track(VARIANTS, "Fitting"):
        own = Problem.of(layout, band, whole, _held_by(name, layout))
        if choices:
            choices[name] = _refit(own, ledger, choices["model"].vector)
        else:
            choices[name] = select(own, ledger.folds, barred)
    # Friction that never moved, or that no measured torque feels, stays the URDF's.
    unknown = np.tile(still_joints(whole), len(layout.drive.terms))
    unknown |= ~((layout.directions != 0) @ whole.measured)
    kept = np.concatenate([np.zeros(layout.link_count), urdf_friction(layout).clip(0) * unknown])
    return {name: replace(choice, vector=choice.vector + kept) for name, choice in choices.items()}


def _held_by(variant: str, layout: Layout) -> Flags:
    if variant == "urdf_export":
        side = layout.drive.urdf_side
        held = terms.Viscous(side=side), terms.Coulomb(side=side), terms.Offset(side="joint")
        return layout.where(lambda term: term in held)
    in_mjcf = terms.Viscous | terms.Coulomb | terms.Offset | terms.RotorInertia | terms.Spring
    return own_terms(layout) & layout.where(lambda term: variant == "model" or isinstance(term, in_mjcf))


def _refit(problem: Problem, ledger: Ledger, model: Floats) -> Choice:
    masses = slice(0, problem.layout.link_count, 10)
    low, high = np.sort([problem.prior.links[:, 0], model[masses]], axis=0)
    # A simulator's spring must pull back.
    passive = problem.prior.nonnegative | problem.layout.where(lambda term: isinstance(term, terms.Spring))
    for anchor in _EXPORT_ANCHORS:
        choice = select(
            replace(problem, prior=replace(problem.prior, nonnegative=passive, anchor=anchor)), ledger.folds
        )
        own = choice.vector[masses]
        if max((own / high).max(), (low / own).max()) < _PLAUSIBLE_FACTOR:
            break
    return choice
