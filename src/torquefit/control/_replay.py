"""Runs the adapter or the contact observer along logs, many rows at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.progress import track
from torquefit.control._adapter import Adapter
from torquefit.control._contacts import ContactObserver, Event
from torquefit.control._wrench import Wrench
from torquefit.identify import motions, too_short
from torquefit.logs import Recording
from torquefit.prepare import load_samples

_ROWS_AT_ONCE = 4096
_WINDOW_REACH = 5  # widths of the smoothing, a little over all that it sees


@dataclass(frozen=True, eq=False)
class Adaptation:
    """The estimates as they stood at each update."""

    time: Floats  # seconds from the start, with the logs laid end to end
    mass: Floats
    dry: Floats  # (updates, n)
    viscous: Floats
    errors: Floats  # (updates, 2, n): of the fitted model, and of the adapted one before it saw the row


def replay_adapter(
    adapter: Adapter, logs: Sequence[Recording], wrenches: Sequence[Wrench | None]
) -> Adaptation:
    """Feed prepared logs to an adapter in order, each with its force sensor's readings or None.

    Raises:
        DataError: If no stretch is long enough to smooth.
    """
    arm = adapter._fitted.arm
    # Logged velocity would be reconciled with the positions of the whole stretch, which is not causal.
    smoothing = replace(adapter._fitted.smoothing, logged_velocity=False)
    updates, passed = [], 0.0
    jobs = [(log, wrench, part) for log, wrench in zip(logs, wrenches, strict=True) for part in log.parts]
    for log, wrench, part in track(jobs, "Replaying"):
        for motion in motions(load_samples(log, arm, part, velocity=False), arm, smoothing):
            assert motion.torque is not None
            torque = motion.torque + (wrench.torque(motion.time, motion.q) if wrench else 0.0)
            # A row's derivatives are known only once the smoothing's window has passed it.
            late = math.ceil(_WINDOW_REACH * smoothing.width / motion.step)
            dt = np.full(len(torque), motion.step)
            dt[late] = math.inf
            for first in range(late, len(torque) - late, _ROWS_AT_ONCE):
                rows = slice(first, min(first + _ROWS_AT_ONCE, len(torque) - late))
                signals = (x[rows] for x in (motion.q, motion.dq, motion.ddq, torque, dt))
                for row, errors in adapter._follow(*signals):
                    time = passed + (first + row + late) * motion.step
                    updates.append(
                        (time, adapter.mass, adapter.dry_friction, adapter.viscous_friction, errors)
                    )
            passed += len(torque) * motion.step
    if not updates:
        raise too_short(logs[0].name, smoothing.band)
    return Adaptation(*map(np.array, zip(*updates, strict=True)))


@dataclass(frozen=True, eq=False)
class Contacts:
    """What an observer found along one log."""

    time: Floats  # seconds from the log's first row
    torque: Floats  # (rows, n)
    force: Floats  # (rows, 3)
    events: list[tuple[Event, Floats]]  # each with the force at its peak


def replay_observer(observer: ContactObserver, log: Recording) -> Contacts:
    """Feed a prepared log to an observer, at the log's own times."""
    arm, smoothing = observer._fitted.arm, observer._fitted.smoothing
    pieces, events, start, last = [], [], None, math.inf
    for part in track(log.parts, "Observing"):
        samples = load_samples(log, arm, part)
        samples = samples[np.diff(samples.time, prepend=math.nan) != 0]
        if not len(samples.time):
            continue
        assert samples.torque is not None
        start = samples.time[0] if start is None else start
        (q, dq, _), doubted = replace(smoothing, logged_velocity=True).states_at_rows(samples, arm.turning)
        dq = dq if samples.velocity is None else np.where(doubted, dq, samples.velocity)
        for rows in smoothing.split(samples):
            time = samples.time[rows] - start
            dt = observer._after_gap(np.diff(time, prepend=last))
            external, in_stiction = observer._external(q[rows], dq[rows], samples.torque[rows], dt)
            events += observer._detect(time, q[rows], external, in_stiction)
            pieces.append((time, external, observer._force(q[rows], external)))
            last = time[-1]
    peaks = [(event, observer._force(event.q[None], event.torque[None])[0]) for event in events]
    time, torque, force = (np.concatenate(arrays) for arrays in zip(*pieces, strict=True))
    return Contacts(time, torque, force, peaks)
