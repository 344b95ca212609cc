"""The figures of docs/federated-networks.md: python -m benchmarks.federation [PART ...]"""

import argparse
import itertools
import json
import logging
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import get_args

import numpy as np
from msgspec.structs import replace

import torquefit as tf
from tests import elastic_arm
from tests.shared import ARMS
from torquefit.federate.rounds import LocalGrid, RoundSettings, run_rounds
from torquefit.federate.rounds._networks import shared_network, tick_of
from torquefit.federate.rounds._settings import StrategyName
from torquefit.identify import stretches_of
from torquefit.jobs.federate_rounds import SIMULATED, merge_sites, prepare_site
from torquefit.logs import interpolate, recordings
from torquefit.residual.neural import Ticks

# The middle of each workspace, in joint angles, and its clients: ten of the 18 share two workspaces.
WORKSPACES = {
    (0.0, 0.0, 0.8): 5,
    (0.7, -0.3, 1.2): 5,
    (-1.0, -0.9, 0.5): 2,
    (1.6, 0.5, -0.7): 2,
    (-1.8, -1.2, 1.7): 2,
    (2.6, -0.6, -0.6): 2,
}
_SETTLING = 1.5  # seconds at each end of a test log that are not scored, as the GRU's windows are not full
_PAPER = RoundSettings("gru", rounds=500, batch=1024, rate=1e-3)
_EPOCHS = 10  # of the paper, in a round
_GRU_ROUNDS, _GRU_STEPS, _RESIDUAL_STEPS = 80, {"elastic": 10, "baxter": 4}, 25
_CLIP, _NOISES = 1.0, (0.0, 0.01, 0.1, 1.0)


@dataclass
class Scenario:
    robot: tf.Robot
    logs: dict  # by site
    tests: list

    @cached_property
    def merged(self):
        return merge_sites(self.robot, self.logs)

    @cached_property
    def sites(self):
        return {
            name: prepare_site(self.merged[0], logs, SIMULATED, seed=k)
            for k, (name, logs) in enumerate(self.logs.items())
        }

    @cached_property
    def pooled(self):
        return prepare_site(self.merged[0], [log for logs in self.logs.values() for log in logs], SIMULATED)

    def error(self, predict):
        """The mean absolute error against the logged, unfiltered torque, in N·m."""
        errors = []
        for log in self.tests:
            inside = (log.time >= log.time[0] + _SETTLING) & (log.time <= log.time[-1] - _SETTLING)
            torque = log.torque[:, [log.joints.index(joint) for joint in self.merged[0].joints]]
            errors.append(np.abs(predict(log) - torque)[inside].mean())
        return float(np.mean(errors))

    def train(self, settings, sites=None):
        (model, shared), plain = self.merged, settings.network == "gru"
        grid = LocalGrid({name: site.answer for name, site in (sites or self.sites).items()})
        result = run_rounds(grid, model._fitted, settings)
        sent = result.state.to_sites + result.state.from_sites + (0 if plain else shared)
        predict = self._predictor(result) if plain else tf.Model(result.fitted).predict
        return {"error": self.error(predict), "bytes": None if sites else sent}

    def _predictor(self, result):
        """The plain GRU at all ticks at once. `Model.predict` gives the same, but tick by tick."""
        network = shared_network(result.fitted.dynamics.network.design, result.state.moments)
        network.assign(np.frombuffer(result.state.weights, "<f4"))

        def predict(log):
            times, examples = self._test_ticks[log.name]
            network.read(examples)
            return interpolate(log.time, times, network.torque(np.arange(len(times))))

        return predict

    @cached_property
    def _test_ticks(self):
        fitted, found = self.merged[0]._fitted, {}
        for log in self.tests:
            stretches = stretches_of(fitted, [own.on(fitted.arm) for own in recordings(log)], 1000)
            ticks = Ticks(stretches, fitted.dynamics.drive, tick_of(fitted))
            examples = ticks.examples(
                np.zeros(len(ticks.inputs), int), [fitted.dynamics], fitted.smoothing.band
            )
            found[log.name] = np.concatenate(ticks.times), examples
        return found

    def central(self, settings):
        """As many steps as the federation takes in all. Few rounds, since each restarts the optimiser."""
        return self.train(_in_one_place(settings, 1), {"all": self.pooled})

    def alone(self, settings):
        """Each site takes as many steps as it would in the federation."""
        own = _in_one_place(settings, len(self.sites))
        return {"error": np.mean([self.train(own, dict([site]))["error"] for site in self.sites.items()])}

    def fitted_alone(self):
        models = (tf.fit(self.robot, logs) for logs in self.logs.values())
        return {"error": np.mean([self.error(model.predict) for model in models])}


def _in_one_place(settings, sites, rounds=10):
    steps = settings.rounds * settings.per_round * settings.steps // sites
    return replace(settings, rounds=rounds, steps=steps // rounds, quorum=1)


def elastic(seed, folder, longer=1):
    """Each client has one to three runs of 20 s, and the test has 20 s of other motion in every workspace.

    In the two workspaces that most clients share, their runs are `longer` times as long.
    """
    (folder / "arm.urdf").write_text(elastic_arm.urdf(tip=True))
    random = np.random.default_rng(seed)

    def runs(centre, count, seconds=20):
        return [elastic_arm.record(random.integers(1 << 32), seconds, centre=centre) for _ in range(count)]

    centres = [centre for centre, clients in WORKSPACES.items() for _ in range(clients)]
    seconds = {centre: 20 * (longer if clients > 2 else 1) for centre, clients in WORKSPACES.items()}
    logs = {f"site {k:02}": runs(x, random.integers(1, 4), seconds[x]) for k, x in enumerate(centres)}
    return Scenario(tf.Robot.load(folder / "arm.urdf"), logs, [runs(centre, 1)[0] for centre in WORKSPACES])


def baxter():
    """Each training run is a site."""
    case = ARMS / "cases" / "baxter"
    logs = {path.stem: list(tf.read(path)) for path in sorted((case / "train").iterdir())}
    return Scenario(tf.Robot.load(case / "robot.urdf"), logs, list(tf.read(case / "test")))


def jobs(part, seed, full):
    """By row, a function of the scenario. Every strategy gets the same budget."""

    def gru(scenario, strategy="fedavg"):
        if not full:
            return RoundSettings("gru", strategy, _GRU_ROUNDS, steps=_GRU_STEPS[part], seed=seed)
        ticks = np.mean([len(site.data.training) for site in scenario.sites.values()])
        steps = _EPOCHS * int(np.ceil(ticks / _PAPER.batch))
        return replace(_PAPER, strategy=strategy, steps=steps, seed=seed)

    def residual(**changes):
        return lambda x: x.train(replace(short, **changes))

    short, strategies = RoundSettings(steps=_RESIDUAL_STEPS, seed=seed), get_args(StrategyName)
    rows = {
        "physical, merged": lambda x: {"error": x.error(x.merged[0].predict), "bytes": x.merged[1]},
        "GRU, each site alone": lambda x: x.alone(gru(x)),
        **{f"GRU, {name}": lambda x, name=name: x.train(gru(x, name)) for name in strategies},
        "GRU, central": lambda x: x.central(gru(x)),
        "residual, fedavg": residual(),
        "residual, central": lambda x: x.central(short),
    }
    if part == "elastic" or full:
        rows["physical, each site alone"] = Scenario.fitted_alone
        rows |= {f"residual, {name}": residual(strategy=name) for name in strategies}
        rows |= {f"residual, clip {_CLIP:g}, noise {x:g}": residual(clip=_CLIP, noise=x) for x in _NOISES}
    if part == "elastic" and seed == 0 and not full:
        longer = 4 * _GRU_ROUNDS
        rows["GRU, fedavg, four times the rounds"] = lambda x: x.train(replace(gru(x), rounds=longer))
        more = 4 * _GRU_STEPS[part]
        rows["GRU, fedavg, four times the steps"] = lambda x: x.train(replace(gru(x), steps=more))
        rows["residual, fedavg, four times the steps"] = residual(steps=4 * _RESIDUAL_STEPS)
    return rows


def measure(part, seeds, full, folder):
    """By row, each seed's result. A result that `folder` holds is not computed again."""
    table, real = {}, cache(baxter)
    for seed in range(seeds):
        scenario = real if part == "baxter" else cache(partial(elastic, seed, folder))
        for row, job in jobs(part, seed, full).items():
            path = folder / f"{part}{' full' * full} {seed} {row}.json"
            if not path.exists():
                start = time.process_time()
                result = job(scenario()) | {"seconds": time.process_time() - start}
                path.write_text(json.dumps(result))
                print(f"  seed {seed}, {row}: {result['error']:.3f}", file=sys.stderr, flush=True)
            table.setdefault(row, []).append(json.loads(path.read_text()))
    return table


def show(table):
    def figures(row, key="error"):
        return np.array([own.get(key) or np.nan for own in table[row]])

    def spread(values, digits):
        mean = f"{values.mean():.{digits}f}"
        return f"{mean} ± {values.std(ddof=1):.{digits}f}" if len(values) > 1 else mean

    print(f"  {'':40}{'error, N·m':18}MB")
    for row in sorted(table):
        sent = figures(row, "bytes").mean() / 1e6
        print(f"  {row:40}{spread(figures(row), 3):18}{'' if np.isnan(sent) else round(sent, 1)}")
    pairs = itertools.product(("GRU", "residual"), ("fedcubenq", "rarity"), ("fedavg", "uniform"))
    for network, new, old in pairs:
        if f"{network}, {new}" in table:
            gain = 100 * (1 - figures(f"{network}, {new}") / figures(f"{network}, {old}"))
            print(f"  {network}: {new} gains {spread(gain, 1)}% over {old}; by seed, {gain.round(1)}")
    for key in "error", "bytes":
        ratio = figures("residual, fedavg", key) / figures("GRU, fedavg", key)
        print(f"  merged physics + residual has {spread(ratio, 3)} of the {key} of the GRU under FedAvg")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help="elastic or baxter; by default, both")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--full", action="store_true", help="the paper's budget for the GRU; it takes days")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep each result here, and resume")
    asked = parser.parse_args()
    if unknown := set(asked.parts) - set(_GRU_STEPS):
        parser.error(f"there is no part {unknown.pop()}")
    with tempfile.TemporaryDirectory() as scratch:
        (kept := asked.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for part in asked.parts or _GRU_STEPS:
            print(part)
            show(measure(part, asked.seeds, asked.full, kept))
