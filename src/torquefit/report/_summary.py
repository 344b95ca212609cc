"""`summary.json`: the figures of a fit, for programs."""

from typing import Any

import msgspec

from torquefit.model import Dynamics, Errors, Fitted, terms

VERSION = 2

_LITTLE_SECONDS = 0.5
_LITTLE_RANGE = 0.15  # of the joint's limits, or of a turn
_CLEARLY_WORSE = 1.25  # times an error
_MUCH_OUTSIDE = 0.25
_FAST = 3.0  # rad/s; a URDF's speed limit is often a placeholder far above this


def errors_as_data(errors: Errors) -> dict[str, Any]:
    """Return the errors and their verdict, as `evaluate --json` prints them."""
    data, shares = msgspec.to_builtins(errors), {"model_to_torque": errors.shares}
    return {"verdict": errors.verdict(), "model_to_urdf": errors.ratio(errors.model), **data, **shares}


def summary_data(fitted: Fitted) -> dict[str, Any]:
    """Return the content of `summary.json`."""
    results = fitted.results
    return {
        "format": "torquefit summary",
        "version": VERSION,
        "robot": fitted.arm.urdf.name,
        "joints": fitted.arm.names,
        "verdict": results.headline.verdict(),
        "advice": advice(fitted),
        **msgspec.to_builtins(results),
        "notices": results.remarks,
        "findings": [finding.as_data() for finding in results.findings],
        "validation": errors_as_data(results.validation),
        "test": results.test and errors_as_data(results.test),
        "settings": results.settings | msgspec.to_builtins(fitted.smoothing),
        "excitation": excitation_notes(fitted),
        "locked": fitted.arm.setup.locked,
        "exports": {
            kind: export_values(fitted.variants[f"{kind}_export"]) for kind in ("urdf", "mjcf", "plain_mjcf")
        },
    }


def export_values(dynamics: Dynamics) -> dict[str, Any]:
    """Return the parameters that a simulator file holds, in SI units, per joint or motor."""
    kinds = {
        "damping": terms.Viscous,
        "friction": terms.Coulomb,
        "armature": terms.RotorInertia,
        "stiffness": terms.Spring,
    }
    values = {"sensor_offsets": dynamics.sensor_offsets.tolist(), "preloads": dynamics.preloads.tolist()}
    values |= {key: dynamics.coefficient(kind).tolist() for key, kind in kinds.items()}
    return values | {"masses": dynamics.links[:, 0].tolist(), "links": dynamics.links.tolist()}


def as_json(data: object) -> bytes:
    """Return plain data as indented JSON in UTF-8."""
    return msgspec.json.format(msgspec.json.encode(data), indent=1) + b"\n"


def advice(fitted: Fitted) -> list[str]:
    """Return what to do next, the most pressing first."""
    results, said = fitted.results, []
    if codes := list(dict.fromkeys(x.code for x in results.findings if x.severity == "error")):
        said.append(
            f"Check the errors that you accepted ({', '.join(codes)}). If one is real, the model is wrong."
        )
    if left_out := [run.name for run in results.runs if run.left_out]:
        said.append(f"Find out what is wrong with {', '.join(left_out)}, which the fit left out.")
    if any(run.differs for run in results.runs):
        said.append(
            "The arm changed between runs. The report's table of runs shows which ones the model describes."
        )
    said += _motion_notes(fitted)[:2]
    if (test := results.test) and test.held_out and test.textbook:
        errors = zip(test.joints, test.model, test.textbook, strict=True)
        if names := [x for x, own, plain in errors if own and plain and own > _CLEARLY_WORSE * plain]:
            said.append(
                f"On the test motion, plain least squares does clearly better on {', '.join(names)}. "
                "Fit on more runs, with stops and speeds like the test's."
            )
    if results.test is None or not results.test.held_out:
        said.append(
            "Record other motion, best on another day, and give it with --test before you rely on this."
        )
    elif (results.test.outside or 0) > _MUCH_OUTSIDE:
        said.append("Much of the test motion is new to the model. Fit on motion more like it too.")
    return said


def _motion_notes(fitted: Fitted) -> list[str]:
    results, notes = fitted.results, []
    if not any(seen.seconds_forward + seen.seconds_backward for seen in results.coverage):
        return ["The arm was logged only at rest, so gravity is fitted, but not friction or inertia."]
    for joint, seen in zip(fitted.arm.joints, results.coverage, strict=True):
        span = joint.limits[1] - joint.limits[0] if joint.limits else float("inf")
        span = span if joint.kind == "prismatic" else min(span, 6.28)
        travel = seen.highest - seen.lowest
        if seen.seconds_forward + seen.seconds_backward < _LITTLE_SECONDS:
            notes.append(f"{joint.name} hardly moved, so its friction and rotor inertia are unknown.")
        elif min(seen.seconds_forward, seen.seconds_backward) < _LITTLE_SECONDS:
            notes.append(
                f"{joint.name} moved in one direction only, so its friction cannot be told from its offset."
            )
        elif travel < _LITTLE_RANGE * span < float("inf"):
            notes.append(f"{joint.name} covered only {travel / span:.0%} of its range. Move it further.")
        elif seen.top_speed < _LITTLE_RANGE * min(joint.top_speed, _FAST):
            speed = f"{seen.top_speed:.2g} {joint.position_unit}/s"
            notes.append(f"{joint.name} reached only {speed}, so its friction at speed is a guess.")
    return notes


def excitation_notes(fitted: Fitted) -> list[str]:
    """Return what the motion failed to show, in sentences."""
    results, notes = fitted.results, _motion_notes(fitted)
    kept = sum(estimate.label in ("kept from the URDF", "not measured") for estimate in results.links)
    if kept:
        notes.append(
            f"{kept} of the {len(results.links)} link parameters had too little effect on the torque, "
            "and stay near their first guess. Some never affect it, such as the first link's mass. "
            "Faster motion reveals inertias."
        )
    return notes
