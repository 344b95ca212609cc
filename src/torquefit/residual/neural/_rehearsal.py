"""The old motion that fine-tuning goes over again, so that the network does not forget it.

A model file holds no rows of its logs. So states are made up round the network's landmarks, and the
network labels them itself: pseudo-rehearsal (Robins, 1995).
"""

from dataclasses import replace

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.spatial.distance import cdist

from torquefit.base.arrays import Floats, Integers
from torquefit.model import MEMORY_SECONDS, Drive, Network, half_width, nearest, network_inputs
from torquefit.residual.neural._examples import TICKS_PER_CYCLE, Examples
from torquefit.residual.neural._landmarks import by_fold, points_of
from torquefit.residual.neural._train import Options, Trainer

_TICKS = 8000  # that can be learned from
_SCORED = 8  # of those in each piece of motion
_NEIGHBOURS, _TOWARD = 4, 0.3  # a piece lies off its landmark by about this share of the way to these
_SCATTER = 0.3  # of the speeds, beyond what the landmark says of them, in standard deviations
_MISFIT = 0.1  # of a piece to its landmark, in scaled units
_DEVIATIONS = 1.645  # in a 90% band


def made_up(network: Network, drive: Drive, errors: Floats, options: Options) -> Examples:
    """Short pieces of motion like the network's training motion, with each member's own answers.

    `errors` is (n,): the RMS that the network left on that motion. Noise of this size is added where a
    tick is held out, so that a change of the answers counts as it would against logged torque.
    """
    design, arrays, random = network.design, network.arrays, np.random.default_rng(options.seed)
    centres, folds = _near_landmarks(network, random)
    states = _motion_through(centres, network, drive.centre, random)
    count, length, joints = states[0].shape
    starts = np.tile(np.arange(length) == 0, count)
    q, dq, ddq = (x.reshape(-1, joints) for x in states)
    inputs = network_inputs(drive.channels((q, dq, ddq), np.full(len(q), design.tick), {})["joint"])
    folds, ticks = np.repeat(folds, length), np.arange(len(q))
    noise, targets = random.normal(size=q.shape), np.zeros((len(q), design.members, joints))
    targets[ticks, folds] = errors * noise
    unlabelled = Examples(inputs, starts, folds, noise, targets.copy())

    outputs = Trainer(design, arrays, unlabelled, options).all_outputs()
    for shift, own in enumerate(outputs):
        targets[ticks, (folds + shift) % design.members] += arrays["gain"] * own
    distance = np.minimum(
        nearest(points_of(design, arrays, unlabelled), arrays["landmarks"]), arrays["reach"][0]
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
    """q, dq and ddq, each (points, ticks, n), of a smooth random motion through each point.

    The speeds are a Gaussian process, conditioned on the point's speed, acceleration and bank.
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
        prior = np.exp(-0.5 * (np.subtract.outer(time, time) / period) ** 2)
        drawn = _SCATTER * random.multivariate_normal(0 * time, prior, len(points), method="eigh")
        expected = observing @ prior @ observing.T + _MISFIT**2 * np.eye(len(observing))
        speeds[..., k] = drawn + (observed - drawn @ observing.T) @ np.linalg.solve(
            expected, observing @ prior
        )
    dq = speeds * speed_scale + arrays["input_mean"][2 * n : 3 * n]
    travel = cumulative_trapezoid(dq, time, axis=1, initial=0)
    return pose[:, None] + travel - travel[:, now, None], dq, np.gradient(dq, design.tick, axis=1)
