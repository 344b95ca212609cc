"""Finds a fault that some logs have and others do not, which no reading of them all would undo."""

from collections.abc import Mapping, Sequence

import numpy as np

from torquefit.diagnose._belief import Belief
from torquefit.diagnose._points import Trace
from torquefit.diagnose._refit import Reading
from torquefit.diagnose._search import MARGIN, POINTS, Trial, examine, trial_of

_STANDS_OUT = 0.7  # in cost for each sample, from the best log; about a doubled error on one joint


def odd_logs(belief: Belief, trace: Trace, logs: Mapping[str, Sequence[int]]) -> list[str]:
    """The logs that share the worst one's fault, if some other is clearly free of it."""
    if len(logs) < 2:
        return []
    points = {name: trace.points(POINTS, 0.0, excerpts) for name, excerpts in logs.items()}
    plain = {name: trial_of(belief, Reading.plain(belief, own)) for name, own in points.items() if own}
    if len(plain) < 2:
        return []
    misfits = {name: _misfit(trial) for name, trial in plain.items()}
    worst = max(misfits, key=lambda name: misfits[name])
    if misfits[worst] - min(misfits.values()) < _STANDS_OUT:
        return []
    verdict = examine(belief, trace, logs[worst])
    if verdict is None or not verdict.found:
        return []
    undo = verdict.found[0].fault.undo
    leads = {name: trial.cost - trial_of(belief, undo(trial.reading)).cost for name, trial in plain.items()}
    return [name for name, lead in leads.items() if lead > MARGIN] if min(leads.values()) < -MARGIN else []


def _misfit(trial: Trial) -> float:
    """The cost for each sample, less that of explaining nothing, so that logs can be compared."""
    points = trial.reading.points
    return trial.cost / points.samples - float(np.log(points.spread[points.moves]).sum())
