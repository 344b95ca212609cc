"""The one worker process, in which libraries decode files that may be damaged or hostile.

A library allocates what a file declares, and a damaged file can make it abort. In the worker, either costs
only an error. It starts on first use, serves one file at a time, and ends with its parent.
"""

import atexit
import importlib.util
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any, TypeVar, cast

from torquefit.base.errors import InputError
from torquefit.base.files import can_allocate, lacks_memory, out_of_memory
from torquefit.base.limits import most_unpacked, unpacks_too_far

Item = TypeVar("Item")

_OWN_MEMORY = 384 << 20  # bytes, for Python and the libraries
_MOST_IDLE_MEMORY = 256 << 20  # bytes; a worker that keeps more after a file is replaced
_POLL_SECONDS = 0.005
_ENVIRONMENT = {"RUST_BACKTRACE": "0", "OPENBLAS_NUM_THREADS": "1"}


def memory_cap(stored: int) -> int:
    """Return the bytes that the worker may hold for a file of `stored` bytes: its content and one copy."""
    return _OWN_MEMORY + 2 * most_unpacked(stored)


def decode(
    decoder: Callable[..., Iterable[Item]],
    path: Path,
    *arguments: Any,
    receive: Callable[[Item], object],
    copy: Path | None = None,
    meanwhile: Callable[[], object] = lambda: None,
) -> None:
    """Run `decoder(path, *arguments)` in the worker, and hand each item that it yields to `receive`.

    Args:
        decoder: A top-level function. Its file is loaded without its package, so that the worker starts
            quickly. It yields built-in types and NumPy arrays.
        path: The file to decode. Its size sets the memory cap.
        arguments: Built-in values.
        receive: Called in this process.
        copy: An unpacked copy of the file, which is decoded in its place.
        meanwhile: Work for this process while the worker loads its library.

    Raises:
        InputError: The decoder's own; `too-large` past the cap; `out-of-memory` if the machine has less.
        ValueError: If the decoder failed or crashed, which is the sign of a damaged file.
    """
    stored = path.stat().st_size
    cap = memory_cap(stored)
    request = sys.modules[decoder.__module__].__file__, decoder.__name__, (copy or path).resolve(), arguments
    kind, value = _workers.setdefault(os.getpid(), _Worker()).ask(request, cap, receive, meanwhile)
    if kind == "refused":
        raise InputError(path, *value)
    if kind == "ended" and value == -getattr(signal, "SIGKILL", 9):  # as the system does when it runs out
        raise out_of_memory(path)
    # An allocation that fails within Rust aborts. The file is at fault only if the cap could have been had.
    if (kind == "no memory" or (kind, value) == ("ended", -signal.SIGABRT)) and not can_allocate(cap):
        raise out_of_memory(path)
    if kind in ("no memory", "over the cap"):
        raise unpacks_too_far(path, most_unpacked(stored), stored)
    if kind == "unloadable":
        raise ImportError(value)
    if kind != "done":
        raise ValueError("it crashed its decoder" if kind == "ended" else value)


class _Worker:
    """The parent's handle on the process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def ask(
        self, request: object, cap: int, receive: Callable[[Any], object], meanwhile: Callable[[], object]
    ) -> tuple[str, Any]:
        """Pass on the request's items, and return the reply that ends them."""
        with self._lock:
            process = self._running()
            try:
                with suppress(BrokenPipeError):  # The reply will tell how it ended.
                    _send(cast(IO[bytes], process.stdin), request)
                with _capped(process, cap) as sizes:
                    meanwhile()
                    while (reply := _next_reply(process))[0] == "item":
                        receive(reply[1])
            except BaseException:
                self.stop()
                raise
            if reply[0] in ("ended", "no memory", "unloadable") or sizes[-1] > _MOST_IDLE_MEMORY:
                self.stop()
            return ("over the cap", None) if max(sizes) > cap else reply

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()

    def _running(self) -> "subprocess.Popen[bytes]":
        if self._process is None or self._process.poll() is not None:
            self.stop()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={**os.environ, **_ENVIRONMENT, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            )
        return self._process


_workers: dict[int, _Worker] = {}  # by parent, so that a fork starts its own


@atexit.register
def _stop() -> None:
    if worker := _workers.get(os.getpid()):
        worker.stop()


@contextmanager
def _capped(process: "subprocess.Popen[bytes]", cap: int) -> Iterator[list[int]]:
    """Kill the process once it holds over `cap` bytes. The list gets its sizes, the last at the end.

    Resource limits would not do: only Linux enforces them, and they count what is merely reserved.
    """
    import psutil

    sizes, finished = [0], threading.Event()

    def watch() -> None:
        with suppress(psutil.Error):
            watched, last = psutil.Process(process.pid), False
            while not last and sizes[-1] <= cap:
                last = finished.wait(_POLL_SECONDS)
                sizes.append(watched.memory_info().rss)
        if sizes[-1] > cap:
            process.kill()

    watcher = threading.Thread(target=watch, daemon=True)
    try:
        watcher.start()
    except RuntimeError:  # There is no room for its stack.
        raise MemoryError from None
    try:
        yield sizes
    finally:
        finished.set()
        watcher.join()


def _send(pipe: IO[bytes], message: object) -> None:
    """Both ends are this program, so no file's content is ever unpickled."""
    pickle.dump(message, pipe, 5)
    pipe.flush()


def _next_reply(process: "subprocess.Popen[bytes]") -> tuple[str, Any]:
    try:
        return pickle.load(cast(IO[bytes], process.stdout))
    except (EOFError, pickle.UnpicklingError):
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
        return "ended", process.returncode


@cache
def _module(file: str) -> Any:
    spec: Any = importlib.util.spec_from_file_location(Path(file).stem, file)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def _serve() -> None:
    requests, replies = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not reach the pipe.
    while requests.peek():
        file, name, path, arguments = pickle.load(requests)
        reply: tuple[str, Any] = "done", None
        try:
            for item in getattr(_module(file), name)(path, *arguments):
                _send(replies, ("item", item))
                del item
        except InputError as error:
            reply = "refused", (error.cause, error.mend, error.code)
        except BaseException as error:  # A panic in Polars is not an Exception.
            kind = "unloadable" if isinstance(error, ImportError) else "failed"
            reply = "no memory" if lacks_memory(error) else kind, str(error) or type(error).__name__
        _send(replies, reply)


if __name__ == "__main__":
    _serve()
