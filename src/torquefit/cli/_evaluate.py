from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from torquefit.cli._predict import ModelFile
from torquefit.cli._terminal import say


def evaluate(
    model: ModelFile,
    logs: Annotated[list[Path], Argument(metavar="LOG...", help="CSV logs with torque, or folders of them.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON, and nothing else.")] = False,
) -> None:
    """Measure a model's error on logs, beside the URDF's.

    Example: torquefit evaluate out/model.tfit other_day/
    """
    import json

    import torquefit as tf
    from torquefit.model import error_table
    from torquefit.pipeline import measure

    if as_json:
        print(json.dumps(tf.evaluate(tf.load(model), tf.read(*logs)), indent=1))
    else:
        errors = measure(tf.load(model), tf.read(*logs))
        say(f"{errors.verdict()}\n\n{error_table(errors)}")
