"""Turns currents into torques with gains taken from the URDF's gravity."""

import msgspec

from torquefit.base.errors import DataError, InputError
from torquefit.diagnose import Review, estimate_gains
from torquefit.logs import Recording
from torquefit.model import Gain
from torquefit.robot import Arm


def gains_from_gravity(arm: Arm, review: Review) -> tuple[list[Gain], list[str]]:
    """Each joint's gain, and notices that say how far to trust them."""
    log = review.recordings[0]
    if log.setup.current.side == "motor" or log.setup.current.gain is not None:
        cause = "It needs joint-side currents with no gain in the setup."
        raise InputError(
            "--estimate-gains", cause, "Remove [log.current] gain and side, or leave the flag out."
        )
    found = estimate_gains(arm, review.excerpts) if review.excerpts else {}
    known = {k: found[name] for k, name in enumerate(arm.names) if found.get(name)}
    if not known:
        cause = "Gravity loads no joint enough in this motion to give its gain."
        raise DataError(log.name, cause, "Move the arm through more poses, or give [log.current] gain.")
    gains = []
    for k, name in enumerate(arm.names):
        # Neighbouring joints often share a motor type, which makes that the least bad placeholder.
        value, error = known[min(known, key=lambda other: abs(other - k))] or (0.0, 0.0)
        gains.append(Gain(name, value, error if k in known else None))
    measured = ", ".join(f"{g.joint} {g.value:.3g} ± {g.error:.2g}" for g in gains if g.error is not None)
    notices = [
        f"Gains are estimated from the URDF's gravity, in N·m/A: {measured}. "
        "Every torque and mass of this model shares any error in the URDF's masses."
    ]
    if unknown := ", ".join(f"{g.joint} (taken as {g.value:.3g})" for g in gains if g.error is None):
        notices.append(
            f"Gravity does not load these joints enough, so their gains are unknown: {unknown}. "
            "Their torques are right only up to a factor; divide by that gain to get amperes."
        )
    return gains, notices


def with_gains(log: Recording, gains: list[Gain]) -> Recording:
    """A log that has currents and no torque gets these gains; any other stays as it is."""
    joints = [gain.joint for gain in gains]
    if not gains or log.has("torque", joints) or not log.has("current", joints):
        return log
    current = msgspec.structs.replace(log.setup.current, gain={gain.joint: gain.value for gain in gains})
    return log.with_setup(msgspec.structs.replace(log.setup, current=current))
