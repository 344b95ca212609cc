"""A Dask scheduler and its workers, as real processes that listen and connect on 127.0.0.1 only."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

# Every host is given, since Dask would otherwise look for this machine's outward address.
_PREAMBLE = """
import asyncio, sys
from distributed import Scheduler, Worker

def only_loopback(event, arguments):
    if event in ("socket.connect", "socket.bind", "socket.sendto") and arguments[1][0] != "127.0.0.1":
        raise SystemExit(f"{event} to {arguments[1]}")

async def serve(kind, *arguments, **options):
    local = dict(host="127.0.0.1", port=0, dashboard=False, dashboard_address="127.0.0.1:0")
    async with kind(*arguments, **local, **options) as node:
        print(node.address, flush=True)
        await asyncio.to_thread(sys.stdin.read)  # so that it ends with the tests, however they end

sys.addaudithook(only_loopback)
"""
_SCHEDULER = "sys.modules['torquefit'] = None; asyncio.run(serve(Scheduler))"  # It must not need it.
_WORKER = "asyncio.run(serve(Worker, sys.argv[1], nthreads=1, memory_limit=0))"
# The profiler and the monitors cost an idle node a tenth of a core.
_QUIET = {
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "60s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__GIL__ENABLED": "False",
    "DASK_LOGGING__DISTRIBUTED": "error",
}


class Cluster:
    def __init__(self, folder):
        self._folder, self._started = folder, []
        self.workers = []
        self.scheduler, self.address = self._start(_SCHEDULER)

    def add_worker(self, first=""):
        """`first` is Python that the worker runs before it joins."""
        self.workers.append(self._start(f"{first}\n{_WORKER}", self.address)[0])

    def stop(self):
        for process in self._started:
            process.kill()
            process.communicate()

    def _start(self, code, *arguments):
        process = subprocess.Popen(
            [sys.executable, "-c", _PREAMBLE + code, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=self._folder,
            env=os.environ | _QUIET | {"DASK_TEMPORARY_DIRECTORY": str(self._folder)},
        )
        self._started.append(process)
        address = process.stdout.readline().strip()
        assert address.startswith("tcp://127.0.0.1:")
        return process, address


@contextmanager
def running(folder, workers=2):
    started = Cluster(folder)
    try:
        for _ in range(workers):
            started.add_worker()
        yield started
    finally:
        started.stop()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler at `cluster.address`, with two workers."""
    with running(tmp_path_factory.mktemp("cluster")) as started:
        yield started
