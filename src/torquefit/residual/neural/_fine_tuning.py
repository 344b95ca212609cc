"""Trains a network further on new motion, without forgetting the old.

The old motion is rehearsed. A model file holds no rows of it, so unless the old logs are given, states
are made up round the network's landmarks and the network labels them: pseudo-rehearsal (Robins, 1995).
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.spatial.distance import cdist

from torquefit.base.arrays import Flags, Floats, Integers
from torquefit.model import MEMORY_SECONDS, Drive, Network, Tuning, gate, half_width, nearest, network_inputs
from torquefit.residual.neural._examples import TICKS_PER_CYCLE, Examples
from torquefit.residual.neural._landmarks import by_fold, extended, held_out_distance, points_of
from torquefit.residual.neural._train import Options, TrainedNetwork, Trainer, calibrated, relative_error
from torquefit.residual.neural._trust import reach_of

_RATE = 2e-3  # There is no weight decay, which would forget whatever the rehearsal misses.
_MOST_WEIGHT = 30.0  # of a tick of the old motion, against one of the new
_MADE_UP_WEIGHT = 2.0  # The network's own answers have less noise than logged torque.
# Shares of the change of the weights to try, each with the error on the new motion that it must get below.
# Errors are shares of the earlier model's. Where the logs contradict the old, a part gains next to nothing.
_MOST_ON_NEW = {1.0: 0.98, 0.8: 0.9, 0.7: 0.9, 0.6: 0.9, 0.5: 0.9, 0.4: 0.9}
_LARGE_GAIN, _EMPHASIS = 0.5, 10.0  # a share of the new error; a factor on the old motion's weight
_MOST_ON_OLD, _MOST_ON_MADE_UP = 1.05, 1.03  # the latter is only an estimate

_TICKS = 8000  # that are made up to learn from
_SCORED = 8  # of those in each piece of motion
_NEIGHBOURS, _TOWARD = 4, 0.5  # a piece lies off its landmark by about this share of the way to these
_MISFIT = 0.1  # of a piece to its landmark, in scaled units
# Landmarks are means, and so smoother than real motion. These give back what averaging took.
_SCATTER, _VIBRATION = 0.3, 0.6  # of the speeds and of the accelerations, in standard deviations
_DEVIATIONS = 1.645  # in a 90% band


def fine_tuned(
    earlier: Network, examples: Examples, new: Flags, invented: Flags, options: Options
) -> tuple[TrainedNetwork, Floats, Tuning]:
    """Train on all the examples, of which some are `new` and some `invented` by `made_up`.

    Also returns the earlier network's residual at each tick, from members that had not seen it, and
    how the two compare.
    """
    arrays, design, folds = earlier.arrays, earlier.design, examples.folds
    trainer, points = Trainer(design, arrays, examples, options), points_of(design, arrays, examples)
    landmarks, outputs = by_fold(arrays["landmarks"], design.members), trainer.all_outputs()
    # Made-up states do not show how far the old motion was tried, so the earlier reach stands for it.
    reach, to_any = arrays["reach"], nearest(points, arrays["landmarks"])
    to_any[invented] = np.minimum(to_any[invented], reach[0])
    distance = np.where((new | invented)[:, None], to_any, held_out_distance(points, folds, landmarks))
    opening = gate(distance, reach, examples.ages(design.tick))
    # One member is compared with one member, since an average of several is better than any of them.
    before = arrays["gain"] * opening * outputs[0]

    left, groups = examples.held_out - before, (new & trainer.usable, ~new & trainer.usable)
    # Otherwise the new motion's larger errors, or its greater length, would drown the old.
    weight = relative_error(left[groups[0]], left[groups[1]]) * max(1.0, new.sum() / groups[1].sum())
    weights = np.where(new, 1, max(weight, 1) * np.where(invented, _MADE_UP_WEIGHT, 1)).clip(max=_MOST_WEIGHT)

    landmarks = extended(landmarks, points[new], folds[new], options.seed)
    distance = np.where(invented[:, None], to_any, held_out_distance(points, folds, landmarks))
    estimated = bool(invented.any())
    reach = np.maximum(reach_of(distance[trainer.usable]), reach if estimated else 0)
    arrays = arrays | {"landmarks": np.concatenate(landmarks), "reach": reach}

    def attempts(emphasis: float) -> Iterator[tuple[TrainedNetwork, Floats, Tuning]]:
        own = np.where(new, 1, emphasis * weights)
        trainer.assign(earlier.arrays)
        history, steps = trainer.learn(_RATE, 0.0, own)
        learned = trainer.arrays()
        # Toward the earlier weights, the harm to the old motion falls faster than the gain on the new.
        for length, most_on_new in _MOST_ON_NEW.items():
            trainer.assign({name: arrays[name] + length * (x - arrays[name]) for name, x in learned.items()})
            trained = calibrated(trainer, arrays, distance, own, history, steps)
            on_new, on_old = (
                relative_error((examples.held_out - trained.residual)[x], left[x]) for x in groups
            )
            accepted = on_new < most_on_new and on_old < (_MOST_ON_MADE_UP if estimated else _MOST_ON_OLD)
            yield trained, before, Tuning(on_new, on_old, accepted, estimated)

    first = next(tried := attempts(1.0))
    # A large gain can spare some of itself for the old motion.
    again = first[2].new_motion < _LARGE_GAIN and not first[0].history.out_of_time
    candidates = itertools.chain([first], tried, attempts(_EMPHASIS) if again else ())
    return next((attempt for attempt in candidates if attempt[2].accepted), first)


def made_up(network: Network, drive: Drive, errors: Floats, options: Options) -> Examples:
    """Short pieces of motion like the network's training motion, with each member's own answers.

    `errors` is (n,): the RMS that the network left on that motion, or NaN where it had no torque. Noise of
    this size is added where a tick is held out, so that a change counts as it would against logged torque.
    """
    design, arrays, random = network.design, network.arrays, np.random.default_rng(options.seed)
    centres, folds = _near_landmarks(network, random)
    states = _motion_through(centres, network, drive.centre, random)
    count, length, joints = states[0].shape
    starts = np.tile(np.arange(length) == 0, count)
    q, dq, ddq = (x.reshape(-1, joints) for x in states)
    inputs = network_inputs(drive.channels((q, dq, ddq), np.full(len(q), design.tick), {})["joint"])
    folds, ticks = np.repeat(folds, length), np.arange(len(q))
    noise = np.where(np.isnan(errors), np.nan, random.normal(size=q.shape))
    targets = np.repeat(0 * noise[:, None], design.members, axis=1)
    targets[ticks, folds] = errors * noise
    unlabelled = Examples(inputs, starts, folds, noise, targets.copy())

    outputs = Trainer(design, arrays, unlabelled, options).all_outputs()
    for shift, own in enumerate(outputs):
        # A member learns its answers before the gain, or the gain would shrink them a second time.
        targets[ticks, (folds + shift) % design.members] += own if shift else arrays["gain"] * own
    distance = nearest(points_of(design, arrays, unlabelled), arrays["landmarks"]).clip(
        max=arrays["reach"][0]
    )
    width = half_width(arrays["band"], arrays["reach"], outputs.var(axis=0), distance, np.ones_like(distance))
    return replace(unlabelled, raw=arrays["gain"] * outputs[0] + noise * width / _DEVIATIONS, targets=targets)


def stored(table: Floats, joints: int, members: int) -> Examples:
    """From the training ticks that a version 1 file holds."""
    inputs, targets, raw = np.split(table[:, :-2], [8 * joints, 9 * joints], axis=1)
    folds = table[:, -2].clip(0, members - 1).astype(np.int64)
    return Examples(inputs, table[:, -1] > 0, folds, raw, np.repeat(targets[:, None], members, axis=1))


def _near_landmarks(network: Network, random: np.random.Generator) -> tuple[Floats, Integers]:
    """Points that scatter round the landmarks toward their neighbours, and the folds of those landmarks."""
    own = by_fold(network.arrays["landmarks"], network.design.members)
    landmarks = np.concatenate(own)
    chosen = np.arange(_TICKS // _SCORED) * len(landmarks) // (_TICKS // _SCORED)
    distances = cdist(landmarks, landmarks)
    neighbours = np.where(distances > 0, distances, np.inf).argsort(axis=1)[chosen, :_NEIGHBOURS]
    shares = random.normal(0, _TOWARD, (*neighbours.shape, 1))
    points = landmarks[chosen] + np.sum(shares * (landmarks[neighbours] - landmarks[chosen, None]), axis=1)
    return points, chosen // own.shape[1]


def _motion_through(
    points: Floats, network: Network, centre: Floats, random: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """q, dq and ddq, each (points, ticks, n), of a random motion through each point.

    The speeds are a Gaussian process's mean, given the point's speed, acceleration and bank, plus scatter.
    """
    design, arrays, n = network.design, network.arrays, network.design.joints
    values = np.divide(points, arrays["focus"], out=np.zeros_like(points), where=arrays["focus"] > 0)
    inputs, bank = np.split(values, [design.inputs], axis=1)
    sine, cosine = np.split((inputs * arrays["input_scale"] + arrays["input_mean"])[:, : 2 * n], 2, axis=1)
    pose = centre + (np.arctan2(sine, cosine) - centre + np.pi) % (2 * np.pi) - np.pi
    speed_scale, acceleration_scale = arrays["input_scale"].reshape(-1, n)[2:4]

    lead = int(np.ceil(MEMORY_SECONDS / design.tick))
    now, time = lead + _SCORED // 2, design.tick * np.arange(lead + _SCORED + TICKS_PER_CYCLE)
    unit, remembered = np.eye(len(time)), np.zeros((design.order, len(time)))
    remembered[0, 0] = 1
    for row in unit[1:now]:
        remembered = arrays["bank_transition"] @ remembered + arrays["bank_inflow"] * row
    slope = np.gradient(unit, design.tick, axis=0)[now]

    speeds = np.empty((len(points), len(time), n))
    for k, period in enumerate(speed_scale / acceleration_scale):
        observing = np.vstack([remembered, unit[now], period * slope])
        observed = np.column_stack([bank[:, k :: 2 * n], inputs[:, 2 * n + k], inputs[:, 3 * n + k]])
        prior = _matern(time, period)
        expected = observing @ prior @ observing.T + _MISFIT**2 * np.eye(len(observing))
        speeds[..., k] = observed @ np.linalg.solve(expected, observing @ prior)
        scatter = _SCATTER**2 * prior + (_VIBRATION * design.tick / period) ** 2 * _matern(time, design.tick)
        speeds[..., k] += random.multivariate_normal(0 * time, scatter, len(points), method="eigh")
    dq = speeds * speed_scale + arrays["input_mean"][2 * n : 3 * n]
    travel = cumulative_trapezoid(dq, time, axis=1, initial=0)
    return pose[:, None] + travel - travel[:, now, None], dq, np.gradient(dq, design.tick, axis=1)


def _matern(time: Floats, period: float) -> Floats:
    """The Matérn 3/2 covariance of a signal with a deviation of one and a rate of 1/period."""
    lag = np.abs(np.subtract.outer(time, time)) / period
    return (1 + lag) * np.exp(-lag)
