"""A trained network, with all that turns a log into parameters and intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from torquefit.base.arrays import Floats
from torquefit.family._features import Features
from torquefit.family._least_squares import Belief, Guess
from torquefit.family._network import Design, Encoder
from torquefit.family._parameters import NEVER_NEGATIVE, to_linear
from torquefit.family._population import Population
from torquefit.family._possible import as_table, from_coordinates, to_coordinates
from torquefit.family._result import Estimate
from torquefit.robot import Arm

_BATCH = 64
# The network corrects least squares only so far, since it may never have seen such a log.
_FARTHEST_CLUE, _LARGEST_STEP, _WIDEST = 4.0, 3.0, 2.5
_NARROWEST = 1e-4  # of the family's deviation


@dataclass(frozen=True, eq=False)
class Estimator:
    design: Design
    network: Encoder
    features: Features
    belief: Belief
    population: Population
    clue_scaling: Floats  # (2, clues): centres and scales

    @classmethod
    def untrained(
        cls,
        design: Design,
        features: Features,
        belief: Belief,
        population: Population,
        clue_scaling: Floats,
        dropout: float = 0.0,
    ) -> "Estimator":
        outputs = population.mean.size * (1 + design.informed)
        network = Encoder(design, len(features.centre), clue_scaling.shape[1], outputs, dropout)
        return cls(design, network, features, belief, population, clue_scaling)

    @property
    def arm(self) -> Arm:
        return self.belief.arm

    def outputs(
        self, windows: Floats, guesses: Sequence[Guess], steps: np.ndarray | None = None
    ) -> torch.Tensor:
        """Of (windows, steps, 3, n) signals. The informed network needs a guess for each."""
        centre, scale = self.clue_scaling
        clues = np.reshape([guess.clues for guess in guesses], (-1, len(centre)))
        clues = np.clip((clues - centre) / scale, -_FARTHEST_CLUE, _FARTHEST_CLUE)
        places = None if steps is None else torch.as_tensor(steps, device=self.network.positions.device)
        return self.network(self.tensor(self.features(windows)), self.tensor(clues), places)

    def mean_output(self, windows: Floats, guess: Guess | None) -> torch.Tensor:
        batches = np.split(windows, range(_BATCH, len(windows), _BATCH))
        with torch.no_grad():
            self.network.eval()
            parts = [self.outputs(batch, [guess] * len(batch) if guess else []) for batch in batches]
        return torch.cat(parts).mean(dim=0)

    def decode(self, outputs: torch.Tensor, guesses: Sequence[Guess]) -> tuple[torch.Tensor, torch.Tensor]:
        """(batch, n, 12) twice: the tables, and their deviations up to the calibration."""

        def tensor(array: object) -> torch.Tensor:
            return torch.as_tensor(np.array(array), dtype=outputs.dtype, device=outputs.device)

        outputs = outputs.reshape(len(outputs), -1, *self.population.mean.shape)
        usual = tensor(self.population.deviation)
        if not self.design.informed:
            table = tensor(self.population.mean) + usual * outputs[:, 0]
            return table, (usual + ~(usual > 0)).expand_as(table)
        start, step, deviation = map(
            tensor, zip(*((g.coordinates, g.step, g.deviation) for g in guesses), strict=True)
        )
        table = from_coordinates(start + step * _LARGEST_STEP * torch.tanh(outputs[:, 0] / _LARGEST_STEP))
        deviation = deviation + _NARROWEST * usual + ~(usual > 0)
        return table, deviation * torch.exp(_WIDEST * torch.tanh(outputs[:, 1] / _WIDEST))

    def answer(self, output: torch.Tensor, guess: Guess | None) -> tuple[Floats, Floats]:
        """A possible table and its deviations, from the mean of a log's outputs."""
        table, deviation = (
            x[0].numpy() for x in self.decode(output.cpu().double()[None], [guess] if guess else [])
        )
        linear = guess.tether.pulled(to_linear(table)) if guess and guess.tether else to_linear(table)
        table = as_table(to_coordinates(linear, self.belief.mean))
        return np.where(self.population.varies, table, self.population.mean), deviation

    def with_intervals(self, table: Floats, half_width: Floats) -> Estimate:
        half_width = half_width * self.population.varies
        low = table - half_width
        return Estimate(table, np.where(NEVER_NEGATIVE, low.clip(0), low), table + half_width)

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.network.positions.device)
