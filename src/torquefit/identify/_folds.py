"""The physical model on folds that a caller chose, for a residual that must be held out the same way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from torquefit.base.arrays import Floats, Integers
from torquefit.base.progress import track
from torquefit.identify._corrected import Corrector
from torquefit.identify._errors import MOST_ROWS_SHOWN, Excerpt, errors_of, root_mean
from torquefit.identify._layout import Layout
from torquefit.identify._recipe import robust_weights
from torquefit.identify._rows import Rows, motions, rows_of
from torquefit.identify._summary import Summaries, Summary, total
from torquefit.identify._variants import fit_variants
from torquefit.logs import Recording, interpolate, mean_step, most_motion
from torquefit.model import Dynamics, Errors, Fitted
from torquefit.prepare import load_samples, spread_parts
from torquefit.prepare.signals import Motion, Samples

_MOST_PARTS = 100


@dataclass(frozen=True, eq=False)
class Stretch:
    """An unbroken run of one log's rows."""

    log: str
    samples: Samples  # as they were logged, but no more of them than the motion has
    motion: Motion


def stretches_of(fitted: Fitted, logs: Sequence[Recording], seconds: float) -> list[Stretch]:
    """Return the unbroken stretches of prepared logs, about `seconds` of them at most.

    Of longer logs, each part gives its share with the most motion. The runs' differences are taken out.
    """
    arm, smoothing, found = fitted.arm, fitted.smoothing, []
    # A later log may have an earlier one's name.
    fitted_on = {source.sha256 for source in fitted.results.inputs if source.role == "train"}
    correct = Corrector(fitted.results.runs, fitted.dynamics)
    parts = spread_parts(logs, _MOST_PARTS)
    for done, (log, part) in enumerate(track(parts, "Reading")):
        samples = load_samples(log, arm, part, smoothing.logged_velocity)
        if len(samples.time) < 3:
            continue
        count = seconds / (len(parts) - done) / mean_step(samples.time)
        samples = samples[most_motion(samples.position, max(2, int(count)))[0]]
        for unbroken in (samples[rows] for rows in smoothing.split(samples)):
            for logged in motions(unbroken, arm, smoothing):
                name = log.name if log.digest in fitted_on else ""
                for _, motion in correct(name, logged, smoothing.band):
                    found.append(Stretch(log.name, samples_at(unbroken, logged, motion), motion))
                    seconds -= motion.time[-1] - motion.time[0]
    return found


def samples_at(samples: Samples, logged: Motion, corrected: Motion) -> Samples:
    """Return the rows along a piece of their motion, less what was taken out of that piece's torque."""
    samples = samples[
        np.unique(np.searchsorted(samples.time, corrected.time).clip(max=len(samples.time) - 1))
    ]
    if samples.torque is None or logged.torque is None or corrected.torque is None or corrected is logged:
        return samples
    taken = np.nan_to_num(logged.torque[np.searchsorted(logged.time, corrected.time)] - corrected.torque)
    return replace(samples, torque=samples.torque - interpolate(samples.time, corrected.time, taken))


class FoldFits:
    """A fit for each fold that leaves it out. `times` and `folds` give each stretch's folds along it.

    Without `refit`, the fitted model stands for them all, which suits logs that it never saw.
    """

    def __init__(
        self,
        fitted: Fitted,
        stretches: Sequence[Stretch],
        times: Sequence[Floats],
        folds: Sequence[Integers],
        refit: bool,
    ) -> None:
        self._layout = layout = Layout(fitted.dynamics.drive)
        self._band, self._logs, self._times = fitted.smoothing.band, [s.log for s in stretches], times
        self._pieces = [rows_of(stretch.motion, layout, fitted.smoothing) for stretch in stretches]
        self._folds = [
            own[np.searchsorted(time, rows.time).clip(max=len(own) - 1)]
            for own, time, rows in zip(folds, times, self._pieces, strict=True)
        ]
        rows, labels = Rows.joined(self._pieces), np.concatenate(self._folds)
        members = [np.flatnonzero(labels == k) for k in range(max(own.max() for own in folds) + 1)]
        self._plain = [Summary.of(rows[own], np.ones((layout.joints, len(own))), "folds") for own in members]
        self._vectors = {name: [layout.vector(own)] * len(members) for name, own in fitted.variants.items()}
        if refit:
            errors, moving = rows.errors(layout, self._vectors["model"][0]), rows.motion_weights(fitted.arm)
            weights = robust_weights(errors, moving)
            summaries = Summaries(
                tuple(Summary.of(rows[own], weights[:, own], "folds") for own in members), (), ()
            )
            with threadpool_limits(1, user_api="blas"):
                self._vectors = {
                    k: own.held_out for k, own in fit_variants(layout, self._band, summaries).items()
                }

    @property
    def models(self) -> list[Dynamics]:
        """For each fold, the physical model that left it out."""
        return [self._layout.dynamics(vector) for vector in self._vectors["model"]]

    def errors(self, on: str) -> Errors:
        """Return the physical models' held-out errors. `on` describes the motion."""
        return errors_of(self._layout, self._band, self._plain, self._vectors, on)

    def with_residual(self, residuals: Sequence[Floats]) -> tuple[list[float | None], list[Excerpt]]:
        """Return the model's RMS errors and rows to plot, with a residual added.

        Args:
            residuals: Each stretch's held-out residual torque at its `times`, of shape (times, n).
        """
        squares, excerpts = np.zeros(self._layout.joints), []
        for log, rows, folds, time, residual in zip(
            self._logs, self._pieces, self._folds, self._times, residuals, strict=True
        ):
            rows = replace(rows, residual=interpolate(rows.time, time, residual).T)
            whole = Excerpt.of(log, rows, self._layout, self._vectors["model"], folds)
            squares += rows.interval @ np.nan_to_num(whole.model - whole.measured) ** 2
            if shown := min(len(rows), MOST_ROWS_SHOWN // len(self._pieces)):
                excerpts.append(
                    Excerpt.of(log, rows[:shown], self._layout, self._vectors["model"], folds[:shown])
                )
        return root_mean(squares, total(self._plain)), excerpts
