"""The one pass over whole logs, a part at a time, in threads or on a cluster.

A cluster's workers read the logs that they can, and are sent the others' samples.
"""

import io
import operator
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from torquefit.base.arrays import Flags
from torquefit.base.cluster import in_order
from torquefit.base.progress import notify, track
from torquefit.identify._corrected import Corrector
from torquefit.identify._layout import Layout
from torquefit.identify._rows import Rows, motions, rows_of, shortest_stretch
from torquefit.kernels import in_threads, thread_count
from torquefit.logs import Recording
from torquefit.model import Dynamics
from torquefit.prepare import doubt_notice, load_samples
from torquefit.prepare.signals import Samples, Smoothing

Job = TypeVar("Job")
Result = TypeVar("Result")
_MOST_THREADS = 4  # each holds a part of a log in memory

_LARGEST_REFERENCE = 2 << 20  # bytes; a log that pickles to more holds its rows in memory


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


def scan(
    logs: Sequence[Recording],
    layout: Layout,
    smoothing: Smoothing,
    process: Callable[[list[tuple[str, Rows]]], Result],
    collect: Callable[[Recording, Result], None],
    description: str,
    model: Dynamics | None = None,
    scheduler: str | None = None,
    correct: Corrector = Corrector(),
) -> list[str]:
    """Pass once over whole logs, a part at a time.

    Args:
        logs: Prepared logs.
        layout: Which columns the rows get.
        smoothing: How the logs are smoothed.
        process: Runs on each part's stretches, named by their runs, in threads or on a cluster.
        collect: Takes each result, in order.
        description: The label of the progress bar.
        model: As for `rows_of`.
        scheduler: The address of a Dask scheduler.
        correct: Takes the runs' differences out of the motion.

    Returns:
        Notices about the logs' velocities and short stretches.
    """
    arm = layout.drive.arm

    def load(log: Recording, part: int) -> _Part:
        return _Part(log.name, load_samples(log, arm, part, smoothing.logged_velocity))

    def work(part: _Part) -> tuple[_Omissions, Result | None]:
        samples = part.samples
        if not len(samples.time):
            return _Omissions(0.0, np.zeros(layout.joints, bool)), None
        found = list(motions(samples, arm, smoothing))
        spans = [samples.time[rows.stop - 1] - samples.time[rows.start] for rows in smoothing.split(samples)]
        unused = sum(span for span in spans if span < shortest_stretch(smoothing.band))
        doubted = np.any([np.zeros(layout.joints, bool), *(motion.doubted for motion in found)], axis=0)
        named = [piece for motion in found for piece in correct(part.log, motion, smoothing.band)]
        pieces = [(run, rows) for run, x in named if len(rows := rows_of(x, layout, smoothing, model))]
        return _Omissions(unused, doubted), process(pieces) if pieces else None

    jobs = [(log, part) for log in logs for part in range(len(log.parts))]
    omissions: dict[Recording, list[_Omissions]] = {log: [] for log in logs}
    if scheduler is None:
        results = _in_batches(lambda job: work(load(*job)), jobs, description)
    else:
        results = on_cluster(load, work, jobs, scheduler, description)
    for (log, _), (omitted, result) in zip(jobs, results, strict=True):
        omissions[log].append(omitted)
        if result is not None:
            collect(log, result)

    notices = []
    for log, own in omissions.items():
        omitted = reduce(operator.add, own)
        notices += doubt_notice(log, arm, omitted.doubted)
        if omitted.unused_seconds:
            cause = f"stretches under {shortest_stretch(smoothing.band):.1f} s are too short to filter"
            notices.append(f"{log.name}: {omitted.unused_seconds:.1f} s were left out, since {cause}.")
    return notices


def _in_batches(work: Callable[[Job], Result], jobs: list[Job], description: str) -> Iterator[Result]:
    threads = min(thread_count(), _MOST_THREADS)
    for batch in track([jobs[k : k + threads] for k in range(0, len(jobs), threads)], description):
        yield from in_threads(work, batch)


@dataclass(frozen=True)
class _LogOnDisk:
    """A log that is still on disk, with each of its files' size and time of change."""

    pickled: bytes
    stamps: dict[Path, tuple[int, int] | None]

    def open(self) -> Recording | None:
        """None on a machine that has other files at those paths, or none."""
        same = all(_stamp(path) == stamp for path, stamp in self.stamps.items())
        return pickle.loads(self.pickled) if same else None


def on_cluster(
    load: Callable[[Recording, int], Job],
    work: Callable[[Job], Result],
    parts: Sequence[tuple[Recording, int]],
    scheduler: str,
    description: str,
) -> Iterator[Result]:
    """Return the results of `work`, which are never None, on what `load` gives for each part, in order."""

    def on_a_worker(job: Job | tuple[_LogOnDisk, int]) -> Result | None:
        if isinstance(job, tuple):
            if (log := job[0].open()) is None:
                return None
            job = load(log, job[1])
        with threadpool_limits(1, user_api="blas"):  # as in a local fit, so that the sums round alike
            return work(job)

    refer, done = lru_cache(maxsize=1)(_on_disk), 0
    jobs = ((found, part) if (found := refer(log)) else load(log, part) for log, part in parts)
    for result in in_order(on_a_worker, jobs, scheduler, description, len(parts)):
        if result is None:
            break
        done += 1
        yield result
    else:
        return
    notify(
        [f"{parts[done][0].name}: A worker lacks it, so the logs are read here and sent, which is slower."]
    )
    samples = (load(log, part) for log, part in parts[done:])
    for result in in_order(on_a_worker, samples, scheduler, description, len(parts) - done):
        assert result is not None
        yield result


def _on_disk(log: Recording) -> _LogOnDisk | None:
    import cloudpickle

    class Small(io.BytesIO):
        def write(self, data: Any) -> int:
            if self.tell() + memoryview(data).nbytes > _LARGEST_REFERENCE:
                raise pickle.PicklingError
            return super().write(data)

    class Anchoring(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: object) -> object:
            """Workers have working folders of their own."""
            if isinstance(value, Path):
                return Path, (str(value.absolute()),)
            return super().reducer_override(value)

    try:
        Anchoring(buffer := Small()).dump(log)
    except (pickle.PicklingError, AttributeError, TypeError):  # as for text that was parsed and kept
        return None
    return _LogOnDisk(buffer.getvalue(), {path.absolute(): _stamp(path) for path in log.source.files})


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
