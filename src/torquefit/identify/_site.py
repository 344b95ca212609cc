"""Holds one site's motion against a model that it is to train with others."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from torquefit.base.errors import DataError
from torquefit.base.findings import Finding
from torquefit.identify._agreement import DISAGREEMENT
from torquefit.identify._corrected import Corrector
from torquefit.identify._differences import Differences, plain_run
from torquefit.identify._folds import Stretch, samples_at
from torquefit.identify._layout import Layout
from torquefit.identify._problem import Problem, own_terms
from torquefit.identify._rows import Rows, rows_of
from torquefit.identify._summary import Summary
from torquefit.model import Fitted, described

_EXPLAINED = 0.5  # of the error; less than that is the network's to learn
_HOPELESS = 0.3  # of a torque's RMS; no residual is so large


def as_shared(
    fitted: Fitted, stretches: Sequence[Stretch], accept: Sequence[str]
) -> tuple[list[Stretch], list[Finding]]:
    """Return the stretches without a payload, offsets or friction that are clearly not the model's.

    Raises:
        DataError: With the code `logs-differ`, if they are far from the model and no such difference helps.
    """
    layout, band, log = Layout(fitted.dynamics.drive), fitted.smoothing.band, stretches[0].log
    rows = Rows.joined([rows_of(stretch.motion, layout, fitted.smoothing) for stretch in stretches])
    whole, vector = Summary.of(rows, rows.motion_weights(fitted.arm), "site"), layout.vector(fitted.dynamics)
    size = np.sqrt(whole.mean(whole.squares))
    usual = np.fmax(np.array(fitted.results.validation.usual, dtype=float), 0.01 * (size + 0.05 * size.max()))
    before = np.sqrt(whole.mean(layout.squared_errors(whole.grams, vector))) / usual
    if before.max() <= DISAGREEMENT:
        return list(stretches), []
    problem = replace(Problem.of(layout, band, whole, own_terms(layout)), noise=usual)
    differences = Differences(problem, vector, whole)
    values = differences.estimate(whole, differences.kinds == "payload")
    after = np.sqrt(whole.mean(layout.squared_errors(whole.grams, vector + differences.directions @ values)))
    hopeless = (after > DISAGREEMENT * usual) & (after > _HOPELESS * np.minimum(size, _torques(fitted)))
    if hopeless.any() and "logs-differ" not in accept:
        joint = fitted.arm.joints[k := int(hopeless.argmax())]
        cause = (
            f"It is {after[k]:.2g} {joint.torque_unit} from the model at {joint.name}, whatever its payload."
        )
        mend = "Check its units, gains and signs. If it is right as it is, pass --accept logs-differ."
        raise DataError(log, cause, mend, code="logs-differ")
    if (after / usual).max() > _EXPLAINED * before.max():
        return list(stretches), []
    run = msgspec.structs.replace(differences.added(plain_run(layout, log, 0.0), values), differs=True)
    correct = Corrector([run], fitted.dynamics)
    corrected = [
        Stretch(own.log, samples_at(own.samples, own.motion, motion), motion)
        for own in stretches
        for _, motion in correct(log, own.motion, band)
    ]
    evidence = f"This site has {described(fitted.arm, run)}. That is taken out before the network learns."
    return corrected, [Finding("logs-differ", "warning", log, None, evidence)]


def _torques(fitted: Fitted) -> np.ndarray:
    return np.nan_to_num(np.array(fitted.results.validation.torque, dtype=float), nan=np.inf)
