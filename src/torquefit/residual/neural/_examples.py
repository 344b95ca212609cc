"""The logs as a network learns from them: inputs and residual torques at the ticks of its clock."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import convolve1d, maximum_filter1d

from torquefit.base.arrays import Flags, Floats, Integers
from torquefit.identify import Stretch
from torquefit.logs import interpolate
from torquefit.model import MEMORY_SECONDS, Drive, Dynamics, Parts, network_inputs
from torquefit.prepare.signals import RowFilter
from torquefit.training import different_motion, group_scale, joined_folds, since_start, until_end

TICKS_PER_CYCLE = 5  # of the fit's band; its filter reaches one cycle to each side
_SECONDS_OF_A_REPEAT = 2.0
_REHEARSED_NUMBERS = 600_000  # about 1.5 MB in the model file
_REHEARSED_SECONDS = 8.0  # in a row


@dataclass(frozen=True, eq=False)
class Examples:
    """Stretches end to end. Member k of the ensemble learns from every fold but k."""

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

    def after(self, earlier: "Examples", tick: float) -> "Examples":
        """Both together. Motion that repeats the earlier joins its fold, or it would not be held out."""
        count = self.raw.shape[1]
        sine, cosine, speed = np.split(np.vstack([self.inputs, earlier.inputs])[:, : 3 * count], 3, axis=1)
        spread = group_scale(sine.var(axis=0) + cosine.var(axis=0), 0.3)
        states = np.hstack([sine / spread, cosine / spread, speed / group_scale(speed.var(axis=0), 0.3)])
        own, old = np.split(_with_past(states, tick), [len(self)])
        block = round(_SECONDS_OF_A_REPEAT / tick)
        folds = joined_folds(own, self.folds, old, earlier.folds, block) if len(earlier) else self.folds
        return replace(self, folds=folds) + earlier

    def rehearsal(self, tick: float) -> Floats:
        """Evenly spread pieces as one table, for a later fine-tuning to go over again."""
        length = round(_REHEARSED_SECONDS / tick)
        pieces = np.arange(len(self)) // length
        count = max(1, _REHEARSED_NUMBERS // (length * (self.inputs.shape[1] + 2 * self.raw.shape[1] + 2)))
        kept = np.isin(pieces, np.linspace(0, pieces[-1], count).round())
        starts = self.starts | ~np.roll(kept, 1)
        # The members' physical models average to about the one that is saved.
        target = self.targets.mean(axis=1)
        table = np.column_stack([self.inputs, target, self.raw - self.held_out + target])
        digits, powers = np.frexp(table[kept])
        rounded = np.ldexp(np.round(digits * 2048) / 2048, powers)  # Three digits are plenty, and pack well.
        return np.column_stack([rounded, self.folds[kept], starts[kept]])

    @classmethod
    def rehearsed(cls, table: Floats, joints: int, members: int) -> "Examples":
        inputs, targets, raw = np.split(table[:, :-2], [8 * joints, 9 * joints], axis=1)
        folds = table[:, -2].clip(0, members - 1).astype(np.int64)
        return cls(inputs, table[:, -1] > 0, folds, raw, np.repeat(targets[:, None], members, axis=1))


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
        return np.split(values, np.cumsum([len(time) for time in self.times])[:-1])

    def folds(self, counts: range) -> tuple[Integers, bool]:
        """As `different_motion` gives them."""
        signals = (self._at_ticks([getattr(s.motion, name) for s in self.stretches]) for name in ("q", "dq"))
        states: Floats = np.hstack([x / group_scale(x.var(axis=0), 0.3) for x in signals])
        states = _with_past(states, self.tick)
        logs = np.unique([stretch.log for stretch in self.stretches], return_inverse=True)[1]
        episodes = np.repeat(logs, [len(time) for time in self.times])
        return different_motion(states, episodes, round(_SECONDS_OF_A_REPEAT / self.tick), counts)

    def examples(self, folds: Integers, physical: Sequence[Dynamics], band: float) -> Examples:
        """`physical` has each member's model."""
        filtered, raw = [], []
        for stretch, channels, time in zip(self.stretches, self._channels, self.times, strict=True):
            motion, rows = stretch.motion, stretch.samples
            assert motion.torque is not None
            assert rows.torque is not None
            torque = np.hstack(
                [own.physical(channels, Parts(), own.drive.arm.tree.torque) for own in physical]
            )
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
