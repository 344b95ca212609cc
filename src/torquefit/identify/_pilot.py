"""A first look at a bounded share of the logs, which settles the recipe."""

import copy
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.cluster.vq import kmeans2

from torquefit.base.arrays import Floats
from torquefit.base.errors import DataError
from torquefit.identify._corrected import Corrector
from torquefit.identify._layout import Layout
from torquefit.identify._masses import weighed
from torquefit.identify._problem import Problem, own_terms, still_joints
from torquefit.identify._recipe import Recipe, Regions, robust_weights, scatter
from torquefit.identify._rows import MOVING, Rows, motions, rows_of, shortest_stretch
from torquefit.identify._solver import solve
from torquefit.identify._springs import find_springs
from torquefit.identify._summary import BLOCKS, Summary
from torquefit.kernels import each_in_threads, in_threads
from torquefit.logs import Recording, mean_step, most_motion, stretches
from torquefit.model import Drive, terms
from torquefit.prepare import StillPoses, load_samples, spread_parts
from torquefit.prepare.signals import Derivatives, Motion, Samples, Smoothing, choose_band, evenly_spaced
from torquefit.robot import Arm

FOLDS = 8
_MOST_PARTS = 16
_MOST_SAMPLES = 200_000
_MOST_CYCLES = 1600  # of the band, which bounds the rows
_FEWEST_ROWS, _FEWEST_SECONDS = 32, 2.0
# Velocity that the drive measured also shows what happens at rest, so it is preferred in a near tie.
_VELOCITY_ALLOWANCE = 1.02
_WORTH_A_WIDE_FILTER = 0.85  # of the unfiltered error
_UNFILTERED_SAMPLES = 4000


@dataclass(frozen=True, eq=False)
class Pilot:
    """A recipe, and the share of the logs from which it was chosen."""

    recipe: Recipe
    period: float  # seconds between logged rows
    excerpts: list[tuple[str, Rows]]  # what it looked at, by log
    motions: list[Motion]  # from which each excerpt came
    logged: list[tuple[str, Samples]]  # and from which those came, by log

    def with_drive(self, drive: Drive) -> "Pilot":
        """Return it with further terms or another coupling, and the same regions and reference."""
        layout, smoothing = Layout(drive), self.recipe.smoothing
        reference = np.pad(self.recipe.reference, (0, layout.size - self.recipe.layout.size))
        pairs = zip(self.excerpts, self.motions, strict=True)
        excerpts = [(log, rows_of(motion, layout, smoothing)) for (log, _), motion in pairs]
        return replace(
            self, recipe=replace(self.recipe, layout=layout, reference=reference), excerpts=excerpts
        )


def run_pilot(
    arm: Arm,
    logs: Sequence[Recording],
    seed: int,
    derivatives: str | None = None,
    band_from: Callable[[float], float] = float,
    correct: Corrector = Corrector(),
) -> Pilot:
    """Choose a recipe from a bounded share of the logs.

    Args:
        arm: The arm, with only the logged joints free.
        logs: Prepared logs.
        seed: Varies how the motion is cut into regions.
        derivatives: "filter", or "tv" for total variation. By default, the filter that suits the logs.
        band_from: Gives the band to use, in Hz, from the one that suits these logs.
        correct: Takes the runs' differences out of the motion.

    Raises:
        DataError: If the logs are too short or too slow, or nothing moves.
    """
    place = logs[0].name + (f" and {len(logs) - 1} more" if len(logs) > 1 else "")
    excerpts = _excerpts(arm, logs)
    band, period = _band_and_period(arm, [samples for _, samples in excerpts], place)
    band = band_from(band)
    seconds = _MOST_CYCLES / band / len(excerpts)
    excerpts = [(name, _most_motion(samples, max(2, round(seconds / period)))) for name, samples in excerpts]

    options = [False, True] if any(samples.velocity is not None for _, samples in excerpts) else [False]
    method: Derivatives = "tv" if derivatives == "tv" else "filter"
    trials = in_threads(
        lambda x: _PilotFit(arm, excerpts, Smoothing(band, x, method), place, correct), options
    )
    if trials[0].still and not any(isinstance(log, StillPoses) for log in logs):
        cause = f"No joint with a torque moves faster than {MOVING} rad/s."
        mend = "Record the arm in motion, with time in seconds. Or put ten or more still poses in one log."
        raise DataError(place, cause, mend, code="excitation")
    best = min(trials, key=lambda trial: trial.misfit / _VELOCITY_ALLOWANCE**trial.smoothing.logged_velocity)
    best.settle()
    if derivatives is None and best.gain_of_wide_filter() < _WORTH_A_WIDE_FILTER:
        best = _PilotFit(arm, excerpts, replace(best.smoothing, derivatives="wide filter"), place, correct)
        best.settle()
    rows = Rows.joined(best.rows)
    deviation = scatter(rows.errors(best.layout, best.vector), rows.motion_weights(arm))
    block_seconds = float(rows.interval.sum()) / BLOCKS
    recipe = Recipe(
        best.layout, best.smoothing, _regions(rows, arm, seed), best.vector, deviation, block_seconds
    )
    return Pilot(recipe, period, list(zip(best.names, best.rows, strict=True)), best.motions, excerpts)


def _excerpts(arm: Arm, logs: Sequence[Recording]) -> list[tuple[str, Samples]]:
    parts, excerpts, left = spread_parts(logs, _MOST_PARTS), [], _MOST_SAMPLES
    loaded = each_in_threads(lambda x: load_samples(x[0], arm, x[1]), parts)
    for done, ((log, _), samples) in enumerate(zip(parts, loaded, strict=True)):
        samples = _most_motion(samples, left // (len(parts) - done))
        left -= len(samples.time)
        excerpts.append((log.name, samples))
    return excerpts


def _most_motion(samples: Samples, count: int) -> Samples:
    """A copy of the `count` consecutive rows over which the joints travel furthest."""
    return copy.deepcopy(samples[most_motion(samples.position, count)[0]])


def _band_and_period(arm: Arm, excerpts: Sequence[Samples], place: str) -> tuple[float, float]:
    unbroken = [samples[rows] for samples in excerpts for rows in stretches(samples.time, 0.1)]
    unbroken = [stretch for stretch in unbroken if len(np.unique(stretch.time)) >= _FEWEST_ROWS]
    if not unbroken:
        cause = f"No {_FEWEST_ROWS} consecutive rows have a steadily rising time."
        raise DataError(
            place,
            cause,
            "Record at least ten seconds of motion, with time in seconds.",
            code="too-little-data",
        )
    period = float(np.median([mean_step(stretch.time) for stretch in unbroken]))
    if period > 0.5:
        cause = f"Its rows are {period:.3g} s apart, which is too slow to show any dynamics."
        raise DataError(
            place, cause, "Check that time is in seconds, and record at 50 Hz or more.", code="rate"
        )
    even = [evenly_spaced(replace(s, velocity=None, torque=None), arm.turning, 0.02) for s in unbroken]
    return choose_band([(samples.position, step) for samples, step in even]), period


class _PilotFit:
    """A quick fit of the excerpts under one way of smoothing them."""

    def __init__(
        self,
        arm: Arm,
        excerpts: Sequence[tuple[str, Samples]],
        smoothing: Smoothing,
        place: str,
        correct: Corrector,
    ) -> None:
        self.smoothing = smoothing
        found = [(name, motion) for name, samples in excerpts for motion in motions(samples, arm, smoothing)]
        found = [(name, own) for name, motion in found for _, own in correct(name, motion, smoothing.band)]
        self.names, self.motions = [name for name, _ in found], [motion for _, motion in found]
        _check_enough(self.motions, smoothing.band, place)
        # The corrections wait until the smoothing is chosen, since their columns take time.
        candidates = tuple(x for x in terms.candidates(smoothing.band) if not isinstance(x, terms.Correction))
        centre = np.concatenate([motion.q for motion in self.motions]).mean(axis=0)
        drive = Drive(arm, candidates, arm.prior, centre)
        if drive.coupled:
            drive = replace(
                drive, terms=(*candidates, terms.Viscous(side="joint"), terms.Coulomb(side="joint"))
            )
        rows = self._use(drive)
        if not arm.written[:, 0].any():
            arm = weighed(self.layout, Summary.of(rows, rows.motion_weights(arm), "pilot"))
            rows = self._use(drive := replace(drive, arm=arm, reference=arm.prior))
        # A glitch in a position throws the columns so far that a fit would follow it. The URDF does not.
        errors = rows.errors(self.layout, np.pad(arm.prior.ravel(), (0, len(drive.terms) * len(centre))))
        moving = rows.motion_weights(arm)
        weights = robust_weights(errors, moving)
        summary = Summary.of(rows, weights, "pilot")
        self.still = bool(still_joints(summary)[summary.measured].all())
        # Terms that scale the load would only mimic the links while the load is the URDF's.
        self.vector = self._fit(rows, weights, with_gain=False, summary=summary)
        squares = self.layout.squared_errors(summary.grams, self.vector)
        self.misfit = float(np.exp(np.log(squares[summary.measured]).mean() / 2))

    def settle(self) -> None:
        """Takes the load from the fitted links, and sets the outliers aside."""
        rows = Rows.joined(self.rows)
        self._refit_without_outliers(rows, with_gain=False)
        if springs := find_springs(self._problem, rows, self._weights, self._summary, self.vector):
            rows = self._use(replace(self.layout.drive, terms=(*self.layout.drive.terms, *springs)))
            self.vector = self._fit(rows, self._weights, with_gain=False)
            self._refit_without_outliers(rows, with_gain=False)
        drive, links = self.layout.drive, self.layout.dynamics(self.vector).links
        every = tuple(dict.fromkeys([*drive.terms, *terms.candidates(self.smoothing.band)]))
        rows = self._use(replace(drive, terms=every, reference=links))
        self.vector = np.pad(self.vector, (0, self.layout.size - len(self.vector)))
        self._refit_without_outliers(rows, with_gain=True)

    def gain_of_wide_filter(self) -> float:
        """Returns the unfiltered error with the accelerations cut to the band, over that without.

        Above the band, an acceleration may be noise, or a vibration that no rigid arm's torque shows.
        """
        dynamics, squares = self.layout.dynamics(self.vector), np.zeros((2, self.layout.joints))
        chosen = self.motions[:: math.ceil(len(self.motions) / _MOST_PARTS)]
        for whole in chosen:
            x = whole[most_motion(whole.q, _UNFILTERED_SAMPLES // len(chosen))[0]]
            assert x.torque is not None
            for k, ddq in enumerate((self.smoothing.below_band(x.ddq, x.step), x.ddq)):
                errors = dynamics.torque((x.q, x.dq, ddq), elapsed=np.full(len(ddq), x.step)) - x.torque
                squares[k] += np.nansum(errors**2, axis=0)
        ratios = np.divide(*squares[:, squares.all(axis=0)])
        return float(np.exp(np.log(ratios).mean() / 2)) if ratios.size else 1.0

    def _use(self, drive: Drive) -> Rows:
        self.layout = Layout(drive)
        self.rows = in_threads(lambda motion: rows_of(motion, self.layout, self.smoothing), self.motions)
        return Rows.joined(self.rows)

    def _fit(self, rows: Rows, weights: Floats, with_gain: bool, summary: Summary | None = None) -> Floats:
        summary = summary or Summary.of(rows, weights, "pilot")
        kept = own_terms(self.layout) & self.layout.where(lambda term: with_gain or term.part != "gain")
        problem = Problem.of(self.layout, self.smoothing.band, summary, kept)
        self._problem, self._weights, self._summary = problem, weights, summary
        return solve(problem.normal(summary), problem.prior)

    def _refit_without_outliers(self, rows: Rows, with_gain: bool) -> None:
        moving = rows.motion_weights(self.layout.drive.arm)
        for _ in range(2):
            errors = rows.errors(self.layout, self.vector)
            weights = robust_weights(errors, moving)
            self.vector = self._fit(rows, weights, with_gain)


def _check_enough(found: Sequence[Motion], band: float, place: str) -> None:
    shortest = shortest_stretch(band)
    usable = sum(motion.time[-1] - motion.time[0] - shortest for motion in found) + len(found) / band
    needed = max(_FEWEST_SECONDS, _FEWEST_ROWS / (4 * band))
    if usable < needed:
        cause = f"It is too short: {usable:.1f} s lie between its edges and gaps; a fit needs {needed:.1f} s."
        raise DataError(
            place,
            cause,
            "Record at least ten seconds of unbroken motion; a minute is better.",
            code="too-little-data",
        )
    if not any(motion.torque is not None and np.nan_to_num(motion.torque).any() for motion in found):
        raise DataError(
            place,
            "Every torque is always 0.",
            "Record the torques, or name the right columns.",
            code="dead-channel",
        )


def _regions(rows: Rows, arm: Arm, seed: int) -> Regions:
    """k-means on the rows in motion; a long rest would otherwise claim regions of its own."""
    states = np.hstack([rows.q, rows.dq])
    moving = np.abs(rows.dq).max(axis=1) > MOVING
    states = states[moving] if moving.sum() >= 2 * FOLDS else states
    deviation = states.std(axis=0).reshape(2, -1)
    scale = np.maximum(deviation, 0.1 * deviation.max(axis=1, keepdims=True)).ravel() + 1e-9
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # An empty region does no harm.
        centres, _ = kmeans2(states / scale, FOLDS, iter=20, minit="++", rng=seed)
    return Regions(scale, centres)
