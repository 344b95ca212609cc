"""`prepare` as the jobs call it, with the diagnosis and the motors' gains from the layers above it."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from torquefit.base.errors import DataError, InputError
from torquefit.base.progress import notify
from torquefit.base.setup import TorqueSetup
from torquefit.diagnose import DIAGNOSIS, PAYLOAD_RUN, estimate_gains
from torquefit.logs import Recording
from torquefit.model import Gain, Model, fitted_of
from torquefit.prepare import Prepared, accepted, prepare, require_same_factors
from torquefit.robot import Arm


def prepare_for_fit(
    arm: Arm, logs: Iterable[Recording], accept: str | Sequence[str], gains: Sequence[Gain] = ()
) -> Prepared[Arm]:
    """Prepare logs for a new model of a robot's arm. A joint may lack its torque."""
    return prepare(
        logs, arm, "some torque", new_model=True, accept=accept, gains=_by_joint(gains), diagnose=DIAGNOSIS
    )


def prepare_for_test(
    arm: Arm, logs: Iterable[Recording], accept: str | Sequence[str], gains: Sequence[Gain] = ()
) -> Prepared[Arm]:
    """Prepare logs on which a model of this arm is scored. A joint may lack its torque."""
    return prepare(logs, arm, "some torque", accept=accept, gains=_by_joint(gains), diagnose=DIAGNOSIS)


def prepare_for_model(
    model: Model, logs: Iterable[Recording], accept: str | Sequence[str], same_arm: bool = True
) -> Prepared[Arm]:
    """Prepare logs for a job that compares every joint's torque with a model's.

    Unless they are of the `same_arm`, they may have gains of their own.
    """
    fitted = fitted_of(model)
    gains = _by_joint(fitted.results.used_gains)
    prepared = prepare(logs, fitted.arm, "every torque", accept=accept, gains=gains, diagnose=DIAGNOSIS)
    for log in prepared.logs if same_arm else ():
        require_same_factors(log, fitted.results.effort_factors, accepted(accept))
    return prepared


def trusted(gains: Sequence[Gain], accept: Sequence[str]) -> list[Gain]:
    """Return the gains that were measured. A borrowed one scales a torque wrongly, so it needs consent."""
    return [gain for gain in gains if gain.error is not None or "torque-scale" in accept]


def _by_joint(gains: Sequence[Gain]) -> dict[str, float]:
    return {gain.joint: gain.value for gain in gains}


def without_torques(logs: Iterable[Recording]) -> list[Recording]:
    """Return the logs with their torque columns unread, so that their currents stand in."""
    ignored = TorqueSetup(ignore=True)
    return [log.with_setup(msgspec.structs.replace(log.setup, torque=ignored)) for log in logs]


def has_only_efforts(logs: Iterable[Recording]) -> bool:
    """Tell whether any currents are in the torque columns, as UR's ROS driver writes them."""
    return all("torque" in log.mapping.signals and "current" not in log.mapping.signals for log in logs)


def effort_keys(gains: Sequence[Gain], accept: Sequence[str]) -> dict[str, Any]:
    """Return the `[log]` keys that turn such efforts into torques. A scale of zero leaves a torque out."""
    return {"torque": {"scale": dict.fromkeys(_by_joint(gains), 0.0) | _by_joint(trusted(gains, accept))}}


def gains_from_gravity(arm: Arm, logs: Sequence[Recording], accept: Sequence[str]) -> list[Gain]:
    """Estimate each joint's N·m/A from the torque of the URDF's links and the logs' currents.

    Raises:
        InputError: If the setup gives gains, or motor-side currents.
        DataError: If the links load no joint enough.
    """
    if logs[0].setup.current.side == "motor" or logs[0].setup.current.gain is not None:
        cause = "It needs joint-side currents with no gain in the setup."
        mend = "Remove [log.current] gain and side, or leave the flag out."
        raise InputError("--estimate-gains", cause, mend, code="bad-argument")
    efforts, torque = has_only_efforts(logs), logs[0].setup.torque
    if efforts and (torque.side == "motor" or torque.scale != 1):
        cause, mend = (
            "The setup already scales the torques.",
            "Remove [log.torque] scale and side, or the flag.",
        )
        raise InputError("--estimate-gains", cause, mend, code="bad-argument")
    if not arm.has_masses:
        cause = f"A gain is found from the links' masses, and {arm.urdf.source} gives too few."
        mend = "Give the masses, or the maker's gains as [log.current] gain or [log.torque] scale."
        raise InputError("--estimate-gains", cause, mend, code="bad-argument")
    currents = prepare(
        logs, arm, "some torque" if efforts else "some current", new_model=True, accept=accept, quiet=True
    )
    names = currents.arm.names
    found = estimate_gains(currents.arm, currents.excerpts) if currents.excerpts else {}
    known = {k: own for k, name in enumerate(names) if (own := found.get(name))}
    if not known:
        cause = "The links load no joint enough in this motion to give its gain."
        mend = "Log the arm's motion through more poses, not only its rests, or give [log.current] gain."
        raise DataError(logs[0].source.name, cause, mend, code="too-little-data")
    gains = []
    for k, name in enumerate(names):
        # Neighbouring joints often share a motor type, which makes that the least bad placeholder.
        value, error = known[min(known, key=lambda other: abs(other - k))]
        gains.append(Gain(name, value, error if k in known else None))
    notify(gain_notices(gains, accept))
    return gains


def gain_notices(gains: Sequence[Gain], accept: Sequence[str]) -> list[str]:
    """Return sentences that say how far to trust estimated gains."""
    notices = []
    if known := ", ".join(f"{g.joint} {g.value:.3g} ± {g.error:.2g}" for g in gains if g.error is not None):
        notices.append(
            f"Gains are estimated from the URDF's links, in N·m/A: {known}. "
            "Every torque and mass of this model shares any error in the URDF's masses."
        )
    if unknown := ", ".join(gain.joint for gain in gains if gain.error is None):
        use = (
            "They borrow a neighbour's gain, so their torques are right only up to a factor."
            if "torque-scale" in accept
            else "Their currents are not used. --accept torque-scale borrows a neighbour's gain for each."
        )
        notices.append(
            "The links hardly load these joints, or a spring bears much of that load, so their gains are "
            f"unknown: {unknown}. {PAYLOAD_RUN} {use}"
        )
    return notices
