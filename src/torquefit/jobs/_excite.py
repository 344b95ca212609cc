"""From a robot to the motion that it should be recorded on. The optimiser is imported on use."""

from pathlib import Path
from typing import TYPE_CHECKING

from torquefit.base.errors import InputError
from torquefit.base.files import PathLike, check_outputs, write_files
from torquefit.base.progress import notify
from torquefit.logs import Episode
from torquefit.model import Model
from torquefit.robot import Robot, arm_of

if TYPE_CHECKING:
    from torquefit.excitation import Design, Request


def excite(
    robot: Robot,
    *,
    seconds: float = 30.0,
    rate: float = 100.0,
    slow: float = 1.0,
    after: Model | None = None,
    seed: int = 0,
    output: PathLike | None = None,
) -> Episode:
    """Designs a motion from rest to rest that reveals the robot's dynamics, with `rate` rows a second.

    It keeps to the limits and obstacles of the URDF and the robot's setup, or else raises `DataError`.
    `slow` plays the same path that many times slower, for a trial. `after` aims at what that model's
    logs lacked. `output` is a .csv file, or a .yaml file for ROS; a preview page is written beside it.
    """
    from torquefit.excitation import Request

    return run_excite(robot, Request(seconds, rate, slow, after, seed), output).episode()


def run_excite(robot: Robot, request: "Request", output: PathLike | None = None) -> "Design":
    from torquefit.excitation import design, to_csv, to_ros_yaml
    from torquefit.report._preview import render_preview

    writers = {".csv": to_csv, ".yaml": to_ros_yaml, ".yml": to_ros_yaml}
    arm = arm_of(robot)
    path = None if output is None else Path(output)
    inputs = [*robot._inputs, *(request.after._files if request.after else ())]
    if path is not None:
        if path.suffix.lower() not in writers:
            raise InputError(path, "Its name does not tell its format.", "End it in .csv, or .yaml for ROS.")
        check_outputs([path, preview_path(path)], inputs)
    made = design(arm, robot._inputs[0] if robot._inputs else Path(arm.urdf.source), request)
    if path is not None:
        files = {path: writers[path.suffix.lower()](made), preview_path(path): render_preview(made)}
        write_files(files, [*inputs, *made.shapes.files])
    notify([made.warning] if made.warning else [])
    return made


def preview_path(output: Path) -> Path:
    return output.with_suffix(".html")
