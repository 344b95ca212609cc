"""Models with a network whose weights are random, for tests that need no training."""

from dataclasses import replace

import numpy as np

import torquefit as tf
from torquefit.model import Design, Network


def with_random_network(model, architecture="mlp", seed=0):
    """The gate is partly open on the motion of `tests.arms`."""
    random = np.random.default_rng(seed)
    hidden = 0 if architecture == "mlp" else 8
    design = Design(architecture, len(model.joints), 3, 0.04, 16, hidden, 4, 10)
    arrays = {name: random.normal(0, 0.3, shape) for name, shape in design.shapes().items()}
    arrays["input_scale"] = random.uniform(1, 3, design.inputs)
    arrays["bank_transition"] *= 0.8 / np.abs(np.linalg.eigvals(arrays["bank_transition"])).max()
    arrays |= {"gain": random.uniform(0.5, 1, design.joints), "band": arrays["band"] ** 2}
    arrays["reach"] = np.array([2.0, 8.0])
    return with_network(model, Network(design, arrays))


def with_network(model, network):
    fitted = model._fitted
    variants = fitted.variants | {"model": replace(fitted.dynamics, network=network)}
    return tf.Model(replace(fitted, variants=variants))
