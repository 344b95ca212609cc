"""How kernels are compiled, cached and spread over threads."""

import hashlib
import pickle
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys
from numba.core.serialize import dumps

from torquefit.base.progress import notify

Arguments = ParamSpec("Arguments")
Item = TypeVar("Item")
Result = TypeVar("Result")

# No "nnan" or "ninf": a NaN that goes in must come out.
_EXACT_ORDER = {"contract", "nsz"}
# Below this, starting a thread costs more than it saves.
_ROWS_PER_THREAD = 8192
_this_thread = threading.local()


def kernel(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Compile on first use, release the GIL, and keep the machine code on disk."""
    return _compile(function, _EXACT_ORDER)


def summing_kernel(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A kernel whose sums may be reordered, which vector instructions need."""
    return _compile(function, _EXACT_ORDER | {"reassoc"})


def inlined(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A helper of kernels; a call left inside a loop would stop it from being vectorised."""
    options: dict[str, Any] = {"forceinline": True, "fastmath": _EXACT_ORDER, "error_model": "numpy"}
    return cast(Callable[Arguments, Result], numba.njit(**options)(function))


def _compile(function: Callable[Arguments, Result], fastmath: set[str]) -> Callable[Arguments, Result]:
    options: dict[str, Any] = {"nogil": True, "fastmath": fastmath, "error_model": "numpy"}
    compiled: Any = numba.njit(**options)(function)
    if not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        with suppress(RuntimeError):  # Neither the package's folder nor the user's cache can be written.
            compiled._cache = _KernelCache(function)
    return cast(Callable[Arguments, Result], compiled)


class _KernelCache(FunctionCache):
    """Numba's cache, except that an entry that cannot be loaded or saved costs only a compilation."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        self._cache_file: Any = _CheckedEntries(self._cache_file, self._impl.locator.get_source_stamp())

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(Exception):  # Unpickling damaged bytes can raise anything.
            # Numba would first import all of its compiler, and SciPy. Loading needs only its allocator.
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]
        except OSError as error:
            _tell_uncached(error.strerror)


class _CheckedEntries:
    """Gives each entry a checksum, since damaged machine code would run, and crash or give wrong numbers.

    An entry also says what it was compiled from. Numba writes the index first, so after a full disk
    the index can name a file that holds other code.
    """

    def __init__(self, files: Any, source_stamp: object) -> None:
        self._files, self._source_stamp = files, source_stamp
        self.flush = files.flush

    def load(self, key: object) -> Any:
        if (entry := self._files.load(key)) is None or hashlib.sha256(entry[1]).digest() != entry[0]:
            return None
        origin, code = pickle.loads(entry[1])
        return code if origin == (key, self._source_stamp) else None

    def save(self, key: object, code: object) -> None:
        content = dumps(((key, self._source_stamp), code))
        entry = hashlib.sha256(content).digest(), content
        try:
            self._files.save(key, entry)
        except Exception:  # Saving reads the index, which may be the damaged file.
            self.flush()
            self._files.save(key, entry)


@cache
def _tell_uncached(reason: str) -> None:
    notify([f"The kernels cannot be cached ({reason}). Set NUMBA_CACHE_DIR to a folder with free space."])


def thread_count() -> int:
    """The usable cores, or NUMBA_NUM_THREADS where it is set."""
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`work` on every item, in order. Unlike Numba's own pool, this survives forks and nesting."""
    return list(each_in_threads(work, list(items), most=thread_count()))


def each_in_threads(work: Callable[[Item], Result], items: Sequence[Item], most: int = 4) -> Iterator[Result]:
    """The same, as the results are drawn. At `most` so many run at once, since each may hold a log's part."""
    threads = min(thread_count(), most, len(items))
    if threads < 2 or getattr(_this_thread, "is_pooled", False):
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads, initializer=setattr, initargs=(_this_thread, "is_pooled", True)) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def in_shares(fill: Callable[[slice], None], rows: int) -> None:
    """`fill` on slices that together cover the rows, one for each thread that is worth starting."""
    shares = max(1, min(thread_count(), rows // _ROWS_PER_THREAD))
    size = rows // shares + 1
    in_threads(fill, [slice(k * size, (k + 1) * size) for k in range(shares)])


class _CompileNotice(event.Listener):
    """Explains the pause before the first result. Loading from the cache raises no event."""

    given = False

    def on_start(self, event: Any) -> None:
        if not self.given and event.data["dispatcher"].py_func.__module__.startswith("torquefit"):
            self.given = True
            notify(["Compiling kernels that no earlier run needed. They are cached for later runs."])

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
