"""Networks that sites train in rounds. Importing this loads PyTorch and Flower."""

from torquefit.federate._flower import LocalGrid
from torquefit.federate.rounds._coordinate import coordinate, run_rounds
from torquefit.federate.rounds._result import OUTPUTS, FederatedResult
from torquefit.federate.rounds._settings import RoundSettings, SiteLimits
from torquefit.federate.rounds._site import SiteClient
from torquefit.federate.rounds._state import CHECKPOINT, RoundRecord

__all__ = [
    "CHECKPOINT",
    "OUTPUTS",
    "FederatedResult",
    "LocalGrid",
    "RoundRecord",
    "RoundSettings",
    "SiteClient",
    "SiteLimits",
    "coordinate",
    "run_rounds",
]
