"""The model, a refit for each export with only the terms that its format can hold, and the textbook's fit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.base.progress import track
from torquefit.identify._layout import Layout, urdf_friction
from torquefit.identify._problem import Problem, corrections, own_terms, still_joints
from torquefit.identify._select import Selection, averaged, select, without
from torquefit.identify._summary import Summaries, Summary, total
from torquefit.identify._textbook import Textbook
from torquefit.model import VARIANTS, terms

# With terms missing, the links stand in for them at any cost in mass. So an export's masses are
# held ever harder, until each is within a factor of the URDF's or the model's.
_EXPORT_ANCHORS = (20.0, 200.0, 2000.0, 20000.0)
_PLAUSIBLE_FACTOR = 1.75


def fit_variants(
    layout: Layout, band: float, summaries: Summaries, barred: Flags | None = None
) -> dict[str, Selection]:
    """Return the selection for the model, for each export, and for the textbook method."""
    whole = total(summaries.folds)
    selections: dict[str, Selection] = {}
    for name in track(VARIANTS, "Fitting"):
        own = Problem.of(layout, band, whole, _held_by(name, layout))
        if selections:
            selections[name] = _refit(own, summaries, selections["model"].vector)
        else:
            every = Problem.of(layout, band, whole, own_terms(layout) | corrections(layout))
            selections[name] = averaged(select(own, summaries.folds, barred), every, summaries.folds, barred)
    selections["textbook"] = _textbook(selections["mjcf_export"].problem, summaries.folds)
    # Friction that never moved, or that no measured torque feels, stays the URDF's.
    unknown = np.tile(still_joints(whole), len(layout.drive.terms))
    unknown |= ~((layout.directions != 0) @ whole.measured)
    kept = np.concatenate([np.zeros(layout.link_count), urdf_friction(layout).clip(0) * unknown])
    selections = {name: replace(own, vector=own.vector + kept) for name, own in selections.items()}
    preloaded = layout.dynamics(selections["mjcf_export"].vector).preloads != 0
    selections["urdf_export"] = _without_offsets(selections["urdf_export"], preloaded)
    return selections


def _without_offsets(selection: Selection, joints: Flags) -> Selection:
    """A URDF cannot hold a spring's preload, and its stated error must not pass that off as a sensor's."""
    layout = selection.problem.layout
    offsets = layout.where(lambda term: term.part == "offset") & np.tile(joints, len(layout.drive.terms))
    kept = np.concatenate([np.ones(layout.link_count), 1.0 - offsets])
    return replace(
        selection,
        vector=selection.vector * kept,
        held_out=[x * kept for x in selection.held_out],
        method=lambda normal: selection.refit(normal) * kept,
    )


def _textbook(problem: Problem, folds: Sequence[Summary]) -> Selection:
    method, normals = Textbook(problem.layout), [problem.normal(fold) for fold in folds]
    whole = np.sum(normals, axis=0)
    held_out = [method(without(whole, normal)) for normal in normals]
    return Selection(problem, problem.prior, 0.0, method(whole), held_out, [], method)


def _held_by(variant: str, layout: Layout) -> Flags:
    if variant == "urdf_export":
        side = layout.drive.urdf_side
        held = terms.Viscous(side=side), terms.Coulomb(side=side), terms.Offset(side="joint")
        return layout.where(lambda term: term in held)
    in_mjcf = terms.Viscous | terms.Coulomb | terms.Offset | terms.RotorInertia | terms.Spring
    return own_terms(layout) & layout.where(lambda term: variant == "model" or isinstance(term, in_mjcf))


def _refit(problem: Problem, summaries: Summaries, model: Floats) -> Selection:
    masses = slice(0, problem.layout.link_count, 10)
    low, high = np.sort([problem.prior.links[:, 0], model[masses]], axis=0)
    # A simulator's spring must pull back.
    passive = problem.prior.nonnegative | problem.layout.where(lambda term: isinstance(term, terms.Spring))
    for anchor in _EXPORT_ANCHORS:
        selection = select(
            replace(problem, prior=replace(problem.prior, nonnegative=passive, anchor=anchor)),
            summaries.folds,
        )
        own = selection.vector[masses]
        if max((own / high).max(), (low / own).max()) < _PLAUSIBLE_FACTOR:
            break
    return selection
