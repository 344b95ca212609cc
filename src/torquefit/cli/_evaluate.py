from typing import Annotated

from typer import Option

from torquefit.cli._options import Accept, AsJson, Logs, ModelFile, SetupFile
from torquefit.cli._terminal import show


def evaluate(
    model: ModelFile,
    logs: Logs,
    setup: SetupFile = None,
    accept: Accept = None,
    replay: Annotated[
        bool, Option("--replay", help="Also drive the new MJCF and the URDF with the logs, in MuJoCo.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Measure a model's error on logs, beside the URDF's.

    Example: torquefit evaluate out/model.tfit other_day/
    """
    import torquefit as tf
    from torquefit.jobs import measure

    measured = measure(tf.load(model), tf.read(*logs, setup=setup), accept or (), replay)
    show(measured.data(), as_json, measured.text())
