"""Mower, Zong and Bou-Ammar's plain SINDy, like for like: python -m benchmarks.paper_hybrid

Each row changes one thing of the first. A cell is the worst joint's relative test error.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import protocol
from benchmarks.variants import sindy
from torquefit.base.tables import aligned

SETTINGS = {
    "sines up to 0.7 Hz": ({}, {}),
    "up to 1.4 Hz": ({"pace": 2.0}, {}),
    "up to 2.1 Hz": ({"pace": 3.0}, {}),
    "0.7 Hz, without the hand": ({"hand": False}, {}),
    "0.7 Hz, a ridge of 1e-8": ({}, {"ridge": 1e-8}),
}


def main(folder, seeds):
    table = [["", "worst joint, by seed", "on joint", "fastest joint, rad/s RMS", "seconds"]]
    table.append(["the paper", "0.004", "", "", ""])
    for name, (motion, learner) in SETTINGS.items():
        start, errors = time.process_time(), []
        for seed in range(seeds):
            data = protocol.simulated(folder, seed=seed, **motion)
            learned = sindy(data.train.features, data.train.torque, **learner)
            errors.append(data.test.relative_errors(learned(data.test.features)))
        speed = data.train.features[:, 7:14].std(axis=0).max()
        worst = " ".join(f"{x:.4f}" for x in np.max(errors, axis=1))
        joints = " ".join(map(str, np.argmax(errors, axis=1) + 1))
        table.append([name, worst, joints, f"{speed:.2f}", f"{time.process_time() - start:.0f}"])
    print(aligned(table))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args().seeds)
