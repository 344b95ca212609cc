"""How often the 95% intervals hold the truth on simulated arms: python -m benchmarks.intervals"""

import logging
import tempfile
from pathlib import Path

import numpy as np

from tests.arms import interval_hits
from tests.imperfect_arms import KINDS, combinations

TRIALS = range(1000, 1060)

logging.disable(logging.WARNING)
print("joints  seconds  noise memory   all   of the links  of the drives")
with tempfile.TemporaryDirectory() as folder:
    for joints, seconds, memory in [(3, 30, 0.02), (3, 30, 0.2), (3, 60, 0.5), (6, 40, 0.2)]:
        trials = [interval_hits(Path(folder), seed, joints, seconds, memory) for seed in TRIALS]
        shares = [
            np.mean([hit for trial in trials for key, hit in trial.items() if key[0] in groups])
            for groups in (("links", "combinations", "drive"), ("links", "combinations"), ("drive",))
        ]
        print(f"{joints:6} {seconds:8} {memory:11} s" + "".join(f"{share:9.1%}" for share in shares))
    print("\narm         combinations  covered  median half-width")
    for kind in KINDS:
        found = [pair for seed in TRIALS[:30] for pair in combinations(Path(folder), kind, seed)]
        covered = np.mean([x.low <= truth <= x.high for x, truth in found])
        width = np.median([(x.high - x.low) / 2 / abs(truth) for x, truth in found])
        print(f"{kind:12}{len(found):12}{covered:9.1%}{width:19.1%}")
