"""How the logs were read: what was guessed, and whether their joints are the robot's."""

import re
from collections import defaultdict
from collections.abc import Sequence

from torquefit.base.errors import InputError, suggest
from torquefit.base.findings import setup_lines
from torquefit.logs import Recording
from torquefit.robot import MOVABLE, Arm


def guesses(logs: Sequence[Recording]) -> list[str]:
    """What the readers and the mapping guessed, each said once."""
    where: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for log in logs:
        where[log.guesses].append(log.name)
    return [
        f"{names[0]}{f' and {len(names) - 1} more' * (len(names) > 1)}: {' '.join(said)}"
        for said, names in where.items()
        if said
    ]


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
            keys = (
                {"rename": _renaming(log.joints, arm.names, unknown, missing)}
                if missing
                else {"ignore": unknown}
            )
            other = " or, for joints that are no part of the arm,  ignore = [...]" if missing else ""
            mend = f"In your setup file, set  {'  '.join(setup_lines({'log': keys}))}{other}"
            raise InputError(log.name, cause, f"{suggest(unknown[0], missing or movable)} {mend}")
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
