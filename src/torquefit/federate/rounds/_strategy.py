"""The Flower strategy: whom to ask, which updates to believe, and their weighted average."""

import zlib
from collections.abc import Iterable

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from torquefit.base.arrays import Floats
from torquefit.federate.rounds import _messages as messages
from torquefit.federate.rounds._connections import SiteConnections
from torquefit.federate.rounds._messages import Evaluation, MessageError, TrainReply, TrainRequest
from torquefit.federate.rounds._model import evaluation_request
from torquefit.federate.rounds._networks import SharedNetwork
from torquefit.federate.rounds._state import CoordinatorState, RoundRecord
from torquefit.federate.rounds._weights import site_weights

# Adam moves a weight by a few times its rate at most, and noise stays within as many deviations.
_FARTHEST = 10


class FederatedAveraging(Strategy):
    """FedAvg and its relatives, with a quorum. An aggregate is None if the quorum was missed."""

    def __init__(self, state: CoordinatorState, connections: SiteConnections, network: SharedNetwork) -> None:
        self._state, self._settings, self._connections, self._network = (
            state,
            state.settings,
            connections,
            network,
        )
        self._asked: list[str] = []
        self._start: Floats = np.empty(0)  # the weights that they were sent
        self._missed = False
        self.left_out: dict[str, str] = {}  # of the last exchange
        self.evaluations: dict[str, Evaluation] = {}

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """A random few of the sites; or all of them, once those were not enough."""
        settings, present = self._settings, self._connections.present
        order = np.random.default_rng([settings.seed, server_round]).permutation(len(present))
        self._asked = present if self._missed else sorted(present[k] for k in order[: settings.per_round])
        self._start = arrays["weights"].numpy()

        def request(name: str) -> TrainRequest:
            return TrainRequest(
                model=self._state.model,
                network=settings.network,
                moments=self._network.moments,
                steps=settings.steps,
                batch=settings.batch or self._network.batch,
                rate=settings.rate_in(server_round),
                proximal=settings.proximal if settings.strategy == "fedprox" else 0.0,
                clip=settings.clip,
                noise=settings.noise,
                seed=zlib.crc32(f"{settings.seed} {server_round} {name}".encode()),
            )

        return [self._connections.message(name, request(name), arrays) for name in self._asked]

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        settings, state = self._settings, self._state
        by_training = settings.rate_in(server_round) * settings.steps

        def parse(reply: Message) -> tuple[Floats, float | None]:
            weights = messages.weights_of(reply.content.array_records.get("arrays"), len(self._start))
            body = messages.body_of(reply, TrainReply)
            if np.abs(weights.astype(float) - self._start).max() > _FARTHEST * (by_training + body.deviation):
                raise MessageError("moved-too-far")
            return weights, body.error

        answers, self.left_out = self._connections.read(self._asked, replies, parse)
        self._missed = len(answers) < settings.quorum
        if self._missed:
            return None, None
        sites = [state.sites[name] for name in answers]
        weights = site_weights(settings.strategy, sites, list(state.sites.values()), self._network)
        errors = {name: error for name, (_, error) in answers.items() if error is not None}
        counted = dict(zip(answers, weights.tolist(), strict=True))
        state.rounds.append(RoundRecord(server_round, counted, errors, self.left_out))
        updates = [update for update, _ in answers.values()]
        return messages.record_of(weights @ np.array(updates)), MetricRecord({"sites": len(answers)})

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self._asked, request = self._connections.present, evaluation_request(self._state, self._network)
        return [self._connections.message(name, request, arrays) for name in self._asked]

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord | None:
        def parse(reply: Message) -> Evaluation:
            own = messages.body_of(reply, Evaluation)
            messages.check_lengths(self._network.design.joints, own.physical, *own.products, *own.widths)
            return own

        self.evaluations, self.left_out = self._connections.read(self._asked, replies, parse)
        count = len(self.evaluations)
        return MetricRecord({"sites": count}) if count >= self._settings.quorum else None

    def summary(self) -> None:
        """Flower would log the settings here; the report has them."""
