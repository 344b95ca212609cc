"""Models put together from parts, which hold what no one fit would."""

from dataclasses import replace

import msgspec
import numpy as np

import torquefit as tf
from torquefit.model import Design, Drive, Dynamics, Network, terms
from torquefit.model.terms.expressions import Call, Signal


def made_model(job, robot=None, network=None, seed=0, of_load=1.0):
    """The URDF's links, with every kind of drive term at a random size.

    Terms that are a share of the load are scaled by `of_load`. At full size they would lock the gears.
    """
    fitted, random = job.model._fitted, np.random.default_rng(seed)
    arm = robot._arm if robot else fitted.arm
    count = len(arm.names)
    speed, position = Signal("dq", 1, (-0.5, 0.7)), Signal("q", 0, (-1.0, 1.0))
    shape = Call("cube", (position,)) + Call("sin", (40.0 * position,)) * Signal("z", 2)
    nested = Call("exp", (Call("exp", (speed,)),))
    formula = terms.Formula(0, shape / (nested + 1.0), "made up")
    kinds = (*terms.candidates(5.0), formula)
    coefficients = random.uniform(0.05, 0.5, (len(kinds), count))
    coefficients[-1, 1:] = 0
    coefficients[[not term.unit for term in kinds]] *= of_load
    drive = Drive(arm, kinds, 1.1 * arm.written, random.normal(0, 0.1, count))
    dynamics = Dynamics(drive, arm.written, coefficients, network and random_network(network, count))
    errors = msgspec.structs.replace(
        fitted.results.validation,
        joints=list(arm.names),
        model=[0.1] * count,
        measured=[],
        torque=[5.0] * count,
    )
    results = msgspec.structs.replace(
        fitted.results, validation=errors, coverage=fitted.results.coverage[:1] * count
    )
    return tf.Model(replace(fitted, variants={"model": dynamics}, results=results))


def random_network(architecture, joints, gain=1.0):
    sizes = {
        "members": 2,
        "width": 12,
        "hidden": 0 if architecture == "mlp" else 8,
        "order": 3,
        "landmarks": 5,
    }
    design = Design(architecture=architecture, joints=joints, tick=0.02, **sizes)
    random = np.random.default_rng(1)
    arrays = {name: random.normal(0, 0.3, shape) for name, shape in design.shapes().items()}
    arrays |= {"input_scale": np.abs(arrays["input_scale"]) + 1, "band": np.abs(arrays["band"])}
    return Network(design, arrays | {"reach": np.array([3.0, 300.0]), "gain": np.full(joints, gain)})
