"""The coordinator's side, on any Flower grid: meet the sites, train in rounds, and have it evaluated."""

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
from torquefit.federate.rounds._connections import SiteConnections, too_few
from torquefit.federate.rounds._messages import Moments, SiteDescription, fingerprint, five_digits, record_of
from torquefit.federate.rounds._model import check_physical, with_network
from torquefit.federate.rounds._networks import design_of, shared_network
from torquefit.federate.rounds._result import OUTPUTS, FederatedResult
from torquefit.federate.rounds._settings import RoundSettings
from torquefit.federate.rounds._state import CHECKPOINT, CoordinatorState, RoundRecord
from torquefit.federate.rounds._strategy import FederatedAveraging
from torquefit.model import Fitted, Model, fitted_of

Aggregate = TypeVar("Aggregate")
_ATTEMPTS = 3  # at an exchange that misses the quorum


def coordinate(
    grid: Grid,
    model: Model,
    settings: RoundSettings,
    folder: Path,
    sites: int = 0,
    timeout: float = 600.0,
    on_round: Callable[[RoundRecord], object] | None = None,
) -> FederatedResult:
    """Train a network for a merged model and write the results. Stopped and run again, it resumes.

    Args:
        grid: The sites.
        model: The merged model, which every site has too.
        settings: How to train.
        folder: Gets the checkpoint, and at the end `OUTPUTS` in its place.
        sites: How many the first round waits for. Each round also waits for the quorum.
        timeout: Seconds that such a wait, or an exchange of messages, lasts at most.
        on_round: Is called after each round.

    Returns:
        The model with its network, and how the training went.

    Raises:
        DataError: With the code `no-quorum`, if too few sites answer.
        InputError: With the code `mismatch`, if `folder` holds another training's checkpoint.
    """
    check_outputs([folder / name for name in (*OUTPUTS, CHECKPOINT)], model._files)
    result = run_rounds(grid, fitted_of(model), settings, folder, sites, timeout, on_round)
    result.write(folder, model._files)
    return result


def run_rounds(
    grid: Grid,
    fitted: Fitted,
    settings: RoundSettings,
    folder: Path | None = None,
    sites: int = 0,
    timeout: float = 600.0,
    on_round: Callable[[RoundRecord], object] | None = None,
) -> FederatedResult:
    """Train as `coordinate` does, but write only the checkpoint, and that only if `folder` is given."""
    check_physical(fitted)
    design, state = design_of(settings.network, fitted), CoordinatorState(fingerprint(fitted), settings)
    state = state.resumed(folder / CHECKPOINT, design) if folder else state
    connections = SiteConnections(grid, state, design, timeout)
    if state.moments is None:
        connections.gather(max(sites, settings.quorum))
        state.moments = _pooled(list(state.sites.values()))
    network = shared_network(design, state.moments, settings.seed)
    arrays = record_of(np.frombuffer(state.weights, "<f4") if state.weights else network.vector())
    strategy = FederatedAveraging(state, connections, network)

    def train(number: int) -> ArrayRecord | None:
        replies = connections.exchange(strategy.configure_train(number, arrays, ConfigRecord(), grid))
        return strategy.aggregate_train(number, replies)[0]

    def evaluate() -> MetricRecord | None:
        replies = connections.exchange(
            strategy.configure_evaluate(settings.rounds, arrays, ConfigRecord(), grid)
        )
        return strategy.aggregate_evaluate(settings.rounds, replies)

    def with_quorum(what: str, attempt: Callable[[], Aggregate | None]) -> Aggregate:
        for _ in range(_ATTEMPTS):
            connections.gather(settings.quorum)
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
    with_quorum("The last evaluation", evaluate)
    notify(
        f"{name}: It did not evaluate the network, since {why}." for name, why in strategy.left_out.items()
    )
    network.assign(arrays["weights"].numpy())
    evaluations = strategy.evaluations
    return FederatedResult(
        with_network(fitted, state, network, list(evaluations.values())), state, evaluations
    )


def _pooled(sites: Sequence[SiteDescription]) -> Moments:
    """The moments that the sites' ticks would have together."""

    def average(values: Sequence[Sequence[float]] | Floats) -> Floats:
        return np.average(values, axis=0, weights=[site.ticks for site in sites])

    def joined(means: Sequence[list[float]], variances: Sequence[list[float]]) -> tuple[Floats, Floats]:
        return average(means), average(variances) + average((means - average(means)) ** 2)

    own = [site.moments for site in sites]
    inputs = joined([x.mean for x in own], [x.variance for x in own])
    targets = joined([x.target_mean for x in own], [x.target_variance for x in own])
    return Moments(*map(five_digits, (*inputs, average([x.bank for x in own]), *targets)))
