"""The checks that need the arm's dynamics, and their results as findings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from torquefit.base.arrays import Flags
from torquefit.base.findings import Finding, setup_lines
from torquefit.diagnose._convention import wrong_convention
from torquefit.diagnose._delay import Delay
from torquefit.diagnose._faults import PREFIXES, Fault
from torquefit.diagnose._gains import PAYLOAD_RUN, gains_of
from torquefit.diagnose._points import FilteredLogs, filter_logs
from torquefit.diagnose._prior import LinkPrior, link_prior, with_guess_scaled
from torquefit.diagnose._search import POINTS, Detection, SearchResult, faulty_logs, find_faults
from torquefit.diagnose._torques import COMPUTED, copied_torques, is_computed
from torquefit.prepare.signals import Samples
from torquefit.robot import Arm

_NOT_ALL = " Other logs do not have this fault, so the same setup cannot serve both."
_TOO_LITTLE = "Signs, order, zeros, scale and delay cannot be checked: there is too little unbroken motion."
_CURRENTS = "If they are currents, this motion does not show each motor's gain, so take those from the maker."

_MOST_ALTERNATIVES = 4
_SUSPECTED = 3.0  # the least log odds of a fault that is worth a remark of its own


def diagnose(
    arm: Arm, excerpts: Sequence[tuple[str, Samples]], assumed_rate: float | None = None
) -> list[Finding]:
    """Find wrong signs, order, zeros, mounting, scale, gravity and delay, and torques that were not measured.

    Args:
        arm: The arm as its description gives it.
        excerpts: Each log's name and some of its rows, with torques.
        assumed_rate: In Hz, if the logs' times were counted and not measured. It is then tested too.

    Returns:
        Findings. One whose file is "" is of all the logs.
    """
    with threadpool_limits(1), np.errstate(all="ignore"):
        try:
            findings = _findings(arm, excerpts, assumed_rate)
        except np.linalg.LinAlgError:
            findings = None
    return (
        [Finding("sign", "info", "", None, _TOO_LITTLE, subject="motion")] if findings is None else findings
    )


def _findings(arm: Arm, excerpts: Sequence[tuple[str, Samples]], rate: float | None) -> list[Finding] | None:
    rows = [samples for _, samples in excerpts]
    filtered = filter_logs(arm, rows)
    points = filtered and filtered.points(POINTS)
    if not filtered or not points:
        return None
    # Some mend might well make a copy fit, and would be wrong.
    if copies := copied_torques(arm, points, rows):
        return [_copied(copies)]
    # Under wrong kinematics, so might a swap or a sign.
    if convention := wrong_convention(arm, points):
        return [convention]
    faults = _faults(
        with_guess_scaled(arm, points), replace(filtered, assumed_rate=rate), [name for name, _ in excerpts]
    )
    if faults is not None and is_computed(arm, points, rows):
        return [*faults, COMPUTED]
    return faults


def _copied(copies: Mapping[str, str]) -> Finding:
    (joint, source), *others = copies.items()
    alike = ", ".join(name for name, _ in others)
    evidence = (
        f"The torque of {joint} is a copy of {source}{f', and likewise for {alike}' * bool(others)}: "
        "the links' weight and inertia are not in it. Name the right columns with [log.torque] columns."
    )
    return Finding("implausible", "error", "", None if others else joint, evidence, subject="copy")


def _faults(arm: Arm, filtered: FilteredLogs, names: Sequence[str]) -> list[Finding] | None:
    prior = link_prior(arm)
    logs = {name: [k for k, other in enumerate(names) if other == name] for name in names}
    if faulty := faulty_logs(prior, filtered, logs):
        result = find_faults(prior, filtered, among := [k for name in faulty for k in logs[name]])
        if result and result.found and result.explains:
            return [
                replace(finding, evidence=finding.evidence + _NOT_ALL)
                for name in faulty
                for finding in findings_of(_by_motor(result, prior, filtered, among), arm.names, name)
            ]
    result = find_faults(prior, filtered)
    return findings_of(_by_motor(result, prior, filtered), arm.names, "") if result else None


def _by_motor(
    result: SearchResult, prior: LinkPrior, filtered: FilteredLogs, logs: Sequence[int] | None = None
) -> SearchResult:
    """Gives each joint its own scale where all are wrong, since no two motors need have one gain."""
    faults = [detection.fault for detection in result.found]
    whole = next((k for k, x in enumerate(faults) if x.code == "torque-scale" and not x.joints), None)
    if whole is None or (common := faults[whole].setup["log"]["torque"]["scale"]) in PREFIXES:
        return result
    if any(fault.code != "torque-scale" for fault in faults):
        # The gains can be found only once the others are mended.
        return replace(result, found=[x for x in result.found if x.fault.code != "torque-scale"])
    gains = gains_of(prior, filtered, logs)
    scale = {name: float(f"{gains[name][0]:.3g}") if name in gains else 0.0 for name in prior.arm.names}
    claim = faults[whole].claim
    if not gains:
        claim += f". If all are in one other unit, its scale is about {common}. {_CURRENTS}"
    elif unknown := [name for name in scale if name not in gains]:
        claim += (
            f". The links hardly load {', '.join(unknown)}, so that scale cannot be measured. "
            f"It is 0 below, which leaves that torque out of the fit. {PAYLOAD_RUN}"
        )
    setup = {"log": {"torque": {"scale": scale}}} if gains else {}
    fault = replace(faults[whole], claim=claim.removesuffix("."), setup=setup)
    return replace(result, found=[replace(result.found[whole], fault=fault, alternatives=[])])


def findings_of(result: SearchResult, names: Sequence[str], place: str) -> list[Finding]:
    """Return a search's result as findings about the log `place`. `names` are the joints'."""
    if not result.explains:
        return [_unexplained(result, place)]
    findings = [_error(detection, names, place) for detection in result.found]
    if result.delay and not findings:
        findings.append(_delay(result.delay, place))
    return findings if result.found else findings + _remarks(result, names, place)


def _delay(delay: Delay, place: str) -> Finding:
    shift = (
        f"{abs(1000 * delay.seconds):.0f} ms {'later' if delay.seconds > 0 else 'earlier'} than the position"
    )
    setup = {"log": {"torque": {"delay": delay.seconds}}}
    if not delay.sure:
        evidence = (
            f"The torque may be logged {shift}, "
            "but friction that sticks or reverses slowly would look the same in this motion."
        )
        return Finding("delay", "info", place, None, evidence, setup)
    gain = f"Shifted by that, it is fitted with {1 - delay.error_ratio:.0%} less error."
    return Finding(
        "delay", "warning", place, None, f"The torque is logged {shift}. {gain}", setup, repaired=True
    )


def _error(detection: Detection, names: Sequence[str], place: str) -> Finding:
    fault, before, after = detection.fault, detection.before.unexplained, detection.after.unexplained
    worst = int(np.argmax(np.log((before + 0.01) / (after + 0.01))))
    evidence = f"It seems that {fault.claim}. "
    if before[worst] > 1.2 * after[worst]:
        evidence += (
            f"As logged, an arm near the URDF leaves {before[worst]:.0%} of the torque of {names[worst]} "
            f"unexplained; with this corrected, {after[worst]:.0%}"
        )
    else:
        evidence += "As logged, only an arm far from the URDF fits; with this corrected, one near it does"
    evidence += f" (log odds {detection.log_odds:.0f})."
    if detection.alternatives:
        others = "; or that ".join(map(_described, detection.alternatives[:_MOST_ALTERNATIVES]))
        evidence += f" This motion fits equally well with the explanation that {others}."
    return Finding(fault.code, "error", place, _joint(fault, names), evidence, fault.setup)


def _remarks(result: SearchResult, names: Sequence[str], place: str) -> list[Finding]:
    """What was neither shown nor ruled out."""
    remarks: list[Finding] = []
    told = set()
    for log_odds, fault in result.undecided:
        if log_odds >= _SUSPECTED and len(remarks) < 2 and (fault.code, fault.joints) not in told:
            told.add((fault.code, fault.joints))
            evidence = (
                f"The logs fit a little better if {fault.claim} (log odds {log_odds:.0f}), "
                "but this motion cannot decide it."
            )
            remarks.append(Finding(fault.code, "info", place, _joint(fault, names), evidence, fault.setup))
    rest = [fault for _, fault in result.undecided if (fault.code, fault.joints) not in told]
    for code, joints, evidence in _undecided(result, rest, names):
        remarks.append(Finding(code, "info", place, joints[0] if len(joints) == 1 else None, evidence))
    return remarks


def _undecided(
    result: SearchResult, faults: Sequence[Fault], names: Sequence[str]
) -> Iterator[tuple[str, list[str], str]]:
    """A code, its joints and the evidence, for each kind of fault that may be there unseen."""

    def joints_of(code: str, besides: Flags) -> list[str]:
        own = {joint for fault in faults if fault.code == code for joint in fault.joints or range(len(names))}
        return [name for joint, name in enumerate(names) if joint in own or besides[joint]]

    moves, alike = result.final.hypothesis.points.moves, "cannot be checked: this motion fits about as well"
    if joints := joints_of("sign", ~moves):
        advice = "Compare it with the URDF's axis by eye."
        yield "sign", joints, f"The direction of {', '.join(joints)} {alike} with it reversed. {advice}"
    if pairs := sorted({fault.joints for fault in faults if fault.code == "joint-order"}):
        listed = ", or of ".join(f"{names[a]} and {names[b]}" for a, b in pairs)
        yield "joint-order", [], f"The order of {listed} {alike} with them swapped."
    if joints := joints_of("zero-offset", np.zeros_like(moves)):
        yield "zero-offset", joints, f"The zero of {', '.join(joints)} {alike} a quarter or half turn off."
    if any(fault.code == "mounting" for fault in faults):
        yield "mounting", [], f"The mounting {alike} with gravity along another axis."
    if any(fault.code == "no-gravity" for fault in faults):
        yield "no-gravity", [], f"Whether the torques include gravity {alike} without it."
    if joints := joints_of("torque-scale", ~result.scaled):
        cause = "too little of it comes from masses that the URDF gives"
        yield (
            "torque-scale",
            joints,
            f"The scale of the torque of {', '.join(joints)} cannot be checked: {cause}.",
        )


def _unexplained(result: SearchResult, place: str) -> Finding:
    share = result.final.median_left
    evidence = (
        f"No arm near the URDF explains these torques: {min(share, 1):.0%} of their variation is left, "
        "whichever fault is corrected. So signs, order, zeros and scale cannot be checked. "
        "Is this the right URDF?"
    )
    return Finding("sign", "info", place, None, evidence, subject="description")


def _described(fault: Fault) -> str:
    return f"{fault.claim} ([{fault.code}], corrected by  {'  '.join(setup_lines(fault.setup))})"


def _joint(fault: Fault, names: Sequence[str]) -> str | None:
    return names[fault.joints[0]] if fault.joints else None
