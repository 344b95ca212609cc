"""Settles what a fit works on: the recipe, the logs that agree, and the differences between their runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torquefit.identify._compare import Comparison, compare
from torquefit.identify._corrected import Corrector
from torquefit.identify._pilot import Pilot, run_pilot
from torquefit.identify._summarise import Summarised, summarise
from torquefit.logs import Recording
from torquefit.model import Drive
from torquefit.robot import Arm


@dataclass(frozen=True, eq=False)
class Survey:
    """The pilot and the summaries are of the shared arm: the runs' differences are taken out of both."""

    pilot: Pilot
    logs: list[Recording]  # without those that are left out
    comparison: Comparison
    summarised: Summarised

    def with_drive(self, drive: Drive) -> "Survey":
        """Return it with further terms, which takes another pass over the logs."""
        pilot, correct = self.pilot.with_drive(drive), Corrector(self.comparison.runs, self.comparison.shared)
        return replace(self, pilot=pilot, summarised=summarise(self.logs, pilot.recipe, correct))


def survey(
    arm: Arm, logs: Sequence[Recording], seed: int, derivatives: str | None = None, accept: Sequence[str] = ()
) -> Survey:
    """Pass over the logs, and once more if their runs differ. `identify` explains the arguments."""
    pilot = run_pilot(arm, logs, seed, derivatives)
    summarised = summarise(logs, pilot.recipe)
    found = compare(pilot.recipe.layout, pilot.recipe.smoothing.band, summarised.segments, accept)
    logs = [log for log in logs if log.name not in found.left_out]
    if found.runs:
        correct = Corrector(found.runs, found.shared)
        pilot = run_pilot(arm, logs, seed, derivatives, correct=correct)
        summarised = summarise(logs, pilot.recipe, correct)
    return Survey(pilot, logs, found, summarised)
