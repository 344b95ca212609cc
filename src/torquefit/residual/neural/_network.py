"""From examples to a finished network: train it, then settle how far to trust it."""

import math
from dataclasses import dataclass

import msgspec
import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.model import Architecture, Design, Network, gate, nearest
from torquefit.residual.neural import _trust
from torquefit.residual.neural._ensemble import first_weights
from torquefit.residual.neural._examples import Examples
from torquefit.residual.neural._learn import Learner, Options, relative_error
from torquefit.residual.neural._scaling import fixed_arrays
from torquefit.training import Course

_WIDTH, _HIDDEN, _ORDER = 64, 32, 8
_AFRESH, _FURTHER = (6e-3, 0.5), (2e-3, 0.2)  # the learning rate and the weight decay
_MOST_WEIGHT = 30.0  # of a tick of the old motion in fine-tuning, against one of the new


@dataclass(frozen=True, eq=False)
class Trained:
    network: Network
    course: Course
    steps: int  # in a round of the course
    usable: Flags  # (ticks,)
    residual: Floats  # (ticks, n), by a member, a stopping round and gains that all left the tick's fold out
    width: Floats  # of the band, likewise


def new_network(architecture: Architecture, tick: float, examples: Examples, options: Options) -> Trained:
    _, members, joints = examples.targets.shape
    hidden = 0 if architecture == "mlp" else _HIDDEN
    design = Design(architecture, joints, members, tick, _WIDTH, hidden, _ORDER, landmarks=1, rehearsed=0)
    arrays = fixed_arrays(design, examples) | first_weights(design, np.random.default_rng(options.seed))
    arrays |= {"focus": _trust.focus(design), "landmarks": np.empty((0, design.inputs + design.bank))}
    learner = Learner(design, arrays, examples, options)
    return _trained(learner, arrays, np.ones(len(examples), bool), np.ones(len(examples)), _AFRESH)


def tuned_network(
    earlier: Network, examples: Examples, new: Flags, options: Options
) -> tuple[Trained, Floats]:
    """Also returns the earlier network's residual at each tick, from members that had not seen it."""
    arrays, design = earlier.arrays, earlier.design
    learner = Learner(design, arrays, examples, options)
    points = _points(learner, arrays)
    apart = _trust.held_out_distance(points, examples.folds, _by_fold(arrays["landmarks"], design))
    distance = np.where(new[:, None], nearest(points, arrays["landmarks"]), apart)
    outputs = np.array([learner.outputs(shift) for shift in range(design.members)])
    opening = gate(distance, arrays["reach"], examples.ages(design.tick))
    before = arrays["gain"] * opening * np.where(new[:, None], outputs.mean(axis=0), outputs[0])
    weights, left = np.ones(len(examples)), examples.held_out - before
    if (old := ~new & learner.usable).any():
        # Otherwise the new motion's larger errors, or its greater length, would drown the old.
        weight = relative_error(left[new & learner.usable], left[old]) * max(1.0, new.sum() / old.sum())
        weights[~new] = np.clip(weight, 1, _MOST_WEIGHT)
    return _trained(learner, arrays, new, weights, _FURTHER), before


def _trained(
    learner: Learner, arrays: dict[str, Floats], new: Flags, weights: Floats, pace: tuple[float, float]
) -> Trained:
    """`new` are the ticks that have no landmarks yet."""
    course, steps = learner.learn(*pace, weights)
    design, examples, usable = learner.design, learner.examples, learner.usable
    points, earlier = _points(learner, arrays), _by_fold(arrays["landmarks"], design)
    by_fold = _trust.landmarks(points[new], examples.folds[new], earlier, learner.options.seed)
    distance = _trust.held_out_distance(points, examples.folds, by_fold)
    reach = _trust.reach(distance[usable])
    outputs = np.array([learner.outputs(shift) for shift in range(design.members)])
    opening = gate(distance, reach, examples.ages(design.tick))
    predicted = opening * outputs[0], outputs.var(axis=0), distance, opening
    evidence = _trust.Evidence(examples.folds, weights, examples.held_out, examples.raw, *predicted, reach)
    gain = evidence[usable].gain()
    arrays = arrays | learner.arrays() | {"gain": gain, "band": evidence[usable].band(gain), "reach": reach}
    arrays |= {"landmarks": np.concatenate(by_fold), "rehearsal": examples.rehearsal(design.tick)}
    sizes = {"landmarks": len(arrays["landmarks"]), "rehearsed": len(arrays["rehearsal"])}
    network = Network(msgspec.structs.replace(design, **sizes), arrays)
    return Trained(network, course, steps, usable, *evidence.nested(usable))


def _points(learner: Learner, arrays: dict[str, Floats]) -> Floats:
    return np.hstack([learner.fed[:, : learner.design.inputs], learner.bank]) * arrays["focus"]


def _by_fold(landmarks: Floats, design: Design) -> Floats:
    """They are stored one fold after another."""
    return np.resize(
        landmarks, (design.members, math.ceil(len(landmarks) / design.members), landmarks.shape[1])
    )
