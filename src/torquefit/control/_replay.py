"""Runs the adapter or the contact observer along logs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.progress import track
from torquefit.control._adapter import Adapter
from torquefit.control._contacts import ContactObserver
from torquefit.control._wrench import Wrench
from torquefit.identify import motions, too_short
from torquefit.logs import Recording
from torquefit.prepare import load_samples

_OBSERVED = ("external", "force", "suspected", "exceeding", "touching")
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
            for row in range(late, len(torque) - late):
                dt = motion.step if row > late else math.inf
                errors = adapter._follow(dt, motion.q[row], motion.dq[row], motion.ddq[row], torque[row])
                if errors is not None:
                    time = passed + (row + late) * motion.step
                    updates.append(
                        (time, adapter.mass, adapter.dry_friction, adapter.viscous_friction, errors)
                    )
            passed += len(torque) * motion.step
    if not updates:
        raise too_short(logs[0].name, smoothing.band)
    return Adaptation(*map(np.array, zip(*updates, strict=True)))


@dataclass(frozen=True, eq=False)
class Event:
    """One contact, with its times in s and the (n,) external torque at its peak."""

    start: float
    end: float
    torque: Floats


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
    pieces, start, last = [], None, math.inf
    for part in track(log.parts, "Observing"):
        samples = load_samples(log, arm, part)
        samples = samples[np.diff(samples.time, prepend=math.nan) != 0]
        if not len(samples.time):
            continue
        assert samples.torque is not None
        start = samples.time[0] if start is None else start
        (q, dq, _), doubted = replace(smoothing, logged_velocity=True).states_at_rows(samples, arm.turning)
        dq = dq if samples.velocity is None else np.where(doubted, dq, samples.velocity)
        time = samples.time - start
        shapes = {name: observer._tick.arrays[name].shape for name in _OBSERVED}
        piece = {name: np.empty((len(time), *shape)) for name, shape in shapes.items()}
        for row, dt in enumerate(np.diff(time, prepend=last).tolist()):
            found = observer._observe(log.name, dt, q[row], dq[row], samples.torque[row])
            for name, values in piece.items():
                values[row] = found[name]
        pieces.append([time, *piece.values()])
        last = time[-1]
    time, torque, force, suspected, exceeding, touching = map(np.concatenate, zip(*pieces, strict=True))
    events, shares = [], np.abs(torque / observer.thresholds).max(axis=1)
    over = np.flatnonzero(exceeding)
    for rows in np.split(over, np.flatnonzero(suspected[over])):
        if touching[rows].any():
            peak = rows[shares[rows].argmax()]
            events.append((Event(float(time[rows[0]]), float(time[rows[-1]]), torque[peak]), force[peak]))
    return Contacts(time, torque, force, events)
