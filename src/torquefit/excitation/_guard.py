"""What a motion must keep to: as a penalty for the search, and as the check of its result."""

import json
from dataclasses import dataclass

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.base.errors import DataError
from torquefit.excitation._information import STEP
from torquefit.excitation._limits import QUANTITIES, Limits, unit_of
from torquefit.excitation._pairs import Pairs
from torquefit.excitation._shapes import FLOOR
from torquefit.model import Dynamics

# A penalty is always overstepped a little, so it starts this far inside what is allowed.
_AIM = 0.985
_SPARE_CLEARANCE = 0.01  # m
_LENGTH = 0.3  # m of shortfall that cost as much as exceeding a limit by its whole size
_ROWS_AT_ONCE = 2000


@dataclass(frozen=True, eq=False)
class Audit:
    lowest: Floats  # (quantities, n)
    highest: Floats
    closest: Floats  # (pairs,), m; a lower bound for those that stay well apart
    faulty: Flags  # (samples,)
    fault: tuple[str, str] | None  # the cause and the mend of the gravest


class Guard:
    """States are (3, samples, n) arrays of q, dq and ddq."""

    def __init__(self, dynamics: Dynamics, limits: Limits, pairs: Pairs, start: Floats) -> None:
        self.dynamics, self.limits, self.pairs, self.start = dynamics, limits, pairs, start
        self.centre, self.half_width = limits.allowed(start)
        self._aim = pairs.clearance + np.clip(pairs.clearance / 2, _SPARE_CLEARANCE / 4, _SPARE_CLEARANCE)

    def quantities(self, states: Floats) -> Floats:
        """(quantities, samples, n)."""
        q, dq, ddq = states
        still = np.zeros_like(q)
        holding = self.dynamics.drive.arm.tree.torque(self.dynamics.links, q, still, still)
        return np.array([q, dq, ddq, self.dynamics.torque((q, dq, ddq)), holding])

    def penalty(self, states: Floats) -> tuple[float, Floats]:
        """The mean over samples of the squared excesses, and its gradient by the states."""
        values = self.quantities(states)
        shares = self._shares(values)
        excess = shares - np.clip(shares, -_AIM, _AIM)
        slopes = 2 * excess / self.half_width[:, None]
        gradient = slopes[:3]
        if len(rows := np.flatnonzero(excess[3:].any(axis=(0, 2)))):
            shifts = STEP * np.eye(3 * len(self.start)).reshape(-1, 3, len(self.start)).swapaxes(0, 1)
            shifted = (states[:, rows, None] + shifts[:, None]).reshape(3, -1, len(self.start))
            torques = self.quantities(shifted)[3:].reshape(2, len(rows), 3, len(self.start), -1)
            rates = (torques - values[3:, rows, None, None]) / STEP
            gradient[:, rows] += np.einsum("tsokj,tsj->osk", rates, slopes[3:, rows])
        shortfall, by_position = self.pairs.distances.shortfall(states[0], self._aim)
        gradient[0] += by_position / _LENGTH**2
        count = states.shape[1]
        return (float(np.sum(excess**2)) + shortfall / _LENGTH**2) / count, gradient / count

    def audit(self, states: Floats) -> Audit:
        lowest, highest, closest, faulty = [], [], [], []
        for first in range(0, states.shape[1], _ROWS_AT_ONCE):
            part = states[:, first : first + _ROWS_AT_ONCE]
            values, gaps = self.quantities(part), self.pairs.distances.measure(part[0], self._aim)
            lowest.append(values.min(axis=1))
            highest.append(values.max(axis=1))
            closest.append(gaps.min(axis=1))
            within = (np.abs(self._shares(values)) <= 1).all(axis=(0, 2))
            faulty.append(~(within & (gaps > self.pairs.clearance[:, None]).all(axis=0)))
        extremes = np.min(lowest, axis=0), np.max(highest, axis=0), np.min(closest, axis=0)
        flags = np.concatenate(faulty)
        return Audit(*extremes, flags, self._fault(*extremes) if flags.any() else None)

    def error(self, lead: str, audit: Audit) -> DataError:
        assert audit.fault
        cause, mend = audit.fault
        return DataError(self.dynamics.drive.arm.urdf.source, f"{lead} {cause}", mend)

    def _shares(self, values: Floats) -> Floats:
        return (values - self.centre[:, None]) / self.half_width[:, None]

    def _fault(self, lowest: Floats, highest: Floats, closest: Floats) -> tuple[str, str]:
        if len(closest) and (closest <= self.pairs.clearance).any():
            k = np.argmin(closest - self.pairs.clearance)
            (a, b), gap, wanted = self.pairs.names[k], 1000 * closest[k], 1000 * self.pairs.clearance[k]
            state = f"are {gap:.0f} mm apart" if gap > 0 else f"overlap by {-gap:.0f} mm"
            change = "set the floor's height (false for none)" if b == FLOOR else "correct the boxes"
            mend = f"Under [workspace] in the setup file, choose another start or {change}. "
            mend += (
                f"If the two cannot truly collide, add:  ignore = [{json.dumps([a, b], ensure_ascii=False)}]"
            )
            return f"{a} and {b} {state}, and must keep {wanted:.0f} mm clear.", mend
        extremes = np.stack([lowest, highest], axis=1)
        shares = np.abs(self._shares(extremes))
        row, end, k = np.unravel_index(np.argmax(shares), shares.shape)
        joint, quantity = self.dynamics.drive.arm.joints[k], QUANTITIES[row]
        low, high = self.centre[row, k] + np.array([-1, 1]) * self.half_width[row, k]
        cause = f"{joint.name} reaches the {quantity} {extremes[row, end, k]:.4g} {unit_of(quantity, joint)}"
        mend = "In the setup file, correct [limits] or its margin, or choose another [workspace] start."
        return f"{cause}, and may use {low:.4g} to {high:.4g}.", mend
