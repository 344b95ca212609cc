"""The figures of docs/formulas.md: python -m benchmarks.formulas [simulated] [hidden] [CASE ...]"""

import logging
import sys
import tempfile
from pathlib import Path

import numpy as np

import torquefit as tf
from benchmarks import protocol
from benchmarks.variants import fit_variants
from tests.hidden import EFFECTS, HiddenArm
from tests.shared import CASES
from torquefit.model import terms

SEEDS = range(10)
MINUTES = 0.06  # for three joints; as much for each as the default gives seven


def table(data, damping=None):
    """Each variant's range of test errors over the joints, and its worst error in the known damping."""
    test, joints = data.test, data.test.torque.shape[1]

    def show(name, predicted, found):
        errors = test.relative_errors(predicted)
        miss = "" if damping is None else f"  damping off by {np.abs(found / damping - 1).max():.2%}"
        print(f"  {name:38}{errors.min():9.2g} to {errors.max():<9.2g}{miss}", flush=True)

    show("rigid body", test.rigid, np.zeros(joints))
    for name, hybrid, learned in fit_variants(data.train):
        # The damping is the slope of a joint's torque along its own velocity.
        nudges, some = 1e-3 * np.eye(test.features.shape[1])[joints : 2 * joints], test.features[::20]
        slopes = [np.mean(learned(some + nudge) - learned(some), axis=0) / 1e-3 for nudge in nudges]
        show(name, hybrid * test.rigid + learned(test.features), np.diag(slopes))
    for residual in ("none", "formula"):
        model = tf.fit(data.robot, data.train.episodes, residual=residual)
        predicted = [model.predict(x)[rows] for x, rows in zip(test.episodes, test.rows, strict=True)]
        viscous = model._fitted.dynamics.coefficient(terms.Viscous)
        show(f"torquefit, --residual {residual}", np.concatenate(predicted), viscous)


def hidden(folder):
    for effects in (EFFECTS, ()):
        recovered = clean = 0
        for seed in SEEDS:
            arm = HiddenArm(folder, seed, effects)
            model = tf.fit(arm.robot, arm.episode(), residual="formula", seed=seed, minutes=MINUTES)
            misses, false = arm.misses(model._fitted.results.formulas)
            recovered, clean = recovered + (max(misses.values(), default=1) <= 0.05), clean + (not false)
            found = "".join(f"{name} off by {miss:.1%}, " for name, miss in misses.items())
            print(f"  seed {seed}: {found}{false} false terms", flush=True)
        found = f"all effects within 5% in {recovered}" if effects else "with no effect"
        print(f"  {found}; no false term in {clean} of {len(SEEDS)}")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or ("simulated", "hidden", *CASES):
            print(part)
            if part == "hidden":
                hidden(Path(scratch))
            elif part == "simulated":
                table(protocol.simulated(Path(scratch)), protocol.DAMPING)
            else:
                table(protocol.real(part))
