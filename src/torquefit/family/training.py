"""Trains on the training robots, stops and calibrates on the validation ones, and tests once."""

import glob
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.base.files import check_outputs, write_files
from torquefit.base.progress import notify, track
from torquefit.family._folder import PERIOD, SPAN, Family
from torquefit.family._least_squares import FamilyPrior, Posterior
from torquefit.family._network import (
    INFORMED,
    LENGTH,
    STRIDE,
    Design,
    Encoder,
    Features,
    window,
    window_starts,
)
from torquefit.family._parameters import to_linear
from torquefit.family._result import Calibration, Population
from torquefit.family._scores import Scorer, Scores, TrainingResult
from torquefit.family._store import FeatureStore
from torquefit.family.estimator import Estimator, TrainedEstimator, TrainingRange, encode
from torquefit.family.generation import some_tables
from torquefit.kernels import thread_count
from torquefit.training import Checkpoint, Schedule, choose_device, isolated, seconds_per_step, train

_MINUTES = 10.0
_ROUNDS, _FEWEST_STEPS = 10, 20  # the latter of a round
_PAPER_EPOCHS, _PAPER_BATCH, _PAPER_RATE, _PAPER_DROPOUT = 50, 64, 1e-4, 0.4
_RATE, _DECAY = 4e-3, 0.01
# Attention costs the square of a window's length, and a few of its steps already tell much. So most
# batches hold many thinned windows.
_TOKENS, _LENGTHS, _ODDS = 512, (16, LENGTH), (0.9, 0.1)
_SHARES = (0.0, 0.5, 1.0)
_FEWEST = 2  # robots in each split
_DRAWN = 4096  # tables that describe the family; they need no simulation
_SAMPLED = 128  # robots that set the scaling, and that are scored after each round
_CALIBRATING = 400


@dataclass(frozen=True)
class Budget:
    """How long an estimator is trained: by at most one of `minutes`, `steps` and `paper`."""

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
            raise InputError(
                flags, "Each sets how long the training is.", "Give one of them.", code="bad-argument"
            )
        for flag, value in (("--minutes", self.minutes), ("--steps", self.steps)):
            if value is not None and not 0 < value < 1e9:
                raise InputError(
                    flag,
                    f"It is {value}.",
                    "Give a number above zero, and below a billion.",
                    code="bad-argument",
                )
        if not 0 <= self.seed < 2**63:
            raise InputError(
                "--seed", f"It is {self.seed}.", "Give zero or more, and less than 2⁶³.", code="bad-argument"
            )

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
        """Return the training's schedule, and its checkpoint if there is a `path`."""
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


@dataclass(frozen=True, eq=False, slots=True)
class Span:
    """A part of a robot's run that stands for a user's log: one window, half the run, or all of it."""

    place: int  # of its robot among the family's members
    rows: slice
    posterior: Posterior | None

    @property
    def length(self) -> int:
        return self.rows.stop - self.rows.start

    def starts(self, secondary: bool = False) -> np.ndarray:
        return self.rows.start + window_starts(self.length, secondary)

    def windows(self, family: Family, starts: Sequence[int] | np.ndarray) -> Floats:
        return np.array([family.signals(self.place, window(start)) for start in starts])


def spans_of(
    family: Family, places: np.ndarray, prior: FamilyPrior | None, constrained: bool = True
) -> list[list[Span]]:
    """By length, then by robot. With a `prior`, each has its posterior."""
    by_robot = []
    for place in track(places.tolist(), "Summarising") if prior else places.tolist():
        number, _, rows = family.members[place]
        random, own = np.random.default_rng([family.spec.seed, number, 2]), []
        equations = prior.equations(family.signals(place)) if prior else None
        for share in _SHARES:
            length = max(SPAN, int(share * rows))
            start = int(random.choice(np.arange(0, rows - length + 1, SPAN // 2)))
            within = slice(start, start + length)
            posterior = prior.posterior(equations.summary(within)) if prior and equations else None
            own.append(
                Span(
                    place,
                    within,
                    replace(posterior, constraint=None) if posterior and not constrained else posterior,
                )
            )
        by_robot.append(own)
    return [list(own) for own in zip(*by_robot, strict=True)]


def train_to_file(folder: Path, path: Path, informed: bool, budget: Budget) -> TrainingResult:
    """Train an estimator on the family in `folder`, write it to `path`, and return its test scores.

    Raises:
        InputError: If the family is damaged or too small, or `path` cannot be written.
    """
    family = Family.open(folder)
    check_outputs([path], family.files)
    return train_estimator(family, INFORMED if informed else Design(), budget, path).outcome


def train_estimator(
    family: Family, design: Design, budget: Budget, path: Path | None = None
) -> TrainedEstimator:
    """Train, calibrate and test an estimator. Until it is written to `path`, a checkpoint lies there."""
    places = {name: family.split(name) for name in ("training", "validation", "test")}
    if min(map(len, places.values())) < _FEWEST:
        cause = (
            f"Its {len(family.members)} robots are too few to leave {_FEWEST} each for validation and test."
        )
        raise InputError(
            family.folder,
            cause,
            "Generate 20 at the very least, and hundreds for real use.",
            code="too-little-data",
        )
    notify(Calibration.warnings(len(places["validation"])))
    device, threads, scorer = choose_device(budget.device), thread_count(), Scorer.of(family)
    with isolated(threads):
        torch.manual_seed(budget.seed)
        estimator, spans, training_range = _prepare(family, places["training"], design, budget)
        estimator.network.to(device)
        prior = estimator.prior if design.informed else None
        validation = spans_of(family, places["validation"][:_CALIBRATING], prior)

        loss = _loss(family, estimator, spans, budget)
        windows = sum(len(span.starts(budget.secondary)) for span in spans[-1])
        schedule, checkpoint = budget.plan(estimator.network, loss, windows, path, (family.digest, design))
        validate = _validation(family, estimator, validation[-1][:_SAMPLED], scorer)
        history = train(estimator.network, loss, validate, schedule, checkpoint, threads=threads)
        if not history.kept and not design.informed:
            notify(["The network learned nothing, and gives the family's mean. Train for longer."])

        calibration = _calibrate(family, estimator, validation)
        test = spans_of(family, places["test"], prior)
        one_window, whole_run = (scores(family, estimator, calibration, test[k], scorer) for k in (0, -1))
    truth = family.tables[places["test"]]
    silent = torch.zeros(estimator.network.head.out_features)
    alone = [estimator.answer(silent, span.posterior)[0] for span in test[-1] if span.posterior]
    outcome = TrainingResult(
        family=family.spec,
        robots={name: len(own) for name, own in places.items()},
        steps=schedule.rounds * schedule.steps,
        curve=[
            (k * schedule.steps, pooled, mean) for k, (pooled, mean) in enumerate(history.figures.tolist())
        ],
        whole_run=whole_run,
        one_window=one_window,
        family_mean=scorer.scores(truth, np.broadcast_to(estimator.population.mean, truth.shape)),
        kept_steps=int(history.kept) * schedule.steps,
        least_squares=scorer.scores(truth, np.array(alone)) if alone else None,
    )
    trained = TrainedEstimator(estimator, calibration, training_range, outcome)
    if path and checkpoint:
        write_files({path: encode(trained)}, family.files)
        checkpoint.remove()
    return trained


def scores(
    family: Family, estimator: Estimator, calibration: Calibration, spans: list[Span], scorer: Scorer
) -> Scores:
    """Return how near an estimator comes to the truth on these parts of the robots' runs."""
    tables, deviations = answers(family, estimator, spans)
    factors = np.array([calibration.factor(span.length * PERIOD) for span in spans])
    return scorer.scores(_truth(family, spans), *estimator.with_intervals(tables, deviations * factors))


def _prepare(
    family: Family, places: np.ndarray, design: Design, budget: Budget
) -> tuple[Estimator, list[list[Span]], TrainingRange]:
    tables, some = some_tables(family.arm, family.spec, _DRAWN), places[:_SAMPLED]
    seconds = PERIOD * float(np.mean([family.members[place].rows for place in places]))
    prior = FamilyPrior.of(
        family.arm, to_linear(tables), seconds, bool(family.spec.spread and family.spec.spread.drives)
    )
    spans = spans_of(family, places, prior if design.informed else None, constrained=False)
    sampled = spans if design.informed else spans_of(family, some, prior)
    posteriors = [span.posterior for own in sampled for span in own if span.posterior]
    statistics = np.array([posterior.statistics for posterior in posteriors])
    statistics_scaling = np.array([statistics.mean(axis=0), np.maximum(statistics.std(axis=0), 1e-6)])
    signals = np.concatenate([family.signals(place, slice(None, None, 4 * STRIDE)) for place in some])
    features = Features.of(family.arm.tree, design.jacobians, signals)
    estimator = Estimator.untrained(
        design, features, prior, Population.of(tables), statistics_scaling, budget.dropout
    )
    return estimator, spans, TrainingRange.of(map(family.signals, some), posteriors)


def _loss(
    family: Family, estimator: Estimator, spans: list[list[Span]], budget: Budget
) -> Callable[[np.random.Generator], torch.Tensor]:
    pool = [span for own in spans for span in own] if estimator.design.informed else spans[-1]
    store = FeatureStore(family, estimator.features, [span.place for span in spans[-1]])
    places, starts = np.array([span.place for span in pool]), [span.starts(budget.secondary) for span in pool]

    def loss(random: np.random.Generator) -> torch.Tensor:
        batch, kept = budget.batch_shape(random)
        drawn = random.integers(len(pool), size=batch)
        chosen, picks = [pool[k] for k in drawn], random.integers([len(starts[k]) for k in drawn])
        firsts = np.array([starts[k][pick] for k, pick in zip(drawn, picks, strict=True)])
        steps = np.argsort(random.random((batch, LENGTH)), axis=1)[:, :kept]
        posteriors = [span.posterior for span in chosen if span.posterior]
        outputs = estimator.outputs_of(store(places[drawn], firsts, steps), posteriors, steps)
        return _cost(estimator, *estimator.decode(outputs, posteriors), _truth(family, chosen))

    return loss


def _cost(
    estimator: Estimator, tables: torch.Tensor, deviations: torch.Tensor, truth: Floats
) -> torch.Tensor:
    """Squared errors; or for a network that gives deviations too, the likelihood under a Laplace law."""
    errors = (tables - estimator.tensor(truth)) / deviations
    costs = errors.abs() + deviations.log() if estimator.design.informed else errors.square()
    return costs.mean(dim=0)[estimator.tensor(estimator.population.varies) > 0].mean()


def _validation(
    family: Family, estimator: Estimator, spans: list[Span], scorer: Scorer
) -> Callable[[], tuple[Floats, Floats]]:
    """By two windows of each robot, since whole runs would take as long as the round."""
    posteriors, truth = [span.posterior for span in spans if span.posterior], _truth(family, spans)
    pairs = np.array([span.windows(family, span.starts()[[0, -1]]) for span in spans]).swapaxes(0, 1)

    def validate() -> tuple[Floats, Floats]:
        outputs = torch.stack([estimator.outputs(windows, posteriors) for windows in pairs]).mean(dim=0)
        tables, deviations = estimator.decode(outputs, posteriors)
        found = scorer.scores(truth, tables.double().cpu().numpy())
        return _cost(estimator, tables, deviations, truth).cpu().numpy(), np.array(
            [found.r2_pooled, found.r2_mean]
        )

    return validate


def _calibrate(family: Family, estimator: Estimator, spans: list[list[Span]]) -> Calibration:
    factors = []
    for own in spans:
        tables, deviations = answers(family, estimator, own)
        factors.append(Calibration.needed((tables - _truth(family, own)) / deviations))
    seconds = [PERIOD * np.mean([span.length for span in own]) for own in spans]
    return Calibration(np.array(seconds), np.array(factors))


def answers(family: Family, estimator: Estimator, spans: list[Span]) -> Floats:
    """(2, spans, n, 12): tables and deviations."""
    outputs = (
        estimator.mean_output(x.windows(family, x.starts()), x.posterior) for x in track(spans, "Scoring")
    )
    return np.array(
        [estimator.answer(output, x.posterior) for output, x in zip(outputs, spans, strict=True)]
    ).swapaxes(0, 1)


def _truth(family: Family, spans: list[Span]) -> Floats:
    return family.tables[[span.place for span in spans]]
