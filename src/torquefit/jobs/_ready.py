"""Makes logs ready to be compared with a fitted model."""

from collections.abc import Iterable, Sequence

from torquefit.base.progress import notify
from torquefit.jobs._gains import with_gains
from torquefit.jobs._match import require_signals
from torquefit.jobs._screen import accepted, screen
from torquefit.logs import Recording
from torquefit.model import Model, fitted_of
from torquefit.prepare.checks import guesses


def ready(model: Model, logs: Iterable[Recording], accept: str | Sequence[str]) -> list[Recording]:
    """In the model's joints and torques, checked and repaired."""
    fitted = fitted_of(model)
    placed = [log.on(fitted.arm) for log in logs]
    notify(guesses(placed))
    placed = [with_gains(log, fitted.results.estimated_gains) for log in placed]
    require_signals(placed, fitted.arm)
    return screen(placed, fitted.arm, accepted(accept), fitting=False)[0].recordings
