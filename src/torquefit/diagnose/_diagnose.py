"""The checks that need the arm's dynamics."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from torquefit.base.findings import Finding
from torquefit.diagnose._belief import belief_in
from torquefit.diagnose._odd_logs import odd_logs
from torquefit.diagnose._points import trace_of
from torquefit.diagnose._search import examine
from torquefit.diagnose._wording import findings_of
from torquefit.prepare.signals import Samples
from torquefit.robot import Arm

_NOT_ALL = " Other logs do not have this fault, so the same setup cannot serve both."
_TOO_LITTLE = "Signs, order, zeros, scale and delay cannot be checked: there is too little unbroken motion."


def diagnose(arm: Arm, excerpts: Sequence[tuple[str, Samples]]) -> list[Finding]:
    """Find wrong signs, order, zeros, mounting, scale, gravity and delay.

    Args:
        arm: The arm as its description gives it.
        excerpts: Each log's name and some of its rows, with torques.

    Returns:
        Findings. One whose file is "" is of all the logs.
    """
    with threadpool_limits(1), np.errstate(all="ignore"):
        try:
            findings = _findings(arm, excerpts)
        except np.linalg.LinAlgError:
            findings = None
    return (
        [Finding("sign", "info", "", None, _TOO_LITTLE, subject="motion")] if findings is None else findings
    )


def _findings(arm: Arm, excerpts: Sequence[tuple[str, Samples]]) -> list[Finding] | None:
    trace = trace_of(arm, [samples for _, samples in excerpts])
    if trace is None:
        return None
    belief, names = belief_in(arm), [name for name, _ in excerpts]
    logs = {name: [k for k, other in enumerate(names) if other == name] for name in names}
    if odd := odd_logs(belief, trace, logs):
        verdict = examine(belief, trace, [k for name in odd for k in logs[name]])
        if verdict and verdict.found and verdict.explains:
            return [
                replace(finding, evidence=finding.evidence + _NOT_ALL)
                for name in odd
                for finding in findings_of(verdict, arm.names, name)
            ]
    verdict = examine(belief, trace)
    return findings_of(verdict, arm.names, "") if verdict else None
