"""The demo's arm in the simulator, for tests and benchmarks."""

import tomllib
from importlib.resources import files

import numpy as np

import torquefit as tf
from tests.arms import LINK_PARAMETERS, rms
from torquefit.model import terms

DEMO_URDF = files("torquefit.sim") / "demo_arm.urdf"


def demo_scenario(**changes):
    """The demo's scenario as a mapping, with keys of its tables replaced."""
    scenario = tomllib.loads((files("torquefit.sim") / "demo_arm.toml").read_text())
    return scenario | {table: scenario.get(table, {}) | keys for table, keys in changes.items()}


def tracking_gain(robot, model, scenario, motion, seconds):
    """Per joint, the tracking error with the URDF's feed-forward over that with the model's."""
    old, new = (
        tf.simulate(robot, motion, feedforward=feedforward, scenario=scenario, seconds=seconds, seed=7)
        for feedforward in ("urdf", model)
    )
    return rms(old.command - old.position) / rms(new.command - new.position)


def disagreements(robot, scenario, seconds):
    """Fits one motion's log from each engine. Gives each parameter's difference, as a share of its value.

    They are every joint's viscous and dry friction, and each rigid quantity that is measured and not zero.
    """
    first, second = (
        tf.fit(
            robot, tf.simulate(robot, "multisine", scenario=scenario, seconds=seconds, engine=engine)
        )._fitted
        for engine in ("mujoco", "gazebo")
    )
    sums = {
        f"{joint}.{name}": {f"{joint}.{name}": 1} for joint in robot.joints for name in ("viscous", "dry")
    }
    for e in (*first.results.links, *first.results.combinations):
        if e.label == "measured" and e.unit.startswith("kg") and e.low * e.high > 0:
            sums[f"{e.joint}.{e.name}"] = e.weights or {f"{e.joint}.{e.name}": 1}
    values = [_parameters(robot, fitted.dynamics) for fitted in (first, second)]
    totals = {
        name: [sum(w * own[key] for key, w in weights.items()) for own in values]
        for name, weights in sums.items()
    }
    return {name: abs(b / a - 1) for name, (a, b) in totals.items()}


def _parameters(robot, dynamics):
    dry = terms.Coulomb | terms.SoftCoulomb | terms.FrictionMemory
    drive = {"rotor inertia": terms.RotorInertia, "viscous": terms.Viscous, "dry": dry}
    table = np.column_stack([dynamics.links, *map(dynamics.coefficient, drive.values())])
    names = [f"{joint}.{name}" for joint in robot.joints for name in (*LINK_PARAMETERS, *drive)]
    return dict(zip(names, table.ravel(), strict=True))
