"""From a user's logs to an estimate."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from torquefit._arrays import Floats
from torquefit._progress import track
from torquefit.errors import DataError
from torquefit.family._features import SECONDS, SPAN, window, window_starts
from torquefit.family._file import Trained
from torquefit.family._folder import PERIOD
from torquefit.family._parameters import to_linear
from torquefit.family._result import Estimate
from torquefit.identify import MOVING, total
from torquefit.logs import Recording
from torquefit.model import load_samples, turning
from torquefit.robot import Arm
from torquefit.signals import Smoothing, evenly_spaced, interpolate, smooth
from torquefit.sim import room
from torquefit.training import isolated

_RATES = Smoothing(10.0, logged_velocity=True)  # for a velocity that is not logged, or not believed
_LIVELY = 0.05  # of a joint's top speed
_MOST_WINDOWS = 256
_SHOWN = 5000  # rows
_OTHER_KINEMATICS = 0.3  # of the torque, left unexplained


@dataclass(frozen=True, eq=False)
class Finding:
    estimate: Estimate
    seconds: float  # of the motion that it is from
    warnings: list[str]
    excerpt: Floats  # (rows, 3, n), the longest stretch

    def torques(self, arm: Arm) -> tuple[Floats, Floats]:
        """The excerpt's times, and its (3, rows, n) torques: logged, of the estimate, and of the URDF."""
        (q,), (dq, ddq), (logged,) = (
            smooth(self.excerpt[:_SHOWN, k], _RATES.width / PERIOD, orders)
            for k, orders in enumerate((1, 2, 1))
        )
        linear, ddq = to_linear(self.estimate.value), ddq / PERIOD
        friction = np.array([(joint.damping, joint.friction) for joint in arm.joints])
        predicted = (
            arm.tree.torque(x[:, :10], q, dq, ddq) + x[:, 10] * dq + x[:, 11] * np.tanh(dq / MOVING)
            for x in (linear, np.hstack([arm.written, friction]))
        )
        return np.arange(len(q)) * PERIOD, np.array([logged, *predicted])


def estimate(trained: Trained, logs: Sequence[Recording]) -> Finding:
    estimator, arm, place = trained.estimator, trained.estimator.arm, logs[0].name
    summaries, tally, rows, longest = [], np.zeros((3, len(arm.names))), 0, np.empty(0)
    windows: list[Floats] = []
    moving = 0
    for signals in _stretches(logs, arm):
        own = [signals[window(start)] for start in window_starts(len(signals))]
        own = [x.copy() for x in own if (np.abs(x[:, 1]) > _LIVELY * room(arm)[2]).any()]
        if own:
            summary = estimator.belief.equations(signals).summary(slice(0, len(signals)))
            summaries, windows, moving = [total([*summaries, summary])], windows + own, moving + len(own) + 1
            tally, rows = tally + trained.familiar.tally(signals), rows + len(signals)
            longest = max(longest, signals, key=len)
    if not windows:
        cause = f"It has no unbroken {SECONDS:.1f} s in which the arm moves."
        raise DataError(place, cause, "Record ten seconds or more of ordinary motion, with time in seconds.")

    guess = estimator.belief.guess(summaries[0])
    if guess.misfit > _OTHER_KINEMATICS:
        cause = f"The estimator's kinematics leave {guess.misfit:.0%} of its torque unexplained."
        mend = "Use an estimator of this arm's own family, and check the log's signs, zeros and units."
        raise DataError(place, cause, mend)
    with isolated():
        given = guess if estimator.design.informed else None
        output = estimator.mean_output(np.array(windows[:: math.ceil(len(windows) / _MOST_WINDOWS)]), given)
        table, deviation = estimator.answer(output, given)
    if not (torch.isfinite(output).all() and np.isfinite(table).all()):
        raise DataError(place, "The estimator gives no finite answer for it.", "Train the estimator again.")
    seconds = min(rows * PERIOD, moving * SECONDS / 2)
    found = estimator.with_intervals(table, deviation * trained.calibration.factor(seconds))
    return Finding(found, seconds, trained.familiar.warnings(arm, tally / rows, guess.misfit), longest)


def _stretches(logs: Sequence[Recording], arm: Arm) -> Iterator[Floats]:
    """(rows, 3, n) signals as a family's runs have them, of each stretch that is long enough."""
    parts = [(log, part) for log in logs for part in range(len(log.parts))]
    for log, part in track(parts, "Reading"):
        samples = load_samples(log, arm, part)
        for stretch in (samples[rows] for rows in _RATES.split(samples)):
            count = int((stretch.time[-1] - stretch.time[0]) / PERIOD + 1e-3) + 1
            if count < SPAN:
                continue
            even, step = evenly_spaced(stretch, turning(arm), 0.1 / _RATES.band)
            motion = _RATES.motion(stretch, turning(arm))
            velocity = (
                motion.dq if even.velocity is None else np.where(motion.doubted, motion.dq, even.velocity)
            )
            assert even.torque is not None
            signals = np.hstack([even.position, velocity, even.torque])
            if step < PERIOD / 1.5:
                signals = smooth(signals, 0.75 * PERIOD / step, 1)[0]  # or thinning would fold noise in
            time = even.time[0] + np.arange(count) * PERIOD
            yield interpolate(time, even.time, signals).reshape(count, 3, -1)
