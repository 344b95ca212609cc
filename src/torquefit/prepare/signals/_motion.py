"""Smooth positions, velocities and accelerations from logged rows."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.logs import interpolate, mean_step, resample, stretches, without_holds
from torquefit.prepare.signals._filters import smooth
from torquefit.prepare.signals._variation import total_variation

# A "wide filter" is the filter, with the accelerations then cut to the band.
Derivatives = Literal["filter", "wide filter", "tv"]

# Logged velocity that differs from the positions' rate by more than this share is not believed.
_DISAGREEMENT = 0.4
_VELOCITY_SLACK = 2e-3  # rad/s; what a joint at rest may differ by
_FUSION_DISTANCE = 0.05  # rad
_FUSION_LIMIT = 1e-3  # rad


@dataclass(frozen=True, eq=False)
class Samples:
    """Rows as they were logged, with one column per joint."""

    time: Floats
    position: Floats
    velocity: Floats | None
    torque: Floats | None  # NaN throughout for a joint that has none

    def __getitem__(self, rows: slice | np.ndarray) -> "Samples":
        velocity, torque = (None if x is None else x[rows] for x in (self.velocity, self.torque))
        return Samples(self.time[rows], self.position[rows], velocity, torque)


@dataclass(frozen=True, eq=False)
class Motion:
    """One unbroken stretch on an even clock."""

    time: Floats
    step: float
    q: Floats
    dq: Floats
    ddq: Floats
    torque: Floats | None  # NaN throughout for a joint that has none
    doubted: Flags  # (n,), joints whose logged velocity disagreed with their positions

    def __getitem__(self, rows: slice) -> "Motion":
        time, q, dq, ddq = (x[rows] for x in (self.time, self.q, self.dq, self.ddq))
        torque = None if self.torque is None else self.torque[rows]
        return Motion(time, self.step * (rows.step or 1), q, dq, ddq, torque, self.doubted)


@dataclass(frozen=True)
class Smoothing:
    """How logged rows become smooth positions, velocities and accelerations."""

    band: float  # Hz; the fit and its errors look below this, and states are smoothed at twice it
    logged_velocity: bool  # whether to use the logs' velocity columns, where they agree
    derivatives: Derivatives = "filter"

    @property
    def width(self) -> float:
        """The deviation of the smoothing window, in seconds."""
        return 0.16 / self.band

    def below_band(self, signal: Floats, step: float) -> Floats:
        """Return the part of a (samples, n) signal that the fit sees."""
        return smooth(signal, 2 * self.width / step, 1)[0]

    def above_band(self, signal: Floats, step: float) -> Floats:
        """Return the rest of it."""
        return signal - self.below_band(signal, step)

    def split(self, samples: Samples) -> list[slice]:
        """Return the runs of rows between holes that are too long to bridge."""
        return stretches(samples.time, 0.5 / self.band) if len(samples.time) else []

    def motion(self, stretch: Samples, turns: Flags, samples_per_cycle: float = math.inf) -> Motion:
        """Return the states of one stretch, on an even clock.

        Args:
            stretch: Rows with no long hole.
            turns: Which joints' angles may wrap, of shape (n,).
            samples_per_cycle: The clock is thinned to no fewer samples than this in a period of the band.
        """
        even, step = evenly_spaced(stretch, turns, 0.1 / self.band)
        stride = max(1, int(1 / (samples_per_cycle * self.band * step)))
        width = self.width / step
        differentiate = total_variation if self.derivatives == "tv" else smooth
        q, dq, ddq = differentiate(even.position, width, 3, stride)
        dq, ddq = dq / step, ddq / step**2
        doubted = np.zeros(len(turns), dtype=bool)
        if self.logged_velocity and even.velocity is not None:
            logged, rate = differentiate(even.velocity, width, 2, stride)
            if len(q) == 1:
                dq = logged
            doubted = _rms(logged - dq) > _DISAGREEMENT * _rms(dq) + _VELOCITY_SLACK
            q = np.where(doubted, q, _fused(q, logged * step * stride))
            dq, ddq = np.where(doubted, dq, logged), np.where(doubted, ddq, rate / step)
        if self.derivatives == "wide filter":
            ddq = self.below_band(ddq, step * stride)
        torque = even.torque
        if torque is not None and stride > 1:
            # Only removes what thinning would fold into the band.
            torque = smooth(torque, 0.75 * stride, 1, stride)[0]
        return Motion(even.time[::stride], step * stride, q, dq, ddq, torque, doubted)

    def states_at_rows(self, samples: Samples, turns: Flags) -> tuple[Floats, Flags]:
        """Return q, dq and ddq at every row, as (3, rows, n), and the joints whose velocity is in doubt."""
        states = np.empty((3, *samples.position.shape))
        doubted = np.zeros(len(turns), dtype=bool)
        unwrapped = replace(samples, position=unwrap(samples.position, turns), torque=None)
        for rows in self.split(samples):
            motion = self.motion(unwrapped[rows], turns)
            doubted |= motion.doubted
            for k, signal in enumerate((motion.q, motion.dq, motion.ddq)):
                states[k, rows] = interpolate(samples.time[rows], motion.time, signal)
        return states, doubted


def unwrap(position: Floats, turns: Flags) -> Floats:
    """Return (samples, n) positions without jumps of a whole turn, on the joints that turn."""
    if not (np.abs(np.diff(position, axis=0)) > np.pi).any():
        return position
    return np.where(turns, np.unwrap(position, axis=0), position)


def evenly_spaced(stretch: Samples, turns: Flags, longest_hold: float) -> tuple[Samples, float]:
    """Return a stretch on an even clock, unwrapped and without repeats, and that clock's step in s.

    Rows that are held for up to `longest_hold` s are interpolated.
    """
    rising = np.concatenate([[True], np.diff(stretch.time) > 0])
    stretch = stretch if rising.all() else stretch[rising]
    time = stretch.time
    if len(time) == 1:
        return stretch, 1.0
    count = max(2, round((time[-1] - time[0]) / mean_step(time)) + 1)
    grid, step = np.linspace(time[0], time[-1], count, retstep=True)

    def even(values: Floats) -> Floats:
        return resample(grid, time, without_holds(time, values, max(longest_hold, 2.5 * float(step))))

    def even_where_known(values: Floats) -> Floats:
        unknown = np.isnan(values[0])
        return np.where(unknown, np.nan, even(np.nan_to_num(values))) if unknown.any() else even(values)

    velocity, torque = (
        None if x is None else even_where_known(x) for x in (stretch.velocity, stretch.torque)
    )
    return Samples(grid, even(unwrap(stretch.position, turns)), velocity, torque), float(step)


def _fused(q: Floats, travel: Floats) -> Floats:
    """Positions whose fine steps follow the logged velocity, which often resolves more than they do.

    The two are reconciled along the distance travelled, not in time, so a joint at rest stays put.
    """
    from torquefit.kernels import relax

    integral = np.cumsum(travel, axis=0) - travel / 2
    drift, retained = q - integral, np.exp(-np.abs(travel) / _FUSION_DISTANCE)
    forward = relax(drift, retained, drift[0])
    backward = relax(drift[::-1].copy(), retained[::-1].copy(), drift[-1])[::-1]
    return q + np.clip((forward + backward) / 2 - drift, -_FUSION_LIMIT, _FUSION_LIMIT)


def _rms(signal: Floats) -> Floats:
    return np.sqrt(np.mean(signal**2, axis=0))
