"""AdamW with a warm-up, a falling rate, early stopping and a checkpoint, for any module."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch

from torquefit.base.arrays import Floats, Integers
from torquefit.base.errors import InputError, suggest
from torquefit.base.progress import notify, track
from torquefit.training._checkpoint import Checkpoint
from torquefit.training._muon import Muon

_WARM_UP = 0.05  # of the steps
_TIMED_STEPS = 12


Loss = Callable[[np.random.Generator], torch.Tensor]
Validation = Callable[[], tuple[Floats, Floats]]


@dataclass(frozen=True)
class Schedule:
    """How long and how fast to train. Work is counted in steps, so a seed gives one run on any machine."""

    rounds: int  # each ends in a validation
    steps: int  # in a round
    rate: float  # the learning rate at its peak
    decay: float = 0.0  # of the weights
    falling: bool = True  # whether the rate warms up and then falls to zero
    patience: float = math.inf  # rounds without a better score, after which training stops
    seed: int = 0
    clip: float = math.inf  # the largest norm of a step's gradient
    orthogonal: tuple[str, ...] = ()  # the beginnings of the names of matrices that take Muon's steps


@dataclass(frozen=True, eq=False)
class TrainingHistory:
    """How a run went. Round 0 is the module as it was given."""

    figures: Floats  # (rounds, figures), from each validation
    kept: Integers  # the round whose weights were kept, in the shape of the score
    out_of_time: bool


def train(
    module: torch.nn.Module,
    loss: Loss,
    validate: Validation | None,
    schedule: Schedule,
    checkpoint: Checkpoint | None = None,
    seconds: float = math.inf,
    threads: int = 1,
) -> TrainingHistory:
    """Train a module, and leave it with the weights that scored lowest.

    Args:
        module: What is trained, in place.
        loss: Draws a batch with the generator that it is given, and returns its loss.
        validate: Returns the score, and figures to keep. An ensemble whose weights all have the members
            on their first axis may give a score for each member. With None, the last weights are kept.
        schedule: The steps and their rate.
        checkpoint: Where the run is saved, and resumed from. The caller removes it.
        seconds: No new round starts after this time.
        threads: For PyTorch to use.

    Returns:
        Each round's figures, and which round was kept.
    """
    deadline, saved = time.monotonic() + seconds, time.monotonic()
    with isolated(threads):
        run = _Run(module, validate, schedule)
        if checkpoint and (state := checkpoint.load(run.first_state())):
            run.restore(state)
            notify([f"{checkpoint.path}: Training resumes after round {run.done} of {schedule.rounds}."])
        late, rounds = False, range(run.done, schedule.rounds)
        for _ in track(rounds, "Training") if len(rounds) > 1 else rounds:
            if late or run.done - run.kept.max() >= schedule.patience:
                break
            run.one_round(loss)
            late = time.monotonic() > deadline and run.done < schedule.rounds
            if checkpoint and time.monotonic() - saved >= checkpoint.seconds:
                checkpoint.save(run.state())
                saved = time.monotonic()
    module.load_state_dict(run.best)
    return TrainingHistory(run.figures[: run.done + 1], run.kept, late)


def seconds_per_step(module: torch.nn.Module, loss: Loss, schedule: Schedule) -> float:
    """Time a few steps at a rate of zero, which leave the weights as they are."""
    run = _Run(module, None, replace(schedule, rounds=2, steps=_TIMED_STEPS, rate=0))
    run.one_round(loss)  # The first steps are slow.
    started = time.monotonic()
    run.one_round(loss)
    return (time.monotonic() - started) / _TIMED_STEPS


@contextmanager
def isolated(threads: int = 1) -> Iterator[None]:
    """Run PyTorch on so many threads, and give the caller's random state back afterwards.

    One thread suits small layers, and sums alike on every machine.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with torch.random.fork_rng():
            yield
    finally:
        torch.set_num_threads(before)


class _Run:
    """A training in progress: its optimisers, and the best weights so far."""

    def __init__(self, module: torch.nn.Module, validate: Validation | None, schedule: Schedule) -> None:
        self.module, self.validate, self.schedule = module, validate, schedule
        named = dict(module.named_parameters())
        matrices = [
            named.pop(k) for k in list(named) if k.startswith(schedule.orthogonal) and named[k].ndim == 2
        ]
        adam = torch.optim.AdamW(named.values(), weight_decay=schedule.decay, fused=True)
        self.optimisers = [adam, Muon(matrices)] if matrices else [adam]
        self.done = 0
        self.score, figures = self._validate()
        self.figures = np.tile(figures, (schedule.rounds + 1, 1))
        self.kept = np.zeros(self.score.shape, np.int64)
        self.best = {name: value.clone() for name, value in module.state_dict().items()}

    def one_round(self, loss: Loss) -> None:
        schedule = self.schedule
        random = np.random.default_rng([schedule.seed, self.done])
        torch.manual_seed(int(random.integers(1 << 62)))
        self.module.train()
        for step in range(self.done * schedule.steps, (self.done + 1) * schedule.steps):
            self.module.zero_grad()
            torch.autograd.backward(loss(random))
            if schedule.clip < math.inf:
                torch.nn.utils.clip_grad_norm_(self.module.parameters(), schedule.clip)
            share = (step + 0.5) / (schedule.rounds * schedule.steps)
            self._step(schedule.rate * (min(share / _WARM_UP, 1 - share) if schedule.falling else 1))
        self.done += 1
        score, self.figures[self.done] = self._validate()
        better = np.asarray(score < self.score)
        self.score, self.kept = np.where(better, score, self.score), np.where(better, self.done, self.kept)
        for name, value in self.module.state_dict().items():
            chosen = torch.as_tensor(better, device=value.device)
            self.best[name][chosen] = value[chosen]

    def first_state(self) -> dict[str, np.ndarray]:
        """A step of zero makes the optimiser's state, for a checkpoint to fill."""
        for weights in self.module.parameters():
            weights.grad = torch.zeros_like(weights)
        self._step(0.0)
        for optimiser in self.optimisers:
            for moments in optimiser.state.values():
                moments.get("step", torch.zeros(())).zero_()
        return self.state()

    def state(self) -> dict[str, np.ndarray]:
        own = {"done": np.array(self.done), "score": self.score, "kept": self.kept, "figures": self.figures}
        return own | {name: value.cpu().numpy() for name, value in self._tensors().items()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.done, self.figures = int(np.clip(state["done"], 0, self.schedule.rounds)), state["figures"]
        self.score, self.kept = state["score"], state["kept"]
        for name, value in self._tensors().items():
            value.copy_(torch.from_numpy(state[name]))

    def _tensors(self) -> dict[str, torch.Tensor]:
        groups = {"weights": self.module.state_dict(), "best": self.best}
        moments = (own for optimiser in self.optimisers for own in optimiser.state_dict()["state"].values())
        groups |= {f"moments{k}": own for k, own in enumerate(moments)}
        return {f"{group}.{name}": value for group, own in groups.items() for name, value in own.items()}

    def _step(self, rate: float) -> None:
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = rate
            optimiser.step()

    def _validate(self) -> tuple[Floats, Floats]:
        self.module.eval()
        if self.validate is None:
            return np.array(-float(self.done)), np.zeros(0)  # Each round beats the one before.
        with torch.no_grad():
            score, figures = self.validate()
        return np.asarray(score, dtype=float), np.asarray(figures, dtype=float)


def choose_device(name: str) -> torch.device:
    """Return the device on which PyTorch is to compute.

    Args:
        name: "cuda", "mps" or "cpu"; or "auto" for the first of those that this machine has.

    Raises:
        InputError: If the name is unknown, or the device is absent.
    """
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        return torch.device(next(kind for kind, found in present.items() if found))
    if name not in present:
        mend = suggest(str(name), ["auto", *present])
        raise InputError("device", f"'{name}' is not known.", mend, code="bad-argument")
    if not present[name]:
        raise InputError(
            "device", f"PyTorch finds no '{name}' device here.", "Use auto or cpu.", code="not-found"
        )
    return torch.device(name)
