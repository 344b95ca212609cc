"""Undoes each candidate fault, and keeps those that explain the logs far better than none."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.diagnose._belief import Belief
from torquefit.diagnose._delay import Delay, find_delay
from torquefit.diagnose._faults import Fault, candidates, scale_of
from torquefit.diagnose._points import Points, Trace
from torquefit.diagnose._refit import Reading, Trust, refit

_TRUST = Trust(weight=1, floor=0.04)
POINTS = 240
MARGIN = 10.0  # by which a fault must beat the logs as they are
_TIE = 3.0  # readings nearer in cost than this cannot be told apart
_MOST_FAULTS = 4
_RETRIED = 24  # candidates, once one fault is undone
_EXPLAINED = 0.5  # the most of a torque's deviation that a right reading leaves, on the median joint


@dataclass(frozen=True, eq=False)
class Trial:
    reading: Reading
    cost: float
    unexplained: Floats  # (joints,), the share of each torque's deviation; zero for a still joint


@dataclass(frozen=True, eq=False)
class Detection:
    fault: Fault
    lead: float  # the log of its odds against no fault
    before: Trial
    after: Trial
    rivals: list[Fault]  # that explain the logs as well


@dataclass(frozen=True, eq=False)
class Verdict:
    found: list[Detection]
    delay: Delay | None  # to be trusted only if nothing else is found
    undecided: list[tuple[float, Fault]]  # neither shown nor ruled out, by falling lead
    final: Trial
    scaled: Flags  # (joints,), whether the logs tell the torque's scale

    @property
    def explains(self) -> bool:
        return bool(np.median(self.final.unexplained[self.final.reading.points.moves]) < _EXPLAINED)


def examine(belief: Belief, trace: Trace, logs: Sequence[int] | None = None) -> Verdict | None:
    """None where too little moves."""
    points = trace.points(POINTS, 0.0, logs)
    if points is None:
        return None
    delay = find_delay(belief, trace, logs)
    if delay and not delay.sure:
        return _search(belief, points, delay)
    shifted = trace.points(POINTS, delay.seconds, logs) if delay else None
    if not shifted:
        return _search(belief, points, None)
    late = _search(belief, shifted, delay)
    # Another fault can pass for a delay.
    prompt = _search(belief, points, None, _MOST_FAULTS if late.found else 1)
    if prompt.found and prompt.final.cost < late.final.cost + _TIE:
        return prompt
    return late


def trial_of(belief: Belief, reading: Reading, hopeless: float = np.inf) -> Trial:
    points, fit = reading.points, refit(belief, reading, _TRUST, hopeless)
    unexplained = np.divide(fit.error, points.spread, out=np.zeros_like(fit.error), where=points.moves)
    return Trial(reading, fit.cost + _beyond_limits(belief, reading), unexplained)


def _search(belief: Belief, points: Points, delay: Delay | None, most: int = _MOST_FAULTS) -> Verdict:
    current = trial_of(belief, Reading.plain(belief, points))
    found: list[Detection] = []
    faults = candidates(belief, current.reading)
    undecided: list[tuple[float, Fault]] = []
    while len(found) < most:
        trials = _trials(belief, current, faults)
        leads = {fault: current.cost - trial.cost - fault.rarity for fault, trial in trials.items()}
        faults = sorted(faults, key=lambda fault: -leads[fault])
        if not faults or leads[faults[0]] < MARGIN:
            undecided = [(leads[fault], fault) for fault in faults if leads[fault] + fault.rarity > -_TIE]
            break
        best = faults[0]
        rivals = [fault for fault in faults[1:] if leads[fault] > leads[best] - _TIE]
        found.append(Detection(best, leads[best], current, trials[best], rivals))
        current = trials[best]
        faults = [fault for fault in faults if _independent(fault, best)][:_RETRIED]
    *_, scaled = scale_of(belief, current.reading)
    return Verdict(found, delay, undecided, current, scaled)


def _trials(belief: Belief, current: Trial, faults: Sequence[Fault]) -> dict[Fault, Trial]:
    """The costs are rough for faults that are far behind the best reading so far."""
    trials, least = {}, current.cost
    for fault in faults:
        trials[fault] = trial_of(belief, fault.undo(current.reading), least + MARGIN)
        least = min(least, trials[fault].cost + fault.rarity + MARGIN)
    return trials


def _independent(a: Fault, b: Fault) -> bool:
    """Whether the setup keys of the two can stand side by side."""
    if a.joints and b.joints:
        return not set(a.joints) & set(b.joints)
    return a.code != b.code


def _beyond_limits(belief: Belief, reading: Reading) -> float:
    """A cost for leaving the URDF's limits. Those are often wrong, so it stays well below the margin."""
    broken = 0
    points = reading.points
    for joint, q, spread in zip(belief.arm.joints, points.q, points.spread / reading.scale, strict=True):
        if joint.limits and joint.kind != "continuous":
            low, high = joint.limits
            slack = 0.05 * (high - low)
            broken += high > low and (q.min() < low - slack or q.max() > high + slack)
        broken += 0 < 3 * joint.effort < spread
    return 5.0 * min(broken, 1)
