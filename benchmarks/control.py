"""The C export's speed, and the closed-loop and real-arm figures: python -m benchmarks.control [NAME ...]

`speed` needs a C++ compiler and Eigen's headers. Pinocchio's come with its Python package.
"""

import logging
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pinocchio as pin

import torquefit as tf
from tests.closed_loop import Rig, tracking_error
from tests.shared import ARMS, UR10E_LOAD, fit_case, ur10e_log

PINOCCHIO = next(
    folder for folder in Path(pin.__file__).parents if (folder / "include" / "pinocchio").is_dir()
)
PEER_FLAGS = [
    "-std=c++17",
    "-O3",
    "-DNDEBUG",
    "-DBOOST_MPL_CFG_NO_PREPROCESSED_HEADERS",
    "-DBOOST_FUSION_INVOKE_MAX_ARITY=12",
]
PEER_FLAGS += ["-DBOOST_MPL_LIMIT_LIST_SIZE=30", "-DBOOST_MPL_LIMIT_VECTOR_SIZE=30"]


def speed(folder):
    """Both sides get -O3 for the plain instruction set. Pinocchio gets the model's own links."""
    includes = [f"-isystem{x}" for x in (PINOCCHIO / "include", "/usr/include/eigen3")]
    source = Path(__file__).with_name("c_peer.cpp")
    subprocess.run(["c++", *PEER_FLAGS, *includes, "-c", source, "-o", folder / "peer.o"], check=True)
    for name in ("panda", "baxter", "tx40", "ur10e_six_runs"):
        model = fit_case(name, None)
        tf.export_c(model, folder / "arm.c")
        subprocess.run(["cc", "-std=c99", "-O3", "-c", "arm.c"], cwd=folder, check=True)
        subprocess.run(["c++", "peer.o", "arm.o", "-o", "peer"], cwd=folder, check=True)
        tree, links = model._fitted.arm.tree, model._fitted.dynamics.links
        table = np.column_stack([tree.parents, tree.axes, tree.placements.reshape(-1, 16), links])
        given = " ".join(map(str, [len(table), *table.ravel()]))
        lines = subprocess.check_output([folder / "peer"], input=given, text=True).splitlines()
        times = {key: (float(mean), float(tail)) for key, mean, tail in map(str.split, lines)}
        for key, (mean, tail) in times.items():
            ratio = times["peer"][0] / mean
            print(f"{name:15} {key:6} {mean:5.0f} ns, 99.9% under {tail:5.0f} ns; {ratio:.1f} times faster")


def pickup(folder):
    rig = Rig(folder)
    for seed in (5, 6, 7):
        (record, masses), fixed = rig.pickup(seed), rig.pickup(seed, adapting=False)[0]
        errors = [
            1e3 * tracking_error(x, *span)
            for x, span in ((record, (2, 4)), (record, (6, 8)), (fixed, (6, 8)))
        ]
        print(f"2 s after picking up 2 kg: {masses[6000]:.3f} kg; tracking error in mrad", end=" ")
        print("before {:.3f}, after {:.3f}, without adapting {:.1f}".format(*errors))


def real(folder):
    robot = tf.Robot.load(ARMS / "cases" / "ur10e_six_runs" / "robot.urdf")
    bare, heavy = "19_14harm50sec", "19_14harm50secLoad"
    print(
        f"{UR10E_LOAD} kg with the authors' gains:",
        tf.payload(tf.fit(robot, ur10e_log(bare)), ur10e_log(heavy))["mass"],
    )
    found = tf.payload(tf.fit(robot, ur10e_log(bare, 0)), ur10e_log(heavy, 0), mass=UR10E_LOAD)
    factors = [1.0, *(gain["factor"] for gain in found["gains"])]
    later = tf.payload(tf.fit(robot, ur10e_log(bare, 1, factors)), ur10e_log(heavy, 1, factors))
    print(
        "factors",
        np.round(factors, 3),
        "not calibrated:",
        found["not_calibrated"],
        "second halves:",
        later["mass"],
    )
    model = fit_case("ur10e_six_runs", None)
    logs = [ur10e_log("01_22-push_pose_1"), *tf.read(ARMS / "cases" / "ur10e_six_runs" / "test")]
    for scale in (0.6, 0.8, 1.0, 1.2, 1.4):
        results = [tf.contacts(model, log, scale=scale) for log in logs]
        print(
            "thresholds",
            np.round(results[0]["thresholds"], 1),
            "contacts:",
            [len(x["events"]) for x in results],
        )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for benchmark in (speed, pickup, real):
        if benchmark.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as scratch:
                benchmark(Path(scratch))
