"""The parts of logs on a cluster. Workers read those that they can, and are sent the others' samples."""

import io
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from torquefit.base.cluster import in_order
from torquefit.base.progress import notify
from torquefit.logs import Recording
from torquefit.prepare.signals import Samples

Result = TypeVar("Result")
_LARGEST_REFERENCE = 2 << 20  # bytes; a log that pickles to more holds its rows in memory


@dataclass(frozen=True)
class _Reference:
    """A log that is still on disk, with each of its files' size and time of change."""

    pickled: bytes
    stamps: dict[Path, tuple[int, int] | None]

    def open(self) -> Recording | None:
        """None on a machine that has other files at those paths, or none."""
        same = all(_stamp(path) == stamp for path, stamp in self.stamps.items())
        return pickle.loads(self.pickled) if same else None


def on_cluster(
    load: Callable[[Recording, int], Samples],
    work: Callable[[Samples], Result],
    parts: Sequence[tuple[Recording, int]],
    scheduler: str,
    description: str,
) -> Iterator[Result]:
    """`work` on what `load` gives for each part, in order. `work` never gives None."""

    def on_a_worker(job: Samples | tuple[_Reference, int]) -> Result | None:
        if isinstance(job, tuple):
            if (log := job[0].open()) is None:
                return None
            job = load(log, job[1])
        with threadpool_limits(1, user_api="blas"):  # as in a local fit, so that the sums round alike
            return work(job)

    refer, done = lru_cache(maxsize=1)(_reference), 0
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


def _reference(log: Recording) -> _Reference | None:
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
    return _Reference(buffer.getvalue(), {path.absolute(): _stamp(path) for path in log.source.files})


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
