import socket
import subprocess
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
def test_gazebo_is_on_loopback_alone_and_ends_with_its_run():
    arm = tf.Robot.load(DEMO_URDF)._arm
    with gazebo(sim.Stage.load(arm, None).run(sim.waypoints(arm, 1, np.random.default_rng(0)))) as engine:
        own = Path(f"/proc/{engine.process.pid}")
        opened = {str(entry.readlink()) for entry in (own / "fd").iterdir()}
        tables = [own / "net" / name for name in ("tcp", "tcp6")]
        rows = [line.split() for table in tables if table.exists() for line in table.read_text().splitlines()]
        assert {row[1].split(":")[0] for row in rows if f"socket:[{row[9]}]" in opened} == {"0100007F"}
    assert engine.process.poll() is not None


@pytest.mark.skipif(not hasattr(socket, "SO_BINDTODEVICE"), reason="only Linux binds a socket to a device")
def test_the_server_ties_its_discovery_sockets_to_loopback():
    code = """
import socket, torquefit.sim._gazebo_server as server
discovery = socket.socket(type=socket.SOCK_DGRAM)
server.keep_to_loopback()
print(discovery.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).startswith("b'lo")


@pytest.mark.parametrize(
    ("scenario", "python", "said"),
    [
        ({"arm": {"rotor_inertia": 0.1}}, None, "cannot simulate rotor inertia"),
        ({"arm": {"stribeck": 0.1}}, None, "cannot simulate Stribeck"),
        ({"payload": [{"mass": 1, "time": 1}]}, None, "cannot simulate payloads that"),
        ({}, None, "There is no Gazebo at .* `make gazebo`"),
        ({}, sys.executable, "It stopped, .* No module named 'gz'"),
    ],
)
def test_what_gazebo_cannot_do_is_said(tmp_path, monkeypatch, scenario, python, said):
    monkeypatch.setenv("TORQUEFIT_GAZEBO", str(tmp_path))
    if python:
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin" / "python").symlink_to(python)
    with pytest.raises(tf.InputError, match=said):
        tf.simulate(tf.Robot.load(DEMO_URDF), "waypoints", seconds=2, scenario=scenario, engine="gazebo")
