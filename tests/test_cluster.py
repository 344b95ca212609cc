"""A real Dask scheduler and workers, each in a process of its own."""

import os
import shutil
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import distributed  # noqa: F401  (its defaults must be in place before one is changed)
import numpy as np
import pytest
from typer.testing import CliRunner

import torquefit as tf
from tests import cluster as clusters
from tests.errors import raises
from torquefit.base.cluster import in_order, using
from torquefit.cli import app
from torquefit.identify import Recipe, run_pilot, summarise
from torquefit.identify._summary import total
from torquefit.logs import Recording

cluster = clusters.cluster
pytestmark = pytest.mark.usefixtures("only_loopback")
# A worker whose first job finds an old torquefit, whose second finds none, and which dies of its third.
AILING = """
import os
from importlib import metadata
real = metadata.version
answers = iter([lambda: "0.0.1", lambda: real("not installed"), lambda: os._exit(1)])
metadata.version = lambda name: next(answers)() if name == "torquefit" else real(name)
"""


@pytest.fixture
def only_loopback(monkeypatch):
    """Fails a test whose client reaches for any other host, as Dask does to find its own address."""
    hosts = set()

    def connect(self, address, original=socket.socket.connect):
        hosts.add(address[0])
        assert address[0] == "127.0.0.1"
        return original(self, address)

    monkeypatch.setattr(socket.socket, "connect", connect)
    yield
    assert hosts <= {"127.0.0.1"}


def test_results_come_in_order_from_both_workers_with_few_jobs_in_flight(cluster):
    drawn = []

    def work(job):
        time.sleep(0.3 if job == 0 else 0.02)
        return job, os.getpid()

    results = in_order(work, (drawn.append(k) or k for k in range(30)), cluster.address, "Working", 30)
    first = next(results)
    assert 2 <= len(drawn) <= 6
    numbers, workers = zip(first, *results, strict=True)
    assert numbers == tuple(range(30))
    assert set(workers) == {worker.pid for worker in cluster.workers}


@pytest.mark.parametrize(
    "error", [tf.DataError("run.csv", "It is bad.", "Mend it.", "bad-value"), TimeoutError("late")]
)
def test_a_workers_error_arrives_as_it_was_raised(cluster, error):
    def work(_):
        raise error

    with pytest.raises(type(error)) as caught:
        list(in_order(work, [0], cluster.address, "Working"))
    assert str(caught.value) == str(error)


def test_the_command_writes_the_local_model_bit_for_bit(cluster, job, tmp_path):
    words = "fit", job.urdf, *job.logs, "--test", job.test, "-o", tmp_path, "--scheduler", cluster.address
    assert CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).exit_code == 0
    for name in ("model.tfit", "robot.urdf", "robot.xml"):
        assert (tmp_path / name).read_bytes() == (job.out / name).read_bytes()


@pytest.mark.parametrize("kind", ["text", "dataset", "unseen"])
def test_workers_read_large_logs_themselves_if_they_see_them(
    cluster, job, kind, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr("torquefit.logs._read._REMEMBERED_BYTES", 0)
    monkeypatch.setattr("torquefit.logs._text._PART_BYTES", 100_000)
    monkeypatch.chdir(tmp_path)
    shutil.copy(job.logs[0], "run.csv")
    if kind == "dataset":
        assert CliRunner().invoke(app, ["dataset", "add", "set", "run.csv"]).exit_code == 0
    # Each process finds its own working folder at the last of these.
    path = {"text": "run.csv", "dataset": "set", "unseen": "/proc/self/cwd/run.csv"}[kind]
    logs = [tf.read(path)[0]._recording]
    recipe = run_pilot(job.model._fitted.arm, logs, seed=0).recipe
    local = summarise(logs, recipe).summaries
    if kind != "unseen":
        monkeypatch.setattr(Recording, "load", None)
    with using(cluster.address):
        spread = summarise(logs, recipe).summaries
    assert np.array_equal([fold.grams for fold in spread.folds], [fold.grams for fold in local.folds])
    assert ("A worker lacks it" in caplog.text) == (kind == "unseen")


def test_workers_add_many_logs_in_batches_to_the_local_sums(cluster, job):
    logs = [job.arm.episode(seed, seconds=3)._recording for seed in range(75)]
    recipe = run_pilot(job.model._fitted.arm, logs[:4], seed=0).recipe
    local = summarise(logs, recipe)
    with using(cluster.address):
        spread = summarise(logs, recipe)
    assert np.array_equal(*([x.grams for x in own.summaries.blocks] for own in (local, spread)))
    assert [x.spans for x in spread.segments] == [x.spans for x in local.segments]
    assert {name for x in spread.segments for name in x.sources} == {log.name for log in logs}
    alone = total(fold for log in logs for fold in summarise([log], recipe).summaries.folds)
    for sums in (spread.summaries.folds, spread.summaries.blocks):
        assert np.allclose(total(sums).grams, alone.grams)


def test_killing_a_worker_mid_fit_leaves_the_result_unchanged(cluster, job, tmp_path):
    """This is the last test on the shared cluster, which it leaves a worker short."""
    robot, episodes = tf.Robot.load(job.urdf), [job.arm.episode(seed, seconds=8) for seed in range(8)]
    victim, marker = cluster.workers[0], tmp_path / "busy"

    def stall_a_worker(_):
        """The victim's next summary never ends, so it is sure to die with a job in hand."""
        if os.getpid() == pid:
            Recipe.summarise = lambda *_: (marker.touch(), time.sleep(600))
        time.sleep(0.1)
        return os.getpid()

    pid = victim.pid
    assert pid in list(in_order(stall_a_worker, range(6), cluster.address, "Stalling"))
    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(tf.fit, robot, episodes, scheduler=cluster.address)
        while not (marker.exists() or fitting.done()):
            time.sleep(0.05)
        assert not fitting.done()
        victim.kill()
        fitting.result().save(tmp_path / "spread.tfit")
    tf.fit(robot, episodes).save(tmp_path / "local.tfit")
    assert (tmp_path / "spread.tfit").read_bytes() == (tmp_path / "local.tfit").read_bytes()


def test_a_cluster_that_cannot_do_the_work_is_explained(tmp_path, monkeypatch):
    def refusal(patience="300s", jobs=(0,)):
        config = dask.config.set({"distributed.comm.timeouts.connect": patience})
        with config, pytest.raises(tf.InputError) as caught:
            list(in_order(abs, jobs, started.address, "Working", 1))
        assert caught.value.place == started.address
        return caught.value

    def slow_read():
        """The scheduler dies while a job is drawn, and the client has given up on it by the end."""
        started.scheduler.kill()
        time.sleep(7)
        yield 0

    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    with clusters.running(tmp_path, workers=0) as started:
        assert refusal("5s").code == "no-workers"
        started.add_worker(AILING)
        old, missing = refusal(), refusal()
        assert (old.code, missing.code) == ("mismatch", "mismatch")
        assert ("0.0.1" in old.cause, "0.0.1" in missing.cause) == (True, False)
        assert tf.__version__ in old.mend
        assert refusal().code == "worker-died"
        assert refusal("5s", slow_read()).code == "connection"
        assert refusal("1s").code == "connection"


@pytest.mark.parametrize("address", ["", "127.0.0.1", ":8786", "inproc://a/1/2", "127.0.0.1:99999", 8786])
def test_what_is_no_address_is_refused_before_dask_guesses(job, address):
    with raises("bad-argument", "--scheduler"):
        tf.fit(tf.Robot.load(job.urdf), tf.read(*job.logs), scheduler=address)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with raises("missing-extra", "--scheduler") as caught:
        list(in_order(abs, [0], "127.0.0.1:8786", "Working"))
    assert ".[cluster]" in caught.value.mend


def test_a_continued_model_takes_no_scheduler(job):
    with raises("bad-argument"):
        tf.fit(tf.Robot.load(job.urdf), tf.read(job.test), start_from=job.model, scheduler="127.0.0.1:8786")
