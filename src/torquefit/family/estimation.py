"""From a user's logs to an estimate."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

import numpy as np
import torch

from torquefit.base.arrays import Floats
from torquefit.base.errors import DataError
from torquefit.base.progress import track
from torquefit.family._coordinates import as_table
from torquefit.family._folder import PERIOD, SPAN
from torquefit.family._least_squares import Posterior
from torquefit.family._network import SECONDS, window, window_starts
from torquefit.family._parameters import as_dynamics
from torquefit.family._result import Estimate
from torquefit.family.estimator import TrainedEstimator
from torquefit.identify import Summary, total
from torquefit.logs import Recording, interpolate
from torquefit.model import urdf_dynamics
from torquefit.prepare import load_samples
from torquefit.prepare.signals import Smoothing, evenly_spaced, smooth
from torquefit.robot import Arm
from torquefit.sim import motion_range
from torquefit.training import isolated

_RATES = Smoothing(10.0, logged_velocity=True)  # for a velocity that is not logged, or not believed
_MOVING = 0.05  # of a joint's top speed
_MOST_WINDOWS = 256
_SHOWN = 5000  # rows
_OTHER_KINEMATICS = 0.3  # of the torque, left unexplained
_SHARP = 0.1  # of an interval's width
_MOST_MISSED = 1 / 3
_OUTSIDE = "outside-family"


@dataclass(frozen=True, eq=False)
class LogEstimate:
    """An arm's estimated parameters, and the motion that they are from."""

    estimate: Estimate
    seconds: float  # of the motion that it is from
    warnings: list[tuple[str, str]]  # each a code, and its sentences
    excerpt: Floats  # (rows, 3, n), the longest stretch

    def torques(self, arm: Arm) -> tuple[Floats, Floats]:
        """The excerpt's times, and its (3, rows, n) torques: logged, of the estimate, and of the URDF."""
        (q,), (dq, ddq), (logged,) = (
            smooth(self.excerpt[:_SHOWN, k], _RATES.width / PERIOD, orders)
            for k, orders in enumerate((1, 2, 1))
        )
        models = as_dynamics(arm, self.estimate.value), urdf_dynamics(arm, arm.written)
        predicted = (dynamics.torque((q, dq, ddq / PERIOD)) for dynamics in models)
        return np.arange(len(q)) * PERIOD, np.array([logged, *predicted])


def estimate(trained: TrainedEstimator, logs: Sequence[Recording], accept: Sequence[str] = ()) -> LogEstimate:
    """Estimate an arm's parameters from its logs.

    Args:
        trained: An estimator of the arm's family.
        logs: Prepared logs, in the estimator's joints.
        accept: Codes of errors that should not stop the work.

    Raises:
        DataError: If no window has motion, the torques fit other kinematics, or the arm lies outside
            the family.
    """
    estimator, arm, place = trained.estimator, trained.estimator.arm, logs[0].source.name
    summaries: list[Summary] = []
    longest: Floats = np.empty(0)
    sums, rows = np.zeros((3, len(arm.names))), 0
    # Each window draws a lot, so that an even sample of them is kept however long the logs are.
    windows: list[tuple[float, Floats]] = []
    random = np.random.default_rng(0)
    for signals in (part for stretch in _stretches(logs, arm) for part in _moving(stretch, arm)):
        summary = estimator.prior.equations(signals).summary(slice(0, len(signals)))
        summaries, longest = [total([*summaries, summary])], max(longest, signals, key=len)
        signals = _within_a_turn(signals, arm)
        sums, rows = sums + trained.training_range.row_sums(signals), rows + len(signals)
        windows += [(random.random(), signals[window(start)].copy()) for start in window_starts(len(signals))]
        windows = sorted(windows, key=itemgetter(0))[:_MOST_WINDOWS]
    if not windows:
        cause = f"It has no unbroken {SECONDS:.1f} s in which the arm moves."
        raise DataError(
            place,
            cause,
            "Record ten seconds or more of ordinary motion, with time in seconds.",
            code="too-little-data",
        )

    posterior = estimator.prior.posterior(summaries[0])
    if posterior.misfit > _OTHER_KINEMATICS:
        cause = f"The estimator's kinematics leave {posterior.misfit:.0%} of its torque unexplained."
        mend = "Use an estimator of this arm's own family, and check the log's signs, zeros and units."
        raise DataError(place, cause, mend, code="mismatch")
    with isolated():
        given = posterior if estimator.design.informed else None
        output = estimator.mean_output(np.array([own for _, own in windows]), given)
        table, deviation = estimator.answer(output, given)
    if not (torch.isfinite(output).all() and np.isfinite(table).all()):
        raise DataError(
            place,
            "The estimator gives no finite answer for it.",
            "Train the estimator again.",
            code="not-finite",
        )
    found = estimator.with_intervals(table, deviation * trained.calibration.factor(rows * PERIOD))
    faults = trained.training_range.outside(posterior) + ([] if given else _disagreement(found, posterior))
    if faults and _OUTSIDE not in accept:
        cause, mend = faults[0]
        raise DataError(place, cause, f"{mend} (To see it anyway, pass --accept {_OUTSIDE}.)", code=_OUTSIDE)
    warnings = [
        *trained.training_range.warnings(arm, sums / rows, posterior),
        *((_OUTSIDE, " ".join(fault)) for fault in faults),
        *(("few-robots", x) for x in trained.calibration.warnings(trained.outcome.robots["validation"])),
    ]
    return LogEstimate(found, rows * PERIOD, warnings, longest)


def _disagreement(found: Estimate, posterior: Posterior) -> list[tuple[str, str]]:
    """An encoder that reads only the signals can be misled by motion of another style."""
    known, table = posterior.deviation < _SHARP * (found.high - found.low), as_table(posterior.coordinates)
    missed = np.sum(known & ((table < found.low) | (table > found.high)))
    if missed <= _MOST_MISSED * known.sum():
        return []
    cause = f"Of {known.sum()} parameters that least squares finds clearly, {missed} miss their intervals"
    return [(f"{cause}, so the encoder is misled by this log.", "Train one without --paper-encoder.")]


def _moving(signals: Floats, arm: Arm) -> Iterator[Floats]:
    """The parts between the rests."""
    starts, moving = window_starts(len(signals)), np.abs(signals[:, 1]) > _MOVING * motion_range(arm)[2]
    for moves, group in groupby(starts, lambda start: moving[window(start)].any()):
        if moves:
            own = list(group)
            yield signals[own[0] : None if own[-1] == starts[-1] else own[-1] + SPAN]


def _within_a_turn(signals: Floats, arm: Arm) -> Floats:
    """With each angle on the turn in which the family's robots move."""
    turns = np.round((signals[:, 0] - motion_range(arm)[0]) / (2 * np.pi)) * arm.turning
    return np.concatenate([signals[:, :1] - 2 * np.pi * turns[:, None], signals[:, 1:]], axis=1)


def _stretches(logs: Sequence[Recording], arm: Arm) -> Iterator[Floats]:
    """(rows, 3, n) signals as a family's runs have them, of each stretch that is long enough."""
    parts = [(log, part) for log in logs for part in range(len(log.parts))]
    for log, part in track(parts, "Reading"):
        samples = load_samples(log, arm, part)
        for stretch in (samples[rows] for rows in _RATES.split(samples)):
            count = int((stretch.time[-1] - stretch.time[0]) / PERIOD + 1e-3) + 1
            if count < SPAN:
                continue
            even, step = evenly_spaced(stretch, arm.turning, 0.1 / _RATES.band)
            motion = _RATES.motion(stretch, arm.turning)
            velocity = (
                motion.dq if even.velocity is None else np.where(motion.doubted, motion.dq, even.velocity)
            )
            assert even.torque is not None
            signals = np.hstack([even.position, velocity, even.torque])
            if step < PERIOD / 1.5:
                signals = smooth(signals, 0.75 * PERIOD / step, 1)[0]  # or thinning would fold noise in
            time = even.time[0] + np.arange(count) * PERIOD
            yield interpolate(time, even.time, signals).reshape(count, 3, -1)
