import gc
import os
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
from hypothesis import settings

import torquefit as tf
import torquefit.federate  # turns Flower's telemetry off before any test imports Flower
from tests import servo_arm
from tests.arms import TrueArm, random_urdf, write_log
from tests.browser import MARKUP, browser, visit  # noqa: F401
from tests.closed_loop import Rig
from tests.cluster import cluster  # noqa: F401
from tests.shared import ARMS
from torquefit.sim import gazebo_python

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # Each collection would visit every object of PyTorch, JAX and the other libraries.


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("TORQUEFIT_NO_SKIPS") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nTORQUEFIT_NO_SKIPS is set, so a skipped test is a failure.")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def real_arms():
    if not ARMS.is_dir():
        pytest.skip("the recordings of real arms are not at ../shared/arms")
    return ARMS


@pytest.fixture
def gazebo_installed():
    try:
        gazebo_python()
    except tf.InputError:
        pytest.skip("Gazebo is not installed; `make gazebo` installs it")


@pytest.fixture
def load_urdf(tmp_path):
    def load(text, **setup):
        (tmp_path / "arm.urdf").write_text(text, encoding="utf-8")
        return tf.Robot.load(tmp_path / "arm.urdf", setup=setup)

    return load


@pytest.fixture(scope="session")
def run():
    """The command line, in a process of its own. The result's `code` is its error's, or None."""

    def run(*words, status=0, **options):
        command = [sys.executable, "-m", "torquefit", *map(str, words)]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        done.code = next(iter(re.findall(r"(?m)^error: \[(.+?)\] ", done.stderr)), None)
        return done

    return run


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    """A finished fit of a three-joint arm, with its files. Tests must not change them."""
    folder, text = tmp_path_factory.mktemp("job"), random_urdf(3)
    arm, urdf = TrueArm.near(text), folder / "arm.urdf"
    urdf.write_text(text)
    logs = [write_log(folder / "logs" / f"run{seed}.csv", arm.joints, **arm.log(seed)) for seed in (1, 2)]
    test = write_log(folder / "test.csv", arm.joints, **arm.log(3))
    model = tf.fit(tf.Robot.load(urdf), tf.read(*logs), test=tf.read(test), output=folder / "out")
    return SimpleNamespace(
        arm=arm, text=text, urdf=urdf, logs=logs, test=test, model=model, out=folder / "out"
    )


@pytest.fixture(scope="session")
def desk(tmp_path_factory):
    """A finished twin of a desk arm with known servos. Tests must not change its files."""
    folder = tmp_path_factory.mktemp("desk")
    (urdf := folder / "arm.urdf").write_text(servo_arm.urdf())
    *logs, test = map(servo_arm.ServoArm().episode, range(4))
    test = tf.Episode(test.joints, test.time, test.position, command=test.command, name=MARKUP)
    twin = tf.fit_twin(robot := tf.Robot.load(urdf), logs, test=test, output=folder / "out")
    return SimpleNamespace(urdf=urdf, robot=robot, logs=logs, test=test, twin=twin, out=folder / "out")


@pytest.fixture(scope="session")
def rig(tmp_path_factory):
    return Rig(tmp_path_factory.mktemp("rig"))


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    from tests.federated_lab import make_lab  # It loads PyTorch and Flower.

    return make_lab(tmp_path_factory.mktemp("lab"))
