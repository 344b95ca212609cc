"""Compares ways to read a log, by how well an arm near its URDF explains each."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from torquefit.diagnose._points import Points, filter_logs
from torquefit.diagnose._prior import link_prior
from torquefit.diagnose._refit import Hypothesis
from torquefit.diagnose._search import POINTS, misfit, score
from torquefit.diagnose._torques import copied_torques, is_computed
from torquefit.prepare import Reading
from torquefit.prepare.signals import Samples
from torquefit.robot import Arm


def rank_readings(arm: Arm, readings: Sequence[Sequence[Samples]]) -> list[Reading]:
    """Order some ways to read the same logs by the arm's dynamics.

    Args:
        arm: The arm as its description gives it.
        readings: Each way's excerpts, with torques. They may differ in their columns, scales or clock.

    Returns:
        A result for each, the best first. Measured torques that an arm near the URDF explains come before
        computed ones, and those before the rest.
    """
    prior, samples = link_prior(arm), []
    results = [Reading(k, np.inf, 1.0, False, False, False) for k in range(len(readings))]
    with threadpool_limits(1), np.errstate(all="ignore"):
        for k, points in _points_alike(arm, readings).items():
            with suppress(np.linalg.LinAlgError):
                scored = score(prior, Hypothesis.plain(prior, points))
                copied = bool(copied_torques(arm, points, readings[k]))
                computed = not copied and is_computed(arm, points, readings[k])
                explains = scored.explains and not copied
                results[k] = Reading(k, misfit(scored), scored.median_left, explains, computed, copied)
                samples.append(points.samples)
    results.sort(key=lambda x: (not x.explains, x.explains and x.computed, x.copied, x.behind))
    if not samples:
        return results
    best = min(x.behind for x in results if x.explains == results[0].explains)
    return [replace(x, behind=max(0.0, (x.behind - best) * min(samples))) for x in results]


def _points_alike(arm: Arm, readings: Sequence[Sequence[Samples]]) -> dict[int, Points]:
    """Each filter spans the same number of rows, or a slow clock would be left with more of the noise."""
    filtered = {k: own for k, excerpts in enumerate(readings) if (own := filter_logs(arm, excerpts))}
    steps = {k: float(np.median(np.diff(readings[k][0].time))) for k in filtered}
    cycles = min((own.band * steps[k] for k, own in filtered.items() if steps[k] > 0), default=0.0)
    found = {}
    for k, own in filtered.items():
        alike = (
            own if own.band * steps[k] <= 1.01 * cycles else filter_logs(arm, readings[k], cycles / steps[k])
        )
        if points := alike and alike.points(POINTS):
            found[k] = points
    return found
