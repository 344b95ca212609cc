"""Matches the logs' joints and signals to an arm's, before any row is read."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import msgspec
import numpy as np

from torquefit.base.errors import DataError, InputError, suggest
from torquefit.base.findings import Finding, setup_lines
from torquefit.base.setup import LogSetup
from torquefit.logs import Question, Recording, UndecidedError
from torquefit.prepare._resample import measured, spread_parts
from torquefit.prepare._split import without_folder
from torquefit.prepare.checks import with_keys
from torquefit.robot import MOVABLE, Arm, is_light

# Each but the first needs every joint's position. A fit or an evaluation can do with some torques.
Needs = Literal["nothing", "position", "some torque", "every torque", "some current", "some command"]


MOST_JOINTS = 50  # A fit's time and memory grow with the square of the bodies that each joint carries.


def guesses(logs: Sequence[Recording]) -> list[str]:
    """Return what the readers and the mapping guessed, each said once."""
    where: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for log in logs:
        where[log.guesses].append(log.name)
    return [
        f"{names[0]}{f' and {len(names) - 1} more' * (len(names) > 1)}: {' '.join(said)}"
        for said, names in where.items()
        if said
    ]


def logged_arm(
    arm: Arm, logs: Sequence[Recording], strict: bool = True, follow: bool = False
) -> tuple[Arm | None, list[str]]:
    """Return the arm with the joints that no log has locked, and notices about it.

    Args:
        arm: A robot's arm.
        logs: Logs that were placed on it.
        strict: Whether logs with none of its joints are refused. Otherwise the arm is None for them.
        follow: Whether every mimic joint with no command of its own moves with its logged leader.
            Otherwise those do that have no effort of their own, and carry more than a gripper's finger.

    Raises:
        InputError: If a log has a joint that the arm lacks, and that may be one of its own misnamed.
    """
    notices = _check_joint_names(arm, logs)
    logged = {name for log in logs for name in log.joints if name in arm.names}
    if not logged and strict:
        cause, mend = "It has none of the arm's free joints.", f"Log some of: {', '.join(arm.names)}."
        raise InputError(logs[0].source.name, cause, mend, code="unknown-joint")
    followers = _followers(arm, logs, logged, follow)
    unlogged = [joint for joint in arm.joints if joint.name not in {*logged, *followers}]
    reduced = arm if logged else None
    if reduced and (unlogged or followers):
        reduced = arm.with_only(logged, [*arm.followers, *followers])
    if reduced and strict and not follow and len(reduced.tree_joints) > MOST_JOINTS:
        cause = f"The logs have {len(reduced.tree_joints)} of its joints, and a model can have {MOST_JOINTS}."
        mend = "Fit a part at a time, with --joints or --tip, or with `part` in the setup."
        raise InputError(arm.urdf.source, cause, mend, code="too-large")
    if reduced and unlogged:
        held = ", ".join(f"{joint.name} = {reduced.setup.locked[joint.name]:g}" for joint in unlogged)
        notices.append(
            f"Joints that were not logged are locked: {held}. A setup file's [locked] sets other positions."
        )
    for joint in unlogged:
        if joint.mimics and joint.mimics[0] in logged:
            cause = f"Joint '{joint.name}' mimics '{joint.mimics[0]}', but the fit holds it still"
            notices.append(f"{arm.urdf.source}: {cause}. Its links are too light to matter.")
    for joint in arm.urdf.joints.values():
        if joint.kind in ("floating", "planar"):
            notices.append(f"{arm.urdf.source}: The {joint.kind} joint '{joint.name}' is taken as fixed.")
    notices += reduced.repairs if reduced else []
    return reduced, [without_folder(notice, arm.urdf.source) for notice in notices]


def _followers(arm: Arm, logs: Sequence[Recording], logged: set[str], follow: bool) -> list[str]:
    own = ["command"] if follow else ["torque", "current"]
    leaders = {
        joint.name: joint.mimics[0]
        for joint in arm.joints
        if joint.mimics
        and (follow or not is_light(arm, joint.name))
        and not any(_is_driven(log, signal, joint.name) for log in logs for signal in own)
    }
    moving = logged - leaders.keys()
    for _ in leaders:  # One may follow another that follows.
        moving |= {name for name, leader in leaders.items() if leader in moving}
    return [name for name in leaders if name in moving]


def _is_driven(log: Recording, signal: str, joint: str) -> bool:
    """ROS lists a passive joint's effort too, as zero or NaN."""
    if not log.has(signal, [joint]) or signal == "command":
        return log.has(signal, [joint])
    return any(np.nan_to_num(log.clean(k).signals[signal][joint]).any() for _, k in spread_parts([log], 3))


def _check_joint_names(arm: Arm, logs: Sequence[Recording]) -> list[str]:
    """Refuses a logged joint that the URDF lacks, unless it is plainly no part of the arm."""
    movable = [name for name, joint in arm.urdf.joints.items() if joint.kind in MOVABLE]
    notices = []
    for log in logs:
        unknown = [name for name in log.joints if name not in movable]
        missing = [name for name in arm.names if name not in log.joints]
        # A robot's own recorder saves every joint that it has; a table holds what someone chose.
        if unknown and (missing or log.source.format in ("text", "arrays", "table")):
            cause = f"'{unknown[0]}' is not a movable joint of {arm.urdf.source}."
            keys = (
                {"rename": _renaming(log.joints, arm.names, unknown, missing)}
                if missing
                else {"ignore": unknown}
            )
            other = " or, for joints that are no part of the arm,  ignore = [...]" if missing else ""
            mend = f"In your setup file, set  {'  '.join(setup_lines({'log': keys}))}{other}"
            mend = f"{suggest(unknown[0], missing or movable)} {mend}"
            error = UndecidedError(log.source.name, cause, mend, code="unknown-joint")
            if missing:
                raise error.asking(Question(("rename",), [keys["rename"]]))
            raise error.asking(Question(("ignore",), [[*log.setup.ignore, *unknown]]))
        if unknown:
            notices.append(f"Logged joints that {arm.urdf.source} lacks are not used: {', '.join(unknown)}.")
    return list(dict.fromkeys(notices))


def _renaming(
    logged: Sequence[str], free: Sequence[str], unknown: list[str], missing: list[str]
) -> dict[str, str]:
    """The likeliest: by a shared ending, by numbers that start elsewhere, or else in order."""
    by_ending = {name: other for name in unknown for other in missing if other.endswith(name)}
    if len(set(by_ending.values())) == len(unknown):
        return by_ending
    for step in (1, -1):
        shifted = {_renumbered(name, step): name for name in free}
        if shifted.keys() == set(logged):
            return shifted
    return dict(zip(unknown, missing, strict=False))


def _renumbered(name: str, step: int) -> str:
    return re.sub(r"\d{1,3}$", lambda number: str(int(number[0]) + step), name)


def with_gains(log: Recording, gains: Mapping[str, float]) -> Recording:
    """Return the log with these gains, in N·m/A, if it has currents in place of torques."""
    usable = {joint: gain for joint, gain in gains.items() if log.has("current", [joint])}
    if log.has("torque", list(usable)):
        return log
    current = msgspec.structs.replace(log.setup.current, gain=usable)
    return log.with_setup(msgspec.structs.replace(log.setup, current=current))


def effort_scales(arm: Arm, gains: Mapping[str, float]) -> dict[str, float]:
    """Return a model's torque scales if they are its estimated `gains`: its logs' efforts were currents."""
    scales = arm.setup.log.torque.scale
    return scales if gains and isinstance(scales, dict) and gains.items() <= scales.items() else {}


def with_scales(logs: Sequence[Recording], scales: dict[str, float]) -> tuple[list[Recording], list[str]]:
    """Return the logs with these scales on efforts that no setup has converted, and a notice of that."""

    def is_raw(log: Recording) -> bool:
        setups = [log.setup, *([log.source.applied.log] if log.source.applied else [])]
        plain = all(x.torque.scale == 1 and x.torque.side == "joint" for x in setups)
        return plain and "torque" in log.mapping.signals and "current" not in log.mapping.signals

    if not (raw := [log for log in logs if scales and is_raw(log)]):
        return list(logs), []
    cause = "Its torque columns are taken for currents, as in the fit, and multiplied by the model's gains."
    notice = f"{raw[0].name}: {cause} If they are torques, pass --accept no-setup."
    return [
        with_keys(log, {"torque": {"scale": {j: x for j, x in scales.items() if log.has("torque", [j])}}})
        if log in raw
        else log
        for log in logs
    ], [notice]


def require_signals(logs: Sequence[Recording], arm: Arm, needs: Needs) -> None:
    """Refuse a log that lacks what is needed."""
    for log in logs if needs != "nothing" else ():
        if needs == "some command":
            require_commands(log)
        elif needs != "position" and (reason := unfit_reason(log, [])):
            mend = "If columns do hold them, name those with [log.torque] columns or [log.current] columns."
            raise InputError(log.source.name, reason, mend, code="missing-signal")
        log.require("position", arm.names)
        if needs in ("position", "some command"):
            continue
        load = "current" if needs == "some current" else "torque"
        known = measured(log, arm, load)
        if known.all() or (known.any() and needs != "every torque"):
            continue
        lacking = [joint for joint, own in zip(arm.names, known, strict=True) if not own]
        cause = f"The {load} of {', '.join(lacking)} was not measured, and this job needs it."
        mend = f"Record it, or name its column in a setup file ([log.{load}] columns)."
        if load == "torque" and measured(log, arm, "current")[~known].any():
            mend = "Give every joint's N·m/A in your setup file ([log.current]  gain = [...])"
            mend += "." if known.any() else ", or fit with --estimate-gains."
        if shared := ", ".join(joint for joint, own in zip(arm.names, arm.whole, strict=True) if not own):
            cause = f"The model is of a part, and {shared} also carries a branch that it leaves out."
            cause += f" This job needs the {load} of every joint."
            mend = f"Fit the whole robot, or fit the part with {shared} held still and listed under [locked]."
        if log.unmeasured:
            raise DataError(log.source.name, cause, mend, code="dead-channel")
        raise InputError(log.source.name, cause, mend, code="missing-signal")


def require_commands(log: Recording) -> None:
    """Refuse a log that has no joint's command, or a gripper's beside the end effector's."""
    action = [name for name in log.source.streams.get("action", {}) if name != "time"]
    if sum(log.has("command", [joint]) for joint in log.joints) > len(log.joints) / 2 * bool(action):
        return
    cause, mend = (
        "It has no commanded positions.",
        "If columns hold them, name them with [log.command] columns.",
    )
    if action:
        cause = f"Its actions ({', '.join(action[:8])}) are not positions of its joints."
        mend = (
            "If they are the end effector's, only whole poses named x, y, z and so on can be converted. "
            "Otherwise record the joints' targets too."
        )
    raise InputError(log.source.name, cause, mend, code="missing-signal")


def unfit_reason(log: Recording, findings: Iterable[Finding]) -> str | None:
    """Return why no setup could make a log with these findings fit for a fit, or None."""
    if not any(log.has(signal, [joint]) for signal in ("torque", "current") for joint in log.joints):
        if any(log.has("command", [joint]) for joint in log.joints):
            return "It has commands and no torque or current, so `torquefit twin` fits it, and `fit` cannot."
        return "It has no torque or current, so it can be stored and checked but not fitted."
    if any(finding.code == "unsigned" and not finding.setup for finding in findings):
        return "Its torque has no sign, so it can be stored and checked but not fitted."
    return None


def require_same_form(logs: Sequence[Recording], arm: Arm, needs: Needs, scales: Mapping[str, float]) -> None:
    """Stop at a log that came without a setup, if the model's own setup would give it other values.

    It may be a raw log like the model's, or a motion that is already in the URDF's terms. Nothing in it
    tells which. A wrong unit is left to the checks, which can see it. `scales` are the model's own to apply.
    """
    own = arm.setup.log
    signals = {"position": own.position, "velocity": own.velocity}
    signals |= {} if needs in ("position", "some command") else {"torque": own.torque}
    changed = [
        f"{signal}.{key}"
        for signal, setup in signals.items()
        for key in msgspec.to_builtins(setup)
        if key in ("sign", "scale", "offset", "side", "gravity_removed", "direction_bit", "twos_complement")
    ]
    changed = [key for key in changed if not (scales and key == "torque.scale")]
    for log in logs:
        if changed and log.given is None and log.source.applied is None and _may_be_raw(log, own, arm):
            cause = f"The model's own logs were read with [log] {', '.join(changed)}, and this one without."
            mend = "If it is saved like them, give that setup. If it needs none, pass --accept no-setup."
            raise DataError(log.source.name, cause, mend, code="no-setup")


def _may_be_raw(log: Recording, setup: LogSetup, arm: Arm) -> bool:
    """Whether the setup would read the same columns. Arrays without a torque are a planned motion."""
    try:
        same = log.with_setup(setup).mapping.signals["position"] == log.mapping.signals["position"]
    except InputError:
        return False
    return same and not setup.position.file and (bool(log.files) or log.has("torque", arm.names))
