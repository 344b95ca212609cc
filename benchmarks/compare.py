"""What `compare` names on simulated and real arms: python -m benchmarks.compare [NAME ...]"""

import itertools
import logging
import sys
import tempfile
from pathlib import Path

import numpy as np

import torquefit as tf
from tests.closed_loop import LOAD, Rig
from tests.shared import ARMS, CASES, fit_case, ur10e_log


def named(result):
    return {(x["kind"], x["owner"]) for x in result["differences"]}


def nearest(result):
    """The largest change, over its limit."""
    return max(abs(x["changes"][1]) / x["limits"][1] for x in result["quantities"])


def mass(result):
    return next(x for x in result["quantities"] if x["name"] == "mass")


def simulated(folder):
    """The demo's arm in MuJoCo. Every fit has 30 s of a random motion of its own."""
    rig = Rig(folder)
    arm, joints = rig.scenario["arm"], rig.robot.joints
    for seed in range(10):
        factors = 1 + 0.2 * (np.arange(len(joints)) == seed % len(joints))
        worn = arm | {key: (factors * arm[key]).tolist() for key in ("viscous", "coulomb")}
        changes = {}, {}, {"arm": worn}, {"payload": [LOAD | {"mass": 0.2}]}
        first, *others = (
            tf.fit(rig.robot, rig.record(30, 10 * seed + k, **x).episode()) for k, x in enumerate(changes)
        )
        same, rubbing, laden = (tf.compare(first, other, tool="tool") for other in others)
        shares = [f"{x['share']:+.1%}" for x in rubbing["differences"] if x["share"]]
        print(f"seed {seed}: unchanged {named(same)}, at most {nearest(same):.2f} of a limit")
        print(f"  20% at {joints[seed % len(joints)]}: {named(rubbing)} {shares}")
        print(f"  0.2 kg: {named(laden)} {mass(laden)['changes'][1]:.3f} kg", flush=True)


def real(folder):
    """The UR10e's runs one by one, and Baxter's three by three."""
    fits = {}
    for name, size in (("ur10e_six_runs", 1), ("baxter", 3)):
        case = ARMS / "cases" / name
        robot, paths = tf.Robot.load(case / "robot.urdf"), sorted((case / "train").iterdir())
        fits[name] = [tf.fit(robot, tf.read(*paths[k : k + size])) for k in range(0, len(paths), size)]
        pairs = [tf.compare(pair) for pair in itertools.combinations(fits[name], 2)]
        print(f"{name}: {sum(bool(named(x)) for x in pairs)} of {len(pairs)} pairs name something,", end=" ")
        print(f"at most {max(map(nearest, pairs)):.2f} of a limit\n{pairs[0]}", flush=True)
    robot = tf.Robot.load(ARMS / "cases" / "ur10e_six_runs" / "robot.urdf")
    laden = tf.fit(robot, ur10e_log("19_14harm50secLoad"))
    for result in (tf.compare(plain, laden) for plain in fits["ur10e_six_runs"]):
        print(f"against the load: {named(result)} {mass(result)['changes'][1]:.2f} kg")
    print(tf.compare(*fits["ur10e_six_runs"], laden))


def days(folder):
    """Each case's training logs against its test logs: other motion, and for some another day."""
    for name in CASES:
        case = ARMS / "cases" / name
        setup = case / "setup.toml"
        robot = tf.Robot.load(case / "robot.urdf", setup=setup if setup.exists() else None)
        try:
            result = tf.compare(fit_case(name, None), tf.fit(robot, tf.read(case / "test")))
        except tf.DataError as error:
            print(f"{name}: {error}")
        else:
            print(f"{name}: at most {nearest(result):.2f} of a limit\n{result}", flush=True)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for benchmark in (simulated, real, days):
        if benchmark.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as scratch:
                benchmark(Path(scratch))
