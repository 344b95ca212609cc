"""Holds a finished fit against the physics, since a small error alone does not make it an arm's."""

from collections.abc import Iterator

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.findings import Finding
from torquefit.diagnose._faults import LEAST_FACTOR
from torquefit.model import Fitted, Parts, terms

_POSES = 64
_LIGHTEST, _HEAVIEST = 0.25, 6.0  # times the URDF's gravity torque; a light arm may carry a heavy tool
_VANISHED = 0.02  # of a body's mass in the URDF
_REAL_BODY = 0.03  # of the arm's mass; a lighter one may well be a placeholder
_LOADED = 0.02  # of the arm's weight times its length; gravity does not load a level arm
_UNEXPLAINED = 0.8
_BEARING = 0.1  # of a joint's torque, from gravity
_ODD_SCALE = 1.33  # times; sound sensors and torque constants agree far better
_UNITS = "Check that the torque columns are torques, in N·m at the joints, with gravity in them."


def implausibility(fitted: Fitted) -> Finding | None:
    """Return the finding `implausible`, if no arm like the described one could give this fit."""
    if reasons := list(_reasons(fitted)):
        return Finding("implausible", "error", _logs(fitted), None, " ".join([*reasons[:3], _UNITS]))
    return None


def odd_scales(fitted: Fitted) -> list[Finding]:
    """Return a warning for each torque whose scale clearly differs from the other joints'."""
    advice = "The model gives that torque as it was logged. Check its unit, gear ratio or current gain."
    return [
        Finding("torque-scale", "warning", _logs(fitted), name, f"{evidence} {advice}")
        for name, evidence in _scales_beyond(fitted, _ODD_SCALE).items()
    ]


def _logs(fitted: Fitted) -> str:
    logs = [source.name for source in fitted.results.inputs if source.role == "train"]
    return logs[0] + f" and {len(logs) - 1} more" * (len(logs) > 1)


def _scales_beyond(fitted: Fitted, factor: float) -> dict[str, str]:
    """A sentence for each joint whose gain's whole interval lies that many times from one."""
    arm, weight = fitted.arm, np.sqrt(np.mean(_described_gravity(fitted) ** 2, axis=0))
    # On a joint that bears little, the gain stands in for whatever else the model lacks.
    sizes = zip(arm.names, weight, fitted.results.validation.torque, strict=True)
    loaded = {name for name, own, torque in sizes if torque and own > _BEARING * torque}
    return {
        x.joint: f"The torque of {x.joint} is about {1 + x.value:.2g} times what the fitted links need."
        for x in fitted.results.drive
        if x.name == terms.TorqueGain().label
        and x.joint in loaded
        and (1 + x.low > factor or 1 + x.high < 1 / factor)
    }


def gravity_ratio(fitted: Fitted) -> float | None:
    """Return a fit's gravity torque over the URDF's, or None if the URDF has too little to compare with."""
    arm, errors, q = fitted.arm, fitted.results.validation, _poses(fitted)
    measured, still = np.array([share is not None for share in errors.shares]), np.zeros_like(q)
    described = _described_gravity(fitted) * measured
    weight = arm.prior[:, 0].sum() * np.linalg.norm(arm.tree.gravity) * arm.typical_length
    if not (errors.urdf_has_masses and np.abs(described).mean(axis=0).max() > _LOADED * weight > 0):
        return None
    # By difference, since springs and offsets are no weight.
    found = np.subtract(*(fitted.dynamics.torque((q, still, still), Parts(x)) for x in (True, False)))
    return float(np.linalg.norm(found * measured) / np.linalg.norm(described))


def _poses(fitted: Fitted) -> Floats:
    low, high = np.array([(x.lowest, x.highest) for x in fitted.results.coverage]).T
    return np.random.default_rng(0).uniform(low, high, (_POSES, len(low)))


def _described_gravity(fitted: Fitted) -> Floats:
    q = _poses(fitted)
    return fitted.arm.tree.torque(fitted.arm.prior, q, 0 * q, 0 * q)


def _reasons(fitted: Fitted) -> Iterator[str]:
    arm, dynamics, errors, q = fitted.arm, fitted.dynamics, fitted.results.validation, _poses(fitted)
    measured, still = np.array([share is not None for share in errors.shares]), np.zeros_like(q)
    speed = np.array([x.top_speed for x in fitted.results.coverage])
    yield from _weights(fitted)
    yield from _scales_beyond(fitted, LEAST_FACTOR).values()
    effort = np.array([joint.effort for joint in arm.joints])
    # Limits under which the arm could not hold itself up are placeholders.
    if (np.abs(_described_gravity(fitted)).max(axis=0) < effort).all():
        moving = q, still + speed / 2, still
        parts = {
            "friction": dynamics.torque(moving) - dynamics.torque(moving, Parts(friction=False)),
            "offset": dynamics.sensor_offsets[None],
        }
        for name, torque in parts.items():
            size = np.abs(torque).mean(axis=0) * measured
            if size[k := int((size / effort).argmax())] > effort[k]:
                joint = arm.joints[k]
                value = f"{size[k]:.3g} {joint.torque_unit}"
                yield f"The {name} of {joint.name} is {value}, over its effort limit of {effort[k]:g}."
    shares = [error / size for error, size in zip(errors.usual, errors.torque, strict=True) if error and size]
    if shares and (left := np.median(shares)) > _UNEXPLAINED:
        yield f"The motion does not explain the torques: the median joint is {left:.0%} unexplained."


def _weights(fitted: Fitted) -> Iterator[str]:
    arm, masses, ratio = fitted.arm, fitted.dynamics.links[:, 0], gravity_ratio(fitted)
    if ratio is not None and not _LIGHTEST < ratio < _HEAVIEST:
        yield f"The fit's gravity torque is {ratio:.2g} times the URDF's."
    real = arm.written[:, 0] > _REAL_BODY * arm.written[:, 0].sum()
    for k in np.flatnonzero(real & (masses < _VANISHED * arm.written[:, 0]))[:1]:
        name, new, old = arm.tree_joints[k], masses[k], arm.written[k, 0]
        yield f"The links that '{name}' moves weigh {new:.2g} kg in the fit, and {old:.3g} kg in the URDF."
