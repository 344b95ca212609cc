"""Whether two tables hold rows of one recording, even cut, rounded, thinned or on another clock.

A repeat of a motion follows the same path with other noise, and a copy has the same noise. So a stretch
is shared if it agrees far more closely than the signals' own noise. Rest proves nothing, and is skipped.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from torquefit.base.arrays import Floats, Integers
from torquefit.logs import Columns

_STRETCH = 48  # rows in motion
_STEP = 2e-3  # rad or m; a row is in motion if a joint crosses a multiple of this
_TRAVEL = 0.02  # what some joint must cover in a stretch, so that an encoder's flicker is not motion
_NEAR = 0.02  # of a column's spread; how far rounding may have moved a row
_SHARE_OF_NOISE = 0.2
_DIGITS = 1e-5  # the relative error of a number saved with six digits
_SIGNALS = ("position", "torque", "current")


class RowIndex:
    """The columns of one episode that can tell it from another."""

    def __init__(self, joints: Sequence[str], columns: Columns) -> None:
        self.joints = tuple(joints)
        self.columns = {
            (joint, signal): np.nan_to_num(values, posinf=0, neginf=0).clip(-1e12, 1e12)
            for signal in _SIGNALS
            for joint in joints
            if (values := columns.get(f"{joint}_{signal}")) is not None and np.isfinite(values).any()
        }
        steps = np.diff(columns["time"])
        self.count = len(columns["time"])
        self.period = float(np.median(steps[steps > 0])) if (steps > 0).any() else 1.0
        self._indexes: dict[tuple[tuple[str, str], ...], tuple[KDTree, Floats]] = {}

    @cached_property
    def stretches(self) -> Integers:
        """(stretches, _STRETCH) row numbers, each with two rows to spare on either side."""
        positions = [values for (_, signal), values in self.columns.items() if signal == "position"]
        if not positions:
            return np.zeros((0, _STRETCH), dtype=np.int64)
        q = np.column_stack(positions)
        moving = 2 + np.flatnonzero(np.diff(np.floor(q / _STEP), axis=0).any(axis=1)[1:-2])
        rows = moving[: len(moving) // _STRETCH * _STRETCH].reshape(-1, _STRETCH)
        return rows[np.ptp(q[rows], axis=1).max(axis=1) > _TRAVEL]

    def at(self, keys: Sequence[tuple[str, str]], rows: Integers) -> Floats:
        return np.column_stack([self.columns[key][rows] for key in keys])

    def nearest(self, keys: tuple[tuple[str, str], ...], points: Floats) -> Integers:
        """(points, 3) row numbers, with `count` where no row is near."""
        if keys not in self._indexes:
            table = self.at(keys, np.arange(self.count))
            spread = np.maximum(table.std(axis=0), _TRAVEL)
            self._indexes[keys] = KDTree(table / spread, balanced_tree=False), spread
        tree, spread = self._indexes[keys]
        return tree.query(points / spread, k=3, p=np.inf, distance_upper_bound=_NEAR)[1]


def share_rows(first: RowIndex, second: RowIndex) -> bool:
    coarse, fine = (first, second) if first.period >= second.period else (second, first)
    if not len(coarse.stretches) or not len(fine.stretches):
        return False
    renamed = len(coarse.joints) == len(fine.joints) and not set(coarse.joints) & set(fine.joints)
    partner = dict(zip(coarse.joints, fine.joints if renamed else coarse.joints, strict=True))
    keys = [(joint, signal) for joint, signal in coarse.columns if (partner[joint], signal) in fine.columns]
    if not keys:
        return False
    theirs = tuple((partner[joint], signal) for joint, signal in keys)
    # A stride of 1 is always tried, since one of the two may have been given the wrong rate.
    strides = {1, round(min(coarse.period / fine.period, fine.count))}
    found = fine.nearest(theirs, coarse.at(keys, coarse.stretches[:, 0]))
    for stretch, candidate in zip(*np.nonzero(found < fine.count), strict=True):
        rows = coarse.stretches[stretch]
        for stride in strides:
            matched = found[stretch, candidate] + stride * (rows - rows[0])
            if matched[-1] < fine.count and _is_copy(coarse, keys, rows, fine.at(theirs, matched)):
                return True
    return False


def _is_copy(own: RowIndex, keys: Sequence[tuple[str, str]], rows: Integers, other: Floats) -> bool:
    values = own.at(keys, rows)
    # A fourth difference removes the motion, and multiplies white noise by √70.
    weights = zip(range(-2, 3), (1, -4, 6, -4, 1), strict=True)
    fourth = np.sum([weight * own.at(keys, rows + shift) for shift, weight in weights], axis=0)
    noise = 1.48 * np.median(np.abs(fourth), axis=0) / np.sqrt(70)
    tolerance = _SHARE_OF_NOISE * noise + _DIGITS * np.abs(values).max(axis=0)
    tolerance += np.abs(_last_decimal(values) - _last_decimal(other)) / 2
    agrees = np.mean(np.abs(values - other) <= tolerance, axis=0) > 0.9
    varied = np.count_nonzero(np.diff(np.sort(values, axis=0), axis=0) > tolerance, axis=0) >= 5
    # A stiff controller repeats positions almost exactly, so they decide only where nothing else can.
    efforts = np.array([signal != "position" for _, signal in keys]) & (np.ptp(values, axis=0) > 0)
    decisive = varied & efforts if efforts.any() else varied
    return bool(decisive.any() and agrees[decisive].mean() >= (0.5 if efforts.any() else 1.0))


def _last_decimal(values: Floats) -> Floats:
    """For each column, the step to which it was rounded, from 0.01 down to 1e-6, or else 0."""
    steps = 10.0 ** -np.arange(2, 7)
    counts = values / steps[:, None, None]
    whole = (np.abs(counts - counts.round()) < 1e-4).all(axis=1)
    return (whole * steps[:, None]).max(axis=0)
