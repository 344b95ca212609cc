"""The figures of docs/networks.md: python -m benchmarks.networks [PART ...]"""

import logging
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import torquefit as tf
from tests import elastic_arm
from tests.arms import multisine, rms
from tests.networks import with_network
from tests.shared import ARMS, CASES, scorer
from torquefit.logs import recordings
from torquefit.model import Dynamics
from torquefit.residual.neural import Options
from torquefit.residual.neural._examples import Ticks
from torquefit.residual.neural._fit import FoldedLogs
from torquefit.residual.neural._train import _WIDTH, new_network
from torquefit.training import Schedule, choose_device, train

ARCHITECTURES = ("mlp", "gru", "transformer", "bigru")
_STEPS, _PERIOD = 20_000, 0.001


def paper_network(features, targets, epochs=100):
    """Mower, Zong and Bou-Ammar's network on standardised arrays, as a function of features."""
    x_mean, y_mean = features.mean(axis=0), targets.mean(axis=0)
    x_scale, y_scale = features.std(axis=0) + 1e-9, targets.std(axis=0) + 1e-9

    def scaled(values):
        return torch.tensor((values - x_mean) / x_scale, dtype=torch.float32)

    x, y = scaled(features), torch.tensor((targets - y_mean) / y_scale, dtype=torch.float32)
    torch.manual_seed(0)
    linear, relu = torch.nn.Linear, torch.nn.ReLU()
    network = torch.nn.Sequential(
        linear(x.shape[1], 128), relu, linear(128, 128), relu, linear(128, y.shape[1])
    )

    def loss(random):
        rows = random.integers(len(x), size=1024)
        return torch.nn.functional.mse_loss(network(x[rows]), y[rows])

    # The paper holds nothing out, so the score is the training error.
    schedule = Schedule(rounds=1, steps=epochs * -(-len(x) // 1024), rate=1e-4, falling=False)
    train(network, loss, lambda: ((network(x) - y).square().mean().item(), []), schedule)
    return lambda values: network(scaled(values)).detach().numpy() * y_scale + y_mean


def paper(folder):
    from benchmarks import protocol

    for name in ("simulated", "baxter"):
        data = protocol.simulated(folder) if name == "simulated" else protocol.real(name)
        for variant, hybrid in ("network", False), ("rigid + network", True):
            learned = paper_network(data.train.features, data.train.torque - hybrid * data.train.rigid)
            errors = data.test.relative_errors(hybrid * data.test.rigid + learned(data.test.features))
            print(f"  {name:10}{variant:16}{errors.min():9.2g} to {errors.max():.2g}", flush=True)


def error(model, episodes):
    """Per joint, below the fit's band. The first second is left out, in which a network alone is silent."""
    errors, band = [], model._fitted.smoothing.band
    for episode in episodes:
        step = np.median(np.diff(episode.time))
        second = round(1 / step)
        errors.append(scorer().low_pass(model.predict(episode) - episode.torque, band, step)[second:-second])
    return rms(np.concatenate(errors))


def covered(model, episodes):
    return np.concatenate([abs(model.predict(x) - x.torque) <= model.uncertainty(x) for x in episodes]).mean()


def latency(model):
    """The median and the 99.9th percentile of a stream's step in a 1 kHz loop, in µs."""
    clock, stream, spans = np.arange(_STEPS) * _PERIOD, model.stream(_PERIOD), []
    now, later = (multisine(clock + lead, len(model.joints), 0) for lead in (0, model.look_ahead))
    for state, ahead in zip(zip(*now, strict=True), zip(*later, strict=True), strict=True):
        start = time.perf_counter()
        stream.step(*state, ahead=ahead)
        spans.append(time.perf_counter() - start)
    return 1e6 * np.percentile(spans, [50, 99.9])


def compare(robot, logs, tests, minutes=None):
    """Every architecture, alone and as a residual, relative to the physical model.

    With `minutes` the networks are hardly trained, which is enough to time their steps.
    """
    physical = tf.fit(robot, logs)
    fitted, dynamics = physical._fitted, physical._fitted.dynamics
    folded = FoldedLogs.of_a_new_network(fitted, [log.on(fitted.arm) for log in recordings(logs)], seen=True)
    # Alone, a network gets no load from the links, no gate and no gains.
    nothing = Dynamics(
        replace(dynamics.drive, reference=0 * dynamics.links), 0 * dynamics.links, 0 * dynamics.coefficients
    )
    ticks, members = Ticks(folded.ticks.stretches, nothing.drive, folded.ticks.tick), len(folded.fits.models)
    whole = ticks.examples(folded.examples.folds, [nothing] * members, fitted.smoothing.band)
    untamed = {"gain": np.ones(len(physical.joints)), "reach": np.array([1e6, 2e6])}
    reference = error(physical, tests)

    def show(name, model, seconds):
        ratio = scorer().geometric_mean(error(model, tests) / reference) if minutes is None else np.nan
        median, slowest = latency(model)
        print(f"  {name:24}{ratio:8.3f}{seconds:10.0f}{median:11.0f}{slowest:11.0f}", flush=True)

    print(f"  {'on ' + choose_device('auto').type:24}   error  train, s median, µs  99.9%, µs")
    show("physical", physical, 0)
    for architecture in ARCHITECTURES:
        for role, base, examples, changes in (
            ("residual", dynamics, folded.examples, {}),
            ("alone", nothing, whole, untamed),
        ):
            start = time.process_time()
            network = new_network(architecture, folded.ticks.tick, examples, Options(minutes=minutes)).network
            seconds = time.process_time() - start
            own = replace(base, network=replace(network, arrays=network.arrays | changes))
            show(f"{architecture}, {role}", tf.Model(replace(fitted, variants={"model": own})), seconds)


def elastic(folder):
    (folder / "arm.urdf").write_text(elastic_arm.urdf())
    logs = [elastic_arm.record(seed) for seed in range(6)]
    return tf.Robot.load(folder / "arm.urdf"), logs, [elastic_arm.record(seed) for seed in range(30, 34)]


def trust(folder):
    robot, logs, tests = elastic(folder)
    physical, neural = tf.fit(robot, logs), tf.fit(robot, logs, residual="neural")
    changes = {
        "1.3 times as fast": {"speed": 1.3},
        "twice as fast": {"speed": 2},
        "at the workspace's edge": {"centre": (0.0, 0.0, 1.6)},
        "in an unvisited place": {"centre": (1.5, -1.2, -0.8)},
    }
    motions = {name: [elastic_arm.record(seed, **own) for seed in (40, 41)] for name, own in changes.items()}
    for name, episodes in {"like the training": tests, **motions}.items():
        ratios = error(neural, episodes) / error(physical, episodes)
        inside = covered(neural, episodes)
        overall = scorer().geometric_mean(ratios)
        print(
            f"  {name:26}{overall:.3f} of the physical error {ratios.round(2)}; the band covers {inside:.1%}"
        )


def cases(folder, names=CASES, seed=0):
    """The scorer's error on each real arm, as a share of the default fit's."""
    print(f"  {'':16}   error  by ripples  network  joints  covered  seconds")
    for name in names:
        case = scorer().Case(ARMS / "cases" / name)
        robot = tf.Robot.load(case.folder / "robot.urdf", setup=case.setup if case.setup.exists() else None)
        logs, tests = tf.read(case.folder / "train"), [tf.read(log.path)[0] for log in case.test]
        plain, start = tf.fit(robot, logs, seed=seed), time.process_time()
        model = tf.fit(robot, logs, seed=seed, residual="neural")
        seconds, network = time.process_time() - start, model._fitted.dynamics.network
        reference, *errors = (
            case.errors([log.on_grid(own.predict(x)) for log, x in zip(case.test, tests, strict=True)])
            for own in (plain, model, with_network(model, None))
        )
        whole, ripples = (scorer().geometric_mean(own / reference) for own in errors)
        kind = "shared" if network.design.width != _WIDTH else "whole"
        figures = f"{whole:8.3f}{ripples:12.3f}{kind:>9}{np.count_nonzero(network.arrays['gain']):8}"
        print(f"  {name:16}{figures}{covered(model, tests):9.1%}{seconds:9.0f}", flush=True)


def baxter(folder):
    case = ARMS / "cases" / "baxter"
    return tf.Robot.load(case / "robot.urdf"), tf.read(case / "train"), tf.read(case / "test")


def tuning_splits(folder):
    """Baxter, and by name: old logs, unseen motion like them, new logs, and unseen motion like those."""
    robot, (random, *spirals), (_, _, spiral, _) = baxter(folder)
    signals = random.time, random.position, random.velocity, random.torque
    start, end = (
        tf.Episode(random.joints, time, position, velocity=velocity, torque=torque)
        for time, position, velocity, torque in zip(
            *(np.split(x, [int(0.7 * len(x))]) for x in signals), strict=True
        )
    )
    return robot, {
        "another kind": (spirals, [spiral], [start], [end]),
        "more of the same": ([random, *spirals[:5]], [spiral], spirals[5:], [spiral]),
    }


def fine_tuned(robot, earlier, logs, groups):
    """What `fit --from` states, and the errors on each group of logs as a share of the earlier model's."""
    tuned = tf.fit(robot, logs, start_from=earlier)
    shares = [np.divide(*(tf.evaluate(x, own)["model"] for x in (tuned, earlier))) for own in groups]
    return tuned._fitted.results.network.tuning, [scorer().geometric_mean(own) for own in shares]


def tuning(folder):
    robot, splits = tuning_splits(folder)
    print(f"  {'':42}     new  unseen     old  unseen")
    for name, (old, like_old, new, like_new) in splits.items():
        tf.fit(robot, old, residual="neural").save(folder / "earlier.tfit")
        for rehearsed, logs in ("made-up states", new), ("the old logs", new + old):
            groups = new, like_new, old, like_old
            stated, shares = fine_tuned(robot, tf.load(folder / "earlier.tfit"), logs, groups)
            print(f"  {name:24}{rehearsed:18}{''.join(f'{x:8.3f}' for x in shares)}  {stated}", flush=True)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = {
        "cases": cases,
        "seeds": lambda x: [cases(x, seed=seed) for seed in (1, 2)],
        "trust": trust,
        "tuning": tuning,
        "elastic": lambda x: compare(*elastic(x)),
        "baxter": lambda x: compare(*baxter(x)),
        "latency": lambda x: compare(*baxter(x), minutes=0.005),
        "paper": paper,
    }
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or parts:
            print(part)
            parts[part](Path(scratch))
