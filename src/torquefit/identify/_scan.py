"""The one pass over whole logs, a part at a time, in threads or on a cluster."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, TypeVar

import numpy as np

from torquefit.base.arrays import Flags
from torquefit.base.cluster import batched
from torquefit.identify._corrected import Corrector
from torquefit.identify._layout import Layout
from torquefit.identify._rows import Rows, motions, rows_of, shortest_stretch
from torquefit.logs import Recording, each_batch
from torquefit.model import Dynamics
from torquefit.prepare import doubt_notice, load_samples
from torquefit.prepare.signals import Samples, Smoothing

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class _Omissions:
    """What was left out of some rows of one log: short stretches, and velocities in doubt."""

    unused_seconds: float
    doubted: Flags

    def __add__(self, other: "_Omissions") -> "_Omissions":
        return _Omissions(*map(operator.add, vars(self).values(), vars(other).values()))


@dataclass(frozen=True, eq=False)
class _Part:
    log: str
    samples: Samples


class PartRows(NamedTuple):
    """The rows of one part of a log."""

    log: str
    stretches: list[tuple[str, Rows]]  # named by their runs


def scan(
    logs: Sequence[Recording],
    layout: Layout,
    smoothing: Smoothing,
    process: Callable[[Iterator[PartRows]], Result],
    collect: Callable[[Result], None],
    description: str,
    model: Dynamics | None = None,
    scheduler: str | None = None,
    correct: Corrector = Corrector(),
    batch: int = 1,
) -> list[str]:
    """Pass once over whole logs, a part at a time.

    Args:
        logs: Prepared logs.
        layout: Which columns the rows get.
        smoothing: How the logs are smoothed.
        process: Draws all of a batch's parts that have rows, in threads or on a cluster.
        collect: Takes each result, in order.
        description: The label of the progress bar.
        model: As for `rows_of`.
        scheduler: The address of a Dask scheduler.
        correct: Takes the runs' differences out of the motion.
        batch: How many parts in a row give one result.

    Returns:
        Notices about the logs' velocities and short stretches.
    """
    arm = layout.drive.arm

    def load(log: Recording, part: int) -> _Part:
        return _Part(log.name, load_samples(log, arm, part, smoothing.logged_velocity))

    def stretches(part: _Part, omitted: list[_Omissions]) -> PartRows:
        samples = part.samples
        found = list(motions(samples, arm, smoothing))
        spans = [samples.time[rows.stop - 1] - samples.time[rows.start] for rows in smoothing.split(samples)]
        unused = sum(span for span in spans if span < shortest_stretch(smoothing.band))
        doubted = np.any([np.zeros(layout.joints, bool), *(motion.doubted for motion in found)], axis=0)
        named = [piece for motion in found for piece in correct(part.log, motion, smoothing.band)]
        pieces = [(run, rows) for run, x in named if len(rows := rows_of(x, layout, smoothing, model))]
        omitted.append(_Omissions(unused, doubted))
        return PartRows(part.log, pieces)

    def work(parts: Iterator[_Part]) -> tuple[list[_Omissions], Result]:
        omitted: list[_Omissions] = []
        return omitted, process(own for part in parts if (own := stretches(part, omitted)).stretches)

    batches = batched([(log, part) for log in logs for part in log.parts], batch)
    omissions: dict[Recording, list[_Omissions]] = {log: [] for log in logs}
    results = each_batch(load, work, batches, scheduler, description)
    for parts, (omitted_in_each, result) in zip(batches, results, strict=True):
        for (log, _), omitted in zip(parts, omitted_in_each, strict=True):
            omissions[log].append(omitted)
        collect(result)

    notices = []
    for log, own in omissions.items():
        omitted = reduce(operator.add, own)
        notices += doubt_notice(log, arm, omitted.doubted)
        if omitted.unused_seconds:
            cause = f"stretches under {shortest_stretch(smoothing.band):.1f} s are too short to filter"
            notices.append(f"{log.name}: {omitted.unused_seconds:.1f} s were left out, since {cause}.")
    return notices
