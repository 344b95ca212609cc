"""How well a motion determines an arm's torque, computed by Pinocchio and never by the product."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pinocchio as pin

from tests.arms import rnea

BANDWIDTHS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 1.0, 1.5)  # Hz
# The tones per joint, or 0 for every harmonic; and the power of frequency by which their sizes fall.
FAMILIES = {"flat position": (0, 0), "flat velocity": (0, 1), "two tones": (2, 1), "three tones": (3, 1)}
RATE = 20  # Hz


def regressor(model, states, rounding=0.01):
    """(samples, n, 14 n): the links, rotor inertia, viscous and dry friction, and offsets."""
    data, (_, dq, ddq) = model.createData(), states
    table = np.zeros((len(dq), model.nv, 14, model.nv))
    flat = table.reshape(len(dq), model.nv, -1)
    for row, state in zip(flat, zip(*states, strict=True), strict=True):
        row[:, : 10 * model.nv] = pin.computeJointTorqueRegressor(model, data, *state)
    own = np.arange(model.nv)
    for k, column in enumerate((ddq, dq, np.tanh(dq / rounding), np.ones_like(dq))):
        table[:, own, 10 + k, own] = column
    return flat


@dataclass
class CramerRao:
    """Test states are uniform within the limits. Each joint's noise is in proportion to its effort limit."""

    model: pin.Model
    limits: object
    rounding: float = 0.01

    def __post_init__(self):
        limits = self.limits
        self.reach = np.array([(limits.upper - limits.lower) / 2, limits.velocity, limits.acceleration])
        self.reference = (
            np.random.default_rng(99).uniform(-1, 1, (3, 3000, self.model.nv)) * self.reach[:, None]
        )
        self.reference[0] += limits.middle
        values, vectors = np.linalg.eigh(self.information(self.reference))
        felt = values > 1e-11 * values[-1]
        self.basis = vectors[:, felt] / np.sqrt(values[felt])

    def information(self, states):
        rows = regressor(self.model, states, self.rounding) / self.model.effortLimit[:, None]
        rows = rows.reshape(-1, rows.shape[2])
        return rows.T @ rows / len(states[0])

    def error_of(self, information):
        """The RMS Cramér-Rao error of predicted torque, as a share of that from as many test states."""
        return np.sqrt(np.mean(np.diag(np.linalg.inv(self.basis.T @ information @ self.basis))))

    def error(self, states):
        return self.error_of(self.information(states))

    def multisine(self, seconds, bandwidth, seed, family):
        """As large as the limits allow. Unlike a design, it need not start from rest or avoid collisions."""
        random, (tones, slope) = np.random.default_rng(seed), FAMILIES[family]
        if tones:
            hertz = random.uniform(1 / seconds, bandwidth, (tones, self.model.nv))
        else:
            hertz = np.outer(np.arange(1, round(bandwidth * seconds) + 1) / seconds, np.ones(self.model.nv))
        time = np.arange(seconds * RATE)[:, None, None] / RATE
        waves = np.exp(2j * np.pi * (time * hertz + random.random(hertz.shape))) / hertz**slope
        states = np.array([(waves * (2j * np.pi * hertz) ** k).sum(axis=1).real for k in range(3)])
        states[0] -= (states[0].max(axis=0) + states[0].min(axis=0)) / 2
        used = 1 - self.limits.margin
        states *= (used * self.reach / np.abs(states).max(axis=1)).min(axis=0)
        centre = np.array([self.limits.middle, *np.zeros((2, self.model.nv))])[:, None]
        for _ in range(10):
            if (np.abs(rnea(self.model, *(states + centre))) <= used * self.limits.torque).all():
                break
            states *= 0.95
        return states + centre

    def best_multisine(self, seconds, seeds=20, bandwidths=BANDWIDTHS, families=FAMILIES):
        """The least median error over seeds, with its bandwidth and family."""
        return min(
            (
                np.median([self.error(self.multisine(seconds, hertz, k, kind)) for k in range(seeds)]),
                hertz,
                kind,
            )
            for hertz, kind in product(bandwidths, families)
        )
