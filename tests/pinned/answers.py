"""What the stored files in a folder say, as plain numbers."""

import tempfile
from pathlib import Path

import numpy as np

import torquefit as tf
from tests.servo_arm import teleoperation
from torquefit.jobs import run_estimate
from torquefit.jobs.dataset import listing
from torquefit.jobs.federate import write_merged

STATES = np.sin(np.arange(36.0)).reshape(3, 4, 3)


def models(folder):
    log, found = tf.read(folder / "dataset")[0], {}
    for name in ("fitted", "gru", "mlp"):
        model = tf.load(folder / f"{name}.tfit")
        found[f"{name} states"] = model.torque(*STATES)
        found[f"{name} log"] = model.predict(log)[100::200]
    return found


def dataset(folder):
    (log,), (entry,) = tf.read(folder / "dataset"), listing(folder / "dataset")["episodes"]
    signals = np.column_stack([log.time, log.position, log.velocity, log.torque])
    return {"rows": signals[::200], "sums": signals.sum(axis=0), "entry": entry}


def summary(folder):
    with tempfile.TemporaryDirectory() as scratch:
        merged = write_merged(
            tf.Robot.load(folder / "arm.urdf"), [folder / "site.tsum"], Path(scratch), None, ()
        )
    return {"merged": tf.Model(merged).torque(*STATES)}


def estimator(folder):
    found = run_estimate(folder / "arm.tfam", tf.read(folder / "dataset"), None, None, ())
    return {"estimate": np.array([[x["value"], *x["interval"]] for x in found["parameters"]])}


def setup(folder):
    return {
        "torque": tf.Robot.load(folder / "arm.urdf", setup=folder / "setup.toml").torque(*STATES[..., :2])
    }


KINDS = (models, dataset, summary, estimator, setup)


def twin_answers(twin):
    time, command = teleoperation(0, seconds=4)
    return {
        "played": twin.play(tf.Episode(twin.joints, time, command, command=command))[::10],
        "servos": twin.servos,
        "ranges": [list(x.values()) for x in twin.ranges.values()],
    }
