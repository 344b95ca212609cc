import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import torquefit as tf
from tests.arms import random_urdf, rms
from tests.simulated import DEMO_URDF, disagreements
from torquefit import sim
from torquefit.sim._gazebo import gazebo


@pytest.mark.usefixtures("gazebo_installed")
def test_without_dry_friction_the_engines_agree_to_rounding(run, load_urdf, tmp_path):
    text = random_urdf(5, 4, ("revolute", "prismatic"), branching=True).replace('"100"', '"900"')
    robot = load_urdf(text)
    (tmp_path / "real.toml").write_text(
        "[arm]\nerror = 0.2\nviscous = 2\n[controller]\ndelay = 0.002\n[[payload]]\nmass = 1\n"
        "[[push]]\ntime = 0.5\nseconds = 0.2\nforce = [10, 0, 5]"
    )
    options = "--motion", "multisine", "--seconds", 1.5, "--scenario", "real.toml", "--engine", "gazebo"
    run("simulate", "arm.urdf", "-o", "log.csv", *options, cwd=tmp_path)
    (log,), other = (
        tf.read(tmp_path / "log.csv"),
        tf.simulate(robot, "multisine", seconds=1.5, scenario=tmp_path / "real.toml"),
    )
    assert_allclose(log.position, other.position, atol=1e-8)
    assert_allclose(log.torque, other.torque, atol=1e-6)


@pytest.mark.usefixtures("gazebo_installed")
def test_parameters_fitted_on_either_engines_log_agree(load_urdf):
    scenario = {"arm": {"error": 0.2, "viscous": [1.5, 1, 0.6], "coulomb": [1, 1.2, 0.5]}}
    shares = disagreements(load_urdf(random_urdf(3)), scenario, seconds=10)
    assert len(shares) >= 12
    assert max(shares.values()) < 0.05, shares


@pytest.mark.usefixtures("gazebo_installed")
def test_a_light_and_much_damped_link_keeps_its_dry_friction():
    robot, scenario = tf.Robot.load(DEMO_URDF), {"arm": {"viscous": 0.6, "coulomb": 0.5}}
    first, second = (
        tf.simulate(robot, "waypoints", seconds=1, scenario=scenario, engine=e) for e in ("mujoco", "gazebo")
    )
    assert rms(second.torque - first.torque).max() < 0.03 * scenario["arm"]["coulomb"]


@pytest.mark.usefixtures("gazebo_installed")
def test_gazebo_has_a_network_of_its_own_and_ends_with_its_run():
    arm = tf.Robot.load(DEMO_URDF)._arm
    with gazebo(
        sim.SimulatedArm.load(arm, None).run(sim.waypoints(arm, 1, np.random.default_rng(0)))
    ) as engine:
        own = Path(f"/proc/{engine.process.pid}")
        (network,) = {thread.readlink() for thread in own.glob("task/*/ns/net")}
        assert network != Path("/proc/self/ns/net").readlink()
        assert len((own / "net/route").read_text().splitlines()) <= 1
        # A socket stays in the network that it was made in, so these were made after the move.
        opened = {str(entry.readlink()) for entry in (own / "fd").iterdir()}
        discovery = [f"socket:[{row.split()[9]}]" for row in (own / "net/udp").read_text().splitlines()[1:]]
        assert len(opened.intersection(discovery)) >= 2
    assert engine.process.poll() is not None


@pytest.fixture
def cannot_be_isolated(gazebo_installed, tmp_path, monkeypatch):
    """Gazebo starts in a network of the test's own, as a user without an id, who may make no other."""
    python = str(sim.gazebo_python())
    (script := tmp_path / "bin" / "python").parent.mkdir()
    script.write_text(f"""#!{sys.executable}
import ctypes, os, runpy, sys
runpy.run_path(sys.argv[2])["isolate_network"]()
assert ctypes.CDLL(None).unshare(0x10000000) == 0
os.execv({python!r}, [{python!r}, *sys.argv[1:]])
""")
    script.chmod(0o700)
    monkeypatch.setenv("TORQUEFIT_GAZEBO", str(tmp_path))


@pytest.mark.usefixtures("cannot_be_isolated")
def test_a_gazebo_that_cannot_be_isolated_runs_only_if_that_is_allowed(monkeypatch):
    robot = tf.Robot.load(DEMO_URDF)
    for setting in ("", "0"):
        monkeypatch.setenv("TORQUEFIT_GAZEBO_SHARED_NETWORK", setting)
        with pytest.raises(tf.InputError) as caught:
            tf.simulate(robot, "waypoints", seconds=1, engine="gazebo")
        assert caught.value.code == "refused"
    monkeypatch.setenv("TORQUEFIT_GAZEBO_SHARED_NETWORK", "1")
    assert tf.simulate(robot, "waypoints", seconds=1, engine="gazebo").time[-1] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("scenario", "python", "code"),
    [
        ({"arm": {"rotor_inertia": 0.1}}, None, "unsupported"),
        ({"arm": {"stribeck": 0.1}}, None, "unsupported"),
        ({"payload": [{"mass": 1, "time": 1}]}, None, "unsupported"),
        ({}, None, "not-found"),
        ({}, sys.executable, "engine-failed"),
    ],
)
def test_what_gazebo_cannot_do_is_said(tmp_path, monkeypatch, scenario, python, code):
    monkeypatch.setenv("TORQUEFIT_GAZEBO", str(tmp_path))
    monkeypatch.setenv("TORQUEFIT_GAZEBO_SHARED_NETWORK", "1")  # No Gazebo starts here.
    if python:
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin" / "python").symlink_to(python)
    with pytest.raises(tf.InputError) as caught:
        tf.simulate(tf.Robot.load(DEMO_URDF), "waypoints", seconds=2, scenario=scenario, engine="gazebo")
    assert (caught.value.place, caught.value.code) == ("engine gazebo", code)
