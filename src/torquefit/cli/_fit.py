from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from torquefit.cli._terminal import say, tell_written


class Residual(StrEnum):
    NONE = "none"


def fit(
    robot: Annotated[Path, Argument(metavar="ROBOT", help="The arm's URDF.")],
    logs: Annotated[list[Path], Argument(metavar="LOG...", help="CSV logs, or folders of them.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder for the results.")],
    setup: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML file with gravity, locked joints or a transmission.")
    ] = None,
    test: Annotated[
        list[Path] | None, Option(metavar="LOG", help="A log or folder that is only scored. May be repeated.")
    ] = None,
    residual: Annotated[Residual, Option(help="What to add to the physical model.")] = Residual.NONE,
    seed: Annotated[int, Option(metavar="N", help="Varies how the motion is cut into held-out parts.")] = 0,
) -> None:
    """Fit a model, and write it with a report and simulator files.

    Example: torquefit fit arm.urdf logs/ -o out/ --test other_day.csv
    """
    import torquefit as tf
    from torquefit.model import error_table
    from torquefit.pipeline import OUTPUTS

    arm = tf.Robot.load(robot, setup=setup)
    model = tf.fit(arm, tf.read(*logs), test=tf.read(*test) if test else None, seed=seed, output=output)
    errors = model._fitted.results.headline
    say(f"{errors.verdict()}\n\n{error_table(errors)}")
    tell_written(output / name for name in OUTPUTS)
