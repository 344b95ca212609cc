"""The real arms' figures of docs/families.md: python -m benchmarks.sim_to_real [CASE ...] [--folder DIR]

It trains an informed estimator on a family round each case's URDF, estimates from the real training
log, and scores the torques on the case's test logs.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np

import torquefit as tf
from tests.shared import ARMS, scorer
from torquefit.base.tables import aligned
from torquefit.family import Spec, Spread
from torquefit.family._parameters import KINDS, NAMES
from torquefit.family.generation import generate
from torquefit.family.training import Budget, train_to_file
from torquefit.identify import MOVING
from torquefit.jobs import run_estimate

CASES = ("panda", "ur10e_six_runs")
# Neither URDF gives friction, and a UR10e's is far above the usual guess.
SPREAD = Spread(friction=(0.1, 6.0), payload=4.0, drives=True)
ROBOTS, STEPS, SPEC = 320, 600, Spec(spread=SPREAD, waypoints=8, noise=0.02)
SHORT = 6.0  # seconds of a log, where a prior matters most


def urdf_torque(path, case, log):
    """With the URDF's damping and friction, on the states that the scorer gives its own references."""
    arm = tf.Robot.load(path)._arm.with_only(case.joints)
    q = scorer().low_pass(log.on_grid(log.position), 2 * case.band, log.step)
    dq = np.gradient(q, log.step, axis=0)
    viscous, coulomb = np.array([(joint.damping, joint.friction) for joint in arm.joints]).T
    rigid = arm.tree.torque(arm.written, q, dq, np.gradient(dq, log.step, axis=0))
    return rigid + viscous * dq + coulomb * np.tanh(dq / MOVING)


def agreement(estimator, logs, robot):
    """How often the intervals from two runs of one arm overlap, and how wide they are."""
    found = [run_estimate(estimator, log, None, robot, ["outside-family"])["parameters"] for log in logs]
    low, high = np.array([[x["interval"] for x in own] for own in found]).transpose(2, 0, 1)
    first, second = np.triu_indices(len(logs), 1)
    overlaps = np.maximum(low[first], low[second]) <= np.minimum(high[first], high[second])
    widths = (high - low) / [np.ptp(x["family"]) for x in found[0]]
    kinds = np.array([KINDS[NAMES.index(x["name"])] for x in found[0]])
    rows = [["", "pairs that overlap", "width, of the family's"]]
    for kind, own in {"all": kinds != "", **{kind: kinds == kind for kind in KINDS}}.items():
        rows.append([kind, f"{overlaps[:, own].mean():.0%}", f"{widths[:, own].mean():.2f}"])
    print(aligned(rows), flush=True)


def shortened(log):
    rows = (log.time >= log.time.mean()) & (log.time < log.time.mean() + SHORT)
    rows = rows if np.ptp(log.time) > 2 * SHORT else log.time < log.time[0] + SHORT
    return tf.Episode(log.joints, log.time[rows], log.position[rows], torque=log.torque[rows])


def measure(name, folder):
    source, score = ARMS / "cases" / name, scorer()
    case, robot = score.Case(source), tf.Robot.load(source / "robot.urdf")
    generate(folder / "family", ROBOTS, SPEC, robot)
    if not (folder / "arm.tfam").exists():
        print(train_to_file(folder / "family", folder / "arm.tfam", True, Budget(steps=STEPS)).text())
    logs = tf.read(source / "train")
    if len(logs) > 1:
        agreement(folder / "arm.tfam", logs, robot)
    for key, own in {"estimate": logs, "short": shortened(logs[0])}.items():
        run_estimate(folder / "arm.tfam", own, folder / key, robot, ["outside-family"])

    urdfs = {"the URDF": source / "robot.urdf", "the estimate's URDF": folder / "estimate/robot.urdf"}
    models = {
        "fit": tf.fit(robot, tf.read(source / "train"), output=folder / "fit"),
        "fit --prior": tf.fit(robot, tf.read(source / "train"), prior=folder / "estimate"),
        f"fit, {SHORT:g} s": tf.fit(robot, shortened(logs[0])),
        f"fit --prior, {SHORT:g} s": tf.fit(robot, shortened(logs[0]), prior=folder / "short"),
    }
    urdfs["the fit's URDF"] = folder / "fit/robot.urdf"
    predictions = {key: [urdf_torque(path, case, log) for log in case.test] for key, path in urdfs.items()}
    for key, model in models.items():
        predictions[key] = [log.on_grid(model.predict(tf.read(log.path)[0])) for log in case.test]
    errors = {key: case.errors(own) for key, own in predictions.items()}
    rows = [
        [key, f"{score.geometric_mean(own):.3f}", *(f"{x:.2f}" for x in own)] for key, own in errors.items()
    ]
    print(aligned([[name, "N·m", *np.array(case.joints)[case.scored]], *rows]), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--folder", type=Path, help="keeps the families and estimators")
    arguments = parser.parse_args()
    logging.basicConfig(format="note: %(message)s")
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.cases:
            measure(name, (arguments.folder or Path(scratch)) / name)
