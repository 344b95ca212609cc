"""Checks logs, without fitting them."""

from pathlib import Path

from torquefit.base.files import PathLike, check_outputs, write_files
from torquefit.base.findings import Finding
from torquefit.base.progress import notify
from torquefit.diagnose import review, unfit_reason
from torquefit.logs import Episodes, recordings
from torquefit.prepare.checks import check_joint_names, guesses
from torquefit.report import render_findings
from torquefit.robot import Robot, arm_of


def check(
    episodes: Episodes, robot: Robot | None = None, *, output: PathLike | None = None
) -> list[dict[str, str | None]]:
    """What is wrong with some logs, as `check --json` lists it. `output` is an HTML page with plots.

    Without a robot, the checks that need its limits or dynamics are left out.
    """
    return [finding.as_data() for finding in find(episodes, robot, output)]


def find(episodes: Episodes, robot: Robot | None, output: PathLike | None) -> list[Finding]:
    arm = None if robot is None else arm_of(robot)
    logs = [log.on(arm, arm.setup) if arm else log for log in recordings(episodes)]
    inputs = [*(robot._inputs if robot else ()), *(file for log in logs for file in log.files)]
    if output is not None:
        check_outputs([Path(output)], inputs)
    notices = guesses(logs) + (check_joint_names(arm, logs) if arm else [])
    notify(notices)
    result = review(logs, arm)
    if unfit := [log for log in logs if unfit_reason(log, [])]:
        others = f" and {len(unfit) - 1} more" * (len(unfit) > 1)
        notify([f"{unfit[0].name}{others}: {unfit_reason(unfit[0], [])}"])
    if output is not None:
        write_files(
            {Path(output): render_findings(logs, result, notices, with_robot=arm is not None)}, inputs
        )
    return result.findings
