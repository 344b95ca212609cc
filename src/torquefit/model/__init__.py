"""The model, its drive terms and its file."""

from torquefit.model import _formula_results as formula_results
from torquefit.model import terms
from torquefit.model._dynamics import Drive, Dynamics, Parts
from torquefit.model._equations import LEGEND, equations, motor_names, spelled, spelled_sum
from torquefit.model._file import VARIANTS, Fitted, encode
from torquefit.model._formula_results import FormulaResults
from torquefit.model._model import Model, States, error_table, load
from torquefit.model._network_results import NetworkResults
from torquefit.model._results import Coverage, Errors, Estimate, Gain, Input, Label, Results
from torquefit.model._samples import doubt_notice, load_samples, turning
from torquefit.model._stream import Stream

__all__ = [
    "LEGEND",
    "VARIANTS",
    "Coverage",
    "Drive",
    "Dynamics",
    "Errors",
    "Estimate",
    "Fitted",
    "FormulaResults",
    "Gain",
    "Input",
    "Label",
    "Model",
    "NetworkResults",
    "Parts",
    "Results",
    "States",
    "Stream",
    "doubt_notice",
    "encode",
    "equations",
    "error_table",
    "formula_results",
    "load",
    "load_samples",
    "motor_names",
    "spelled",
    "spelled_sum",
    "terms",
    "turning",
]
