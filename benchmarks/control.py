"""The control tick's speed, and the closed-loop and real-arm figures: python -m benchmarks.control [NAME ...]

`speed` needs a C++ compiler and Eigen's headers. Pinocchio's come with its Python package.
"""

import logging
import os
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pinocchio as pin

import torquefit as tf
from tests.arms import multisine, random_urdf, rms
from tests.closed_loop import Rig, tracking_error
from tests.shared import ARMS, CASES, UR10E_LOAD, fit_case, ur10e_log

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
MAKE_A_STREAM = """
import time, torquefit
model, start = torquefit.load("model.tfit"), time.perf_counter()
model.stream(0.001)
print(time.perf_counter() - start)
"""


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


def stream(folder):
    """A warm Python step beside Pinocchio's Python `rnea`, and the seconds that making the stream takes."""
    model = fit_case("panda", None)
    model.save(folder / "model.tfit")
    for cache in ("empty", "filled"):
        command, environment = (
            [sys.executable, "-c", MAKE_A_STREAM],
            {"NUMBA_CACHE_DIR": str(folder / "cache")},
        )
        seconds = subprocess.check_output(command, cwd=folder, env=os.environ | environment, text=True)
        print(f"model.stream() with the cache {cache}: {float(seconds):.2f} s")
    peer, own = pin.buildModelFromXML(random_urdf(0, 7)), model.stream(0.001)
    guard, data = tf.Guard(model, 0.001, kp=100, kd=5), peer.createData()
    rows = list(zip(*multisine(np.arange(2000) / 1000, 7, seed=0), strict=True))
    calls = {
        "pin.rnea": lambda: [pin.rnea(peer, data, q, dq, ddq) for q, dq, ddq in rows],
        "stream.step": lambda: [own.step(q, dq, ddq) for q, dq, ddq in rows],
        "guard.step": lambda: [guard.step(q, dq, ddq, q, dq) for q, dq, ddq in rows],
    }
    rounds = [[timeit.timeit(call, number=1) for call in calls.values()] for _ in range(30)]
    times = 1e6 * np.min(rounds, axis=0) / len(rows)
    for name, time in zip(calls, times, strict=True):
        print(f"{name:12} {time:5.1f} µs, {time / times[0]:.1f} times Pinocchio's")


def filter_errors(model, logs, bandwidths=(None,)):
    """By where the states come from: each joint's RMS torque error, unfiltered, after a log's first 0.3 s."""
    errors, period = {}, model._fitted.period
    for log in logs:
        order, dt = (
            [log.joints.index(x) for x in model.joints],
            np.diff(log.time, prepend=log.time[0] - period),
        )
        q, dq = (None if x is None else x[:, order] for x in (log.position, log.velocity))

        def rate(signal, dt=dt):
            return np.diff(signal, axis=0, prepend=signal[:1]) / dt[:, None]

        states = {"smoothed": model.states(log)[:3], "differences of q": (q, rate(q), rate(rate(q)))}
        states |= {} if dq is None else {"differences of dq": (q, dq, rate(dq))}
        for bandwidth in bandwidths:
            for name, speeds in {"q": [None] * len(q), **({} if dq is None else {"q and dq": dq})}.items():
                own = tf.StateFilter(model, period, bandwidth=bandwidth)
                rows = [own.step(*row) for row in zip(q, speeds, dt, strict=True)]
                states[f"filter of {name} at {own.bandwidth:.3g} Hz"] = np.swapaxes(rows, 0, 1)
        for name, own in states.items():
            stream = model.stream()
            torque = np.array([stream.step(*row) for row in zip(*own, dt, strict=True)])
            errors.setdefault(name, []).append((torque - log.torque[:, order])[log.time > log.time[0] + 0.3])
    return {name: rms(np.concatenate(rows)) for name, rows in errors.items()}


def state_filter(folder):
    """Bandwidths on two training logs of each arm, and then the default alone on the test logs."""
    for name in CASES:
        model, case = fit_case(name, None), ARMS / "cases" / name
        scanned = model._fitted.smoothing.band * np.array([0.75, 1.0, 1.25, 1.5, 2.0])
        for part, logs, bandwidths in (("train", 2, scanned), ("test", None, [None])):
            errors = filter_errors(model, tf.read(case / part)[:logs], bandwidths)
            for source, own in errors.items():
                ratio = np.exp(np.mean(np.log(own / errors["smoothed"])))
                print(f"{name:15} {part:5} {source:32} {own.max():7.2f} N·m at worst, {ratio:6.2f} times")


def followers(folder):
    """The filter, the adapter and the observer on the Panda's model, in Python and under gcc -O3."""
    model, made = fit_case("panda", None), {}
    for kind in (tf.StateFilter, tf.Adapter, tf.ContactObserver):
        start = timeit.default_timer()
        made[kind] = kind(model, 0.001)
        print(f"making a {kind.__name__}: {timeit.default_timer() - start:.1f} s")
    states = multisine(np.arange(20_000) / 1000, 7, seed=0)
    rows = np.stack([*states, model.torque(*states)], axis=1)
    rows[:, 3] += np.random.default_rng(0).normal(0, 0.1, rows[:, 3].shape)
    calls = {
        "StateFilter.step": lambda q, dq, ddq, torque: made[tf.StateFilter].step(q, dq),
        "Adapter.update": made[tf.Adapter].update,
        "Adapter.step": lambda q, dq, ddq, torque: made[tf.Adapter].step(q, dq, ddq),
        "ContactObserver.step": lambda q, dq, ddq, torque: made[tf.ContactObserver].step(q, dq, torque),
    }
    for name, call in calls.items():
        times = [1e6 * timeit.timeit(partial(call, *row), number=1) for row in rows]
        print(f"{name:20} {np.median(times):5.1f} µs, 99% under {np.quantile(times, 0.99):5.1f} µs")
    tf.export_c(model, folder / "arm.c")
    source = Path(__file__).with_name("c_followers.c")
    subprocess.run(["cc", "-O3", "-I.", source, "arm.c", "-lm", "-o", "followers"], cwd=folder, check=True)
    subprocess.run(folder / "followers", input=rows.tobytes(), check=True)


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
    for benchmark in (speed, stream, followers, state_filter, pickup, real):
        if benchmark.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as scratch:
                benchmark(Path(scratch))
