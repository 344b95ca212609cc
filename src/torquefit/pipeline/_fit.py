"""The main job: from a robot and its logs to a model, a report and simulator files."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from torquefit._files import PathLike, check_outputs, write_files
from torquefit._progress import notify
from torquefit.errors import InputError
from torquefit.export import to_mjcf, to_urdf
from torquefit.identify import Excerpt, assess, identify
from torquefit.logs import Episodes, recordings
from torquefit.model import Fitted, Input, Model, encode
from torquefit.pipeline._match import apart, logged_arm
from torquefit.report import as_json, render, summary_data
from torquefit.robot import Robot

OUTPUTS = ("model.tfit", "report.html", "summary.json", "robot.urdf", "robot.xml")


@dataclass(frozen=True, eq=False)
class Outcome:
    fitted: Fitted
    excerpts: list[Excerpt]

    def files(self, folder: Path, truth: Mapping[str, float] | None = None) -> dict[Path, bytes]:
        contents = (
            encode(self.fitted),
            render(self.fitted, self.excerpts, truth),
            as_json(summary_data(self.fitted)),
            to_urdf(self.fitted.variants["urdf_export"]),
            to_mjcf(self.fitted.variants["mjcf_export"]),
        )
        return {folder / name: content for name, content in zip(OUTPUTS, contents, strict=True)}


def fit(
    robot: Robot,
    episodes: Episodes,
    *,
    test: Episodes | None = None,
    seed: int = 0,
    output: PathLike | None = None,
) -> Model:
    """Identifies the dynamics of the joints that `episodes` logged.

    `test` episodes are only scored: they choose nothing. With `output`, that folder gets the model,
    the report, the summary and the simulator files. `seed` varies how the motion is cut into folds.
    """
    if not isinstance(robot, Robot):
        raise InputError("robot", f"A {type(robot).__name__} is not a robot.", "Use Robot.load(path) first.")
    logs = [*recordings(episodes), *(recordings(test) if test else [])]
    inputs = (*robot._inputs, *(file for log in logs for file in log.files))
    if output is not None:
        check_outputs([Path(output) / name for name in OUTPUTS], inputs)
    outcome = run_fit(robot, episodes, test, seed)
    if output is not None:
        write_files(outcome.files(Path(output)), inputs)
    return Model(outcome.fitted, inputs)


def run_fit(robot: Robot, episodes: Episodes, test: Episodes | None, seed: int) -> Outcome:
    if seed < 0:
        raise InputError("seed", f"It is {seed}.", "Give zero or more.")
    test_logs = list(recordings(test)) if test else []
    logs, repeats = apart(list(recordings(episodes)), test_logs)
    arm, remarks = logged_arm(robot._arm, logs)
    for log in test_logs:
        for signal in ("position", "torque"):
            log.require(signal, arm.names)
    notify(repeats + remarks)

    fitted, excerpts = identify(arm, logs, seed)
    errors, notices = None, fitted.results.notices
    if test_logs:
        errors, excerpts, test_notices = assess(fitted, test_logs)
        notices = notices + test_notices
    notify(notices)

    urdf = Input("urdf", arm.urdf.source, hashlib.sha256(arm.urdf.content).hexdigest())
    inputs = [urdf, *fitted.results.inputs, *(Input("test", log.name, log.digest) for log in test_logs)]
    results = msgspec.structs.replace(
        fitted.results, test=errors, inputs=inputs, notices=repeats + remarks + notices
    )
    return Outcome(replace(fitted, results=results), excerpts)
