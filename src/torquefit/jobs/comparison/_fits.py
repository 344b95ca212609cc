"""The fits that are to be compared: their names, and whether they can be."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from torquefit.base.archive import format_name
from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.model import Fitted, Model, fitted_of, load
from torquefit.robot import Arm
from torquefit.twin import Twin

_ALIKE = 0.01  # m, or rad; the calibrated descriptions of one type of arm differ by less
_FINEST = 2e-3  # of a joint's RMS torque; no fit is trusted further, however clean its logs


@dataclass(frozen=True, eq=False)
class Fit:
    """One model among the compared."""

    name: str
    fitted: Fitted
    files: tuple[Path, ...]
    scale: Floats  # (n,), from its torques to those under the first fit's estimated gains

    @property
    def errors(self) -> Floats:
        """(n,): the physical model's held-out RMS errors; NaN for a joint with no logged torque."""
        results = self.fitted.results
        errors, sizes = np.array([results.validation.usual, results.validation.torque], dtype=float)
        without = {x.joint: x.physical for x in results.network.joints} if results.network else {}
        errors = np.maximum(errors, [without.get(joint, 0.0) for joint in self.fitted.arm.names])
        return self.scale * np.maximum(errors, _FINEST * sizes + 1e-9)

    def torque(self, q: Floats, dq: Floats, ddq: Floats) -> Floats:
        """Return the physical model's steady (samples, n) torque."""
        return self.scale * self.fitted.dynamics.torque((q, dq, ddq))


def gather(given: Sequence[object], names: Sequence[str] | None) -> list[Fit]:
    """Return models, or their files, as fits that can be compared.

    Raises:
        InputError: If there are too few, a name is missing or repeated, or one cannot be compared.
    """
    if len(given) < 2:
        raise InputError("compare", "It needs two fits or more.", "Give another model.", code="bad-argument")
    models = [_model(item, f"fit {k}") for k, item in enumerate(given, 1)]
    names = _names(models) if names is None else [names] if isinstance(names, str) else list(map(str, names))
    if len(names) != len(models) or len(set(names)) != len(names):
        cause = f"There are {len(set(names))} different names for {len(models)} fits."
        raise InputError("names", cause, "Give each fit one name of its own.", code="bad-argument")
    first = models[0]._fitted
    for name, model in zip(names, models, strict=True):
        _check_physical(name, model._fitted)
        if unlike := _unlike(first.arm, model._fitted.arm):
            cause = f"It is not the arm of '{names[0]}': {unlike}."
            mend = "Compare fits of one type of arm, with the same joints logged and the same setup."
            raise InputError(name, cause, mend, code="mismatch")
    return [
        Fit(name, model._fitted, model._files, _scale(name, model._fitted, first))
        for name, model in zip(names, models, strict=True)
    ]


def _model(item: object, place: str) -> Model:
    path = Path(item) if isinstance(item, str | PathLike) else None
    if isinstance(item, Twin) or (path and format_name(path) == "torquefit twin"):
        cause = "It is a twin, and only torque models can be compared."
        raise InputError(path or place, cause, "Give the model.tfit of a fit.", code="unsupported")
    model = load(path) if path else item
    fitted_of(model, place)  # type: ignore[arg-type]
    assert isinstance(model, Model)
    return model


def _names(models: Sequence[Model]) -> list[str]:
    """The shortest that tell the files apart, or else numbers."""
    files = [file for model in models for file in model._files[len(model._inputs) :]]
    options = (
        [x.stem for x in files],
        [x.parent.name for x in files],
        [f"{x.parent.name}/{x.stem}" for x in files],
    )
    for names in (*options, [f"{x.parent.parent.name}/{x.parent.name}" for x in files]):
        if len(set(names)) == len(models):
            return names
    return [f"fit {k}" for k in range(1, len(models) + 1)]


def _check_physical(name: str, fitted: Fitted) -> None:
    fitted.dynamics.require_physics(name)
    results = fitted.results
    if not results.network:
        return
    logs = {x.name for x in results.inputs if x.role == "train"}
    later = results.runs and not results.sites and logs - {run.source for run in results.runs}
    if later or (results.network.tuning and results.network.tuning.accepted):
        cause = "Its network was trained on later logs than its links and friction, which alone are compared."
        raise InputError(name, cause, "Fit those logs afresh, without --from.", code="unsupported")


def _unlike(first: Arm, other: Arm) -> str | None:
    """What makes another arm of it, if anything does. Masses do not, since they are what is compared."""
    if (first.names, first.tree_joints) != (other.names, other.tree_joints):
        return f"it has the joints {', '.join(other.names)}, and not {', '.join(first.names)}"
    a, b = first.tree, other.tree
    for k, joint in enumerate(first.tree_joints):
        apart = max(np.abs(a.placements[k] - b.placements[k]).max(), np.abs(a.axes[k] - b.axes[k]).max())
        if apart > _ALIKE or (a.parents[k], a.slides[k]) != (b.parents[k], b.slides[k]):
            return f"{joint} has another origin, axis or type"
    if np.abs(a.gravity - b.gravity).max() > 10 * _ALIKE:
        return "it is mounted another way"
    return None if np.allclose(first.coupling, other.coupling, atol=1e-3) else "it has another transmission"


def _scale(name: str, fitted: Fitted, first: Fitted) -> Floats:
    """A gain that is estimated from gravity takes up a change of weight, and passes it on to the friction."""
    own, wanted = ({x.joint: x.value for x in fit.results.used_gains} for fit in (fitted, first))
    unmeasured = {*fitted.results.validation.unmeasured, *first.results.validation.unmeasured}
    if odd := sorted((own.keys() ^ wanted.keys()) - unmeasured):
        cause = f"The gain of {odd[0]}'s current was estimated in only one of this fit and the first."
        raise InputError(name, cause, "Fit both with the same gains in the setup.", code="mismatch")
    return np.array([wanted[x] / own[x] if x in own and x in wanted else 1.0 for x in fitted.arm.names])
