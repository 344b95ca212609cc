"""Simulated arms with effects that the drive terms lack, and whether a fit recovered them."""

import re
import tomllib

import numpy as np

import torquefit as tf
from tests.arms import TrueArm, random_urdf, rms

EFFECTS = ("ripple", "cable", "coupling")
NOISE = 0.02  # of each joint's RMS torque


class HiddenArm:
    """Three joints. Ripple is on j0, the cable on j1, and j2's motor also turns with j1."""

    def __init__(self, folder, seed, effects=EFFECTS):
        random, text = np.random.default_rng([seed, 5]), random_urdf(seed)
        (folder / "arm.urdf").write_text(text)
        self.robot, self.effects, self.seed = tf.Robot.load(folder / "arm.urdf"), effects, seed
        self.ratio = random.choice([-1, 1]) * random.uniform(0.4, 1) * ("coupling" in effects)
        self.arm = TrueArm.near(text, seed, [[1, 0, 0], [0, 1, 0], [0, self.ratio, 1]])
        plain = self.arm.log(seed, seconds=10, rate=20, noise=0)
        size = rms(plain["torque"])
        # Each effect is about a tenth of its joint's torque.
        self.amplitude, self.frequency = 0.15 * size[0], random.uniform(15, 60)
        self.phase, self.rest = random.uniform(-3, 3), random.uniform(-0.3, 0.3)
        self.stiffness = 0.1 * size[1] / rms((plain["position"][:, 1] - self.rest) ** 3)

    def hidden_torque(self, q):
        torque = np.zeros_like(q)
        torque[:, 0] = (
            self.amplitude * np.sin(self.frequency * q[:, 0] + self.phase) * ("ripple" in self.effects)
        )
        torque[:, 1] = self.stiffness * (q[:, 1] - self.rest) ** 3 * ("cable" in self.effects)
        return torque

    def episode(self, run=0, seconds=60):
        log = self.arm.log(1000 * run + self.seed, seconds=seconds, noise=0)
        torque = log["torque"] + self.hidden_torque(log["position"])
        noise = np.random.default_rng([self.seed, run, 6]).normal(size=torque.shape)
        return tf.Episode(self.arm.joints, **log | {"torque": torque + NOISE * rms(torque) * noise})

    def misses(self, formulas):
        """Per effect, its coefficients' largest relative error, or infinity; and the count of false terms."""
        terms = [(equation.joint, term) for equation in formulas.equations for term in equation.terms]
        misses = dict.fromkeys(self.effects, np.inf)
        for joint, term in terms:
            if (joint, term.name) == ("j0", "gear ripple") and "ripple" in misses:
                frequency = float(re.match(r"sin\(([\d.]+)·q\[j0\]", term.factor)[1])
                ratios = abs(term.coefficient) / self.amplitude, frequency / self.frequency
                misses["ripple"] = max(abs(ratio - 1) for ratio in ratios)
            if (joint, term.name) == ("j1", "cubic spring") and "cable" in misses:
                misses["cable"] = abs(term.coefficient / self.stiffness - 1)
        if formulas.coupling and "coupling" in misses:
            lines = tomllib.loads(formulas.coupling.setup)["transmission"]
            if lines["joints"] == ["j1", "j2"] and lines["matrix"][0] == [1, 0]:
                misses["coupling"] = abs(np.divide(*lines["matrix"][1]) / self.ratio - 1)
        found = len(terms) + bool(formulas.coupling)
        return misses, found - sum(np.isfinite(miss) for miss in misses.values())
