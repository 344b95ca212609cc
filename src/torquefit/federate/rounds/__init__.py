"""Networks that sites train in rounds. Importing this loads PyTorch and Flower."""

from torquefit.federate.rounds._coordinate import coordinate, run_rounds
from torquefit.federate.rounds._local import LocalGrid
from torquefit.federate.rounds._messages import OTHER_MODEL
from torquefit.federate.rounds._outcome import OUTPUTS, Outcome
from torquefit.federate.rounds._settings import Settings
from torquefit.federate.rounds._site import Site
from torquefit.federate.rounds._state import CHECKPOINT, Round

__all__ = [
    "CHECKPOINT",
    "OTHER_MODEL",
    "OUTPUTS",
    "LocalGrid",
    "Outcome",
    "Round",
    "Settings",
    "Site",
    "coordinate",
    "run_rounds",
]
