from torquefit.cli._options import Accept, AsJson, Logs, ModelFile, SetupFile
from torquefit.cli._terminal import say


def evaluate(
    model: ModelFile, logs: Logs, setup: SetupFile = None, accept: Accept = None, as_json: AsJson = False
) -> None:
    """Measure a model's error on logs, beside the URDF's.

    Example: torquefit evaluate out/model.tfit other_day/
    """
    import json

    import torquefit as tf
    from torquefit.model import error_table
    from torquefit.pipeline import measure
    from torquefit.report import errors_as_data

    errors = measure(tf.load(model), tf.read(*logs, setup=setup), accept or ())
    if as_json:
        print(json.dumps(errors_as_data(errors), indent=1))
    else:
        say(f"{errors.verdict()}\n\n{error_table(errors)}")
