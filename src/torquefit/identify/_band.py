"""Calibrates a model's band on the unfiltered errors of fits that left each sample's region out."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from torquefit.base.arrays import Floats
from torquefit.identify._corrected import Corrector
from torquefit.identify._errors import Excerpt
from torquefit.identify._recipe import Recipe
from torquefit.identify._rows import SAMPLES_PER_CYCLE, motions
from torquefit.identify._survey import Survey
from torquefit.kernels import each_in_threads
from torquefit.logs import Recording, interpolate, most_motion
from torquefit.model import Band, Dynamics, Fitted, Parts
from torquefit.prepare import load_samples, spread_parts
from torquefit.prepare.signals import Motion

_LEVEL = 0.9
_MOST_SAMPLES = 40_000
_NOISE_PARTS = 2
# New motion is further from the training motion than its regions are from each other. This many stated
# errors are added for it.
_UNSEEN = 0.3


def calibrated(
    fitted: Fitted, survey: Survey, excerpts: Sequence[Excerpt], in_sample: Sequence[Floats]
) -> Band:
    """Return the model's band, with the shape and the width that its held-out errors have.

    Args:
        fitted: The model, with the band that its stated errors allow.
        survey: What it was fitted on.
        excerpts: The pilot's rows, each predicted by a fit that left it out.
        in_sample: The model's own torque at those rows.
    """
    dynamics, band = fitted.dynamics, fitted.dynamics.band
    assert band
    found = list(_unthinned(survey))
    reach = np.array([*band.reach[:2], np.max([np.abs(x.ddq).max(axis=0) for _, x in found], axis=0)])
    band = replace(band, reach=reach, weights=band.weights.copy())
    stride = math.ceil(sum(len(motion.time) for _, motion in found) / _MOST_SAMPLES)
    tables, cycle = [], 1 / fitted.smoothing.band
    each = each_in_threads(lambda x: _errors_and_sources(dynamics, band, x[1], stride, cycle), found)
    for (log, motion), (time, table) in zip(found, each, strict=True):
        # Leaving a region out changes the torque slowly, so the filtered rows show that change.
        for excerpt, own in zip(excerpts, in_sample, strict=True):
            if (
                excerpt.log == log
                and motion.time[0] <= excerpt.time[0]
                and excerpt.time[-1] <= motion.time[-1]
            ):
                rows = slice(*np.searchsorted(time, excerpt.time[[0, -1]]))
                shift = interpolate(time[rows], excerpt.time, np.nan_to_num(excerpt.model - own))
                tables.append(np.concatenate([table[:1, rows] + shift, table[1:, rows]]))
    if not tables:
        return band
    table = np.concatenate(tables, axis=1)
    for k, stated in enumerate(fitted.results.validation.usual):
        known = table[:, np.isfinite(table[0, :, k]), k]
        if stated is not None and known.size:
            band.weights[:-1, k] = _weights(np.square(known[0]), known[1:].T)
            band.weights[0, k] += (_UNSEEN * stated) ** 2
    return band


def noise_of(logs: Sequence[Recording], recipe: Recipe) -> Floats:
    """Return each joint's RMS error above the recipe's band, which no summary shows, as (n,)."""
    dynamics, smoothing = recipe.layout.dynamics(recipe.reference), recipe.smoothing
    arm, parts = dynamics.drive.arm, spread_parts(logs, _NOISE_PARTS)
    squares, counts = np.zeros((2, len(arm.names)))
    for log, part in parts:
        samples = load_samples(log, arm, part, smoothing.logged_velocity)
        if len(samples.time) < 3:
            continue
        samples = samples[most_motion(samples.position, _MOST_SAMPLES // len(parts))[0]]
        for motion in motions(samples, arm, smoothing, math.inf):
            assert motion.torque is not None
            states, elapsed = (motion.q, motion.dq, motion.ddq), np.full(len(motion.q), motion.step)
            errors = dynamics.torque(states, elapsed=elapsed) - motion.torque
            squares += np.square(smoothing.above_band(np.nan_to_num(errors), motion.step)).sum(axis=0)
            counts += np.isfinite(errors).sum(axis=0)
    return np.sqrt(squares / np.maximum(counts, 1))


def _unthinned(survey: Survey) -> Iterator[tuple[str, Motion]]:
    recipe, correct = survey.pilot.recipe, Corrector(survey.comparison.runs, survey.comparison.shared)
    arm, logged = recipe.layout.drive.arm, survey.pilot.logged
    smoothed = each_in_threads(lambda x: list(motions(x[1], arm, recipe.smoothing, math.inf)), logged)
    for (log, _), found in zip(logged, smoothed, strict=True):
        for motion in found:
            yield from ((log, own) for _, own in correct(log, motion, recipe.smoothing.band))


def _errors_and_sources(
    dynamics: Dynamics, band: Band, motion: Motion, stride: int, cycle: float
) -> tuple[Floats, Floats]:
    """About every `stride`-th sample: its time, and a table of its errors and the band's sources."""
    # The terms' memories need no more samples than the fit gave them.
    skipped = int(np.clip(cycle / (SAMPLES_PER_CYCLE * motion.step), 1, stride))
    motion, rows = motion[::skipped], slice(None, None, round(stride / skipped))
    assert motion.torque is not None
    states, elapsed = (motion.q, motion.dq, motion.ddq), np.full(len(motion.q), motion.step)
    channels = dynamics.drive.channels(states, elapsed, {})
    sources = [np.broadcast_to(x, motion.q.shape) for x in band.sources(channels["joint"])]
    errors = dynamics.physical(channels, Parts()) - motion.torque
    return motion.time[rows], np.array([errors, *sources])[:, rows]


def _weights(squares: Floats, sources: Floats) -> Floats:
    """A variance that is linear in the sources, scaled so that its root holds nine errors in ten."""
    scale = sources.mean(axis=0) + 1e-100
    sources, variance = sources / scale, np.full(len(squares), squares.mean() + 1e-100)
    for _ in range(4):
        # The band is to follow the usual errors, and not a few bumps.
        weights, _ = nnls(sources / variance[:, None], np.minimum(squares / variance, 9.0))
        weights[0] += 0.05 * weights.sum() + 1e-100
        variance = sources @ weights
    return np.asarray(weights / scale * np.quantile(squares / variance, _LEVEL))
