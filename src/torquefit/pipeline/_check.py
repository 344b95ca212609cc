"""Checks logs, without fitting them."""

from pathlib import Path

from torquefit._files import PathLike, check_outputs, write_files
from torquefit._findings import Finding
from torquefit._progress import notify
from torquefit.checks import review, unfit_reason
from torquefit.logs import Episodes, recordings
from torquefit.pipeline._match import check_joint_names
from torquefit.pipeline._screen import guesses
from torquefit.report import render_findings
from torquefit.robot import Robot


def check(
    episodes: Episodes, robot: Robot | None = None, *, output: PathLike | None = None
) -> list[dict[str, str | None]]:
    """What is wrong with some logs, as `check --json` lists it. `output` is an HTML page with plots.

    Without a robot, the checks that need its limits or dynamics are left out.
    """
    return [finding.as_data() for finding in find(episodes, robot, output)]


def find(episodes: Episodes, robot: Robot | None, output: PathLike | None) -> list[Finding]:
    arm = robot._arm if robot else None
    logs = [log.on(arm, arm.setup) if arm else log for log in recordings(episodes)]
    inputs = [*(robot._inputs if robot else ()), *(file for log in logs for file in log.files)]
    if output is not None:
        check_outputs([Path(output)], inputs)
    notices = guesses(logs) + (check_joint_names(arm, logs) if arm else [])
    notify(notices)
    result = review(logs, arm)
    if reason := unfit_reason(logs[0], []):
        notify([f"{logs[0].name}: {reason}"])
    if output is not None:
        write_files(
            {Path(output): render_findings(logs, result, notices, with_robot=arm is not None)}, inputs
        )
    return result.findings
