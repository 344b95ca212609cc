"""The exported MJCF of each real case, run in MuJoCo: python -m benchmarks.exports"""

import json
import logging
import tempfile
from pathlib import Path

import numpy as np

from tests.shared import CASES, exported_mjcf_ratio, fit_case, scorer

logging.disable(logging.WARNING)
ratios = []
for name in CASES:
    with tempfile.TemporaryDirectory() as folder:
        model = fit_case(name, Path(folder))
        ratios.append(exported_mjcf_ratio(name, Path(folder)))
        exports = json.loads((Path(folder) / "summary.json").read_text())["exports"]
    masses = {kind: np.array(exports[kind]["masses"]) / model._fitted.arm.prior[:, 0] for kind in exports}
    spans = ", ".join(f"{kind} {own.min():.2f} to {own.max():.2f}" for kind, own in masses.items())
    print(f"{name:16} to textbook {ratios[-1]:.2f}   masses over the URDF's: {spans}")
print(f"all cases, to textbook: {scorer().geometric_mean(ratios):.3f}")
