"""Checks logs, without fitting them."""

import html
from pathlib import Path

from torquefit.base.files import PathLike, check_outputs, write_files
from torquefit.base.findings import Finding
from torquefit.base.progress import notify
from torquefit.diagnose import DIAGNOSIS
from torquefit.logs import Episodes, recordings
from torquefit.prepare import prepare, unfit_reason
from torquefit.report import render_findings
from torquefit.robot import Robot, arm_of


class Findings(list[dict[str, str | None]]):
    """A plain list, which a notebook shows as a table."""

    def _repr_html_(self) -> str:
        if not self:
            return "<p>No fault was found.</p>"
        rows = ["".join(f"<th>{key}</th>" for key in self[0])]
        for finding in self:
            cells = (html.escape(text or "") for text in finding.values())
            rows.append("".join(f'<td style="text-align: left">{cell}</td>' for cell in cells))
        return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def check(
    episodes: Episodes, robot: Robot | None = None, *, output: PathLike | None = None
) -> list[dict[str, str | None]]:
    """Find what is wrong with some logs.

    Args:
        episodes: The logs.
        robot: The arm. Without it, the checks that need its limits or dynamics are left out.
        output: An HTML page to write, with the signals plotted and the findings marked.

    Returns:
        The findings, the worst first, each with its code, severity, file, joint and message.

    Raises:
        InputError: If a log's joints are not the robot's, or the page cannot be written.
    """
    return Findings(finding.as_data() for finding in find(episodes, robot, output))


def find(episodes: Episodes, robot: Robot | None, output: PathLike | None) -> list[Finding]:
    """Return the findings of `check` as objects."""
    arm, logs = None if robot is None else arm_of(robot), list(recordings(episodes))
    inputs = [*(robot._inputs if robot else ()), *(file for log in logs for file in log.files)]
    if output is not None:
        check_outputs([Path(output)], inputs)
    prepared = prepare(logs, arm, "nothing", new_model=True, diagnose=DIAGNOSIS)
    if unfit := [log for log in prepared.logs if unfit_reason(log, [])]:
        others = f" and {len(unfit) - 1} more" * (len(unfit) > 1)
        notify([f"{unfit[0].name}{others}: {unfit_reason(unfit[0], [])}"])
    if output is not None:
        page = render_findings(prepared.as_logged, prepared, prepared.notices, with_robot=arm is not None)
        write_files({Path(output): page}, inputs)
    return prepared.findings
