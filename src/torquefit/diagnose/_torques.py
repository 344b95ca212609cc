"""Torques that are no measurement: copies of another signal, and a controller's own model."""

from collections.abc import Iterator, Sequence

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.findings import Finding
from torquefit.diagnose._points import Points
from torquefit.prepare.signals import Samples
from torquefit.robot import Arm

_SIGNALS = ("position", "velocity", "acceleration")
_COPY = 0.1  # of a torque's deviation, the most that a line through the signal leaves
_MISSING = 0.2  # that remainder, over what the links alone would leave
_EXACT = 1e-5  # of a deviation: no more than the rounding of a text file
_NOISELESS = 3e-3  # of a torque's deviation
_RIGID = 0.02  # likewise, what a rigid body without friction leaves
_RUBS = 0.3  # of what is left, once friction may explain it too

COMPUTED = Finding(
    "computed-torque",
    "warning",
    "",
    None,
    "The torques have no noise and no friction. Unless they are a simulation's, they are a controller's own "
    "model, and a fit only copies that model. Log the measured torques or the motors' currents.",
)


def copied_torques(arm: Arm, points: Points, excerpts: Sequence[Samples]) -> dict[str, str]:
    """Return, by joint, the signal that its torque is a copy of, in words.

    A light, damped joint's torque does follow its velocity. So a copy must also lack the torque that the
    links need, and be exact unless most joints are like it.
    """
    states = points.q, points.dq, points.ddq
    needed = [tree.torque(arm.prior, *(x.T for x in states)).T for tree in (arm.tree, arm.tree.weightless)]
    close, exact = {}, dict(_repeated(arm, points, excerpts))
    for k in np.flatnonzero(points.moves).tolist():
        for signal, values in zip(_SIGNALS, states, strict=True):
            left, *expected = (_off_line(x[k], values[k]) for x in (points.torque, *needed))
            if left < min(_COPY * points.torque[k].std(), _MISSING * min(expected)):
                close[arm.names[k]] = f"its {signal}"
                if all(_is_copy(x.torque, getattr(x, signal, None), k, k) for x in excerpts):
                    exact[arm.names[k]] = f"its {signal}"
    return exact | close if len(close) >= max(2, points.moves.sum() / 2) else exact


def _repeated(arm: Arm, points: Points, excerpts: Sequence[Samples]) -> Iterator[tuple[str, str]]:
    """Torques that repeat an earlier joint's. Two arms that move alike may well have equal torques."""
    moving = np.flatnonzero(points.moves)
    alike = np.abs(np.atleast_2d(np.corrcoef(points.torque[moving]))) > 0.999
    for a, b in moving[np.argwhere(np.triu(alike, 1))].tolist():
        apart = _off_line(points.q[a], points.q[b]) > _COPY * points.q[a].std()
        if apart and all(_is_copy(x.torque, x.torque, b, a) for x in excerpts):
            yield arm.names[b], f"the torque of {arm.names[a]}"


def _is_copy(torque: Floats | None, signal: Floats | None, column: int, source: int) -> bool:
    if torque is None or signal is None:
        return False
    return bool(_off_line(torque[:, column], signal[:, source]) <= _EXACT * torque[:, column].std())


def _off_line(y: Floats, x: Floats) -> float:
    """The RMS of what the best straight line in x leaves of y."""
    x, y = x - x.mean(), y - y.mean()
    return float(np.std(y - x * (x @ y) / (x @ x + 1e-300)))


def is_computed(arm: Arm, points: Points, excerpts: Sequence[Samples]) -> bool:
    """Return whether most torques have no noise, and are a rigid body's with no friction."""
    torque = max((x.torque for x in excerpts if x.torque is not None), key=len)[:, points.moves]
    # Fourth differences remove smooth motion, and amplify white noise by √70.
    noise = np.quantile(np.abs(np.diff(torque, 4, axis=0)), 0.68, axis=0) / np.sqrt(70)
    if np.median(noise / points.spread[points.moves]) > _NOISELESS:
        return False
    # A controller may compute gravity alone, so that has columns of its own.
    rest, ends = np.zeros_like(points.q.T), 10 * np.cumsum(arm.tree.carries.sum(axis=1))[:-1]
    moving = np.split(arm.tree.regressor(points.q.T, points.dq.T, points.ddq.T), ends)
    resting = np.split(arm.tree.regressor(points.q.T, rest, rest), ends)
    left, rubs = [], []
    for k in np.flatnonzero(points.moves):
        columns = np.vstack([moving[k], resting[k], points.ddq[k], np.ones(len(rest))]).T
        left.append(_left(columns, points.torque[k]) / points.spread[k])
        # Beside a heavy load friction is small, but it still explains most of what is left.
        with_friction = np.column_stack([columns, points.dq[k], *points.friction[k]])
        rubs.append(_left(with_friction, points.torque[k]) / points.spread[k] < _RUBS * left[-1])
    return bool(np.median(left) < _RIGID and np.mean(rubs) < 0.5)


def _left(columns: Floats, torque: Floats) -> float:
    # Columns that the motion hardly tells apart could imitate friction.
    values, _, rank, _ = np.linalg.lstsq(columns, torque, rcond=1e-4)
    return float(np.std(torque - columns @ values) / np.sqrt(max(1 - rank / len(torque), 1e-9)))
