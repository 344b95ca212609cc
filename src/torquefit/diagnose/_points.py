"""A bounded number of smoothed instants of the logs, which every candidate fault is tried on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from torquefit.base.arrays import Flags, Floats, Integers
from torquefit.identify import MOVING, WEIGHT_AT_REST
from torquefit.kernels import filter_and_decimate
from torquefit.logs import mean_step, stretches
from torquefit.model import Drive, terms
from torquefit.prepare.signals import Motion, RowFilter, Samples, Smoothing, choose_band, evenly_spaced
from torquefit.robot import Arm

# Dry friction that turns round at once, or over some travel. Its sharp corners must pass the torque's filter.
_DRY_FRICTION = (terms.Coulomb(), *map(terms.FrictionMemory, (1e-3, 1e-2, 3e-2, 1e-1)))
_MOST_SAMPLES = 40.0  # what a model misses is smooth and repeats, so a longer log says little more
_SAMPLES_PER_STATE = 2.5
_ALIKE = 0.15  # the mean squared difference, in variances, within which two states count as one
_SAMPLES_PER_CYCLE = 16
_FEWEST_ROWS = 32
_FEWEST_CYCLES = 4  # of the band; a shorter stretch is all edge
_SLOWEST_STEP = 0.5  # s
_MOST_STRETCHES = 48
_LEAST_TRAVEL = 0.02  # rad or m
_GLITCH = 8.0  # times the deviation that nine rows in ten stay within


@dataclass(frozen=True, eq=False)
class Points:
    """Arrays are (joints, points) unless they say otherwise."""

    drive: Drive  # the basic terms of a fit, and any that was added to them
    q: Floats
    dq: Floats
    ddq: Floats
    friction: Floats  # (joints, shapes, points): the filtered columns of dry friction
    torque: Floats
    weight: Floats  # of each torque: its mean is one, or zero for a joint that never moves
    largest: float  # deviation of any joint's torque, which sets the size of the arm's sensor errors
    seconds: float  # of motion
    samples: float  # how many independent ones the points are worth
    assumed_rate: float | None  # Hz, if the logs' times were counted and not measured

    @cached_property
    def moves(self) -> Flags:
        """(joints,): those that move and have a torque that varies."""
        return np.asarray(self.weight.any(axis=1))

    def mean(self, values: Floats) -> Floats:
        """Return each joint's weighted mean of `values`."""
        return np.mean(self.weight * values, axis=1)

    @cached_property
    def spread(self) -> Floats:
        """Each torque's standard deviation."""
        return np.sqrt(self.mean((self.torque - self.mean(self.torque)[:, None]) ** 2))


class DriveColumns:
    """The drive terms' columns at some points, as (joints, points). `load` is the rigid-body torque."""

    def __init__(self, points: Points, load: Floats) -> None:
        self._drive = drive = points.drive
        channels = drive.channels((points.q.T, points.dq.T, points.ddq.T), None, {})
        self._joints = replace(channels["joint"], load=load.T, centre=points.q.mean(axis=1))
        self._motors = channels["motor"]

    def __call__(self, term: terms.Term) -> Floats:
        """Return a term's column as if each joint had a motor of its own."""
        return term.column(self._joints).T

    def smooth(self) -> list[tuple[terms.Term, Floats]]:
        """Return the basic terms' columns, but for the offset and the dry friction in `Points.friction`."""
        return [(x, self(x)) for x in self._drive.terms if x.part != "offset" and x not in _DRY_FRICTION]

    def coupled(self) -> list[tuple[terms.Term, Floats]]:
        """Return the basic terms' columns for motors that turn several joints; none without such motors."""
        coupling = self._drive.arm.coupling
        shared = np.count_nonzero(coupling, axis=0) + np.count_nonzero(coupling, axis=1) > 2
        own = [term for term in self._drive.terms if term.side == "motor" and shared.any()]
        return [(term, (shared * (term.column(self._motors) @ coupling)).T) for term in own]


@dataclass(frozen=True, eq=False)
class FilteredLogs:
    """The logs' unbroken stretches end to end, through one low-pass. Arrays are (..., samples)."""

    drive: Drive
    band: float  # Hz
    signals: Floats  # (4 + shapes, joints, samples): q, dq, ddq, torque, friction
    step: Floats
    log: Integers  # the excerpt that each sample is from
    first: Integers  # the ends of each sample's stretch
    last: Integers
    usable: Flags
    assumed_rate: float | None = None  # as for `Points`

    def points(self, count: int, delay: float = 0.0, logs: Sequence[int] | None = None) -> Points | None:
        """Return up to `count` instants, with the torque read `delay` s later; None if too little moves."""
        rows = np.flatnonzero(self.usable if logs is None else self.usable & np.isin(self.log, logs))
        cycles = float(self.step[rows].sum()) * self.band
        if cycles < _FEWEST_CYCLES:
            return None
        if len(rows) > count:
            # An even stride could fall in step with a periodic motion.
            jitter = np.random.default_rng(0).random(count)
            rows = rows[((np.arange(count) + jitter) * len(rows) / count).astype(np.int64)]
        q, dq, ddq, _, *friction = self.signals[..., rows]
        place = np.clip(rows + delay / self.step[rows], self.first[rows], self.last[rows] - 1e-6)
        before, torque = place.astype(np.int64), self.signals[3]
        torque = torque[:, before] + (place - before) * (torque[:, before + 1] - torque[:, before])
        moves = (np.ptp(q, axis=1) > _LEAST_TRAVEL) & (np.mean(np.abs(dq) > MOVING, axis=1) > 0.02)
        moves &= np.ptp(torque, axis=1) > 1e-9 * np.abs(torque).max(axis=1)
        if not moves.any():
            return None
        weight = WEIGHT_AT_REST + np.tanh(dq / MOVING) ** 2
        weight *= (moves / weight.mean(axis=1))[:, None]
        samples = min(
            _MOST_SAMPLES, cycles, _SAMPLES_PER_STATE * _distinct_states(np.vstack([q[moves], dq[moves]]))
        )
        # One column in the wrong unit must not hide the others.
        largest = min(torque.std(axis=1).max(), 20 * np.median(torque.std(axis=1)[moves]))
        return Points(
            self.drive,
            q,
            dq,
            ddq,
            np.stack(friction, axis=1),
            torque,
            weight,
            float(largest),
            cycles / self.band,
            samples,
            self.assumed_rate,
        )


def filter_logs(arm: Arm, excerpts: Sequence[Samples], band: float | None = None) -> FilteredLogs | None:
    """Return the excerpts through one low-pass, by default the motion's own. None if all are too short."""
    turns = arm.turning
    found = [
        (log, replace(samples[rows], velocity=None))
        for log, samples in enumerate(excerpts)
        if samples.torque is not None
        for rows in stretches(samples.time, 0.1)
        if rows.stop - rows.start >= _FEWEST_ROWS and mean_step(samples.time[rows]) <= _SLOWEST_STEP
    ]
    found = sorted(found, key=lambda item: -len(item[1].time))[:_MOST_STRETCHES]
    even = [(log, *evenly_spaced(stretch, turns, 0.02)) for log, stretch in found]
    even = [item for item in even if len(item[1].time) >= _FEWEST_ROWS]
    if not even:
        return None
    band = band or choose_band([(samples.position, step) for _, samples, step in even[:4]])
    pieces = [
        (log, Smoothing(band, False).motion(samples, turns, _SAMPLES_PER_CYCLE))
        for log, samples, step in even
        if len(samples.time) * step * band >= _FEWEST_CYCLES and step * band < 0.25
    ]
    if not pieces:
        return None
    basic = tuple(term for term in terms.candidates(band) if term.guides_design)
    drive = Drive(arm, basic, arm.prior, np.zeros(len(turns)))
    filtered = [_filtered(motion, drive, band) for _, motion in pieces]
    lengths = np.array([piece.shape[-1] for piece in filtered])
    ends, signals = np.cumsum(lengths), np.concatenate(filtered, axis=-1)
    step = np.repeat([motion.step for _, motion in pieces], lengths)
    logs = np.repeat([log for log, _ in pieces], lengths)
    first, last = np.repeat(ends - lengths, lengths), np.repeat(ends - 1, lengths)
    return FilteredLogs(drive, band, signals, step, logs, first, last, _usable(signals))


def _filtered(motion: Motion, drive: Drive, band: float) -> Floats:
    assert motion.torque is not None
    torque = np.nan_to_num(motion.torque)  # a torque that never varies gets no weight
    channels = drive.channels((motion.q, motion.dq, motion.ddq), np.full(len(torque), motion.step), {})
    friction = [term.column(channels["joint"]) for term in _DRY_FRICTION]
    row_filter = RowFilter(band, motion.step)
    edge = math.ceil(0.25 * row_filter.reach)  # the derivatives are unsure at the ends
    rough = np.hstack([motion.ddq, torque, *friction])[edge:-edge]
    smooth = filter_and_decimate(np.ascontiguousarray(rough.T), row_filter.taps, 1)
    inside = slice(edge + row_filter.reach, edge + row_filter.reach + smooth.shape[1])
    signals = np.vstack([motion.q[inside].T, motion.dq[inside].T, smooth])
    return signals.reshape(4 + len(_DRY_FRICTION), motion.q.shape[1], smooth.shape[1])


def _distinct_states(states: Floats) -> float:
    """How many different states there are. A repeat adds none, and nor do joints in lockstep."""
    states = states[:, :: 1 + states.shape[1] // 330]
    scaled = (states - states.mean(axis=1, keepdims=True)) / (states.std(axis=1, keepdims=True) + 1e-9)
    products = scaled.T @ scaled / len(scaled)
    distances = np.add.outer(np.diag(products), np.diag(products)) - 2 * products
    return float(np.sum(1 / np.exp(-distances / _ALIKE).sum(axis=1)))


def _usable(signals: Floats) -> Flags:
    """Samples at which something moves, and no acceleration or torque is a glitch."""
    moving = np.asarray((np.abs(signals[1]) > MOVING).any(axis=0))
    if not moving.any():
        return moving
    rough = signals[2:4].reshape(-1, len(moving))
    sample = rough[:, moving][:, :: 1 + int(moving.sum()) // 2000]
    centre = np.median(sample, axis=1, keepdims=True)
    usual = np.quantile(np.abs(sample - centre), 0.9, axis=1).reshape(2, -1)
    # A joint that mostly rests is measured against the others.
    usual = np.maximum(usual, np.array([[0.5], [0.1]]) * usual.max(axis=1, keepdims=True))
    return moving & (np.abs(rough - centre) <= _GLITCH * usual.reshape(-1, 1)).all(axis=0)
