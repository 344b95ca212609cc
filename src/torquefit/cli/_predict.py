from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from torquefit.cli._terminal import tell_written

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="The model.tfit that a fit wrote.")]


def predict(
    model: ModelFile,
    log: Annotated[Path, Argument(metavar="LOG", help="One log or planned motion. It needs no torque.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The CSV file to write.")],
) -> None:
    """Predict the torque at every row of a log.

    Example: torquefit predict out/model.tfit motion.csv -o torque.csv
    """
    import torquefit as tf
    from torquefit.pipeline import write_prediction

    write_prediction(tf.load(model), tf.read(log), output)
    tell_written([output])
