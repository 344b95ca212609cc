"""Stores one file of each format, with its answers: python -m tests.pinned.make tests/pinned/NAME

Run it once for each release that changes a format. The earlier folders are never changed.
A NAME that starts with "twin" gets a twin instead.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import torquefit as tf
from tests.made_models import made_model
from tests.pinned.answers import KINDS, twin_answers
from tests.servo_arm import ServoArm, urdf
from torquefit.family import Spec, Spread
from torquefit.family._network import Design
from torquefit.family.generation import generate
from torquefit.family.training import Budget, train_estimator

EXAMPLES = Path(__file__).parents[2] / "examples"
SETUP = """version = 1
gravity = [0, -9.81, 0]
locked = { elbow = 0.5 }
transmission = { matrix = [[1, 0], [1, 1]] }

[log.position]
unit = "deg"

[limits]
acceleration = 4
"""


def command(words):
    subprocess.run([sys.executable, "-m", "torquefit", *words.split()], check=True)


def make(scratch):
    """In the working folder, so that the files hold no path of this machine."""
    Path("setup.toml").write_text(SETUP)
    robot = tf.Robot.load(shutil.copy(EXAMPLES / "arm.urdf", "arm.urdf"))
    scenario = {"arm": {"error": 0.1, "viscous": 2.0, "coulomb": 1.0}, "sensors": {"rate": 40}}
    tf.simulate(robot, "multisine", seconds=48, scenario=scenario, output="run.csv")
    command("dataset add dataset run.csv --robot arm.urdf --outcome failure --payload none")
    command("dataset label dataset 1 --outcome success")
    command("federate recipe arm.urdf dataset -o recipe.json")
    command("federate share arm.urdf dataset --recipe recipe.json -o site.tsum")
    Path("run.csv").unlink()
    manifest = Path("dataset/torquefit-dataset.json")
    manifest.write_bytes(manifest.read_bytes().replace(bytes(Path.cwd()), b"/logs"))

    model = tf.fit(robot, tf.read("dataset"))
    model.save("fitted.tfit")
    for network in ("gru", "mlp"):
        made = made_model(SimpleNamespace(model=model), network=network)._fitted
        tf.Model(replace(made, variants=dict.fromkeys(model._fitted.variants, made.dynamics))).save(
            f"{network}.tfit"
        )

    family = generate(scratch, 100, Spec(0, Spread(drives=True), waypoints=6, noise=0.02), robot)
    train_estimator(family, Design(True, width=4, layers=1, heads=1), Budget(steps=20), Path("arm.tfam"))
    answers = {kind.__name__: kind(Path()) for kind in KINDS}
    Path("answers.json").write_text(json.dumps(answers, default=np.ndarray.tolist) + "\n")


def make_twin(scratch):
    (scratch / "arm.urdf").write_text(urdf())
    with chdir(scratch):
        twin = tf.fit_twin(tf.Robot.load("arm.urdf"), ServoArm(torque_limit=1.5).episode(0))
    twin.save("twin.ttwin")
    Path("answers.json").write_text(json.dumps(twin_answers(twin), default=np.ndarray.tolist) + "\n")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    with tempfile.TemporaryDirectory() as scratch, chdir(sys.argv[1]):
        (make_twin if Path.cwd().name.startswith("twin") else make)(Path(scratch))
