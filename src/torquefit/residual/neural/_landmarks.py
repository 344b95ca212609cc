"""Landmarks: the cluster centres from which a network measures how familiar a state is.

They are saved with the model, so none may be a row of a log. Each is the mean of many ticks, and is
then rounded, since the mean of a pose that was held is that pose.
"""

import math
import warnings
from collections.abc import Mapping

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.spatial.distance import cdist

from torquefit.base.arrays import Floats, Integers
from torquefit.model import Design, Network, nearest
from torquefit.residual.neural._examples import SECONDS_OF_A_REPEAT, TICKS_PER_CYCLE, Examples, scaled

FEWEST_IN_A_MEAN = 2 * TICKS_PER_CYCLE
# How much each input counts in a distance: sin q, cos q, dq, ddq, the load, and friction's three.
_FOCUS, _BANK_FOCUS = (1.5, 1.5, 1.0, 0.5, 0.7, 0.0, 0.0, 0.0), 0.25
_LANDMARKS, _MOST_LANDMARKS = 32, 96  # in a fold, from one training and from all
_MOST_CLUSTERED = 2000  # points of a fold
_GRID, _FINEST_GRID = 0.5, 0.05  # times the points' scatter round their centres; and in scaled units
_SAME = 0.1  # times the reach; a landmark this near a tick shows it
_REPEAT = 0.36  # `_offsets` are about 0.15 to 0.3 for a repeat, and 0.4 or more for other motion


def focus(design: Design) -> Floats:
    """Return how much each scaled input and each entry of the bank counts in a distance."""
    return np.append(np.repeat(_FOCUS, design.joints), np.full(design.bank, _BANK_FOCUS))


def points_of(design: Design, arrays: Mapping[str, Floats], examples: Examples) -> Floats:
    """(ticks, size): the examples in the landmarks' space."""
    fed, bank = scaled(design, arrays, examples)
    return np.hstack([fed[:, : design.inputs], bank]) * arrays["focus"]


def by_fold(landmarks: Floats, folds: int) -> Floats:
    """(folds, landmarks, size). They are stored one fold after another."""
    return np.resize(landmarks, (folds, math.ceil(len(landmarks) / folds), landmarks.shape[1]))


def extended(earlier: Floats, points: Floats, folds: Integers, seed: int) -> Floats:
    """(folds, landmarks, size): the `earlier` ones of each fold, and the centres of its points."""
    found = []
    for fold, centres in enumerate(earlier):
        if len(own := points[folds == fold]) >= FEWEST_IN_A_MEAN:
            own = own[:: len(own) // _MOST_CLUSTERED + 1]
            count = min(_LANDMARKS, len(own) // TICKS_PER_CYCLE)
            centres = np.concatenate([centres, _rounded_means(_k_means(own, count, seed), own)])
        centres = np.unique(centres, axis=0)  # Sorted, they say nothing of the order of the motion.
        found.append(_k_means(centres, _MOST_LANDMARKS, seed) if len(centres) > _MOST_LANDMARKS else centres)
    return np.array([np.resize(own, (max(map(len, found)), points.shape[1])) for own in found])


def without_rows(network: Network, examples: Examples) -> Network:
    """With a mean in the place of each landmark that is one of these ticks, as version 1 allowed."""
    arrays, inputs = network.arrays, network.design.inputs
    landmarks, points = arrays["landmarks"], points_of(network.design, arrays, examples)
    rows = nearest(landmarks[:, :inputs], points[:, :inputs]) < _SAME * arrays["reach"][0]
    landmarks = np.where(rows, _rounded_means(landmarks, points), landmarks)
    return Network(network.design, arrays | {"landmarks": landmarks})


def held_out_distance(points: Floats, folds: Integers, landmarks: Floats) -> Floats:
    """(ticks, 1): from the nearest landmark of any other fold. `landmarks` are by fold."""
    distance = np.empty((len(points), 1))
    for fold in range(len(landmarks)):
        others = np.concatenate(np.delete(landmarks, fold, 0))
        distance[folds == fold] = nearest(points[folds == fold], others)
    return distance


def repeated_folds(network: Network, examples: Examples, surely: bool = False) -> Integers:
    """The examples' folds, but motion that repeats a fold of the network's training joins that fold.

    Otherwise it would not be held out. `surely` says that all of it is such motion.
    """
    design, arrays, folds = network.design, network.arrays, examples.folds.copy()
    points, block = points_of(design, arrays, examples), round(SECONDS_OF_A_REPEAT / design.tick)
    measure = nearest if surely else _offsets
    scores = np.hstack([measure(points, own) for own in by_fold(arrays["landmarks"], design.members)])
    for start in range(0, len(points), block):
        margin = 0 if surely else block
        own = scores[max(0, start - margin) : start + block + margin].mean(axis=0)
        if surely or own.min() < _REPEAT:
            folds[start : start + block] = own.argmin()
    return folds


def _offsets(points: Floats, landmarks: Floats) -> Floats:
    """(points, 1): how far the mean of each point's cluster lies from its landmark, over its RMS distance.

    Motion that gave the landmarks gives them again. Other motion in the same place does not.
    """
    distances = cdist(points, landmarks)
    members = distances.argmin(axis=1) == np.arange(len(landmarks))[:, None]
    members = members / np.maximum(members.sum(axis=1, keepdims=True), 1)
    offsets = np.linalg.norm(members @ points - landmarks, axis=1)
    return (offsets / np.sqrt(members @ distances.min(axis=1) ** 2 + 1e-24))[distances.argmin(axis=1), None]


def _k_means(points: Floats, count: int, seed: int) -> Floats:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # An empty cluster keeps the point that it started from.
        return kmeans2(points, count, minit="points", rng=seed)[0]


def _rounded_means(centres: Floats, points: Floats) -> Floats:
    """The rounded mean of each centre's points, or of its nearest ones where it has too few."""
    distances = cdist(centres, points)
    members = distances.argmin(axis=0) == np.arange(len(centres))[:, None]
    for k in np.flatnonzero(members.sum(axis=1) < FEWEST_IN_A_MEAN):
        members[k, distances[k].argsort()[:FEWEST_IN_A_MEAN]] = True
    scatter = np.sqrt(np.mean(distances.min(axis=0) ** 2) / points.shape[1])
    grid = max(_GRID * scatter, _FINEST_GRID)
    return grid * np.round(members @ points / members.sum(axis=1, keepdims=True) / grid)
