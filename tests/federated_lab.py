"""Three sites on an elastic arm, and rounds among them whose messages can be seen and changed."""

from copy import deepcopy
from types import SimpleNamespace

import msgspec
import numpy as np

import torquefit as tf
from tests import elastic_arm
from torquefit.federate.rounds import LocalGrid, RoundSettings, run_rounds
from torquefit.federate.rounds._networks import _ResidualMlp
from torquefit.jobs.federate_rounds import SIMULATED, merge_sites, prepare_site

QUICK = RoundSettings(rounds=2, steps=2)
CENTRES = {"east": (0.0, 0.0, 0.8), "north": (0.1, 0.0, 0.8), "west": (2.0, -0.9, 0.3)}


def record(seed, centre, seconds):
    return elastic_arm.record(seed, seconds, rate=100, centre=centre)


def make_lab(folder):
    """Three sites and their merged model. Two share a workspace, and the third has the shortest log."""
    (folder / "arm.urdf").write_text(elastic_arm.urdf(tip=True))
    robot = tf.Robot.load(folder / "arm.urdf")
    logs = {name: record(k, CENTRES[name], 16 - 3 * k) for k, name in enumerate(CENTRES)}
    model, _ = merge_sites(robot, logs)
    sites = {name: prepare_site(model, log, SIMULATED) for name, log in logs.items()}
    test = record(9, CENTRES["east"], 6)
    return SimpleNamespace(folder=folder, robot=robot, logs=logs, model=model, sites=sites, test=test)


def grid_of(lab, traffic=None, **changed):
    """`changed` gives some sites a function of their message and their true reply."""

    def answerer(name):
        def answer(message):
            reply = lab.sites[name].answer(message)
            reply = changed[name](message, reply) if name in changed else reply
            if traffic is not None:
                traffic.append(SimpleNamespace(name=name, message=message, reply=reply))
            return reply

        return answer

    return LocalGrid({name: answerer(name) for name in lab.sites})


def train(lab, traffic=None, changed=None, **changes):
    settings = msgspec.structs.replace(QUICK, **changes)
    return run_rounds(grid_of(lab, traffic, **changed or {}), lab.model._fitted, settings, timeout=0)


def training(traffic):
    return [own for own in traffic if own.message.metadata.message_type == "train"]


def weights_in(message):
    return message.content["arrays"]["weights"].numpy()


def last_weights(result):
    return np.frombuffer(result.state.weights, "<f4")


def batches_drawn(monkeypatch):
    """A list that gets each batch that a site trains on, with its generator as it then was."""
    batches, forward = [], _ResidualMlp.forward

    def watched(network, ticks, random=None):
        if random:
            batches.append((ticks, deepcopy(random)))
        return forward(network, ticks, random)

    monkeypatch.setattr(_ResidualMlp, "forward", watched)
    return batches
