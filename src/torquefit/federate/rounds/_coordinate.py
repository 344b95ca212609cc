"""The coordinator's side, on any Flower grid: meet the sites, train in rounds, and have the result judged."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, MetricRecord
from flwr.serverapp import Grid

from torquefit.base.arrays import Floats
from torquefit.base.files import check_outputs
from torquefit.base.progress import notify, track
from torquefit.federate.rounds._messages import Description, Moments, brief, fingerprint, record_of
from torquefit.federate.rounds._model import check_physical, with_network
from torquefit.federate.rounds._networks import design_of, learner_of
from torquefit.federate.rounds._outcome import OUTPUTS, Outcome
from torquefit.federate.rounds._post import Post, too_few
from torquefit.federate.rounds._settings import Settings
from torquefit.federate.rounds._state import CHECKPOINT, Round, State
from torquefit.federate.rounds._strategy import Averaging
from torquefit.model import Fitted, Model, fitted_of

Aggregate = TypeVar("Aggregate")
_ATTEMPTS = 3  # at an exchange that misses the quorum


def coordinate(
    grid: Grid,
    model: Model,
    settings: Settings,
    folder: Path,
    sites: int = 0,
    timeout: float = 600.0,
    on_round: Callable[[Round], object] | None = None,
) -> Outcome:
    """Trains a network for `model`, and writes it into `folder`. Stopped and run again, it resumes.

    It waits for `sites` before the first round, and for the quorum before each. That wait and each
    exchange last `timeout` seconds at most.
    """
    check_outputs([folder / name for name in (*OUTPUTS, CHECKPOINT)], model._files)
    outcome = run_rounds(grid, fitted_of(model), settings, folder, sites, timeout, on_round)
    outcome.write(folder, model._files)
    return outcome


def run_rounds(
    grid: Grid,
    fitted: Fitted,
    settings: Settings,
    folder: Path | None = None,
    sites: int = 0,
    timeout: float = 600.0,
    on_round: Callable[[Round], object] | None = None,
) -> Outcome:
    """As `coordinate`, but `folder` gets only the checkpoint."""
    check_physical(fitted)
    design, state = design_of(settings.network, fitted), State(fingerprint(fitted), settings)
    state = state.resumed(folder / CHECKPOINT, design) if folder else state
    post = Post(grid, state, design, timeout)
    if state.moments is None:
        post.gather(max(sites, settings.quorum))
        state.moments = _pooled(list(state.sites.values()))
    learner = learner_of(design, state.moments, settings.seed)
    arrays = record_of(np.frombuffer(state.weights, "<f4") if state.weights else learner.vector())
    strategy = Averaging(state, post, learner)

    def train(number: int) -> ArrayRecord | None:
        replies = post.exchange(strategy.configure_train(number, arrays, ConfigRecord(), grid))
        return strategy.aggregate_train(number, replies)[0]

    def judge() -> MetricRecord | None:
        replies = post.exchange(strategy.configure_evaluate(settings.rounds, arrays, ConfigRecord(), grid))
        return strategy.aggregate_evaluate(settings.rounds, replies)

    def with_quorum(what: str, attempt: Callable[[], Aggregate | None]) -> Aggregate:
        for _ in range(_ATTEMPTS):
            post.gather(settings.quorum)
            if (aggregate := attempt()) is not None:
                return aggregate
        raise too_few(f"{what} missed the quorum of {settings.quorum} {_ATTEMPTS} times", strategy.left_out)

    for number in track(range(len(state.rounds) + 1, settings.rounds + 1), "Training"):
        arrays = with_quorum(f"Round {number}", partial(train, number))
        state.weights = arrays["weights"].numpy().tobytes()
        if folder:
            state.save(folder / CHECKPOINT)
        if on_round:
            on_round(state.rounds[-1])
    with_quorum("The last judgement", judge)
    notify(f"{name}: It did not judge the network, since {why}." for name, why in strategy.left_out.items())
    learner.assign(arrays["weights"].numpy())
    verdicts = strategy.verdicts
    return Outcome(with_network(fitted, state, learner, list(verdicts.values())), state, verdicts)


def _pooled(sites: Sequence[Description]) -> Moments:
    """The moments that the sites' ticks would have together."""

    def average(values: Sequence[Sequence[float]] | Floats) -> Floats:
        return np.average(values, axis=0, weights=[site.ticks for site in sites])

    def joined(means: Sequence[list[float]], variances: Sequence[list[float]]) -> tuple[Floats, Floats]:
        return average(means), average(variances) + average((means - average(means)) ** 2)

    own = [site.moments for site in sites]
    inputs = joined([x.mean for x in own], [x.variance for x in own])
    targets = joined([x.target_mean for x in own], [x.target_variance for x in own])
    return Moments(*map(brief, (*inputs, average([x.bank for x in own]), *targets)))
