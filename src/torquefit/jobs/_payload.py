"""Weighs what an arm carries, or calibrates its torques with a known mass."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.errors import DataError, InputError
from torquefit.base.findings import setup_lines
from torquefit.base.progress import notify
from torquefit.control import Payload, Tool, weigh
from torquefit.diagnose import gravity_ratio
from torquefit.jobs._prepare import prepare_for_model
from torquefit.logs import Episodes, Recording, recordings
from torquefit.model import Fitted, Model, fitted_of
from torquefit.prepare import accepted, effort_factors

_UNEXPLAINED = 3.0  # times the model's held-out error
_SHARE = 1 / 3  # of the payload's own torque
_GAIN_ERROR = 0.2  # A motor's constant varies by up to this share with its temperature and its make.
_URDF_ERROR = 1.35  # the factor by which a URDF's masses are seldom further off
_UNSTEADY = "no-steady-payload"


def payload(
    model: Model,
    episodes: Episodes,
    *,
    mass: float | None = None,
    tool: str | None = None,
    accept: str | Sequence[str] = (),
) -> dict[str, Any]:
    """Estimate what the tool carries beyond what the model was fitted with.

    Args:
        model: The model of the arm without the payload.
        episodes: Logs with the payload, which have every joint's torque.
        mass: The payload's known mass in kg, to calibrate the logged torques with.
        tool: The link on which it hangs. By default, the outermost.
        accept: Codes of errors that should not stop the work.

    Returns:
        What `payload --json` prints: `mass` in kg, `centre` in m and `inertia` in kg·m², each with its
        95% interval. Given `mass`, `gains` has the factor by which each joint's logged torque is off.

    Raises:
        InputError: If an argument is out of range, or a log lacks a signal.
        DataError: If a log fails a check, or no steady payload explains its torques.
    """
    if mass is not None and not 1e-6 < mass < 1e6:
        raise InputError(
            "mass", f"It is {mass}.", "Give the payload's mass in kg, above zero.", code="bad-argument"
        )
    fitted_of(model).dynamics.require_physics("payload")
    logs, fitted = prepare_for_model(model, recordings(episodes), accept).logs, model._fitted
    link = Tool(fitted.arm, tool)
    found = weigh(fitted, link, logs, mass)
    if mass is not None and not 0.2 < found.unbounded_mass / mass < 5:
        cause = f"Its torques show a payload of {found.unbounded_mass:.3g} kg, which is far from {mass:g} kg."
        mend = "Fit the model without the payload, and give a log with it."
        raise DataError(logs[0].source.name, cause, mend, code="mismatch")
    _require_steady(model, found, logs[0], _UNSTEADY in accepted(accept))
    data: dict[str, Any] = {"tool": link.name, "seconds": found.seconds}
    low, high = (1.0, 1.0) if mass is not None else _scale_range(fitted, logs[0])
    data["scale_interval"] = [low, high]
    body = {"mass": _scaled(found.mass, low, high), "centre": found.centre}
    for key, ends in (body | {"inertia": _scaled(found.inertia, low, high)}).items():
        data |= {key: ends[0].tolist(), f"{key}_interval": ends[1:].T.tolist()}
    data["unbounded_mass"] = found.unbounded_mass
    if mass is not None:
        data |= {"mass": mass, "mass_interval": [mass, mass], **_gains(model.joints, logs[0], found)}
    return data


def _scale_range(fitted: Fitted, log: Recording) -> tuple[float, float]:
    """True over logged torque. Where the arm's own weight is not the URDF's, either may be the wrong one."""
    ratio, gains = gravity_ratio(fitted) or 1.0, fitted.results.used_gains
    odd = abs(math.log(ratio)) > math.log(_URDF_ERROR)
    if log.setup.current.gain is None and not gains and not odd:
        return 1.0, 1.0
    half = max([_GAIN_ERROR, *(2 * x.error / abs(x.value) for x in gains if x.error is not None)])
    ends = [1 / (1 + half), 1 + half, *(np.array([1 / _URDF_ERROR, _URDF_ERROR]) ** odd / ratio).tolist()]
    return min(ends), max(ends)


def _scaled(ends: Floats, low: float, high: float) -> Floats:
    """A value and its interval, the latter widened for any factor from `low` to `high`."""
    return np.array(
        [ends[0], np.minimum(low * ends[1], high * ends[1]), np.maximum(low * ends[2], high * ends[2])]
    )


def _require_steady(model: Model, found: Payload, log: Recording, allowed: bool) -> None:
    """Stops if the payload would be wrong. Misfit on a small joint, or small beside it, hardly moves it."""
    odd = ", ".join(np.array(model.joints)[found.errors > _UNEXPLAINED * found.usual])
    if found.unbounded_mass < -max(2 * found.mass[2], found.resolution):
        cause = f"The arm is about {-found.unbounded_mass:.3g} kg lighter than its model, so no payload fits."
        mend, wrong = "Fit the model without a load.", True
    elif odd:
        cause = f"One steady payload does not explain the torque of {odd}."
        mend = "If it changed, use 'torquefit adapt'; else check --tool, and look for contacts."
        left, usual, carried = np.linalg.norm([found.errors, found.usual, found.carried], axis=1)
        wrong = left > max(_UNEXPLAINED * usual, _SHARE * carried)
    else:
        return
    if wrong and not allowed:
        mend += f" (For the nearest possible payload, pass --accept {_UNSTEADY}.)"
        raise DataError(log.source.name, cause, mend, code=_UNSTEADY)
    notify([f"{log.name}: {cause} {mend}"])


def _gains(joints: Sequence[str], log: Recording, found: Payload) -> dict[str, Any]:
    factors = dict(zip(joints, found.factors.T.tolist(), strict=True))
    known = {name: ends for name, ends in factors.items() if not math.isnan(ends[0])}
    signal, key, before = effort_factors(log)
    side = getattr(log.setup, signal).side
    after = {name: float(x * known.get(name, [1.0])[0]) for name, x in before.items()}
    return {
        "gains": [{"joint": name, "factor": ends[0], "interval": ends[1:]} for name, ends in known.items()],
        "not_calibrated": [name for name in joints if name not in known],
        # On the motors' side, a joint's factor is no one column's.
        "setup": setup_lines({"log": {signal: {key: after}}}) if side == "joint" else [],
    }


def payload_text(data: dict[str, Any]) -> str:
    """Return the result of `payload` as the command prints it."""

    def line(name: str, value: float, ends: Sequence[float], unit: str) -> str:
        return f"  {name:10} {value:10.4g} {unit:6} ({ends[0]:.4g} to {ends[1]:.4g})"

    lines = [
        f"The payload in the frame of '{data['tool']}', from {data['seconds']:.0f} s, with 95% intervals:"
    ]
    lines.append(line("mass", data["mass"], data["mass_interval"], "kg"))
    for key, names, unit in (("centre", "x y z", "m"), ("inertia", "xx xy xz yy yz zz", "kg·m²")):
        rows = zip(names.split(), data[key], data[f"{key}_interval"], strict=True)
        lines += [line(f"{key} {name}", value, ends, unit) for name, value, ends in rows]
    if "gains" not in data:
        low, high = data["scale_interval"]
        scale = f"allow for a true torque of {low:.2f} to {high:.2f} times the logged"
        scale += ". If you have not yet done so, calibrate with --mass"
        return "\n".join(
            [*lines, f"The intervals {'take the logged torque as true' if low == high else scale}."]
        )
    lines.append("\nTrue over logged torque:")
    lines += [
        f"  {x['joint']}  {x['factor']:.3f}  ({x['interval'][0]:.3f} to {x['interval'][1]:.3f})"
        for x in data["gains"]
    ]
    if data["not_calibrated"]:
        lines.append(
            f"Not calibrated, since the mass loads them too little: {', '.join(data['not_calibrated'])}."
        )
    if data["setup"] and data["gains"]:
        lines += [
            "\nAdd or replace this key in your setup file, and fit again:",
            *data["setup"],
        ]
    return "\n".join(lines)
