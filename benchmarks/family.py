"""The figures of docs/families.md: python -m benchmarks.family [--size hour|full|trial] [--folder DIR]

It generates the paper's family, trains each estimator and prints one table. With --folder, it
keeps its work there and resumes.
"""

import argparse
import logging
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import torch

import torquefit as tf
from torquefit.base.files import write_files
from torquefit.base.findings import CODES
from torquefit.base.tables import aligned
from torquefit.family import Spec, _folder, as_urdf
from torquefit.family._folder import PERIOD, SHARD, Family
from torquefit.family._network import INFORMED, Design
from torquefit.family._parameters import from_linear
from torquefit.family._scores import Scorer
from torquefit.family.estimator import decode
from torquefit.family.generation import generate, sensed
from torquefit.family.training import Budget, scores, spans_of, train_estimator
from torquefit.model import terms


class Size(NamedTuple):
    robots: int
    main: dict  # the training of the paper's encoder
    short: dict  # of the encoders that are compared with each other
    informed: dict
    in_gazebo: int  # robots
    fitted: int  # of the test robots


SIZES = {
    "hour": Size(2048, {"steps": 7000}, {"steps": 1000}, {"steps": 1000}, 16, 48),
    "full": Size(8192, {"paper": True}, {"paper": True}, {"steps": 20_000}, 256, 819),
    "trial": Size(20, {"steps": 2}, {"steps": 1}, {"steps": 1}, 2, 2),
}
NOISE = 0.02
# Name → the family, the design, which training of the size, and whether with secondary sampling.
ESTIMATORS = {
    "paper": ("clean", Design(), "main", True),
    "paper, short": ("clean", Design(), "short", True),
    "paper, short, no Jacobians": ("clean", Design(jacobians=False), "short", True),
    "paper, short, no secondary sampling": ("clean", Design(), "short", False),
    "paper, short, noise": ("noisy", Design(), "short", True),
    "informed": ("clean", INFORMED, "informed", True),
    "informed, noise": ("noisy", INFORMED, "informed", True),
}


def noisy_copy(family, folder):
    """What `generate --noise` would write, without simulating again."""
    spec = msgspec.structs.replace(family.spec, noise=NOISE)
    manifest = msgspec.structs.replace(_folder.read_manifest(family.folder), spec=spec)
    files = {_folder.MANIFEST: msgspec.json.encode(manifest), _folder.URDF: family.arm.urdf.content}
    write_files({folder / name: content for name, content in files.items()})
    for shard in {member.number // SHARD for member in family.members}:
        own = [(k, x.number) for k, x in enumerate(family.members) if x.number // SHARD == shard]
        signals = np.concatenate([sensed(family.signals(k), spec, number) for k, number in own])
        runs = _folder.read_runs(family.folder, shard)
        files = _folder.shard_files(folder, runs, [b""] * len(runs), signals)
        write_files({path: content for path, content in files.items() if content})


def trained(folder, size, name):
    path, (family, design, training, secondary) = folder / f"{name}.tfam", ESTIMATORS[name]
    if not path.exists():
        budget = Budget(**getattr(size, training), secondary=secondary)
        train_estimator(Family.open(folder / family), design, budget, path)
        print(f"Trained: {name}", flush=True)
    return decode(path)


def in_both_engines(folder, size):
    """Robots of another seed, so that no estimator has seen them. Gazebo is slow, so runs are short."""
    engines = ("mujoco", "gazebo")
    return {x: generate(folder / x, size.in_gazebo, Spec(seed=1000, engine=x, waypoints=8)) for x in engines}


def fitted(folder, size):
    """The tables of the URDFs that `fit` writes for the test robots, starting from the family's mean."""
    path, family = folder / "fitted.npy", Family.open(folder / "clean")
    if not path.exists():
        logging.getLogger("torquefit").setLevel(logging.ERROR)
        mean = family.tables[family.split("training")].mean(axis=0)
        write_files({folder / "mean.urdf": as_urdf(family.arm, mean)})
        robot, tables = tf.Robot.load(folder / "mean.urdf"), []
        for place in family.split("test")[: size.fitted]:
            q, dq, torque = family.signals(place).swapaxes(0, 1)
            log = tf.Episode(robot.joints, np.arange(len(q)) * PERIOD, q, velocity=dq, torque=torque)
            found = tf.fit(robot, log, accept=list(CODES))._fitted.variants["urdf_export"]
            friction = [found.coefficient(kind) for kind in (terms.Viscous, terms.Coulomb)]
            tables.append(from_linear(np.column_stack([found.links, *friction])))
        np.save(path, tables)
    return np.load(path)


def untrained(estimator):
    """With a head of zeros, the informed network gives what least squares found."""
    for weights in estimator.network.head.parameters():
        torch.nn.init.zeros_(weights)
    return estimator


def table(folder, size):
    family = Family.open(folder / "clean")
    scorer, test = Scorer.of(family), family.split("test")
    estimators = {name: trained(folder, size, name) for name in ESTIMATORS}

    def scored(own, robots, places):
        prior = own.estimator.prior if own.estimator.design.informed else None
        spans = spans_of(robots, places, prior)[-1]
        return scores(robots, own.estimator, own.calibration, spans, scorer)

    rows, some = {"each target's mean": estimators["paper"].outcome.family_mean}, test[: size.fitted]
    for name, own in estimators.items():
        rows[name] = own.outcome.whole_run
        if "," not in name:
            rows[f"{name}, one window"] = own.outcome.one_window
    rows[f"fit, {len(some)} robots"] = scorer.scores(family.tables[some], fitted(folder, size))
    for name in ("paper", "informed"):
        rows[f"{name}, the same {len(some)}"] = scored(estimators[name], family, some)
        for engine, others in in_both_engines(folder, size).items():
            count = len(others.members)
            rows[f"{name}, {count} robots in {engine}"] = scored(estimators[name], others, np.arange(count))
    untrained(estimators["informed"].estimator)
    rows["informed, before training"] = msgspec.structs.replace(
        scored(estimators["informed"], family, test), coverage=None
    )
    header = ["", "pooled R²", "RMSE", "mean R²", *rows["paper"].r2_per_kind, "covered"]
    print(aligned([header, *([name, *row.cells()] for name, row in rows.items())]))
    print(f"\nRobots: {estimators['paper'].outcome.robots}; failed runs: {len(family.failures)}")
    for name in ("paper", "informed"):
        print(f"\n{name}: steps, pooled R² and mean R² on two windows of validation robots")
        print("; ".join("{}: {:.3f} {:.3f}".format(*point) for point in estimators[name].outcome.curve))
        print("  ".join(f"{target} {r2:.2f}" for target, r2 in rows[name].r2_per_target.items()))


def run(job):
    job()


def main(folder, size):
    started = time.monotonic()
    family = generate(folder / "clean", size.robots, Spec())
    noisy_copy(family, folder / "noisy")
    print(f"Generated in {(time.monotonic() - started) / 60:.1f} minutes", flush=True)
    # Small networks gain more from a process each than from threads.
    os.environ.update(NUMBA_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    jobs = [partial(trained, folder, size, name) for name in ESTIMATORS]
    jobs[1:1] = [partial(in_both_engines, folder, size), partial(fitted, folder, size)]
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(run, jobs))
    table(folder, size)
    print(f"\n{(time.monotonic() - started) / 60:.1f} minutes, and {sum(os.times()[:4]) / 60:.1f} of CPU")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, default="hour")
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments.folder or Path(scratch), SIZES[arguments.size])
