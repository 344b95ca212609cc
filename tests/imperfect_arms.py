"""Simulated arms with effects that no model of torquefit has, and whose true parameters are known."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pinocchio as pin

import torquefit as tf
from tests.arms import TrueArm, multisine, random_urdf, rnea
from torquefit.report import true_value

_STEP, _SECONDS = 0.01, 30


def exact(arm, time, q, dq, ddq, random):
    return q, arm.torque(q, dq, ddq)


def elastic(arm, time, q, dq, ddq, random):
    """The encoder is on the motor, which the links' torque winds up by as much as 0.02 rad."""
    load = rnea(arm.model, q, dq, ddq)
    return _at_the_motors(arm, q + 0.02 * load / np.abs(load).max(axis=0), load)


def backlash(arm, time, q, dq, ddq, random):
    load = rnea(arm.model, q, dq, ddq)
    return _at_the_motors(arm, q + 0.003 * np.tanh(load / 0.5), load)


def drift(arm, time, q, dq, ddq, random):
    """Friction falls by a fifth as the arm warms, and the offsets wander."""
    warm = (time / time[-1])[:, None]
    friction = arm.viscous * dq + arm.coulomb * np.tanh(dq / 0.01)
    return q, arm.torque(q, dq, ddq) + warm * (random.normal(0, 0.2, q.shape[1]) - 0.2 * friction)


def kinematics(arm, time, q, dq, ddq, random):
    """Each joint is off by some 2 mm and 0.3°."""
    model = deepcopy(arm.model)
    for k in range(1, model.njoints):
        error = pin.SE3(pin.exp3(random.normal(0, 0.005, 3)), random.normal(0, 0.002, 3))
        model.jointPlacements[k] = model.jointPlacements[k] * error
    return q, replace(arm, model=model).torque(q, dq, ddq)


def _at_the_motors(arm, angle, load):
    speed = np.gradient(angle, _STEP, axis=0, edge_order=2)
    rate = np.gradient(speed, _STEP, axis=0, edge_order=2)
    return angle, load + arm.rotor * rate + arm.viscous * speed + arm.coulomb * np.tanh(speed / 0.01)


KINDS = {kind.__name__: kind for kind in (exact, elastic, backlash, drift, kinematics)}


def combinations(folder, kind, seed, joints=3):
    """Each measured combination of the links in one fit, with its true value."""
    (folder / "arm.urdf").write_text(urdf := random_urdf(seed, joints))
    arm, time, random = TrueArm.near(urdf, seed), np.arange(0, _SECONDS, _STEP), np.random.default_rng(seed)
    q, torque = KINDS[kind](arm, time, *multisine(time, joints, seed), random)
    episode = tf.Episode(arm.joints, time, q, torque=torque + random.normal(0, 0.05, q.shape))
    found = tf.fit(tf.Robot.load(folder / "arm.urdf"), episode)._fitted.results.combinations
    return [
        (x, true_value(x, arm.truth())) for x in found if x.label == "measured" and "friction" not in x.name
    ]
