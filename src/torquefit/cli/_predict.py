from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from torquefit.cli._options import Accept, ModelFile, SetupFile
from torquefit.cli._terminal import tell_written


def predict(
    model: ModelFile,
    log: Annotated[Path, Argument(metavar="LOG", help="One log or planned motion. It needs no torque.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The CSV file to write.")],
    setup: SetupFile = None,
    accept: Accept = None,
    band: Annotated[
        bool, Option("--band", help="Add each torque's 90% half-width, as <joint>_band.")
    ] = False,
) -> None:
    """Predict the torque at every row of a log.

    Example: torquefit predict out/model.tfit motion.csv -o torque.csv
    """
    import torquefit as tf
    from torquefit.jobs import write_prediction

    write_prediction(tf.load(model), tf.read(log, setup=setup), output, accept or (), band)
    tell_written([output])
