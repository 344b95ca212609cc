"""From examples to a finished network: train it, then settle how far to trust it."""

from dataclasses import dataclass

import msgspec
import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.model import Architecture, Design, Network, gate, nearest
from torquefit.residual.neural import _trust
from torquefit.residual.neural._ensemble import first_weights
from torquefit.residual.neural._examples import Examples
from torquefit.residual.neural._landmarks import by_fold, extended, focus, held_out_distance, points_of
from torquefit.residual.neural._learn import Options, Trainer, relative_error
from torquefit.residual.neural._scaling import fixed_arrays
from torquefit.residual.neural._trust import HeldOutPredictions
from torquefit.training import TrainingHistory

_WIDTH, _HIDDEN, _ORDER = 64, 32, 8
_AFRESH, _FURTHER = (6e-3, 0.5), (2e-3, 0.2)  # the learning rate and the weight decay
_LEAST_REACH = 1e-3
_MOST_WEIGHT = 30.0  # of a tick of the old motion in fine-tuning, against one of the new


@dataclass(frozen=True, eq=False)
class Trained:
    network: Network
    history: TrainingHistory
    steps: int  # in a round of the history
    usable: Flags  # (ticks,)
    residual: Floats  # (ticks, n), by a member, a stopping round and gains that all left the tick's fold out
    width: Floats  # of the band, likewise


def new_network(architecture: Architecture, tick: float, examples: Examples, options: Options) -> Trained:
    _, members, joints = examples.targets.shape
    hidden = 0 if architecture == "mlp" else _HIDDEN
    design = Design(architecture, joints, members, tick, _WIDTH, hidden, _ORDER, landmarks=1)
    arrays = fixed_arrays(design, examples) | first_weights(design, np.random.default_rng(options.seed))
    arrays |= {"focus": focus(design), "landmarks": np.empty((0, design.inputs + design.bank))}
    every, trainer = np.ones(len(examples), bool), Trainer(design, arrays, examples, options)
    return _trained(trainer, arrays, every, ~every, np.ones(len(examples)), _AFRESH)


def tuned_network(
    earlier: Network, examples: Examples, new: Flags, made_up: Flags, options: Options
) -> tuple[Trained, Floats]:
    """Also returns the earlier network's residual at each tick, from members that had not seen it."""
    arrays, design = earlier.arrays, earlier.design
    trainer = Trainer(design, arrays, examples, options)
    points, outputs = points_of(design, arrays, examples), trainer.all_outputs()
    held_out = held_out_distance(points, examples.folds, by_fold(arrays["landmarks"], design.members))
    distance = np.where(new[:, None], nearest(points, arrays["landmarks"]), held_out)
    opening = gate(distance * ~made_up[:, None], arrays["reach"], examples.ages(design.tick))
    before = arrays["gain"] * opening * np.where(new[:, None], outputs.mean(axis=0), outputs[0])
    weights, left = np.ones(len(examples)), examples.held_out - before
    if (old := ~new & trainer.usable).any():
        # Otherwise the new motion's larger errors, or its greater length, would drown the old.
        weight = relative_error(left[new & trainer.usable], left[old]) * max(1.0, new.sum() / old.sum())
        weights[~new] = np.clip(weight, 1, _MOST_WEIGHT)
    return _trained(trainer, arrays, new, made_up, weights, _FURTHER), before


def _trained(
    trainer: Trainer,
    arrays: dict[str, Floats],
    new: Flags,
    made_up: Flags,
    weights: Floats,
    pace: tuple[float, float],
) -> Trained:
    """`new` are the ticks that have no landmarks yet."""
    history, steps = trainer.learn(*pace, weights)
    design, examples, usable = trainer.design, trainer.examples, trainer.usable
    points, earlier = points_of(design, arrays, examples), by_fold(arrays["landmarks"], design.members)
    landmarks = extended(earlier, points[new], examples.folds[new], trainer.options.seed)
    distance, least_reach = held_out_distance(points, examples.folds, landmarks), _LEAST_REACH
    if made_up.any():
        # Made-up states do not show how far the old motion was tried, so the earlier reach stands for it.
        least_reach = arrays["reach"][0]
        distance[made_up] = np.minimum(nearest(points[made_up], arrays["landmarks"]), least_reach)
    reach, outputs = _trust.reach(distance[usable], least_reach), trainer.all_outputs()
    opening = gate(distance, reach, examples.ages(design.tick))
    predicted = opening * outputs[0], outputs.var(axis=0), distance, opening
    held_out = HeldOutPredictions(examples.folds, weights, examples.held_out, examples.raw, *predicted, reach)
    gain = held_out[usable].gain()
    arrays = arrays | trainer.arrays() | {"gain": gain, "band": held_out[usable].band(gain), "reach": reach}
    arrays["landmarks"] = np.concatenate(landmarks)
    network = Network(msgspec.structs.replace(design, landmarks=len(arrays["landmarks"])), arrays)
    return Trained(network, history, steps, usable, *held_out.nested(usable))
