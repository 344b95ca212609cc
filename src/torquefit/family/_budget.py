"""How much an estimator is trained, and by which steps."""

import glob
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from torquefit.base.errors import InputError
from torquefit.base.progress import notify
from torquefit.family._features import LENGTH
from torquefit.family._network import Encoder
from torquefit.training import Checkpoint, Schedule, seconds_per_step

_MINUTES = 10.0
_ROUNDS, _FEWEST_STEPS = 10, 20  # the latter of a round
_PAPER_EPOCHS, _PAPER_BATCH, _PAPER_RATE, _PAPER_DROPOUT = 50, 64, 1e-4, 0.4
_RATE, _DECAY = 4e-3, 0.01
# Attention costs the square of a window's length, and a few of its steps already tell much. So most
# batches hold many thinned windows.
_TOKENS, _LENGTHS, _ODDS = 512, (16, LENGTH), (0.9, 0.1)


@dataclass(frozen=True)
class Budget:
    minutes: float | None = None
    steps: int | None = None
    paper: bool = False
    seed: int = 0
    device: str = "auto"
    secondary: bool = True

    def __post_init__(self) -> None:
        given = {
            "--minutes": self.minutes is not None,
            "--steps": self.steps is not None,
            "--paper": self.paper,
        }
        if sum(given.values()) > 1:
            flags = " and ".join(flag for flag, chosen in given.items() if chosen)
            raise InputError(flags, "Each sets how long the training is.", "Give one of them.")
        for flag, value in (("--minutes", self.minutes), ("--steps", self.steps)):
            if value is not None and not 0 < value < 1e9:
                raise InputError(flag, f"It is {value}.", "Give a number above zero, and below a billion.")
        if not 0 <= self.seed < 2**63:
            raise InputError("--seed", f"It is {self.seed}.", "Give zero or more, and less than 2⁶³.")

    @property
    def dropout(self) -> float:
        """A short training sees each window a few times at most, and has no need of it."""
        return _PAPER_DROPOUT * self.paper

    def batch_shape(self, random: np.random.Generator) -> tuple[int, int]:
        """The windows in a batch, and the steps that are kept of each."""
        if self.paper:
            return _PAPER_BATCH, LENGTH
        kept = int(random.choice(_LENGTHS, p=_ODDS))
        return _TOKENS // kept, kept

    def plan(
        self,
        network: Encoder,
        loss: Callable[[np.random.Generator], torch.Tensor],
        windows: int,
        path: Path | None,
        identity: object,
    ) -> tuple[Schedule, Checkpoint | None]:
        if self.paper:
            epoch = math.ceil(windows / _PAPER_BATCH)
            schedule = Schedule(_PAPER_EPOCHS, epoch, _PAPER_RATE, _DECAY, falling=False, seed=self.seed)
        else:
            schedule = Schedule(1, 1, _RATE, _DECAY, seed=self.seed, clip=1.0, orthogonal=("embed", "layers"))
            steps = self.steps or self._resumed_steps(path) or self._timed_steps(network, loss, schedule)
            rounds = min(_ROUNDS, math.ceil(steps / _FEWEST_STEPS))
            schedule = replace(schedule, rounds=rounds, steps=math.ceil(steps / rounds))
        if path is None:
            return schedule, None
        file = path.with_name(f"{self._prefix(path)}{schedule.rounds * schedule.steps}.npz")
        return schedule, Checkpoint.of(file, (identity, schedule, self.secondary), [])

    def _timed_steps(
        self, network: Encoder, loss: Callable[[np.random.Generator], torch.Tensor], schedule: Schedule
    ) -> int:
        steps = _ROUNDS * math.ceil(
            60 * (self.minutes or _MINUTES) / seconds_per_step(network, loss, schedule) / _ROUNDS
        )
        notify([f"The time allows {steps} steps here. With --steps {steps}, the run can be repeated."])
        return steps

    def _prefix(self, path: Path) -> str:
        """The clock would not give the same number of steps twice, so a checkpoint's name has it."""
        timed = "" if self.steps or self.paper else f"{self.minutes or _MINUTES:g}min-"
        return f".{path.name}.checkpoint-{timed}"

    def _resumed_steps(self, path: Path | None) -> int | None:
        if path is None:
            return None
        prefix = self._prefix(path)
        endings = (file.stem.removeprefix(prefix) for file in path.parent.glob(f"{glob.escape(prefix)}*.npz"))
        return next((int(ending) for ending in endings if ending.isdecimal()), None)
