"""Agrees the logs with the URDF and with each other, before any work is done."""

from collections.abc import Sequence

from torquefit.base.errors import InputError
from torquefit.diagnose import unfit_reason
from torquefit.logs import Recording
from torquefit.prepare.checks import check_joint_names
from torquefit.robot import Arm


def logged_arm(arm: Arm, logs: Sequence[Recording]) -> tuple[Arm, list[str]]:
    """The arm with the joints that were not logged locked, and notices."""
    notices = check_joint_names(arm, logs)
    logged = {name for log in logs for name in log.joints if name in arm.names}
    if not logged:
        cause = "It has none of the arm's free joints."
        raise InputError(logs[0].name, cause, f"Log some of: {', '.join(arm.names)}.")
    reduced = arm.with_only(logged)
    unlogged = [joint for joint in arm.joints if joint.name not in logged]
    if unlogged:
        held = ", ".join(f"{joint.name} = {reduced.setup.locked[joint.name]:g}" for joint in unlogged)
        notices.append(
            f"Joints that were not logged are locked: {held}. A setup file's [locked] sets other positions."
        )
    for joint in unlogged:
        if joint.mimics and joint.mimics[0] in logged:
            cause = f"Joint '{joint.name}' mimics '{joint.mimics[0]}', but the fit holds it still"
            notices.append(f"{arm.urdf.source}: {cause}. That is sound only if its links are light.")
    for joint in arm.urdf.joints.values():
        if joint.kind in ("floating", "planar"):
            notices.append(f"{arm.urdf.source}: The {joint.kind} joint '{joint.name}' is taken as fixed.")
    return reduced, notices + reduced.repairs


def held_out(logs: list[Recording]) -> list[Recording]:
    """Of a dataset with test episodes, only those are meant for testing."""
    if any(log.source.facts.get("role") == "test" for log in logs):
        return [log for log in logs if log.source.facts.get("role") != "train"]
    return logs


def apart(train: Sequence[Recording], test: Sequence[Recording]) -> tuple[list[Recording], list[str]]:
    """The training logs, each once and none of them a test log; and notices."""
    first = {log.digest: log for log in reversed([*test, *train])}
    kept, notices = [], []
    for log in train:
        if log in test:
            continue
        if first[log.digest] in test:
            notices.append(f"{log.name}: It is a test log, so it is left out of the fit.")
        elif first[log.digest] is not log or log in kept:
            notices.append(f"{log.name}: It repeats {first[log.digest].name}, so it is used once.")
        else:
            kept.append(log)
    if not kept:
        cause = "Every log is also a test log, so nothing is left to fit."
        raise InputError(train[0].name, cause, "Test on another recording than the one that is fitted.")
    return kept, notices


def require_signals(logs: Sequence[Recording], arm: Arm, load: str = "torque") -> None:
    for log in logs:
        if reason := unfit_reason(log, []):
            raise InputError(
                log.name, reason, "If a column does hold one, name it with [log.torque] columns."
            )
        for signal in ("position", load):
            log.require(signal, arm.names)
