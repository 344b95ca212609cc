"""Work on many logs, in threads or on a cluster.

A cluster's workers read the logs that they can, and are sent what is loaded here of the others.
"""

import io
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import starmap
from pathlib import Path
from typing import Any, TypeVar

from torquefit.base import cluster
from torquefit.base.progress import notify, track
from torquefit.logs._recording import Recording

Job = TypeVar("Job")
Result = TypeVar("Result")

_LARGEST_REFERENCE = 2 << 20  # bytes; a log that pickles to more holds its rows in memory


@dataclass(frozen=True)
class _LogOnDisk:
    """A log that is still on disk, with each of its files' size and time of change."""

    pickled: bytes
    stamps: dict[Path, tuple[int, int] | None]

    def is_here(self) -> bool:
        """False on a machine that has other files at those paths, or none."""
        return all(stamp(path) == own for path, own in self.stamps.items())


def each_batch(
    load: Callable[[Recording, int], Job],
    work: Callable[[Iterator[Job]], Result],
    batches: Sequence[Sequence[tuple[Recording, int]]],
    scheduler: str | None,
    description: str,
) -> Iterator[Result]:
    """Return the results of `work`, which are never None, on what `load` gives for each batch of parts."""
    if scheduler is None:
        yield from _in_threads(lambda batch: work(starmap(load, batch)), batches, description)
        return
    remote, refer, done = _on_a_worker(load, work), lru_cache(maxsize=1)(_on_disk), 0
    jobs = (
        [(found, part) if (found := refer(log)) else load(log, part) for log, part in batch]
        for batch in batches
    )
    for result in cluster.in_order(remote, jobs, scheduler, description, len(batches)):
        if result is None:
            break
        done += 1
        yield result
    else:
        return
    first = batches[done][0][0].name + " or a log after it" * (len(batches[done]) > 1)
    notify([f"{first}: A worker lacks it, so the logs are read here and sent, which is slower."])
    loaded = (list(starmap(load, batch)) for batch in batches[done:])
    for result in cluster.in_order(remote, loaded, scheduler, description, len(batches) - done):
        assert result is not None
        yield result


def each_log(
    work: Callable[[Recording, int], Result], logs: Sequence[Recording], description: str
) -> Iterator[Result]:
    """Return `work` on each log and its place, in order. It is done here where no worker can."""
    scheduler, places = cluster.in_use.get(), range(len(logs))
    found = [_on_disk(log) for log in logs] if scheduler and len(logs) > 1 else [None]
    if scheduler is None or None in found:
        yield from _in_threads(lambda k: work(logs[k], k), places, description)
        return
    remote = _on_a_worker(lambda log, k: (log, k), lambda jobs: work(*next(jobs)))
    jobs = [[job] for job in zip(found, places, strict=True)]
    for k, result in enumerate(cluster.in_batches(remote, jobs, scheduler, description)):
        yield work(logs[k], k) if result is None else result


def _in_threads(work: Callable[[Job], Result], jobs: Sequence[Job], description: str) -> Iterator[Result]:
    from torquefit.kernels import each_in_threads

    return (result for _, result in zip(track(jobs, description), each_in_threads(work, jobs), strict=True))


def _on_a_worker(
    load: Callable[[Recording, int], Job], work: Callable[[Iterator[Job]], Result]
) -> Callable[[list[Any]], Result | None]:
    def is_reference(job: Any) -> bool:
        return isinstance(job, tuple) and isinstance(job[0], _LogOnDisk)

    def run(jobs: list[Any]) -> Result | None:
        from threadpoolctl import threadpool_limits

        if not all(log.is_here() for log, _ in filter(is_reference, jobs)):
            return None
        with threadpool_limits(1, user_api="blas"):  # as in a local fit, so that the sums round alike
            return work(load(pickle.loads(x[0].pickled), x[1]) if is_reference(x) else x for x in jobs)

    return run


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
    return _LogOnDisk(buffer.getvalue(), {path.absolute(): stamp(path) for path in log.source.files})


def stamp(path: Path) -> tuple[int, int] | None:
    """Return a file's size and time of change, by which another machine knows that it has the same."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
