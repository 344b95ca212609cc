"""Trains on the training robots, stops and calibrates on the validation ones, and tests once."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.base.files import check_outputs, write_files
from torquefit.base.progress import notify, track
from torquefit.family._budget import Budget
from torquefit.family._estimator import Estimator
from torquefit.family._familiar import Familiar
from torquefit.family._features import LENGTH, STRIDE, Features
from torquefit.family._file import Trained, encode
from torquefit.family._folder import PERIOD, Family
from torquefit.family._generate import some_tables
from torquefit.family._least_squares import Belief
from torquefit.family._network import INFORMED, Design
from torquefit.family._parameters import to_linear
from torquefit.family._population import Calibration, Population
from torquefit.family._scores import Outcome, Scores, Yardstick
from torquefit.family._spans import Span, spans_of
from torquefit.kernels import thread_count
from torquefit.training import choose_device, isolated, train

_FEWEST = 2  # robots in each split
_DRAWN = 4096  # tables that describe the family; they need no simulation
_SURVEYED = 128  # robots that set the scaling, and that are scored after each round
_CALIBRATING = 400


def train_to_file(folder: Path, path: Path, informed: bool, budget: Budget) -> Outcome:
    family = Family.open(folder)
    check_outputs([path], family.files)
    return train_estimator(family, INFORMED if informed else Design(), budget, path).outcome


def train_estimator(family: Family, design: Design, budget: Budget, path: Path | None = None) -> Trained:
    """It is written to `path`, and until then a checkpoint lies beside that."""
    places = {name: family.split(name) for name in ("training", "validation", "test")}
    if min(map(len, places.values())) < _FEWEST:
        cause = (
            f"Its {len(family.members)} robots are too few to leave {_FEWEST} each for validation and test."
        )
        raise InputError(family.folder, cause, "Generate 20 at the very least, and hundreds for real use.")
    notify(Calibration.warnings(len(places["validation"])))
    device, threads, yardstick = choose_device(budget.device), thread_count(), Yardstick.of(family)
    with isolated(threads):
        torch.manual_seed(budget.seed)
        estimator, spans, familiar = _prepare(family, places["training"], design, budget)
        estimator.network.to(device)
        belief = estimator.belief if design.informed else None
        validation = spans_of(family, places["validation"][:_CALIBRATING], belief)

        loss = _loss(family, estimator, spans, budget)
        windows = sum(len(span.starts(budget.secondary)) for span in spans[-1])
        schedule, checkpoint = budget.plan(estimator.network, loss, windows, path, (family.digest, design))
        validate = _validation(family, estimator, validation[-1][:_SURVEYED], yardstick)
        course = train(estimator.network, loss, validate, schedule, checkpoint, threads=threads)
        if not course.kept and not design.informed:
            notify(["The network learned nothing, and gives the family's mean. Train for longer."])

        calibration = _calibrate(family, estimator, validation)
        test = spans_of(family, places["test"], belief)
        one_window, whole_run = (scores(family, estimator, calibration, test[k], yardstick) for k in (0, -1))
    truth = family.tables[places["test"]]
    outcome = Outcome(
        family=family.spec,
        robots={name: len(own) for name, own in places.items()},
        steps=schedule.rounds * schedule.steps,
        curve=[
            (k * schedule.steps, pooled, mean) for k, (pooled, mean) in enumerate(course.figures.tolist())
        ],
        whole_run=whole_run,
        one_window=one_window,
        family_mean=yardstick.scores(truth, np.broadcast_to(estimator.population.mean, truth.shape)),
    )
    trained = Trained(estimator, calibration, familiar, outcome)
    if path and checkpoint:
        write_files({path: encode(trained)}, family.files)
        checkpoint.remove()
    return trained


def scores(
    family: Family, estimator: Estimator, calibration: Calibration, spans: list[Span], yardstick: Yardstick
) -> Scores:
    tables, deviations = _answers(family, estimator, spans)
    factors = np.array([calibration.factor(span.length * PERIOD) for span in spans])
    return yardstick.scores(_truth(family, spans), *estimator.with_intervals(tables, deviations * factors))


def _prepare(
    family: Family, places: np.ndarray, design: Design, budget: Budget
) -> tuple[Estimator, list[list[Span]], Familiar]:
    tables, some = some_tables(family.arm, family.spec, _DRAWN), places[:_SURVEYED]
    seconds = PERIOD * float(np.mean([family.members[place].rows for place in places]))
    belief = Belief.of(family.arm, to_linear(tables), seconds)
    spans = spans_of(family, places, belief if design.informed else None, tethered=False)
    surveyed = spans if design.informed else spans_of(family, some, belief)
    guesses = [span.guess for own in surveyed for span in own if span.guess]
    clues = np.array([guess.clues for guess in guesses])
    clue_scaling = np.array([clues.mean(axis=0), np.maximum(clues.std(axis=0), 1e-6)])
    signals = np.concatenate([family.signals(place, slice(None, None, 4 * STRIDE)) for place in some])
    features = Features.of(family.arm.tree, design.jacobians, signals)
    estimator = Estimator.untrained(
        design, features, belief, Population.of(tables), clue_scaling, budget.dropout
    )
    return estimator, spans, Familiar.of(map(family.signals, some), guesses)


def _loss(
    family: Family, estimator: Estimator, spans: list[list[Span]], budget: Budget
) -> Callable[[np.random.Generator], torch.Tensor]:
    pool = [span for own in spans for span in own] if estimator.design.informed else spans[-1]

    def loss(random: np.random.Generator) -> torch.Tensor:
        batch, kept = budget.batch_shape(random)
        chosen = [pool[k] for k in random.integers(len(pool), size=batch)]
        windows = np.concatenate(
            [x.windows(family, random.choice(x.starts(budget.secondary), 1)) for x in chosen]
        )
        steps = np.argsort(random.random((batch, LENGTH)), axis=1)[:, :kept]
        guesses = [span.guess for span in chosen if span.guess]
        outputs = estimator.outputs(windows[np.arange(batch)[:, None], steps], guesses, steps)
        return _cost(estimator, *estimator.decode(outputs, guesses), _truth(family, chosen))

    return loss


def _cost(
    estimator: Estimator, tables: torch.Tensor, deviations: torch.Tensor, truth: Floats
) -> torch.Tensor:
    """Squared errors; or for a network that gives deviations too, the likelihood under a Laplace law."""
    errors = (tables - estimator.tensor(truth)) / deviations
    costs = errors.abs() + deviations.log() if estimator.design.informed else errors.square()
    return costs.mean(dim=0)[estimator.tensor(estimator.population.varies) > 0].mean()


def _validation(
    family: Family, estimator: Estimator, spans: list[Span], yardstick: Yardstick
) -> Callable[[], tuple[Floats, Floats]]:
    """By two windows of each robot, since whole runs would take as long as the round."""
    guesses, truth = [span.guess for span in spans if span.guess], _truth(family, spans)
    pairs = np.array([span.windows(family, span.starts()[[0, -1]]) for span in spans]).swapaxes(0, 1)

    def validate() -> tuple[Floats, Floats]:
        outputs = torch.stack([estimator.outputs(windows, guesses) for windows in pairs]).mean(dim=0)
        tables, deviations = estimator.decode(outputs, guesses)
        found = yardstick.scores(truth, tables.double().cpu().numpy())
        return _cost(estimator, tables, deviations, truth).cpu().numpy(), np.array(
            [found.r2_pooled, found.r2_mean]
        )

    return validate


def _calibrate(family: Family, estimator: Estimator, spans: list[list[Span]]) -> Calibration:
    factors = []
    for own in spans:
        tables, deviations = _answers(family, estimator, own)
        factors.append(Calibration.needed((tables - _truth(family, own)) / deviations))
    seconds = [PERIOD * np.mean([span.length for span in own]) for own in spans]
    return Calibration(np.array(seconds), np.array(factors))


def _answers(family: Family, estimator: Estimator, spans: list[Span]) -> Floats:
    """(2, spans, n, 12): tables and deviations."""
    outputs = (estimator.mean_output(x.windows(family, x.starts()), x.guess) for x in track(spans, "Scoring"))
    return np.array(
        [estimator.answer(output, x.guess) for output, x in zip(outputs, spans, strict=True)]
    ).swapaxes(0, 1)


def _truth(family: Family, spans: list[Span]) -> Floats:
    return family.tables[[span.place for span in spans]]
