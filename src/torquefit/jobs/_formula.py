"""A fit with `--residual formula`."""

from collections.abc import Sequence

from torquefit.identify import Excerpt
from torquefit.jobs._method import Method
from torquefit.logs import Recording
from torquefit.model import Fitted
from torquefit.residual.formulas import fit_with_formulas
from torquefit.robot import Arm


def identify_with_formulas(
    arm: Arm, logs: Sequence[Recording], method: Method
) -> tuple[Fitted, list[Excerpt]]:
    return fit_with_formulas(arm, logs, method.seed, method.derivatives, method.minutes)
