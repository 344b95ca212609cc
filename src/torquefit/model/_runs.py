"""The model of one run: the shared one, with that run's own payload, sensor offsets and friction."""

from dataclasses import replace

import msgspec
import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.base.errors import InputError, suggest
from torquefit.model import terms
from torquefit.model._dynamics import Drive, Dynamics
from torquefit.model._equations import motor_names, parameter_names
from torquefit.model._file import VARIANTS, Fitted
from torquefit.model._results import Estimate, Run
from torquefit.robot import Arm


def friction_kinds(drive: Drive) -> Flags:
    """Return which terms are dry friction, and which are drag that grows with speed, as (2, terms)."""
    rubs = np.array([term.part == "friction" for term in drive.terms])
    drags = np.array(
        [isinstance(term, terms.Viscous | terms.RootDrag | terms.LevellingDrag) for term in drive.terms]
    )
    return np.array([rubs & ~drags, drags])


def for_run(fitted: Fitted, name: str) -> Fitted:
    """Return the fit as it describes one run. `Model.for_run` explains the rest."""
    fitted.dynamics.require_physics("Model.for_run")
    return _as_in(fitted, _named(fitted.results.runs, name))


def with_offsets(fitted: Fitted, offsets: Floats) -> Fitted:
    """Return the fit with (n,) torques added to its sensor offsets."""
    ones = [1.0] * len(offsets)
    return _as_in(fitted, Run("", "", 0.0, offsets.tolist(), ones, ones, []))


def _as_in(fitted: Fitted, run: Run) -> Fitted:
    results = fitted.results
    variants = {key: _changed(fitted.variants[key], run, key) for key in VARIANTS}
    old, new = _parameters(fitted.dynamics), _parameters(variants["model"])

    def shifted(estimate: Estimate) -> Estimate:
        weights = estimate.weights or {f"{estimate.joint}.{estimate.name}": 1.0}
        by = sum(weight * (new.get(key, 0.0) - old.get(key, 0.0)) for key, weight in weights.items())
        return msgspec.structs.replace(
            estimate, value=estimate.value + by, low=estimate.low + by, high=estimate.high + by
        )

    results = msgspec.structs.replace(
        results,
        **{key: list(map(shifted, getattr(results, key))) for key in ("links", "drive", "combinations")},
        runs=[other if other.left_out else _relative(other, run) for other in results.runs],
        test=None if run.differs else results.test,
    )
    return replace(fitted, variants=variants, results=results)


def _named(runs: list[Run], name: str) -> Run:
    found = [run for run in runs if run.name == name] or [run for run in runs if run.source == name]
    if usable := [run for run in found if not run.left_out]:
        return max(usable, key=lambda run: run.seconds)
    names = [run.name for run in runs if not run.left_out]
    cause = f"'{name}' was left out of the fit." if found else f"The model has no run '{name}'."
    mend = suggest(str(name), names) if names else "Its file lists no runs; fit it again."
    raise InputError("run", cause, mend, code="not-found")


def _changed(dynamics: Dynamics, run: Run, variant: str) -> Dynamics:
    scales = np.array([run.friction_scale, run.drag_scale])
    coefficients = dynamics.coefficients * (1 + friction_kinds(dynamics.drive).T @ (scales - 1))
    coefficients[dynamics.drive.terms.index(terms.Offset(side="joint"))] += run.offsets
    rezeroed = np.add(run.offsets, 0.0 if dynamics.rezeroed is None else dynamics.rezeroed)
    links = dynamics.links + _links(run, variant)
    return replace(dynamics, links=links, coefficients=coefficients, rezeroed=rezeroed)


def difference(dynamics: Dynamics, run: Run) -> Dynamics:
    """Return the dynamics whose torque is what a run adds to a model's."""
    changed = _changed(dynamics, run, "model")
    return Dynamics(
        dynamics.drive, changed.links - dynamics.links, changed.coefficients - dynamics.coefficients
    )


def described(arm: Arm, run: Run) -> str:
    """Return a run's differences from the model, in words."""
    said = [f"a payload of {abs(run.payload):.3g} kg {'more' if run.payload > 0 else 'less'}"] * bool(
        run.payload
    )
    if any(run.offsets):
        joint = arm.joints[k := int(np.abs(run.offsets).argmax())]
        said.append(f"other offsets (up to {run.offsets[k]:+.2g} {joint.torque_unit}, at {joint.name})")
    for kind, scales in (("dry", run.friction_scale), ("viscous", run.drag_scale)):
        if changed := [k for k, scale in enumerate(scales) if scale != 1]:
            ends = dict.fromkeys(f"{pick(scales[k] for k in changed) - 1:+.0%}" for pick in (min, max))
            where = motor_names(arm)[changed[0]] if len(changed) == 1 else f"{len(changed)} motors"
            said.append(f"{kind} friction {' to '.join(ends)} at {where}")
    return "; ".join(said) or "no difference"


def _links(run: Run, variant: str) -> Floats:
    return np.array(run.link_changes.get(variant, 0.0))


def _relative(run: Run, to: Run) -> Run:
    variants = run.link_changes or to.link_changes
    return msgspec.structs.replace(
        run,
        offsets=np.subtract(run.offsets, to.offsets).tolist(),
        friction_scale=np.divide(run.friction_scale, to.friction_scale).tolist(),
        drag_scale=np.divide(run.drag_scale, to.drag_scale).tolist(),
        payload=run.payload - to.payload,
        link_changes={key: (_links(run, key) - _links(to, key)).tolist() for key in variants},
    )


def _parameters(dynamics: Dynamics) -> dict[str, float]:
    """Every parameter by "joint.name", as a combination's weights call it."""
    names = [f"{owner}.{name}" for owner, name, _ in parameter_names(dynamics.drive)]
    values: dict[str, float] = {}
    for name, value in zip(names, [*dynamics.links.flat, *dynamics.coefficients.flat], strict=True):
        values[name] = values.get(name, 0.0) + float(value)
    return values
