"""The worker process: its cap, its crashes, and its callers' threads and forks."""

import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests import decoders
from tests.errors import raises
from torquefit.base import worker
from torquefit.base.limits import SMALL


def ask(decoder, path, *arguments):
    worker.decode(decoder, path, *arguments, receive=(items := []).append)
    return items


@pytest.fixture
def path(tmp_path):
    (tmp_path / "file").write_text("content")
    return tmp_path / "file"


def test_one_worker_serves_every_file_and_thread(path, monkeypatch):
    first = ask(decoders.echo, path, 0)
    monkeypatch.chdir(path.parent)
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda k: ask(decoders.echo, path.relative_to(path.parent), k), range(20)))
    assert first[0] != os.getpid()
    assert replies == [[first[0], "content", k] for k in range(20)]


def test_a_fork_has_its_own_worker(path):
    own = ask(decoders.echo, path, 0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(ask, (decoders.echo, path, 0))[0] != own[0]
    assert ask(decoders.echo, path, 0) == own


def test_the_worker_is_stopped_at_its_cap(path):
    taken = []
    with raises("too-large", path):
        worker.decode(decoders.hoard, path, 4 << 30, receive=taken.append)
    assert 2 * SMALL < max(taken) < 2 * worker.memory_cap(7)
    assert ask(decoders.echo, path, 1)[1:] == ["content", 1]


def test_an_absurd_allocation_is_the_files_fault(path):
    with raises("too-large", path):
        ask(decoders.allocate, path, 1 << 60)


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGABRT])
def test_a_crash_costs_one_error(path, number):
    with pytest.raises(ValueError) as caught:  # noqa: PT011
        ask(decoders.die, path, int(number))
    assert caught.type is ValueError
    assert ask(decoders.echo, path, 1)[1:] == ["content", 1]


def test_a_worker_that_dies_while_idle_is_replaced(path):
    idle = psutil.Process(ask(decoders.echo, path, 0)[0])
    idle.kill()
    os.waitid(os.P_PID, idle.pid, os.WEXITED | os.WNOWAIT)
    assert ask(decoders.echo, path, 1)[1:] == ["content", 1]


def test_a_worker_that_the_system_kills_ran_out_of_memory(path):
    with raises("out-of-memory", path):
        ask(decoders.die, path, int(signal.SIGKILL))


def test_a_reply_that_was_broken_off_never_reaches_the_next_caller(path):
    with pytest.raises(ZeroDivisionError):
        worker.decode(decoders.echo, path, "first", receive=lambda _: 1 / 0)
    assert ask(decoders.echo, path, "second")[1:] == ["content", "second"]


PARENT = """
import os, pathlib, resource, sys, psutil
from tests import decoders
from torquefit.base import worker
path = pathlib.Path(sys.argv[1])
"""


def run_parent(code, path):
    return subprocess.run([sys.executable, "-c", PARENT + code, path], capture_output=True, text=True)


def test_the_worker_ends_with_a_parent_that_is_killed(path):
    code = "worker.decode(decoders.echo, path, 0, receive=lambda x: print(x, flush=True)); os._exit(9)"
    pid = int(run_parent(code, path).stdout.split()[0])
    for process in psutil.wait_procs([p for p in psutil.process_iter() if p.pid == pid], 5)[1]:
        assert process.status() == psutil.STATUS_ZOMBIE


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_jobs_own_limit_is_not_blamed_on_the_file(path):
    code = """
resource.setrlimit(resource.RLIMIT_AS, (300 << 20, 300 << 20))
try:
    worker.decode(decoders.allocate, path, 400 << 20, receive=print)
except ValueError as error:
    print(error.code)
"""
    assert run_parent(code, path).stdout == "out-of-memory\n"
