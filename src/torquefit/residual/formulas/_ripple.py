"""Gear ripple: a torque that repeats along a joint's travel, with a period that the data gives."""

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from torquefit.base.arrays import Flags
from torquefit.model.terms.expressions import Call, Expression, Signal
from torquefit.residual.formulas._leftover import Candidate, Leftover
from torquefit.residual.formulas._library import has_angle
from torquefit.residual.formulas._tune import tuned

RIPPLE = "gear ripple"
_BINS, _PADDING = 4096, 8
_FEWEST_CYCLES = 2  # over the joint's travel
_BINS_A_CYCLE = 6
_MOST_PEAKS = 2  # a gear's first two harmonics
_CLEAR = 12.0  # times the power of the frequencies round a peak
_NEARBY = 15  # cycles


def ripples(leftover: Leftover, joint: int, regions: Flags) -> list[Candidate]:
    """The peaks of the leftover torque's spectrum along the joint's position, in these regions."""
    angle = leftover.angle(joint)
    q = leftover.samples(angle)
    if not has_angle(leftover, joint) or not np.ptp(q):
        return []
    # Through the filter's transpose, so that ripple which fast motion puts above the band counts for nothing.
    weights = leftover.filter.T @ (
        leftover.scale[joint] * leftover.residual[joint] * regions[leftover.regions]
    )
    step = np.ptp(q) / (_BINS - 1)
    along = np.bincount(np.rint((q - q.min()) / step).astype(int), weights, _BINS)
    spectrum = np.fft.rfft(along, _BINS * _PADDING)[: _BINS * _PADDING // _BINS_A_CYCLE]
    power = np.abs(spectrum) ** 2
    usual = median_filter(power, 2 * _NEARBY * _PADDING + 1, mode="mirror")
    peaks = np.flatnonzero((power == maximum_filter1d(power, 6 * _PADDING)) & (power > _CLEAR * usual))
    peaks = peaks[peaks >= _FEWEST_CYCLES * _PADDING]
    found = []
    for peak in peaks[np.argsort(-power[peaks])][:_MOST_PEAKS]:
        frequency = float(2 * np.pi * peak / (_BINS * _PADDING * step))
        phase = float(np.angle(1j * spectrum[peak] * np.exp(-1j * frequency * q.min())))
        found.append(
            tuned(leftover, Candidate(joint, Call("sin", (frequency * angle + phase,)), RIPPLE), regions)
        )
    return found


def is_ripple(expression: Expression, joint: int) -> bool:
    match expression:
        case Call("sin", (Call("add", (Call("multiply", (float(), Signal("q", channel))), float())),)):
            return channel == joint
    return False
