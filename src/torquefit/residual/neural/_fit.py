"""The two jobs: add a network to a physical model, and continue one on new logs."""

import math
from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from torquefit.base.arrays import Floats, Integers
from torquefit.base.errors import DataError, InputError
from torquefit.identify import MOVING, Excerpt, FoldFits, stretches_of
from torquefit.logs import Recording
from torquefit.model import (
    Coverage,
    Curves,
    Errors,
    Fitted,
    Network,
    NetworkJoint,
    NetworkResults,
    Sample,
    Tuning,
)
from torquefit.residual.neural._examples import TICKS_PER_CYCLE, Examples, Ticks
from torquefit.residual.neural._fine_tuning import fine_tuned, made_up, stored
from torquefit.residual.neural._landmarks import FEWEST_IN_A_MEAN, repeated_folds, without_rows
from torquefit.residual.neural._train import (
    MOST_JOINTWISE,
    Options,
    TrainedNetwork,
    new_network,
)

_MOST_TICKS = 40_000
_FOLDS = range(3, 6)
_FEWEST_TICKS = FEWEST_IN_A_MEAN  # that each member must have to learn from, and to be judged on
_SAMPLE_TICKS = 160


class TooLittleMotionError(DataError):
    """The logs cannot be cut into folds of different motion."""


def add_network(
    fitted: Fitted, logs: Sequence[Recording], options: Options, seen: bool = True
) -> tuple[Fitted, list[Excerpt]]:
    """Train a network on the torque that a physical model leaves over.

    If an mlp of the whole arm helps no joint, a smaller one that all the joints share is tried.

    Args:
        fitted: The physical model.
        logs: Prepared logs with torques.
        options: How to train.
        seen: Whether the physical model was fitted on these logs.

    Returns:
        The model with the network, and held-out rows to plot.

    Raises:
        TooLittleMotionError: If the logs cannot be cut into folds of different motion.
    """
    folded = FoldedLogs.of_a_new_network(fitted, logs, seen)
    given = options.architecture or "mlp", folded.ticks.tick, folded.examples, options
    trained = new_network(*given)
    if not trained.helps and given[0] == "mlp" and len(fitted.arm.names) <= MOST_JOINTWISE:
        shared = new_network(*given, jointwise=True)
        trained = shared if shared.helps else trained
    return folded.finish(trained, trained.network, trained.residual, None)


def continue_network(
    fitted: Fitted, logs: Sequence[Recording], old_logs: Sequence[Recording], whole: bool, options: Options
) -> tuple[Fitted, list[Excerpt], bool]:
    """Fine-tune a model's network. The physical model stays, since the network learned what that leaves.

    Args:
        fitted: The earlier model. If it has no network, it gets one.
        logs: The logs that it has not seen.
        old_logs: Any of those that it was fitted on.
        whole: Whether `old_logs` are all of those.
        options: How to train.

    Returns:
        The model, rows to plot, and whether it has a new network.

    Raises:
        InputError: If the network was trained across sites.
        TooLittleMotionError: If the new logs cannot be cut into folds of different motion.
    """
    earlier = fitted.dynamics.network
    if earlier is None:
        return *add_network(fitted, logs, options, seen=False), True
    design = earlier.design
    if design.members < _FOLDS[0]:
        cause = "That model's network was trained across sites, and has no members to hold motion out from."
        mend = "Give the merged model instead, with --residual neural."
        raise InputError("--from", cause, mend, code="unsupported")
    folded = FoldedLogs(fitted, logs, design.tick, range(design.members, design.members + 1), seen=False)
    examples = replace(folded.examples, folds=repeated_folds(earlier, folded.examples))
    stretches = stretches_of(fitted, old_logs, _MOST_TICKS * design.tick) if old_logs else []
    if stretches:
        ticks = Ticks(stretches, fitted.dynamics.drive, design.tick)
        physical = [fitted.dynamics] * design.members
        old = ticks.examples(np.zeros(len(ticks.inputs), np.int64), physical, fitted.smoothing.band)
        examples += replace(old, folds=repeated_folds(earlier, old, surely=True))
    complete = whole and bool(stretches)
    if fitted.rehearsal is not None:
        old = stored(fitted.rehearsal, design.joints, design.members)
        earlier = without_rows(earlier, old)
        examples, complete = examples if complete else examples + old, True
    logged = len(examples)
    if not complete:
        errors = np.array(fitted.results.validation.usual, dtype=float)
        examples += made_up(earlier, fitted.dynamics.drive, errors, options)

    new, invented = np.arange(len(examples)) < len(folded.examples), np.arange(len(examples)) >= logged
    trained, before, tuning = fine_tuned(earlier, examples, new, invented, options)
    if tuning.accepted:
        return *folded.finish(trained, trained.network, trained.residual[new], tuning), True
    return *folded.finish(trained, earlier, before[new], tuning), False


class FoldedLogs:
    """The logs in folds, with the physical model held out on each."""

    def __init__(
        self, fitted: Fitted, logs: Sequence[Recording], tick: float, counts: range, seen: bool
    ) -> None:
        self.fitted, self.seen = fitted, seen
        cause = "It has too little different motion to train a network on one part and judge it on another."
        mend = "Record a minute or more that does not repeat."
        too_little = TooLittleMotionError(logs[0].source.name, cause, mend, code="too-little-data")
        if not (stretches := stretches_of(fitted, logs, _MOST_TICKS * tick)):
            raise too_little
        self.ticks = ticks = Ticks(stretches, fitted.dynamics.drive, tick)
        folds, whole = ticks.folds(counts)
        count = max(counts[0], int(folds.max()) + 1)
        if not _enough(ticks.examples(folds, [fitted.dynamics] * count, fitted.smoothing.band), tick):
            raise too_little
        self.fits = FoldFits(fitted, stretches, ticks.times, ticks.split(folds), refit=seen)
        self.examples = ticks.examples(folds, self.fits.models, fitted.smoothing.band)
        kind = "groups of logs" if whole else "parts"
        motion = "the training motion" if seen else "the new logs' motion"
        self.on = f"{motion}, each of its {count} {kind} predicted by a fit that left it out"

    @classmethod
    def of_a_new_network(cls, fitted: Fitted, logs: Sequence[Recording], seen: bool) -> "FoldedLogs":
        return cls(fitted, logs, 1 / (TICKS_PER_CYCLE * fitted.smoothing.band), _FOLDS, seen)

    def finish(
        self, trained: TrainedNetwork, network: Network, residual: Floats, tuning: Tuning | None
    ) -> tuple[Fitted, list[Excerpt]]:
        """`residual` is `network`'s on the logs, held out."""
        physical = self.fits.errors(self.on)
        errors, excerpts = self.fits.with_residual(self.ticks.split(residual))
        results, band = self.fitted.results, self.fitted.dynamics.band
        if self.seen:  # The stated error allows for other runs and motions, with a network as without.
            triples = zip(errors, physical.model, results.validation.model, strict=True)
            stated = [own and before and wider and own / before * wider for own, before, wider in triples]
            on = f"{results.validation.on}. The network's gain is that on {self.on}"
            physical = msgspec.structs.replace(results.validation, on=on, worst=[])
            validation = msgspec.structs.replace(physical, model=stated, measured=errors)
        else:
            validation = msgspec.structs.replace(physical, model=errors)
        if network is not trained.network:
            validation = results.validation  # A guard and an observer take their limits from it.
        elif not self.seen:
            results = msgspec.structs.replace(results, coverage=self._wider(results.coverage))
            for motion in (stretch.motion for stretch in self.ticks.stretches):
                band = band and band.including(motion.q, motion.dq, motion.ddq)
        if network is trained.network or results.network is None:
            found = _results(trained, self.examples, physical, validation)
        else:
            found = results.network
        late = ["Training ran out of time before its last step, so a rerun may differ. Allow more minutes."]
        results = msgspec.structs.replace(
            results,
            validation=validation,
            network=msgspec.structs.replace(found, tuning=tuning),
            notices=results.notices + late * trained.history.out_of_time,
        )
        variants = self.fitted.variants | {"model": replace(self.fitted.dynamics, network=network, band=band)}
        samples = _samples(trained, self.examples, physical) if network is trained.network else {}
        return replace(
            self.fitted, variants=variants, results=results, samples=samples, rehearsal=None
        ), excerpts

    def _wider(self, coverage: list[Coverage]) -> list[Coverage]:
        """With these logs' motion added."""
        motions = [stretch.motion for stretch in self.ticks.stretches]
        q, dq = (np.concatenate([getattr(motion, name) for motion in motions]) for name in ("q", "dq"))
        steps = np.concatenate([np.full(len(motion.q), motion.step) for motion in motions])
        return [
            Coverage(
                old.joint,
                min(old.lowest, float(position.min())),
                max(old.highest, float(position.max())),
                max(old.top_speed, float(np.abs(speed).max())),
                old.seconds_forward + float(steps @ (speed > MOVING)),
                old.seconds_backward + float(steps @ (speed < -MOVING)),
            )
            for old, position, speed in zip(coverage, q.T, dq.T, strict=True)
        ]


def _enough(examples: Examples, tick: float) -> bool:
    usable, members = examples.usable(tick), range(examples.targets.shape[1])
    groups = [own for k in members for own in (examples.folds == k, examples.open_to(k, tick))]
    return all(np.sum(own & usable) >= _FEWEST_TICKS for own in groups)


def _results(
    trained: TrainedNetwork, examples: Examples, physical: Errors, combined: Errors
) -> NetworkResults:
    design, history = trained.network.design, trained.history
    usable: Integers = np.flatnonzero(trained.usable[: len(examples)])
    width, errors = trained.width[usable], np.abs(examples.raw[usable] - trained.residual[usable])
    covered = np.sum(errors <= width, axis=0) / np.maximum(np.sum(~np.isnan(errors), axis=0), 1)
    gain = trained.network.arrays["gain"]
    columns = (
        gain.tolist(),
        physical.model,
        combined.model,
        np.median(width, axis=0).tolist(),
        covered.tolist(),
    )
    joints = zip(physical.joints, physical.units, *columns, strict=True)
    steps = trained.steps * np.arange(len(history.figures))
    training, held_out = history.figures.T.tolist()
    return NetworkResults(
        architecture=design.architecture,
        members=design.members,
        weights=sum(map(math.prod, design.weights().values())),
        look_ahead=design.look_ahead,
        joints=[
            NetworkJoint(joint, unit, *own)
            for joint, unit, *own in joints
            if joint not in physical.unmeasured
        ],
        curves=Curves(steps.tolist(), training, held_out, steps[history.kept].tolist()),
    )


def _samples(trained: TrainedNetwork, examples: Examples, errors: Errors) -> dict[str, Sample]:
    """The middle of the longest run of held-out ticks."""
    usable = np.flatnonzero(trained.usable[: len(examples)])
    longest = max(np.split(usable, np.flatnonzero(np.diff(usable) > 1) + 1), key=len)
    shown = longest[max(0, (len(longest) - _SAMPLE_TICKS) // 2) :][:_SAMPLE_TICKS]
    time = trained.network.design.tick * np.arange(len(shown))
    tables = examples.raw, trained.residual, trained.width
    return {
        joint: Sample(time, *(x[shown, k] for x in tables))
        for k, joint in enumerate(errors.joints)
        if joint not in errors.unmeasured
    }
