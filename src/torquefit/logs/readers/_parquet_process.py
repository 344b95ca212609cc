"""Decodes Parquet in a process of its own, which is started once and ends with its parent.

A damaged page can make Polars abort, and that cannot be caught. This file is also that process's
program, so it imports nothing from torquefit.
"""

import atexit
import io
import json
import os
import struct
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

_REPLY = struct.Struct("<?Q")  # whether it worked, and the length of the frame or of the error
_lock = threading.Lock()
_workers: dict[int, "subprocess.Popen[bytes]"] = {}  # by parent, so that a fork starts its own


def decode(path: Path, places: list[int] | None) -> Any:
    """A frame of the columns at these places, or with none given, an empty one of them all."""
    import polars as pl

    with _lock:
        worker = _worker()
        assert worker.stdin and worker.stdout  # noqa: PT018
        try:
            worker.stdin.write(json.dumps([str(path.absolute()), places]).encode() + b"\n")
            worker.stdin.flush()
            reply = worker.stdout.read(_REPLY.size)
            if len(reply) < _REPLY.size:
                raise ValueError("Polars stopped while decoding it")
            worked, length = _REPLY.unpack(reply)
            content = worker.stdout.read(length)
        except BaseException:
            _stop()
            raise
    if not worked:
        raise ValueError(content.decode())
    return pl.read_ipc_stream(content)


def _worker() -> "subprocess.Popen[bytes]":
    if os.getpid() in _workers and _workers[os.getpid()].poll() is not None:
        _stop()
    if os.getpid() not in _workers:
        _workers[os.getpid()] = subprocess.Popen(
            [sys.executable, "-P", __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "RUST_BACKTRACE": "0", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )
    return _workers[os.getpid()]


@atexit.register
def _stop() -> None:
    if worker := _workers.pop(os.getpid(), None):
        with suppress(OSError), worker:
            worker.kill()


def _serve() -> None:
    import polars as pl

    for line in sys.stdin.buffer:
        name, places = json.loads(line)
        try:
            # An open file, because Polars takes a path for a pattern or an address.
            with Path(name).open("rb") as file:
                if places is None:
                    frame = pl.DataFrame(schema=pl.read_parquet_schema(file))
                else:
                    frame = pl.read_parquet(file, columns=places)
            buffer = io.BytesIO()
            frame.write_ipc_stream(buffer)
            worked, content = True, buffer.getvalue()
        except (Exception, pl.exceptions.PanicException) as error:
            worked, content = False, str(error).encode(errors="replace")
        sys.stdout.buffer.write(_REPLY.pack(worked, len(content)))
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
