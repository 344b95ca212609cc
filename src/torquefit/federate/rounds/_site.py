"""A site's side: it describes its motion, trains the weights that it is sent, and judges them."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from flwr.app import Error, Message, RecordDict
from flwr.common.constant import ErrorCode
from threadpoolctl import ThreadpoolController

from torquefit.base.arrays import Floats
from torquefit.base.progress import notify
from torquefit.federate.rounds import _messages as messages
from torquefit.federate.rounds._lessons import Lessons
from torquefit.federate.rounds._messages import Judge, Task, Train, Trained, UnsoundError, Verdict, brief
from torquefit.federate.rounds._model import FAR, check_physical
from torquefit.federate.rounds._networks import Learner, design_of, learner_of
from torquefit.logs import Recording
from torquefit.model import MEMORY_SECONDS, Fitted, gate, nearest
from torquefit.residual.neural import products, relative_error

_TASKS = {task.kind: task for task in (Task, Train, Judge)}
_TICKS_SCORED = 128  # in a round
_COVERAGE = 0.9


class Site:
    """No answer depends on an earlier message. `seed` fixes the noise, and is for experiments only."""

    def __init__(self, fitted: Fitted, logs: Sequence[Recording], seed: int | None = None) -> None:
        check_physical(fitted)
        self.fitted, self.lessons = fitted, Lessons.of(fitted, logs)
        self._fingerprint, self._threads = messages.fingerprint(fitted), ThreadpoolController()
        self._noises = np.random.default_rng(seed)
        self._describe = cache(self.lessons.describe)
        self._last: Learner | None = None

    def answer(self, message: Message) -> Message:
        """The reason for a failure stays at the site, since it could hold logged values or paths."""
        try:
            with self._threads.limit(limits=1), np.errstate(all="ignore"):
                return Message(self._answer(message), reply_to=message)
        except Exception as error:
            other = isinstance(error, UnsoundError) and str(error) == messages.OTHER_MODEL
            notify([f"The coordinator's message was not answered: {error}."])
            reason = messages.OTHER_MODEL if other else messages.FAILED
            return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, reason), reply_to=message)

    def _answer(self, message: Message) -> RecordDict:
        task = messages.body_of(message, _TASKS[message.metadata.message_type])
        if task.model != self._fingerprint:
            raise UnsoundError(messages.OTHER_MODEL)
        if not isinstance(task, Train | Judge):
            return messages.content_of(self._describe(design_of(task.network, self.fitted)))
        learner = self._learner(task)
        start = messages.weights_of(message.content.array_records.get("arrays"), len(learner.vector()))
        learner.assign(start)
        if isinstance(task, Judge):
            return messages.content_of(self._judge(learner, task))
        error = self._error(learner)
        self._train(learner, task)
        weights = start + self._private(learner.vector() - start, task)
        return messages.content_of(Trained(error), messages.record_of(weights))

    def _learner(self, task: Train | Judge) -> Learner:
        """The last one serves again, with its scaled inputs, if it is the same."""
        design, last = design_of(task.network, self.fitted), self._last
        if last is None or (last.design, last.moments) != (design, task.moments):
            messages.check_moments(task.moments, design)
            last = learner_of(design, task.moments)
            last.read(self.lessons.examples(design))
            self._last = last
        return last

    def _train(self, learner: Learner, task: Train) -> None:
        """AdamW on the mean absolute error, to which FedProx adds μ/2 · |w − w₀|²."""
        random, learned = np.random.default_rng(task.seed), self.lessons.learned
        targets = (self.lessons.examples(learner.design).targets[:, 0] - learner.offset) / learner.unit
        anchors = [(weights, weights.detach().clone()) for weights in learner.parameters()]
        optimiser = torch.optim.AdamW(learner.parameters(), task.rate, weight_decay=learner.decay, fused=True)
        for _ in range(task.steps):
            ticks = learned[random.integers(len(learned), size=task.batch)]
            optimiser.zero_grad()
            errors = learner(ticks, random) - torch.tensor(targets[ticks], dtype=torch.float32)
            errors.abs().mean().backward()
            for weights, anchor in anchors if task.proximal else ():
                assert weights.grad is not None
                weights.grad += task.proximal * (weights.detach() - anchor)
            optimiser.step()

    def _private(self, update: Floats, task: Train) -> Floats:
        """The coordinator must not know the noise, or it could take it off again."""
        if not task.clip:
            return update
        clipped = update * (task.clip / max(task.clip, float(np.linalg.norm(update))))
        return clipped + self._noises.normal(0, task.noise * task.clip, len(update))

    def _error(self, learner: Learner) -> float:
        ticks = self.lessons.held_out[:: len(self.lessons.held_out) // _TICKS_SCORED + 1]
        errors = self.lessons.examples(learner.design).targets[ticks, 0] - learner.torque(ticks)
        return float(f"{relative_error(errors, self.lessons.residual.targets[ticks, 0]):.4g}")

    def _judge(self, learner: Learner, task: Judge) -> Verdict:
        examples, ticks = self.lessons.examples(learner.design), self.lessons.held_out
        output = learner.torque(ticks)
        if not learner.design.alone:
            messages.check_lengths(messages.PLACED * learner.design.joints, *task.places)
            distance = nearest(learner.placed(examples.inputs[ticks]), learner.placed(np.array(task.places)))
            output *= gate(distance, task.reach * np.array([1, FAR]), np.array(MEMORY_SECONDS))
        physical = np.sum(self.lessons.residual.targets[ticks, 0] ** 2, axis=0)
        widths = np.quantile(np.abs([examples.raw[ticks], examples.raw[ticks] - output]), _COVERAGE, axis=1)
        sums = products(examples.targets[ticks, 0], output)
        return Verdict(len(ticks), physical.tolist(), tuple(sums.tolist()), tuple(brief(widths)))
