"""Agrees the logs with the URDF and with each other, before any work is done."""

from collections.abc import Sequence

from torquefit._findings import setup_lines
from torquefit.checks import unfit_reason
from torquefit.errors import InputError, suggest
from torquefit.logs import Recording
from torquefit.robot import MOVABLE, Arm


def check_joint_names(arm: Arm, logs: Sequence[Recording]) -> list[str]:
    """Refuses a logged joint that the URDF lacks, unless it is plainly no part of the arm."""
    movable = [name for name, joint in arm.urdf.joints.items() if joint.kind in MOVABLE]
    notices = []
    for log in logs:
        unknown = [name for name in log.joints if name not in movable]
        missing = [name for name in arm.names if name not in log.joints]
        # A robot's own recorder saves every joint that it has; a table holds what someone chose.
        if unknown and (missing or log.source.format in ("text", "arrays")):
            cause = f"'{unknown[0]}' is not a movable joint of {arm.urdf.source}."
            keys = {"rename": dict(zip(unknown, missing, strict=False))} if missing else {"ignore": unknown}
            other = " or, for joints that are no part of the arm,  ignore = [...]" if missing else ""
            mend = f"In your setup file, set  {'  '.join(setup_lines({'log': keys}))}{other}"
            raise InputError(log.name, cause, f"{suggest(unknown[0], missing or movable)} {mend}")
        if unknown:
            notices.append(f"Logged joints that {arm.urdf.source} lacks are not used: {', '.join(unknown)}.")
    return list(dict.fromkeys(notices))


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
