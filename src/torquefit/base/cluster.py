"""Work spread over a Dask cluster. Dask sends pickles both ways, so the cluster must be trusted."""

import itertools
import logging
import pickle
import re
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.metadata import version
from typing import Any, TypeVar

from torquefit.base.errors import InputError
from torquefit.base.extras import require
from torquefit.base.progress import track

Job = TypeVar("Job")
Result = TypeVar("Result")

# Given less than a host and a port, Dask would start a cluster of its own or guess an address.
_ADDRESS = re.compile(r"((tcp|tls)://)?([\w.-]+|\[[\w:.%]+\]):(?P<port>\d{1,5})")
_JOBS_PER_THREAD = 3  # in flight, so that one slow job does not leave the other threads idle
_POLL_SECONDS = 1.0
_FEWEST_BATCHES, _LARGEST_BATCH = 24, 16

# The scheduler for work that lies too deep in a job to be handed one. `using` sets it.
in_use: ContextVar[str | None] = ContextVar("in_use", default=None)


@contextmanager
def using(scheduler: str | None) -> Iterator[None]:
    """Spread the block's work over the cluster at `scheduler`, if there is one.

    The cluster is tried at once, so that a mistake in it does not wait for the work before its turn.
    """
    if scheduler is not None:
        list(in_order(abs, [0], scheduler, "Reaching the cluster"))
    token = in_use.set(scheduler)
    try:
        yield
    finally:
        in_use.reset(token)


def batch_size(count: int) -> int:
    """Return how many of `count` small jobs go together, since each task costs the scheduler time.

    It does not depend on the cluster, so that sums over batches round alike on any, and on none.
    """
    return min(max(count // _FEWEST_BATCHES, 1), _LARGEST_BATCH)


def batched(jobs: Sequence[Job], size: int) -> list[Sequence[Job]]:
    """Return the jobs in order, `size` at a time."""
    return [jobs[k : k + size] for k in range(0, len(jobs), size)]


def in_batches(
    work: Callable[[Job], Result], jobs: Sequence[Job], scheduler: str, description: str
) -> Iterator[Result]:
    """As `in_order`, for many small jobs."""
    batches = batched(jobs, batch_size(len(jobs)))
    results = in_order(lambda batch: list(map(work, batch)), batches, scheduler, description)
    return itertools.chain.from_iterable(results)


def _check(scheduler: str) -> None:
    require("cluster", "--scheduler", "distributed")
    found = _ADDRESS.fullmatch(scheduler) if isinstance(scheduler, str) else None
    if not found or not 0 < int(found["port"]) < 65536:
        cause = f"{scheduler!r} is not the address of a scheduler."
        raise InputError("--scheduler", cause, "Give one such as tcp://127.0.0.1:8786.", code="bad-argument")


def in_order(
    work: Callable[[Job], Result],
    jobs: Iterable[Job],
    scheduler: str,
    description: str,
    count: int | None = None,
) -> Iterator[Result]:
    """Run `work` on every job on the cluster, and yield the results in order.

    Args:
        work: A function that can be pickled. Dask runs a lost worker's jobs again.
        jobs: Its arguments.
        scheduler: The address, such as tcp://127.0.0.1:8786.
        description: The progress bar's label.
        count: How many jobs there are. Given that, they are drawn only as the workers have room.

    Raises:
        InputError: If the cluster cannot be reached or used, or `work` raised one.
    """
    _check(scheduler)
    if count is None:
        count = len(jobs := list(jobs))
    import cloudpickle

    # As bytes, the work passes through a scheduler that has no torquefit.
    task, packed, own = _task(), cloudpickle.dumps(work), version("torquefit")
    waiting = (cloudpickle.dumps(job) for job in jobs)
    with _connect(scheduler) as client:
        pending: deque[Any] = deque()
        for _ in track(range(count), description):
            room = _JOBS_PER_THREAD * max(1, _threads(client, scheduler)) - len(pending)
            for job in itertools.islice(waiting, max(0, room)):
                with warnings.catch_warnings():
                    # Data that was scattered instead would be lost with the worker that held it.
                    warnings.filterwarnings("ignore", "Sending large graph")
                    pending.append(client.submit(task, own, packed, job, pure=False))
            theirs, pickled = _wait_for(pending.popleft(), client, scheduler)
            if theirs != own:
                cause = f"A worker has {f'torquefit {theirs}' if theirs else 'no torquefit'}."
                raise InputError(
                    scheduler, cause, f"Install torquefit {own} on every worker.", code="mismatch"
                )
            result, error = pickle.loads(pickled)
            if error:
                raise error
            yield result


def _task() -> Callable[[str, bytes, bytes], tuple[str, bytes]]:
    """A nested function travels as code, so it runs even on a worker without this module."""

    def torquefit_job(wanted: str, work: bytes, job: bytes) -> tuple[str, bytes]:
        from importlib import metadata

        import cloudpickle

        try:
            from torquefit.base.errors import TorquefitError

            if (installed := metadata.version("torquefit")) != wanted:
                return installed, b""
        except ImportError:
            return "", b""
        try:
            return wanted, cloudpickle.dumps((cloudpickle.loads(work)(cloudpickle.loads(job)), None))
        except TorquefitError as error:
            return wanted, cloudpickle.dumps((None, error))

    return torquefit_job


@contextmanager
def _connect(scheduler: str) -> Iterator[Any]:
    from distributed import Client

    try:
        client = Client(scheduler, set_as_default=False, direct_to_workers=False)  # type: ignore[no-untyped-call]
    except (OSError, ImportError, TypeError, RuntimeError) as error:
        cause = f"No Dask scheduler could be reached there ({error})."
        raise InputError(
            scheduler, cause, "Check the address, and that the scheduler runs.", code="connection"
        ) from None
    # Dask logs tracebacks for the failures that are explained here.
    logger = logging.getLogger("distributed.client")
    disabled, logger.disabled = logger.disabled, True
    try:
        with client:
            try:
                yield client
            except Exception:
                # A client that has given up on its scheduler fails in any of several ways.
                if client.status == "running":
                    raise
                raise _lost(scheduler) from None
    finally:
        logger.disabled = disabled


def _threads(client: Any, scheduler: str) -> int:
    try:
        return sum(client.nthreads().values())
    except (OSError, RuntimeError):
        raise _lost(scheduler) from None


def _wait_for(future: Any, client: Any, scheduler: str) -> tuple[str, bytes]:
    from concurrent.futures import CancelledError

    import dask
    from distributed import KilledWorker

    timeout = dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    last_seen, seconds = time.monotonic(), _POLL_SECONDS
    while True:
        try:
            return future.result(seconds)
        except KilledWorker:
            cause = "Every worker that tried one of the jobs died."
            raise InputError(
                scheduler, cause, "See the workers' logs; they may need more memory.", code="worker-died"
            ) from None
        except (CancelledError, OSError) as error:
            if future.status == "error" and error is future.exception():
                raise
            if not isinstance(error, TimeoutError):
                raise _lost(scheduler) from None
        # A result that is ready may need longer to arrive.
        seconds = 2 * seconds if future.done() else _POLL_SECONDS
        if _threads(client, scheduler):
            last_seen = time.monotonic()
        elif time.monotonic() - last_seen > timeout:
            cause = f"The scheduler has had no worker for {timeout:g} s."
            raise InputError(
                scheduler, cause, f"Start some with:  dask worker {scheduler}", code="no-workers"
            )


def _lost(scheduler: str) -> InputError:
    return InputError(
        scheduler,
        "The connection to the scheduler was lost.",
        "Start it again, and rerun.",
        code="connection",
    )
