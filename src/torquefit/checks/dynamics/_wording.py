"""A verdict as findings."""

from collections.abc import Sequence

import numpy as np

from torquefit._findings import Finding, setup_lines
from torquefit.checks.dynamics._faults import Fault
from torquefit.checks.dynamics._search import Detection, Verdict

_MOST_RIVALS = 4
_SUSPECTED = 3.0  # the least lead of a fault that is worth a remark of its own


def findings_of(verdict: Verdict, names: Sequence[str], place: str) -> list[Finding]:
    if not verdict.explains:
        return [_unexplained(verdict, place)]
    findings = [_error(detection, names, place) for detection in verdict.found]
    if delay := verdict.delay:
        evidence = (
            f"The torque is logged {abs(1000 * delay.seconds):.0f} ms "
            f"{'later' if delay.seconds > 0 else 'earlier'} than the position. "
            f"Shifted by that, it is fitted with {1 - delay.error_ratio:.0%} less error."
        )
        setup = {"log": {"torque": {"delay": delay.seconds}}}
        findings.append(Finding("delay", "warning", place, None, evidence, setup, repaired=True))
    return findings if verdict.found else findings + _remarks(verdict, names, place)


def _error(detection: Detection, names: Sequence[str], place: str) -> Finding:
    fault, before, after = detection.fault, detection.before.unexplained, detection.after.unexplained
    worst = int(np.argmax(np.log((before + 0.01) / (after + 0.01))))
    evidence = f"It seems that {fault.claim}. "
    if before[worst] > 1.2 * after[worst]:
        evidence += (
            f"As logged, an arm near the URDF leaves {before[worst]:.0%} of the torque of {names[worst]} "
            f"unexplained; with this undone, {after[worst]:.0%}"
        )
    else:
        evidence += "As logged, only an arm far from the URDF fits; with this undone, one near it does"
    evidence += f" (log odds {detection.lead:.0f})."
    if detection.rivals:
        others = "; or that ".join(map(_described, detection.rivals[:_MOST_RIVALS]))
        evidence += f" This motion cannot tell that from the chance that {others}."
    return Finding(fault.code, "error", place, _joint(fault, names), evidence, fault.setup)


def _remarks(verdict: Verdict, names: Sequence[str], place: str) -> list[Finding]:
    """What was neither shown nor ruled out."""
    remarks: list[Finding] = []
    told = set()
    for lead, fault in verdict.undecided:
        if lead >= _SUSPECTED and len(remarks) < 2 and (fault.code, fault.joints) not in told:
            told.add((fault.code, fault.joints))
            evidence = (
                f"The logs fit a little better if {fault.claim} (log odds {lead:.0f}), "
                "but this motion cannot decide it."
            )
            remarks.append(Finding(fault.code, "info", place, _joint(fault, names), evidence, fault.setup))
    rest = [fault for _, fault in verdict.undecided if (fault.code, fault.joints) not in told]

    unsure = {joint for fault in rest if fault.code == "sign" for joint in fault.joints or range(len(names))}
    unsure |= set(np.flatnonzero(~verdict.final.reading.points.moves).tolist())
    if unsure:
        evidence = (
            f"The direction of {', '.join(names[joint] for joint in sorted(unsure))} cannot be checked: "
            "this motion fits about as well with it reversed. Compare it with the URDF's axis by eye."
        )
        remarks.append(
            Finding("sign", "info", place, names[min(unsure)] if len(unsure) == 1 else None, evidence)
        )
    pairs = sorted({fault.joints for fault in rest if fault.code == "joint-order"})
    if pairs:
        listed = ", or of ".join(f"{names[a]} and {names[b]}" for a, b in pairs)
        evidence = (
            f"The order of {listed} cannot be checked: this motion fits about as well with them swapped."
        )
        remarks.append(Finding("joint-order", "info", place, None, evidence))
    return remarks


def _unexplained(verdict: Verdict, place: str) -> Finding:
    final = verdict.final
    share = np.median(final.unexplained[final.reading.points.moves])
    evidence = (
        f"No arm near the URDF explains these torques: {min(share, 1):.0%} of their deviation is left, "
        "whichever fault is undone. So signs, order, zeros and scale cannot be checked. "
        "Is this the right URDF?"
    )
    return Finding("sign", "info", place, None, evidence)


def _described(fault: Fault) -> str:
    return f"{fault.claim} ([{fault.code}], mended by  {'  '.join(setup_lines(fault.setup))})"


def _joint(fault: Fault, names: Sequence[str]) -> str | None:
    return names[fault.joints[0]] if fault.joints else None
