"""The checks that need the arm's dynamics."""

from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from torquefit._findings import Finding
from torquefit.checks.dynamics._belief import belief_in
from torquefit.checks.dynamics._points import trace_of
from torquefit.checks.dynamics._search import examine
from torquefit.checks.dynamics._wording import findings_of
from torquefit.robot import Arm
from torquefit.signals import Samples

_TOO_LITTLE = "Signs, order, zeros, scale and delay cannot be checked: there is too little unbroken motion."


def diagnose(arm: Arm, excerpts: Sequence[tuple[str, Samples]], place: str) -> list[Finding]:
    """Wrong signs, order, zeros, mounting, scale, gravity and delay. `place` names all the logs."""
    with threadpool_limits(1), np.errstate(all="ignore"):
        try:
            trace = trace_of(arm, [samples for _, samples in excerpts])
            verdict = trace and examine(belief_in(arm), trace)
        except np.linalg.LinAlgError:
            verdict = None
    if verdict is None:
        return [Finding("sign", "info", place, None, _TOO_LITTLE)]
    return findings_of(verdict, arm.names, place)
