"""The scripts in examples/ and the README's commands, as a user runs them."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import torquefit as tf

ROOT = Path(__file__).parents[1]


def shell(folder, *command, **settings):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    options = {"cwd": folder, "env": os.environ | {"PATH": path} | settings, "timeout": 900}
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def share_of_the_urdfs_error(folder, held_out="test"):
    errors = json.loads((folder / "summary.json").read_text())[held_out]
    return np.max(np.divide(errors["model"], errors["urdf"]))


@pytest.mark.whole_job
@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_a_bag_becomes_an_mjcf_and_compiled_code(tmp_path):
    assert "3 joints in MuJoCo" in shell(tmp_path, ROOT / "examples/bag_to_controller.sh")
    assert share_of_the_urdfs_error(tmp_path / "out", "validation") < 0.2
    assert (tmp_path / "arm.o").exists()


@pytest.mark.whole_job
def test_a_rehearsal_finds_the_payload(tmp_path):
    printed = shell(tmp_path, ROOT / "examples/no_data_yet.sh")
    assert share_of_the_urdfs_error(tmp_path / "out") < 0.2
    assert float(re.search(r"mass +(\S+) kg", printed)[1]) == pytest.approx(1.5, rel=0.03)


@pytest.mark.whole_job
def test_steps_and_sweeps_show_an_arms_servos(tmp_path):
    shell(tmp_path, ROOT / "examples/servo_twin.sh")
    for servo in tf.load_twin(tmp_path / "out/twin.ttwin").servos.values():
        assert [servo["gain"], servo["damping"], servo["friction"]] == pytest.approx([300, 20, 2], rel=0.1)
        assert servo["delay"] == pytest.approx(0.04, abs=0.005)


@pytest.mark.whole_job
@pytest.mark.parametrize("script", ["computed_torque", "casadi_mpc", "jax_gradient"])
def test_a_controller_follows_better_with_the_model_than_with_the_urdf(tmp_path, script):
    printed = shell(tmp_path, sys.executable, ROOT / f"examples/{script}.py")
    errors = dict(re.findall(r"(?m)^(URDF|model): (\S+) mrad", printed))
    assert float(errors["model"]) < 0.2 * float(errors["URDF"])


@pytest.mark.whole_job
def test_three_sites_train_together(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    printed = shell(tmp_path, ROOT / "examples/three_sites.sh", PORT=str(port))
    assert share_of_the_urdfs_error(tmp_path / "merged") < 0.2
    assert "trained across 3 sites" in printed


def test_the_readmes_commands_run(tmp_path):
    robot = tf.Robot.load(shutil.copy(ROOT / "examples/arm.urdf", tmp_path / "robot.urdf"))
    for seed, name in enumerate(["logs/run.csv", "other_day.csv", "motion.csv", "loaded.csv"]):
        scenario = {
            "arm": {"error": 0.2, "coulomb": 1.0},
            "payload": [{"mass": 1.0}] * (name == "loaded.csv"),
        }
        log = tf.simulate(
            robot, "multisine", seconds=15, seed=seed, scenario=scenario, output=tmp_path / name
        )
    (tmp_path / "teleoperation").mkdir()
    shutil.copy(tmp_path / "logs/run.csv", tmp_path / "teleoperation")
    tf.export_mjcf(tf.fit(robot, log), tmp_path / "my_arm.xml")

    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    commands = re.findall(r"^torquefit .*", "".join(re.findall(r"(?s)```sh\n(.*?)```", readme)), re.MULTILINE)
    assert len(commands) >= 8
    shell(tmp_path, "sh", "-ec", "\n".join(commands))
    (program,) = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    assert "shoulder" in shell(tmp_path, sys.executable, "-c", program)


def test_commands_that_write_files_print_their_figures_as_json(run, tmp_path):
    def printed(*words):
        return json.loads(run(*words, "--json", cwd=tmp_path).stdout)

    urdf = ROOT / "examples/arm.urdf"
    design = printed("excite", urdf, "--seconds", 10, "-o", "plan.csv")
    (plan,) = tf.read(tmp_path / "plan.csv")
    assert design["velocity"] == pytest.approx(np.abs(plan.velocity).max(axis=0), rel=0.01)
    errors = printed("simulate", urdf, "plan.csv", "-o", "log.csv")["tracking_error"]
    (log,) = tf.read(tmp_path / "log.csv")
    assert errors == pytest.approx(np.sqrt(np.mean((log.command - log.position) ** 2, axis=0)))
    assert printed("fit", urdf, "log.csv", "-o", "out") == json.loads(
        (tmp_path / "out/summary.json").read_text()
    )
