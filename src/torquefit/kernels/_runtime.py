"""How kernels are compiled, cached and spread over threads."""

import logging
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.core import event

Arguments = ParamSpec("Arguments")
Item = TypeVar("Item")
Result = TypeVar("Result")

# No "nnan" or "ninf": a NaN that goes in must come out.
_EXACT_ORDER = {"contract", "nsz"}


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
    try:
        compiled = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written.
        compiled = numba.njit(**options)(function)
    return cast(Callable[Arguments, Result], compiled)


def thread_count() -> int:
    """The usable cores, or NUMBA_NUM_THREADS where it is set."""
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`work` on every item, in order. Unlike Numba's own pool, this survives forks and nesting."""
    items = list(items)
    threads = min(thread_count(), len(items))
    if threads < 2:
        return [work(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))


class _CompileNotice(event.Listener):
    """Explains the pause before the first result. Loading from the cache raises no event."""

    given = False

    def on_start(self, event: Any) -> None:
        if not self.given and event.data["dispatcher"].py_func.__module__.startswith("torquefit"):
            self.given = True
            logging.getLogger("torquefit").warning(
                "Compiling the dynamics kernels for this machine. They are cached for later runs."
            )

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
