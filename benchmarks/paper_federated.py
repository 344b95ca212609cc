"""Jimenez-Perera and colleagues' headline, like for like: python -m benchmarks.paper_federated [--keep DIR]

Their recordings are not public, so their 18 sites and six workspaces go on a simulated elastic arm. How
much motion each of their sites has is not known either, so that is varied.
"""

import argparse
import json
import logging
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.federation import elastic, jobs
from torquefit.base.tables import aligned

# By name, how many times as long the runs are in the two workspaces that ten sites share.
SETTINGS = {"runs of one length": 1, "shared workspaces' runs 4 times as long": 4}
ROWS = ("GRU, fedavg", "GRU, uniform", "GRU, fedcubenq", "residual, fedavg")


def measured(folder, longer, seed, full):
    """By row, its error and seconds. A result that `folder` holds is not computed again."""
    scenario, found = cache(partial(elastic, seed, folder, longer)), {}
    for row in ROWS:
        if not (path := folder / f"{longer}{' full' * full} {seed} {row}.json").exists():
            start = time.process_time()
            error = jobs("elastic", seed, full)[row](scenario())["error"]
            path.write_text(json.dumps([error, time.process_time() - start]))
        found[row] = json.loads(path.read_text())
    return list(found.values())


def main(folder, seeds, full):
    table = [["setting", "model", "error, N·m", "below the GRU under FedAvg", "by seed", "seconds"]]
    table.append(["the paper, on Baxter", "GRU, fedcubenq", "", "about 20%", "", ""])
    for name, longer in SETTINGS.items():
        errors, seconds = np.transpose([measured(folder, longer, seed, full) for seed in range(seeds)])
        for row, own, taken in zip(ROWS, errors, seconds, strict=True):
            gain = 100 * (1 - own / errors[0])
            spreads = f"{own.mean():.3f} ± {own.std():.3f}", f"{gain.mean():.0f} ± {gain.std():.0f}%"
            table.append([name, row, *spreads, " ".join(f"{x:.0f}" for x in gain), f"{taken.sum():.0f}"])
    print(aligned(table))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--full", action="store_true", help="the paper's budget for the GRU; it takes days")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep each result here, and resume")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (kept := asked.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        main(kept, asked.seeds, asked.full)
