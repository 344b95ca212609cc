"""What a motion must keep to: as a penalty for the search, and as the check of its result."""

import json
from dataclasses import dataclass

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.base.errors import DataError
from torquefit.excitation._collisions import CollisionPairs
from torquefit.excitation._information import STEP
from torquefit.excitation._limits import QUANTITIES, Limits, unit_of
from torquefit.excitation._shapes import FLOOR
from torquefit.model import Dynamics

# A penalty is always overstepped a little, so it starts this far inside what is allowed.
_AIM = 0.985
_SPARE_CLEARANCE = 0.01  # m
_LENGTH = 0.3  # m of shortfall that cost as much as exceeding a limit by its whole size
_ROWS_AT_ONCE = 2000
_TORQUES = slice(4, 6)  # among the quantities; the rows before them are the states


@dataclass(frozen=True, eq=False)
class Violation:
    """A constraint that a motion breaks."""

    code: str  # "collision" or "over-limit"
    subject: str  # the joint, or the two shapes
    cause: str
    mend: str


@dataclass(frozen=True, eq=False)
class Check:
    """How near a motion comes to its constraints."""

    lowest: Floats  # (quantities, n)
    highest: Floats
    closest: Floats  # (pairs,), m; a lower bound for those that stay well apart
    violating: Flags  # (samples,)
    violation: Violation | None  # the gravest


class Constraints:
    """The limits and clearances of a motion from `start`.

    States are (4, samples, n) arrays of position, velocity, acceleration and jerk.
    """

    def __init__(self, dynamics: Dynamics, limits: Limits, pairs: CollisionPairs, start: Floats) -> None:
        self.dynamics, self.limits, self.pairs, self.start = dynamics, limits, pairs, start
        self._soft, *soft_bounds = _safety_controller(limits)
        self.centre, self.half_width = map(np.vstack, zip(limits.allowed(start), soft_bounds, strict=True))
        self._aim = pairs.clearance + np.clip(pairs.clearance / 2, _SPARE_CLEARANCE / 4, _SPARE_CLEARANCE)

    def quantities(self, states: Floats) -> Floats:
        """(rows, samples, n): the `QUANTITIES`, and then the sums of them that a safety controller bounds."""
        values = np.concatenate([states, self._torques(states[:3])])
        return np.concatenate([values, np.einsum("rqj,qsj->rsj", self._soft, values)])

    def penalty(self, states: Floats) -> tuple[float, Floats]:
        """The mean over samples of the squared excesses, and its gradient by the states."""
        values, joints = self.quantities(states), len(self.start)
        shares = self._shares(values)
        excess = shares - np.clip(shares, -_AIM, _AIM)
        slopes, soft_slopes = np.split(2 * excess / self.half_width[:, None], [len(QUANTITIES)])
        slopes += np.einsum("rqj,rsj->qsj", self._soft, soft_slopes)
        gradient = slopes[: len(states)]
        if len(rows := np.flatnonzero(slopes[_TORQUES].any(axis=(0, 2)))):
            shifts = STEP * np.eye(3 * joints).reshape(-1, 3, joints).swapaxes(0, 1)
            shifted = (states[:3, rows, None] + shifts[:, None]).reshape(3, -1, joints)
            torques = self._torques(shifted).reshape(2, len(rows), 3, joints, -1)
            rates = (torques - values[_TORQUES, rows, None, None]) / STEP
            gradient[:3, rows] += np.einsum("tsokj,tsj->osk", rates, slopes[_TORQUES, rows])
        shortfall, by_position = self.pairs.distances.shortfall(states[0], self._aim)
        gradient[0] += by_position / _LENGTH**2
        count = states.shape[1]
        return (float(np.sum(excess**2)) + shortfall / _LENGTH**2) / count, gradient / count

    def check(self, states: Floats) -> Check:
        """Test every sample against every constraint."""
        lowest, highest, closest, violating = [], [], [], []
        for first in range(0, states.shape[1], _ROWS_AT_ONCE):
            part = states[:, first : first + _ROWS_AT_ONCE]
            values, gaps = self.quantities(part), self.pairs.distances.measure(part[0], self._aim)
            lowest.append(values.min(axis=1))
            highest.append(values.max(axis=1))
            closest.append(gaps.min(axis=1))
            within = (np.abs(self._shares(values)) <= 1).all(axis=(0, 2))
            violating.append(~(within & (gaps > self.pairs.clearance[:, None]).all(axis=0)))
        extremes = np.min(lowest, axis=0), np.max(highest, axis=0), np.min(closest, axis=0)
        flags = np.concatenate(violating)
        return Check(*extremes, flags, self._gravest(*extremes) if flags.any() else None)

    def error(self, lead: str, check: Check) -> DataError:
        """Return the error for a failed check, whose cause begins with `lead`."""
        assert check.violation
        found, source = check.violation, self.dynamics.drive.arm.urdf.source
        return DataError(f"{source}, {found.subject}", f"{lead} {found.cause}", found.mend, found.code)

    def _torques(self, states: Floats) -> Floats:
        q, dq, ddq = states
        holding = self.dynamics.drive.arm.tree.torque(self.dynamics.links, q, 0 * q, 0 * q)
        return np.array([self.dynamics.torque((q, dq, ddq)), holding])

    def _shares(self, values: Floats) -> Floats:
        return (values - self.centre[:, None]) / self.half_width[:, None]

    def _gravest(self, lowest: Floats, highest: Floats, closest: Floats) -> Violation:
        if len(closest) and (closest <= self.pairs.clearance).any():
            k = np.argmin(closest - self.pairs.clearance)
            (a, b), gap, wanted = self.pairs.names[k], 1000 * closest[k], 1000 * self.pairs.clearance[k]
            state = f"are {gap:.0f} mm apart" if gap > 0 else f"overlap by {-gap:.0f} mm"
            change = "set the floor's height (false for none)" if b == FLOOR else "correct the shapes"
            pair = json.dumps([a, b], ensure_ascii=False)
            mend = f"Under [workspace] in the setup file, choose another start or {change}. "
            mend += f"If the two cannot truly collide, add:  ignore = [{pair}]"
            return Violation(
                "collision", f"{a} and {b}", f"they {state}, and must keep {wanted:.0f} mm clear.", mend
            )
        extremes = np.stack([lowest, highest], axis=1)
        shares = np.abs(self._shares(extremes))
        row, end, k = np.unravel_index(np.argmax(shares), shares.shape)
        joint = self.dynamics.drive.arm.joints[k]
        if row >= len(QUANTITIES):
            cause = "it needs more speed or torque than its <safety_controller> gives there."
            mend = "Correct its k_position and k_velocity, or choose another [workspace] start in the setup."
            return Violation("over-limit", joint.name, cause, mend)
        low, high = self.centre[row, k] + np.array([-1, 1]) * self.half_width[row, k]
        reached = f"{QUANTITIES[row]} reaches {extremes[row, end, k]:.4g} {unit_of(QUANTITIES[row], joint)}"
        mend = "In the setup file, correct [limits] or its margin, or choose another [workspace] start."
        return Violation(
            "over-limit", joint.name, f"its {reached}, and may be {low:.4g} to {high:.4g}.", mend
        )


def _safety_controller(limits: Limits) -> tuple[Floats, Floats, Floats]:
    """A <safety_controller>'s bounds as sums: weights (rows, quantities, n), centres and half-widths.

    It holds dq below k_position·(upper − q), and the torque below k_velocity·(the speed allowed − dq).
    So dq + τ/k_velocity is within the speed limit, and q + that or dq over k_position within the range.
    """
    lead, lag = 1 / limits.stated["k_position"], 1 / limits.stated["k_velocity"]
    q, dq, torque = np.eye(len(QUANTITIES))[[0, 1, _TORQUES.start], :, None]
    weights = np.array([q + dq * lead, dq + torque * lag, q + (dq + torque * lag) * lead])
    half_range = (limits.upper - limits.lower) / 2
    centres = np.array([limits.middle, 0 * lead, limits.middle])
    applies = np.array([lead > 0, lag > 0, lead * lag > 0])
    half_widths = np.where(applies, [half_range, limits.stated["velocity"], half_range], np.inf)
    rows = applies.any(axis=1)
    return weights[rows], centres[rows], half_widths[rows]
