"""A site's side: it describes its motion, trains the weights that it is sent, and evaluates them.

The coordinator is not trusted. Whatever it asks for, the answer keeps to the site's `SiteLimits`.
"""

import hashlib
from collections.abc import Sequence
from functools import cache

import msgspec
import numpy as np
import torch
from flwr.app import Error, Message, RecordDict
from threadpoolctl import ThreadpoolController
from torch.nn.functional import l1_loss
from torch.nn.utils import parameters_to_vector

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.base.progress import notify
from torquefit.federate._flower import SITE_ERROR
from torquefit.federate.rounds import _messages as messages
from torquefit.federate.rounds._messages import (
    DescribeRequest,
    EvaluateRequest,
    Evaluation,
    MessageError,
    TrainReply,
    TrainRequest,
    five_digits,
)
from torquefit.federate.rounds._model import FAR, check_physical
from torquefit.federate.rounds._networks import SharedNetwork, design_of, shared_network
from torquefit.federate.rounds._settings import SiteLimits
from torquefit.federate.rounds._site_data import SiteData
from torquefit.logs import Recording
from torquefit.model import MEMORY_SECONDS, Fitted, gate, nearest
from torquefit.residual.neural import products, relative_error
from torquefit.training import Schedule, train

_REQUESTS = {request.kind: request for request in (DescribeRequest, TrainRequest, EvaluateRequest)}
_TICKS_SCORED = 128  # in a round
_FEWEST_IN_A_SUM = 3  # ticks, counted by their shares of it
_COVERAGE = 0.9
_MATCH = "Check that the site and the coordinator have the same model.tfit and version of torquefit."
_MENDS = {
    "boxes-withheld": "To send a box round the tool's path in each log, pass --share-boxes. "
    "Or ask the coordinator for --strategy rarity, which needs none.",
    "limit-reached": "If the coordinator has reason to ask so often, join again, with a larger --max-rounds.",
}


class SiteClient:
    """Answers a coordinator's messages from one site's logs.

    Args:
        fitted: The merged model.
        logs: Prepared for that model.
        limits: What the site insists on.
        seed: Makes the noise repeat for these logs, for experiments.

    Attributes:
        failure: Why the last message was answered with an error, if it was.

    Raises:
        InputError: If the model has a network already.
        DataError: If the logs have too little motion, or no payload or friction brings them near the model.
    """

    def __init__(
        self,
        fitted: Fitted,
        logs: Sequence[Recording],
        limits: SiteLimits,
        seed: int | None = None,
        accept: Sequence[str] = (),
    ) -> None:
        check_physical(fitted)
        self.fitted, self.data, self.limits = fitted, SiteData.of(fitted, logs, accept), limits
        self.failure: InputError | None = None
        self._fingerprint, self._threads = messages.fingerprint(fitted), ThreadpoolController()
        # Only who has the logs can compute this, so a seed that others know tells them nothing.
        self._secret = _digest(self.data.whole.inputs.tobytes(), self.data.whole.targets.tobytes())
        self._noise = np.random.default_rng(None if seed is None else [self._secret, seed])
        self._describe = cache(self.data.describe)
        self._last: SharedNetwork | None = None
        self._rounds = 0
        self._evaluated: set[int] = set()

    def answer(self, message: Message) -> Message:
        """Return the reply. A failure gives only a code, since a text could hold logged values or paths."""
        try:
            with self._threads.limit(limits=1), np.errstate(all="ignore"):
                return Message(self._answer(message), reply_to=message)
        except Exception as error:
            notify([f"The coordinator's message was not answered: {error}."])
            code = error.code if isinstance(error, MessageError) else "failed"
            cause = f"It cannot take part, since {messages.FAULTS[code]}."
            self.failure = InputError("This site", cause, _MENDS.get(code, _MATCH), code=code)
            return Message(Error(SITE_ERROR, code), reply_to=message)

    def _answer(self, message: Message) -> RecordDict:
        request = messages.body_of(message, _REQUESTS[message.metadata.message_type])
        if request.model != self._fingerprint:
            raise MessageError("mismatch")
        if isinstance(request, DescribeRequest):
            if request.boxes and not self.limits.share_boxes:
                raise MessageError("boxes-withheld")
            return messages.content_of(self._describe(design_of(request.network, self.fitted), request.boxes))
        assert isinstance(request, TrainRequest | EvaluateRequest)
        network = self._network(request)
        start = messages.weights_of(message.content.array_records.get("arrays"), len(network.vector()))
        network.assign(start)
        self._count(request, _digest(msgspec.json.encode(request), start.tobytes()))
        if isinstance(request, EvaluateRequest):
            return messages.content_of(self._evaluate(network, request))
        error = None if self.limits.noise else self._error(network)
        self._train(network, request, self._batch_seed(request, start))
        clip, deviation = self.limits.clip_and_deviation(request.clip, request.noise)
        update = network.vector().astype(float) - start
        if clip:
            update = _clipped(update, clip) + self._noise.normal(0, deviation, len(update))
        return messages.content_of(TrainReply(error, deviation), messages.record_of(start + update))

    def _batch_seed(self, request: TrainRequest, start: Floats) -> int:
        """Secret, and new for each request, or a coordinator could ask for batches that differ by a tick."""
        training = msgspec.structs.replace(request, clip=0.0, noise=0.0)
        return _digest(str(self._secret).encode(), msgspec.json.encode(training), start.tobytes())

    def _count(self, request: TrainRequest | EvaluateRequest, asked: int) -> None:
        """An evaluation that is asked for again tells nothing new."""
        if isinstance(request, TrainRequest):
            if self._rounds >= self.limits.max_rounds:
                raise MessageError("limit-reached")
            self._rounds += 1
        else:
            if len(self._evaluated | {asked}) > self.limits.max_evaluations:
                raise MessageError("limit-reached")
            self._evaluated.add(asked)

    def _network(self, request: TrainRequest | EvaluateRequest) -> SharedNetwork:
        """The last one serves again, with its scaled inputs, if it is the same."""
        design, last = design_of(request.network, self.fitted), self._last
        if last is None or (last.design, last.moments) != (design, request.moments):
            messages.check_moments(request.moments, design)
            last = shared_network(design, request.moments)
            last.read(self.data.examples(design))
            self._last = last
        return last

    def _train(self, network: SharedNetwork, request: TrainRequest, seed: int) -> None:
        """AdamW on the mean absolute error, to which FedProx adds μ/2 · |w − w₀|²."""
        training, batch = self.data.training, self.limits.batch(request.batch, request.steps)
        targets = (self.data.examples(network.design).targets[:, 0] - network.offset) / network.unit
        start = torch.from_numpy(network.vector())

        def loss(random: np.random.Generator) -> torch.Tensor:
            ticks = training[random.integers(len(training), size=batch)]
            error = l1_loss(network(ticks, random), torch.tensor(targets[ticks], dtype=torch.float32))
            if request.proximal:
                moved = parameters_to_vector(network.parameters()) - start
                error = error + request.proximal / 2 * moved @ moved
            return error

        schedule = Schedule(1, request.steps, request.rate, network.decay, falling=False, seed=seed)
        train(network, loss, None, schedule)

    def _error(self, network: SharedNetwork) -> float:
        ticks = self.data.held_out[:: len(self.data.held_out) // _TICKS_SCORED + 1]
        output = _without_single_ticks(network.torque(ticks))
        errors = self.data.examples(network.design).targets[ticks, 0] - output
        return float(f"{relative_error(errors, self.data.residual.targets[ticks, 0]):.3g}")

    def _evaluate(self, network: SharedNetwork, request: EvaluateRequest) -> Evaluation:
        examples, ticks = self.data.examples(network.design), self.data.held_out
        output = network.torque(ticks)
        if not network.design.alone:
            messages.check_lengths(messages.GATE_INPUTS * network.design.joints, *request.centres)
            distance = nearest(
                network.gate_points(examples.inputs[ticks]), network.gate_points(np.array(request.centres))
            )
            output *= gate(distance, request.reach * np.array([1, FAR]), np.array(MEMORY_SECONDS))
        output = _without_single_ticks(output)
        physical = np.sum(self.data.residual.targets[ticks, 0] ** 2, axis=0)
        widths = np.quantile(np.abs([examples.raw[ticks], examples.raw[ticks] - output]), _COVERAGE, axis=1)
        sums = products(examples.targets[ticks, 0], output)
        return Evaluation(len(ticks), physical.tolist(), tuple(sums.tolist()), tuple(five_digits(widths)))


def _digest(*parts: bytes) -> int:
    return int.from_bytes(hashlib.sha256(b"".join(parts)).digest())


def _clipped(update: Floats, clip: float) -> Floats:
    """An update that is not finite counts as none, since no noise would hide where it overflowed."""
    length = float(np.linalg.norm(update))
    return update * (clip / max(clip, length)) if np.isfinite(length) else np.zeros_like(update)


def _without_single_ticks(output: Floats) -> Floats:
    """(ticks, n): a joint's output, or only its median if a few ticks make up all that differs from that.

    Weights or a gate that single out one tick would otherwise show its torque in the sums.
    """
    median = np.median(output, axis=0)
    squares = (output - median) ** 2
    # The participation ratio: k, for k equal shares.
    spread = squares.sum(axis=0) ** 2 >= _FEWEST_IN_A_SUM * (squares**2).sum(axis=0)
    return np.where(spread | ~np.isfinite(output).all(axis=0), output, median)
