"""Elseiagy and colleagues' headline, like for like: python -m benchmarks.paper_transformer [--folder DIR]

It generates the authors' family, trains their encoder and the informed estimator, and scores both as the
authors do and as we do. With --folder, it keeps its work there and resumes.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np

from torquefit.base.tables import aligned
from torquefit.family import Spec
from torquefit.family._network import INFORMED, Design
from torquefit.family._scores import Scorer
from torquefit.family.estimator import decode
from torquefit.family.generation import generate
from torquefit.family.training import Budget, answers, spans_of, train_estimator

PAPER = ["the paper, on 8,192 robots", "0.8633", "0.1116", "", "> 0.97", "", "> 0.95", "", "> 0.6"]
_RESAMPLES = 200


def timed(path, job):
    """Does a job unless it was done before, and gives its minutes of processor time."""
    if not path.exists():
        start = time.process_time()
        job()
        path.write_text(json.dumps((time.process_time() - start) / 60))
    return json.loads(path.read_text())


def rows_of(name, estimator, family):
    """The authors score each window alone. The spread is over resamples of the test robots."""
    test = family.split("test")
    spans = spans_of(family, test, estimator.prior if estimator.design.informed else None)
    truth, random, found = family.tables[test], np.random.default_rng(0), {}
    for length, own in {"one window": spans[0], "a whole run": spans[-1]}.items():
        tables = answers(family, estimator, own)[0]
        for scaling, grouped in {"their scaling": True, "each target's own": False}.items():
            scorer, picks = (
                Scorer.of(family, grouped),
                random.integers(len(test), size=(_RESAMPLES, len(test))),
            )
            scores = scorer.scores(truth, tables)
            spread = np.std([scorer.scores(truth[k], tables[k]).r2_pooled for k in picks])
            row = [f"{name}, {length}, {scaling}", *scores.cells()[:-1]]
            found[length, grouped] = scores, [row[0], f"{row[1]} ± {spread:.3f}", *row[2:]]
    return found


def main(folder, robots, steps, seed):
    spec, results = Spec(seed=seed, published=True), {}
    minutes = {
        "generating": timed(folder / "generated.json", lambda: generate(folder / "published", robots, spec))
    }
    family = generate(folder / "published", robots, spec)
    for name, design, own in ("their encoder", Design(), steps), ("informed", INFORMED, steps // 14 + 1):
        path, budget = folder / f"{name}.tfam", Budget(steps=own, seed=seed)
        job = lambda: train_estimator(family, design, budget, path)  # noqa: B023, E731
        minutes[f"{name}, {own} steps"] = timed(path.with_suffix(".json"), job)
        results[name] = rows_of(name, (trained := decode(path)).estimator, family)
    truth = family.tables[family.split("test")]
    mean = np.broadcast_to(trained.estimator.population.mean, truth.shape)
    table = [["", "pooled R²", "RMSE", "mean R²", "mass", "centre", "inertia", "viscous", "Coulomb"], PAPER]
    table += [row for own in results.values() for _, row in own.values()]
    for scaling, grouped in {"their scaling": True, "each target's own": False}.items():
        table.append(
            [f"the family's mean, {scaling}", *Scorer.of(family, grouped).scores(truth, mean).cells()[:-1]]
        )
    print(aligned(table))
    theirs, ours = (own["one window", True][0].r2_per_target for own in results.values())
    better = sum(ours[target] > theirs[target] for target in ours)
    print(f"\nFrom one window, the informed estimator is better on {better} of {len(ours)} targets.")
    print(f"Seed {seed}; robots: {trained.outcome.robots}; failed runs: {len(family.failures)}.")
    print("Minutes of one core: " + "; ".join(f"{name} {x:.1f}" for name, x in minutes.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robots", type=int, default=4096)
    parser.add_argument("--steps", type=int, default=14_000, help="of the authors' encoder")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", type=Path)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (kept := asked.folder or Path(scratch)).mkdir(parents=True, exist_ok=True)
        main(kept, asked.robots, asked.steps, asked.seed)
