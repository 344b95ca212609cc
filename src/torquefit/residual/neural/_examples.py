"""The logs as a network learns from them: inputs and residual torques at its ticks, and their scaling."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from scipy.ndimage import convolve1d, maximum_filter1d
from scipy.signal import cont2discrete

from torquefit.base.arrays import Flags, Floats, Integers
from torquefit.identify import Stretch
from torquefit.logs import interpolate
from torquefit.model import MEMORY_SECONDS, WINDOW, Design, Drive, Dynamics, Parts, banked, network_inputs
from torquefit.prepare.signals import RowFilter
from torquefit.training import different_motion, group_scale, since_start, until_end

TICKS_PER_CYCLE = 5  # of the fit's band; its filter reaches one cycle to each side
SECONDS_OF_A_REPEAT = 2.0


@dataclass(frozen=True, eq=False)
class Examples:
    """Stretches end to end. Member k learns from every fold but k. A torque that was not logged is NaN."""

    inputs: Floats  # (ticks, 8n), not yet scaled
    starts: Flags  # (ticks,), where a stretch begins
    folds: Integers  # (ticks,)
    raw: Floats  # (ticks, n), the nearest logged row's unfiltered residual, for the member that left it out
    targets: Floats  # (ticks, members, n), the filtered residual to each member's own physical model

    def __len__(self) -> int:
        return len(self.starts)

    def __add__(self, other: "Examples") -> "Examples":
        return Examples(*(np.concatenate([getattr(x, f.name) for x in (self, other)]) for f in fields(self)))

    @cached_property
    def held_out(self) -> Floats:
        """(ticks, n): the target of the member that left each tick out."""
        return self.targets[np.arange(len(self)), self.folds]

    def ages(self, tick: float) -> Floats:
        """(ticks, 1): seconds since the stretch began."""
        return tick * since_start(self.starts)[:, None]

    def usable(self, tick: float) -> Flags:
        """Near a stretch's ends, the states are unsure or the memory is still empty."""
        return (self.ages(tick)[:, 0] >= MEMORY_SECONDS) & (until_end(self.starts) >= TICKS_PER_CYCLE)

    def open_to(self, member: int, tick: float) -> Flags:
        """What a member may learn from: no tick whose memory or filter reaches into its own fold."""
        margin = max(TICKS_PER_CYCLE, round(MEMORY_SECONDS / tick))
        return maximum_filter1d(self.folds == member, 2 * margin + 1) == 0


class Ticks:
    """The stretches on a network's clock."""

    def __init__(self, stretches: Sequence[Stretch], drive: Drive, tick: float) -> None:
        self.stretches, self.tick = stretches, tick
        self.times = [s.motion.time[0] + np.arange(0, np.ptp(s.motion.time), tick) for s in stretches]
        self._channels = [
            drive.channels((m.q, m.dq, m.ddq), np.full(len(m.q), m.step), {})
            for m in (s.motion for s in stretches)
        ]
        self.inputs = self._at_ticks([network_inputs(own["joint"]) for own in self._channels])

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Return values for all the ticks as one array for each stretch."""
        return np.split(values, np.cumsum([len(time) for time in self.times])[:-1])

    def folds(self, counts: range) -> tuple[Integers, bool]:
        """Return each tick's fold, of a number of folds in `counts`, and whether the folds are whole logs."""
        signals = (self._at_ticks([getattr(s.motion, name) for s in self.stretches]) for name in ("q", "dq"))
        states: Floats = np.hstack([x / group_scale(x.var(axis=0), 0.3) for x in signals])
        states = _with_past(states, self.tick)
        logs = np.unique([stretch.log for stretch in self.stretches], return_inverse=True)[1]
        episodes = np.repeat(logs, [len(time) for time in self.times])
        return different_motion(states, episodes, round(SECONDS_OF_A_REPEAT / self.tick), counts)

    def examples(self, folds: Integers, physical: Sequence[Dynamics], band: float) -> Examples:
        """Return the examples, given each tick's fold, each member's physical model and the band in Hz."""
        filtered, raw = [], []
        for stretch, channels, time in zip(self.stretches, self._channels, self.times, strict=True):
            motion, rows = stretch.motion, stretch.samples
            assert motion.torque is not None
            assert rows.torque is not None
            torque = np.hstack([own.physical(channels, Parts()) for own in physical])
            left = np.tile(motion.torque, len(physical)) - torque
            filtered.append(convolve1d(left, RowFilter(band, motion.step).taps, axis=0))
            nearest = np.interp(time, rows.time, np.arange(len(rows.time))).round().astype(int)
            logged = np.tile(rows.torque[nearest], len(physical))
            raw.append(logged - interpolate(rows.time[nearest], motion.time, torque))
        shape = len(folds), len(physical), -1
        starts = np.concatenate([np.arange(len(time)) == 0 for time in self.times])
        own_raw = np.concatenate(raw).reshape(shape)[np.arange(len(folds)), folds]
        return Examples(self.inputs, starts, folds, own_raw, self._at_ticks(filtered).reshape(shape))

    def _at_ticks(self, signals: Sequence[Floats]) -> Floats:
        pieces = zip(self.times, self.stretches, signals, strict=True)
        return np.concatenate([interpolate(time, stretch.motion.time, x) for time, stretch, x in pieces])


def _with_past(states: Floats, tick: float) -> Floats:
    """With its recent past, a state that two motions merely pass through is no repeat."""
    return np.hstack([states, np.roll(states, round(MEMORY_SECONDS / tick), axis=0)])


def fixed_arrays(design: Design, examples: Examples) -> dict[str, Floats]:
    """Return what a network fixes before it learns: the scale of its inputs, and its bank."""
    moments = examples.inputs.mean(axis=0), examples.inputs.var(axis=0)
    return scaling_arrays(design, *moments, bank_sizes(design, examples))


def scaling_arrays(design: Design, mean: Floats, variance: Floats, sizes: Floats) -> dict[str, Floats]:
    """Return the arrays that scale a network's inputs and advance its bank.

    Args:
        design: The network's sizes.
        mean: Of each input, of shape (8n,).
        variance: Likewise.
        sizes: From `bank_sizes`.
    """
    sine, cosine, speed, acceleration, load, *friction = np.split(variance, 8)
    position = group_scale(sine + cosine)
    scales = position, position, group_scale(speed), group_scale(acceleration), group_scale(load, 0.01)
    transition, inflow = _legendre(design.order, design.tick)
    return {
        "input_mean": mean,
        "input_scale": np.concatenate([*scales, np.ones(len(friction) * design.joints)]),
        "bank_transition": transition * sizes / sizes[:, None],
        "bank_inflow": inflow / sizes[:, None],
    }


def bank_sizes(design: Design, examples: Examples) -> Floats:
    """Return the RMS of each of the bank's coefficients over the first's, as the unit to store it in."""
    moments = examples.inputs.mean(axis=0), examples.inputs.var(axis=0)
    bank = scaled(design, scaling_arrays(design, *moments, np.ones(design.order)), examples)[1]
    sizes = group_scale(np.mean(bank.reshape(len(examples), design.order, -1) ** 2, axis=(0, 2)), 0.02)
    return sizes / sizes[0]


def scaled(design: Design, arrays: Mapping[str, Floats], examples: Examples) -> tuple[Floats, Floats]:
    """Return the scaled inputs, of shape (ticks, fed), and the bank at each tick, of shape (ticks, bank)."""
    fed = (examples.inputs - arrays["input_mean"]) / arrays["input_scale"]
    signals, ages = banked(fed, design.joints), since_start(examples.starts)
    bank = np.zeros((len(fed), design.order, signals.shape[1]))
    for k, age in enumerate(ages):
        if age < 2:
            bank[k, 0] = signals[k - age]
        else:
            bank[k] = arrays["bank_transition"] @ bank[k - 1] + arrays["bank_inflow"] * signals[k - 1]
    if design.look_ahead:
        ahead = np.arange(len(fed)) + np.minimum(until_end(examples.starts), WINDOW)
        fed = np.hstack([fed, fed[ahead, : design.inputs // 2]])
    return fed, bank.reshape(len(fed), -1)


def _legendre(order: int, tick: float) -> tuple[Floats, Floats]:
    """The linear system whose state is a sliding window's Legendre series (Voelker and others, 2019)."""
    row, column = np.ogrid[:order, :order]
    rates = (2 * row + 1) / MEMORY_SECONDS
    system = rates * np.where(row < column, -1.0, -((-1.0) ** (row - column))), rates * (-1.0) ** row
    transition, inflow, *_ = cont2discrete((*system, np.eye(order), np.zeros((order, 1))), tick)
    return transition, inflow
