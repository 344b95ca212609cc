"""`summary.json`: the figures of a fit, for programs."""

from typing import Any

import msgspec

from torquefit.model import Dynamics, Errors, Fitted, terms
from torquefit.report._excitation import excitation_notes

VERSION = 2


def errors_as_data(errors: Errors) -> dict[str, Any]:
    data = msgspec.to_builtins(errors)
    return {"verdict": errors.verdict(), "model_to_urdf": errors.ratio(errors.model), **data}


def summary_data(fitted: Fitted) -> dict[str, Any]:
    results = fitted.results
    return {
        "format": "torquefit summary",
        "version": VERSION,
        "robot": fitted.arm.urdf.name,
        "joints": fitted.arm.names,
        "verdict": results.headline.verdict(),
        **msgspec.to_builtins(results),
        "notices": results.remarks,
        "findings": [finding.as_data() for finding in results.findings],
        "validation": errors_as_data(results.validation),
        "test": results.test and errors_as_data(results.test),
        "settings": results.settings | msgspec.to_builtins(fitted.smoothing),
        "excitation": excitation_notes(fitted),
        "locked": fitted.arm.setup.locked,
        "exports": {kind: export_values(fitted.variants[f"{kind}_export"]) for kind in ("urdf", "mjcf")},
    }


def export_values(dynamics: Dynamics) -> dict[str, Any]:
    kinds = {
        "sensor_offsets": terms.Offset,
        "damping": terms.Viscous,
        "friction": terms.Coulomb,
        "armature": terms.RotorInertia,
        "stiffness": terms.Spring,
    }
    values = {key: dynamics.coefficient(kind).tolist() for key, kind in kinds.items()}
    return values | {"masses": dynamics.links[:, 0].tolist(), "links": dynamics.links.tolist()}


def as_json(data: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(data), indent=1) + b"\n"
