"""The one pass over whole logs, a part at a time."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeVar

import numpy as np

from torquefit.base import cluster
from torquefit.base.arrays import Flags, Floats
from torquefit.base.progress import track
from torquefit.identify._layout import Layout
from torquefit.identify._recipe import Recipe
from torquefit.identify._remote import on_cluster
from torquefit.identify._rows import Rows, motions, rows_of, shortest_stretch, too_short
from torquefit.identify._summary import Ledger
from torquefit.kernels import in_threads, thread_count
from torquefit.logs import Recording
from torquefit.model import Dynamics
from torquefit.prepare import doubt_notice, load_samples
from torquefit.prepare.signals import Samples, Smoothing

Job = TypeVar("Job")
Result = TypeVar("Result")
_MOST_THREADS = 4  # each holds a part of a log in memory
_OUTLIERS_WORTH_A_NOTICE = 0.01


@dataclass(frozen=True, eq=False)
class _Tally:
    """What was odd about some rows of one log."""

    unused_seconds: float
    doubted: Flags

    def __add__(self, other: "_Tally") -> "_Tally":
        return _Tally(*map(operator.add, vars(self).values(), vars(other).values()))


def survey(
    logs: Sequence[Recording],
    layout: Layout,
    smoothing: Smoothing,
    digest: Callable[[list[Rows]], Result],
    collect: Callable[[Recording, Result], None],
    description: str,
    model: Dynamics | None = None,
    scheduler: str | None = None,
) -> list[str]:
    """Runs `digest` on each part's stretches, in threads or on a cluster, and `collect` in order.

    Returns notices about the logs' velocities and short stretches. `model` is as for `rows_of`.
    """
    arm = layout.drive.arm

    def load(log: Recording, part: int) -> Samples:
        return load_samples(log, arm, part, smoothing.logged_velocity)

    def work(samples: Samples) -> tuple[_Tally, Result | None]:
        if not len(samples.time):
            return _Tally(0.0, np.zeros(layout.joints, bool)), None
        found = list(motions(samples, arm, smoothing))
        spans = [samples.time[rows.stop - 1] - samples.time[rows.start] for rows in smoothing.split(samples)]
        unused = sum(span for span in spans if span < shortest_stretch(smoothing.band))
        doubted = np.any([np.zeros(layout.joints, bool), *(motion.doubted for motion in found)], axis=0)
        pieces = [rows for motion in found if len(rows := rows_of(motion, layout, smoothing, model))]
        return _Tally(unused, doubted), digest(pieces) if pieces else None

    jobs = [(log, part) for log in logs for part in range(len(log.parts))]
    tallies: dict[Recording, list[_Tally]] = {log: [] for log in logs}
    if scheduler is None:
        results = _in_batches(lambda job: work(load(*job)), jobs, description)
    else:
        results = on_cluster(load, work, jobs, scheduler, description)
    for (log, _), (tally, result) in zip(jobs, results, strict=True):
        tallies[log].append(tally)
        if result is not None:
            collect(log, result)

    notices = []
    for log, own in tallies.items():
        tally = reduce(operator.add, own)
        notices += doubt_notice(log, arm, tally.doubted)
        if tally.unused_seconds:
            cause = f"stretches under {shortest_stretch(smoothing.band):.1f} s are too short to filter"
            notices.append(f"{log.name}: {tally.unused_seconds:.1f} s were left out, since {cause}.")
    return notices


def _in_batches(work: Callable[[Job], Result], jobs: list[Job], description: str) -> Iterator[Result]:
    threads = min(thread_count(), _MOST_THREADS)
    for batch in track([jobs[k : k + threads] for k in range(0, len(jobs), threads)], description):
        yield from in_threads(work, batch)


def summarise(logs: Sequence[Recording], recipe: Recipe) -> tuple[Ledger, list[str]]:
    """The ledger of all the logs, and notices about them."""
    ledgers: list[Ledger] = []
    outliers: dict[Recording, Floats] = {}

    def digest(pieces: list[Rows]) -> tuple[Ledger, Floats]:
        rows = Rows.joined(pieces)
        trust = recipe.trust(rows)
        # Stiction makes the torque stray at rest and at reversals, which is no news.
        sliding = rows.motion_weights(recipe.layout.drive.arm) > 0.999
        large = np.abs(rows.errors(recipe.layout, recipe.reference)) > 0.3 * rows.torque.std(axis=1)[:, None]
        odd = ((trust < 0.2) & sliding & large).any(axis=0)
        return recipe.summarise(rows, trust), np.array([rows.interval @ odd, rows.interval.sum()])

    def collect(log: Recording, result: tuple[Ledger, Floats]) -> None:
        ledgers[:] = [reduce(operator.add, [*ledgers, result[0]])]
        outliers[log] = outliers.get(log, 0.0) + result[1]

    scheduler = cluster.in_use.get()
    notices = survey(logs, recipe.layout, recipe.smoothing, digest, collect, "Summarising", None, scheduler)
    if not ledgers:
        raise too_short(logs[0].name, recipe.smoothing.band)
    for log, (odd, seconds) in outliers.items():
        if odd > _OUTLIERS_WORTH_A_NOTICE * seconds:
            cause = "the torque is far from any that the model explains, as in a bump"
            notices.append(f"{log.name}: For {odd:.1f} of {seconds:.0f} s {cause}. Those rows count less.")
    return ledgers[0], notices
