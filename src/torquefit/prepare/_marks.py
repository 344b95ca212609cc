"""Short hashes of a log's rows, by which a copy is known whatever its name, clock or length.

A repeat of a motion has other noise in its torques, and so has other marks.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from torquefit.base.arrays import Integers
from torquefit.logs import Recording
from torquefit.prepare._resample import load_samples, spread_parts
from torquefit.robot import Arm

MOST_MARKS = 8192
MARK_LIMIT = 1 << 32  # so few bits that many rows share each mark, and none can be worked out from it
_MOST_A_PART, _USUAL_PARTS, _MOST_PARTS = 256, 32, 512
_FEWEST_SHARED = 5
_POSITION_STEP = 1e-3  # rad or m
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def _row_marks(log: Recording, arm: Arm, part: int) -> Integers:
    """Sorted, of the rows in motion."""
    setup = log.setup
    if setup.torque.delay:  # A trimmed copy's delay would be repaired a little differently.
        logged = msgspec.structs.replace(setup, torque=msgspec.structs.replace(setup.torque, delay=0.0))
        log = log.with_setup(logged)
    samples = load_samples(log, arm, part, velocity=False)
    if samples.torque is None or len(arm.names) < 2:  # One joint's rows could be found by trying them all.
        return np.zeros(0, np.int64)
    position = np.rint(samples.position / _POSITION_STEP)
    moving = np.flatnonzero(np.diff(position, axis=0).any(axis=1))
    torque = np.nan_to_num(samples.torque[moving])
    # Four digits of the row's largest torque outlast saving it again as text.
    step = 10 ** (np.floor(np.log10(np.abs(torque).max(axis=1, keepdims=True) + 1e-30)) - 3)
    marks = np.zeros(len(moving), np.uint64)
    for column in np.hstack([position[moving], np.rint(torque / step)]).astype(np.int64).T:
        marks = (marks ^ column.view(np.uint64)) * _MIXER
        marks ^= marks >> np.uint64(29)
    return np.unique((marks * _MIXER) >> np.uint64(32)).astype(np.int64)


def kept_marks(logs: Sequence[Recording], arm: Arm) -> Integers:
    """Return the smallest marks of some logs' parts. They are a random sample that any copy shares."""
    # Reading takes time, so of long logs only some parts are marked.
    parts = spread_parts(logs, min(max(_USUAL_PARTS, len(logs)), _MOST_PARTS))
    count = min(_MOST_A_PART, MOST_MARKS // len(parts))
    return np.unique(np.concatenate([_row_marks(log, arm, part)[:count].copy() for log, part in parts]))


def repeats(log: Recording, arm: Arm, marks: Integers) -> bool:
    """Return whether a log has rows that some `marks` were kept of."""
    parts = (_row_marks(log, arm, part) for part in range(len(log.parts)) if len(marks))
    return any(share_rows(own, marks) for own in parts)


def share_rows(first: Integers, second: Integers) -> bool:
    """Return whether two sets of marks have more in common than chance gives."""
    return len(np.intersect1d(first, second)) >= _FEWEST_SHARED + 3 * len(first) * len(second) // MARK_LIMIT
