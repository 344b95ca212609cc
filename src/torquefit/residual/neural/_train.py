"""From examples to a network: train an ensemble whose members each leave out a fold, then calibrate it."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import torch

from torquefit.base.arrays import Flags, Floats, Integers
from torquefit.model import Architecture, Design, Network, gate
from torquefit.residual.neural._ensemble import Ensemble, first_weights
from torquefit.residual.neural._examples import Examples, fixed_arrays, scaled
from torquefit.residual.neural._jointwise import UNITS, Jointwise
from torquefit.residual.neural._landmarks import extended, focus, held_out_distance, points_of
from torquefit.residual.neural._trust import HeldOutPredictions, left_at_best_gain, reach_of
from torquefit.training import (
    Checkpoint,
    Schedule,
    TrainingHistory,
    Windows,
    choose_device,
    run_starts,
    train,
)

_CHECKPOINT = ".torquefit-checkpoint.npz"
_ROUNDS, _PATIENCE = 10, 4
_EPOCHS, _FEWEST_STEPS = 12, 200
_DEFAULT_MINUTES = 1.0
_INPUT_NOISE = 0.03  # in standard deviations
_TICKS_AT_ONCE = 4096

_WIDTH, _HIDDEN, _ORDER = 64, 32, 8
_RATE, _DECAY = 6e-3, 0.5
_JOINTWISE_RATE, _JOINTWISE_DECAY, _JOINTWISE_STEPS, _JOINTWISE_HUBER = 0.05, 0.05, 600, 10.0
MOST_JOINTWISE = 24  # joints; the blocks are stored whole, and grow as the square


class _Batch(NamedTuple):
    windows: int
    lead: int  # ticks that only fill the memory
    scored: int  # ticks after those
    steps_a_minute: int  # on a slow core, so that `minutes` seldom has to cut a run short


_BATCHES = {
    "mlp": _Batch(128, 0, 1, 4000),
    "gru": _Batch(16, 12, 16, 800),
    "transformer": _Batch(16, 16, 16, 600),
    "bigru": _Batch(32, 14, 4, 800),
}


@dataclass(frozen=True)
class Options:
    """What a caller chose about the training."""

    architecture: Architecture | None = None
    seed: int = 0
    minutes: float | None = None
    device: str = "auto"
    folder: Path | None = None  # for the checkpoint


class Trainer:
    """An ensemble with its examples. It works in units of each joint's residual."""

    def __init__(
        self,
        design: Design,
        arrays: dict[str, Floats],
        examples: Examples,
        options: Options,
        jointwise: bool = False,
    ) -> None:
        self.design, self.examples, self.options = design, examples, options
        self.usable = examples.usable(design.tick)
        self.fed, self.bank = scaled(design, arrays, examples)
        self._unit = np.sqrt(mean_square(examples.held_out[self.usable])) + 1e-12
        self._batch, self._device = _BATCHES[design.architecture], choose_device(options.device)
        self._ensemble: Ensemble | Jointwise
        if jointwise:
            self._ensemble = Jointwise(design, arrays, np.random.default_rng(options.seed)).to(self._device)
        else:
            self.assign(arrays)
        self._fed, self._bank = self._tensor(self.fed), self._tensor(self.bank)
        self._targets = self._tensor(np.nan_to_num(examples.targets) / self._unit)
        first = np.tile(run_starts(examples.starts), (design.members, 1))
        folds = [np.flatnonzero(examples.folds == k) for k in range(design.members)]
        scored = 32 if self._batch.lead else 1
        self._cover = Windows(first, folds).cover(2 * self._batch.lead + scored, scored), scored

    def arrays(self) -> dict[str, Floats]:
        return _in_units(self._ensemble.arrays(), 1 / self._unit)

    def assign(self, arrays: dict[str, Floats]) -> None:
        """Replace the ensemble's weights."""
        self._ensemble = Ensemble(self.design, _in_units(arrays, self._unit)).to(self._device)

    def learn(self, rate: float, decay: float, weights: Floats) -> tuple[TrainingHistory, int]:
        """The history, and the steps in each of its rounds. `weights` say how often each tick is drawn."""
        batch, options, examples = self._batch, self.options, self.examples
        wanted = max(_FEWEST_STEPS, _EPOCHS * len(examples) / (batch.windows * batch.scored))
        noise, cost = _INPUT_NOISE, torch.nn.HuberLoss(reduction="none")
        if isinstance(self._ensemble, Jointwise):
            # Friction's sharp turns would be blurred by noise, and pass for outliers.
            wanted, noise, cost.delta = _JOINTWISE_STEPS, 0.0, _JOINTWISE_HUBER
        allowed = batch.steps_a_minute * (options.minutes or _DEFAULT_MINUTES)
        steps = max(1, round(min(wanted, allowed) / _ROUNDS))
        schedule = Schedule(_ROUNDS, steps, rate, decay, patience=_PATIENCE, seed=options.seed)
        windows = self._windows(weights)
        usable = self._tensor(self.usable[:, None] & ~np.isnan(examples.held_out))
        members = torch.arange(self.design.members, device=self._device)[:, None, None]

        def loss(random: np.random.Generator) -> torch.Tensor:
            samples, real = windows.draw(random, batch.windows, batch.lead + batch.scored)
            last = torch.as_tensor(samples[..., batch.lead :], device=self._device)
            errors = cost(self._forward(samples, batch.scored, noise), self._targets[last, members])
            return ((errors * usable[last]).mean(3) * self._tensor(real[..., batch.lead :])).mean()

        checkpoint = None
        if options.folder and isinstance(self._ensemble, Ensemble):  # The other takes only seconds.
            data = self.fed, examples.targets, examples.folds, *self._ensemble.arrays().values()
            checkpoint = Checkpoint.of(options.folder / _CHECKPOINT, (self.design, schedule), data)
        seconds = 60 * options.minutes if options.minutes else np.inf
        history = train(self._ensemble, loss, self._validate, schedule, checkpoint, seconds)
        if checkpoint:
            checkpoint.remove()
        return history, steps

    def outputs(self, shift: int = 0) -> Floats:
        """(ticks, n): at a tick of fold k, the output of member k + shift. Only member k left it out."""
        (samples, picked), scored = self._cover
        samples, picked = np.roll(samples, shift, axis=0), np.roll(picked, shift, axis=0)
        with torch.no_grad():
            pieces = np.array_split(samples, samples[0].size // _TICKS_AT_ONCE + 1, axis=1)
            values = np.concatenate([self._forward(x, scored).cpu().numpy() for x in pieces], axis=1)
        outputs = np.empty(self.examples.raw.shape)
        outputs[samples[picked]] = values[picked[..., -scored:]]
        return outputs * self._unit

    def all_outputs(self) -> Floats:
        """(members, ticks, n): `outputs` at every shift."""
        return np.array([self.outputs(shift) for shift in range(self.design.members)])

    def _validate(self) -> tuple[Floats, Floats]:
        """A member is scored by the other members' folds, so its own stays held out."""
        examples, usable, count = self.examples, self.usable, self.design.members
        outputs, folds = self.outputs()[usable], examples.folds[usable]
        held_out = examples.held_out[usable]
        scores = [
            np.log(left_at_best_gain(held_out[folds != k], outputs[folds != k])).mean() for k in range(count)
        ]
        seen = examples.targets[usable, (folds + 1) % count]
        pairs = (seen, self.outputs(1)[usable]), (held_out, outputs)
        figures = [relative_error(target - output, target) for target, output in pairs]
        return np.array(scores), np.array(figures)

    def _windows(self, weights: Floats) -> Windows:
        examples, first, ends = self.examples, [], []
        for member in range(self.design.members):
            allowed = examples.open_to(member, self.design.tick)
            first.append(run_starts(examples.starts | ~np.roll(allowed, 1)))
            own = np.flatnonzero(allowed & self.usable)
            ends.append(np.repeat(own, weights[own].round().astype(int)))
        return Windows(np.array(first), ends)

    def _forward(self, samples: Integers, scored: int, noise: float = 0.0) -> torch.Tensor:
        places = torch.as_tensor(samples, device=self._device)
        signals = self._fed[places], self._bank[places[..., -scored:]]
        # The members see different ticks, so they can share their noise, which is slow to draw.
        return self._ensemble(*(x + noise * torch.randn_like(x[0]) if noise else x for x in signals))

    def _tensor(self, values: Floats | Flags) -> torch.Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self._device)


def relative_error(errors: Floats, reference: Floats) -> float:
    """Return the geometric mean of one RMS over another, across the joints that both have values for."""
    known = ~np.isnan(errors).all(axis=0) & ~np.isnan(reference).all(axis=0)
    squares = [mean_square(x[:, known]) + 1e-24 for x in (errors, reference)]
    return float(np.exp(np.log(squares[0] / squares[1]).sum() / (2 * max(known.sum(), 1))))


def mean_square(values: Floats) -> Floats:
    """(n,), of the values that are not NaN; zero if there are none."""
    return np.nansum(values**2, axis=0) / np.maximum(np.sum(~np.isnan(values), axis=0), 1)


def _in_units(arrays: dict[str, Floats], unit: Floats) -> dict[str, Floats]:
    return arrays | {name: arrays[name] / unit for name in ("output_weights", "output_bias")}


@dataclass(frozen=True, eq=False)
class TrainedNetwork:
    """A calibrated network, with its held-out predictions of the examples."""

    network: Network
    history: TrainingHistory
    steps: int  # in a round of the history
    usable: Flags  # (ticks,)
    residual: Floats  # (ticks, n), by a member, a stopping round and gains that all left the tick's fold out
    width: Floats  # of the band, likewise

    @property
    def helps(self) -> bool:
        """Whether any joint uses it."""
        return bool(self.network.arrays["gain"].any())


def new_network(
    architecture: Architecture, tick: float, examples: Examples, options: Options, jointwise: bool = False
) -> TrainedNetwork:
    """Train and calibrate a network whose memory advances every `tick` seconds. An mlp may be `jointwise`."""
    _, members, joints = examples.targets.shape
    hidden, width = 0 if architecture == "mlp" else _HIDDEN, UNITS * joints if jointwise else _WIDTH
    design = Design(architecture, joints, members, tick, width, hidden, _ORDER, landmarks=1)
    arrays = fixed_arrays(design, examples) | first_weights(design, np.random.default_rng(options.seed))
    arrays["focus"] = focus(design)
    trainer, weights = Trainer(design, arrays, examples, options, jointwise), np.ones(len(examples))
    rate, decay = (_JOINTWISE_RATE, _JOINTWISE_DECAY) if jointwise else (_RATE, _DECAY)
    history, steps = trainer.learn(rate, decay, weights)
    points, none = points_of(design, arrays, examples), np.empty((members, 0, len(arrays["focus"])))
    landmarks = extended(none, points, examples.folds, options.seed)
    distance = held_out_distance(points, examples.folds, landmarks)
    arrays |= {"landmarks": np.concatenate(landmarks), "reach": reach_of(distance[trainer.usable])}
    return calibrated(trainer, arrays, distance, weights, history, steps)


def calibrated(
    trainer: Trainer,
    arrays: dict[str, Floats],
    distance: Floats,
    weights: Floats,
    history: TrainingHistory,
    steps: int,
) -> TrainedNetwork:
    """The trainer's present weights, with gains and a band. `distance` is held out, of shape (ticks, 1)."""
    design, examples, usable, reach = trainer.design, trainer.examples, trainer.usable, arrays["reach"]
    outputs, opening = trainer.all_outputs(), gate(distance, reach, examples.ages(design.tick))
    predicted = opening * outputs[0], outputs.var(axis=0), distance, opening
    held_out = HeldOutPredictions(examples.folds, weights, examples.held_out, examples.raw, *predicted, reach)
    gain = held_out[usable].gain()
    arrays = arrays | trainer.arrays() | {"gain": gain, "band": held_out[usable].band(gain)}
    network = Network(msgspec.structs.replace(design, landmarks=len(arrays["landmarks"])), arrays)
    return TrainedNetwork(network, history, steps, usable, *held_out.nested(usable))
