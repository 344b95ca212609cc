"""The yardstick for a twin: each joint follows its command with a delay, a first-order lag and an offset."""

from collections.abc import Sequence

import numpy as np
from scipy.signal import lfilter

from torquefit.base.arrays import Floats
from torquefit.kernels.servos import HISTORY, STEP
from torquefit.twin._pieces import Piece
from torquefit.twin._plant import Stretch

_DELAYS, _LAGS = np.arange(0, 0.26, 0.02), np.geomspace(0.005, 1, 16)  # s


def _lagged(commands: Floats, start: float, places: Floats, lag: float, delays: Floats) -> Floats:
    """(delays, rows), without the offset. The lag is linear, so its start fades apart from its input."""
    keep, first = np.exp(-STEP / lag), commands[HISTORY]
    response = lfilter([1 - keep], [1, -keep], commands[HISTORY:] - first)
    late = np.interp(places - delays[:, None] / STEP, np.arange(len(response)), response)
    return np.asarray(first + late + (start - first) * keep**places)


def fit_baseline(pieces: Sequence[Piece]) -> tuple[Floats, float]:
    """Return one joint's delay, lag and offset, and their RMS error on the folds that a fit leaves out."""
    folds = sorted({piece.fold for piece in pieces})
    sums = np.zeros((len(folds), 3, len(_LAGS), len(_DELAYS)))  # of the errors' powers 0, 1 and 2
    for x in pieces:
        errors = x.position - np.array(
            [_lagged(x.commands, x.start[0], x.places, lag, _DELAYS) for lag in _LAGS]
        )
        sums[folds.index(x.fold)] += np.array([errors**power for power in range(3)]) @ (
            x.weight * ~x.touching
        )

    def best(own: Floats) -> tuple[tuple[int, int], float]:
        mean, square = own[1:] / (own[0] + 1e-300)
        lag, delay = np.unravel_index(np.argmin(square - mean**2), mean.shape)
        return (int(lag), int(delay)), float(mean[lag, delay])

    whole, squares = sums.sum(axis=0), 0.0
    for own in sums:
        (lag, delay), offset = best(whole - own)
        squares += float(own[:, lag, delay] @ [offset**2, -2 * offset, 1])
    (lag, delay), offset = best(whole)
    return np.array([_DELAYS[delay], _LAGS[lag], offset]), float(np.sqrt(max(squares, 0) / whole[0, 0, 0]))


def play_baseline(baseline: Floats, stretch: Stretch) -> Floats:
    """Return the (rows, n) positions of each joint's (n, 3) delay, lag and offset."""
    joints = zip(stretch.stepped(), stretch.position[0], baseline, strict=True)
    played = [_lagged(own + x[2], start, stretch.places, x[1], x[:1])[0] for own, start, x in joints]
    return np.column_stack(played)
