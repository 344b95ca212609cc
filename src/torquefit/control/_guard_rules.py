"""The guard's rules, as functions of explicit state. `Guard` and the C export both trace them.

A tick of the guard is `screen`, then the model on the screened reference, then `command`. They hold no
`if` on a value, so every case is computed and `np.where` chooses.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.codegen import Shape
from torquefit.control._ticks import Values
from torquefit.model import ABSURD, Fitted, StateLayout, plausible

REASONS = (
    *("bad-reference", "bad-measurement", "stale", "bad-clock"),
    *("bad-network", "learned-limit", "out-of-range", "torque-limit", "rate-limit"),
)
STALE_PERIODS = 5
FULL_SWINGS = 50.0  # a second, from zero to the torque limit
_FADE_OUT, _FADE_IN = 0.1, 1.0  # seconds over which the network's share is taken away, and given back
_LEARNED_SHARE = 0.5  # of a joint's RMS torque in training
_RANGE_MARGIN = 0.1  # of the training range; this far beyond it, the network counts for nothing

_PER_JOINT = ("kp", "kd", "ki", "torque_limit", "rate_limit", "learned_limit")
GUARD_SIGNALS = ("q_wanted", "dq_wanted", "ddq_wanted", "q", "dq")


class Screened(NamedTuple):
    """A tick's inputs, with the unusable ones replaced."""

    q: Floats  # (n,), the reference for the model
    dq: Floats
    ddq: Floats
    dt: Floats
    seen: Floats  # the last good measurement of the position
    has_seen: Flags
    blind: Flags  # this tick has no good measurement
    reasons: dict[str, Any]  # whether each holds


class GuardRules:
    """τ = physical model + trust · bounded network + PID, within torque and rate limits."""

    def __init__(self, fitted: Fitted) -> None:
        joints, results = fitted.arm.joints, fitted.results
        lowest, highest, speed = np.array([(x.lowest, x.highest, x.top_speed) for x in results.coverage]).T
        self._has_network = fitted.dynamics.network is not None
        self._endless = np.array([joint.kind == "continuous" for joint in joints], dtype=float)
        self._middle, self._top_speed = (lowest + highest) / 2, np.maximum(speed, 0.05)
        self._half_range = np.where(self._endless, ABSURD, np.maximum((highest - lowest) / 2, 0.05))
        self.effort = np.array([joint.effort for joint in joints]).clip(0)  # zero where none is stated
        self.learned_limit = _LEARNED_SHARE * np.array([x or 0.0 for x in results.validation.torque])

        numbers = dict.fromkeys(("has wanted", "has seen", "has torque", "trust", "barred"), ())
        vectors = dict.fromkeys(("wanted", "seen", "torque", "integral", "learned"), (len(joints),))
        self._layout = StateLayout({**numbers, **vectors})
        self.inputs: dict[str, Shape] = {
            "memory": (self._layout.size,),  # zero at the start
            **dict.fromkeys((*_PER_JOINT, *GUARD_SIGNALS), (len(joints),)),
            **dict.fromkeys(("period", "max_age", "dt", "age"), ()),
        }

    def continued(self, memory: Floats, torque: Floats) -> dict[str, Floats]:
        """Return the `memory` as if the guard had last given this torque, unless that is `refused`."""
        new = self._layout.unpack(memory) | {"torque": torque, "has torque": np.ones(())}
        return {
            "memory": np.where(plausible(torque), self._layout.pack(new), memory),
            "refused": ~plausible(torque),
        }

    def screen(self, given: Values) -> Screened:
        """Return what the model is to be evaluated on."""
        old, dt = self._layout.unpack(given["memory"]), given["dt"]
        reasons = {
            "bad-reference": ~plausible(given["q_wanted"], given["dq_wanted"], given["ddq_wanted"]),
            "bad-measurement": ~plausible(given["q"], given["dq"]),
            "stale": ~(np.abs(given["age"]) <= given["max_age"]),
            # A late tick must not be allowed a large step, and its measurement is still good.
            "bad-clock": ~((dt > 0) & (dt <= np.maximum(given["max_age"], given["period"]))),
        }
        blind, lost = reasons["bad-measurement"] | reasons["stale"], reasons["bad-reference"]
        seen = np.where(blind, old["seen"], given["q"])
        return Screened(
            np.where(lost, np.where(old["has wanted"], old["wanted"], seen), given["q_wanted"]),
            np.where(lost, 0.0, given["dq_wanted"]),
            np.where(lost, 0.0, given["ddq_wanted"]),
            np.where(reasons["bad-clock"], given["period"], dt),
            seen,
            (old["has seen"] > 0) | ~blind,
            blind,
            reasons,
        )

    def command(
        self, given: Values, screened: Screened, physical: Floats, residual: Floats, weight: Floats
    ) -> dict[str, Floats]:
        """Return the `torque`, the `reasons` as a sum of bits, and the next `memory`.

        Args:
            given: The guard's memory, settings and signals.
            screened: What `screen` made of them.
            physical: The physical model's (n,) torque on the screened reference.
            residual: The network's.
            weight: The torque that holds the arm still where it was last seen.
        """
        old, reasons, dt = self._layout.unpack(given["memory"]), dict(screened.reasons), screened.dt
        new: dict[str, Any] = old | {
            "wanted": screened.q,
            "seen": screened.seen,
            "has seen": screened.has_seen,
        }
        new["has wanted"] = (old["has wanted"] > 0) | screened.has_seen | ~reasons["bad-reference"]
        if self._has_network:
            new |= self._weigh_network(old, screened, residual, given["learned_limit"], reasons)
        failed, limit = ~np.all(np.isfinite(physical)), given["torque_limit"]
        reasons["bad-reference"] = reasons["bad-reference"] | failed
        blind = screened.blind | failed

        error = screened.q - given["q"]
        error = error - self._endless * math.tau * np.floor(error / math.tau + 0.5)
        integral = np.clip(old["integral"] + given["ki"] * error * dt, -limit, limit)
        feedback = given["kp"] * error + given["kd"] * (screened.dq - given["dq"]) + integral
        # With no measurement there is no feedback: only the arm's weight, where it was last seen.
        holding = np.where(screened.has_seen, weight, 0.0)
        asked = np.where(blind, holding, physical + new["trust"] * new["learned"] + feedback)

        bounded, step = np.clip(asked, -limit, limit), given["rate_limit"] * dt
        torque = np.where(
            old["has torque"], np.clip(bounded, old["torque"] - step, old["torque"] + step), bounded
        )
        reasons |= {"torque-limit": np.any(bounded != asked), "rate-limit": np.any(torque != bounded)}
        # The integral does not wind up against a limit.
        integral = np.where(blind | ((asked - torque) * error > 0), old["integral"], integral)
        new |= {"integral": integral, "torque": torque, "has torque": np.ones(())}
        bits = sum((2.0 ** REASONS.index(name) * flag for name, flag in reasons.items()), np.zeros(()))
        return {"torque": torque, "reasons": bits, "memory": self._layout.pack(new)}

    def _weigh_network(
        self, old: Values, screened: Screened, residual: Floats, limit: Floats, reasons: dict[str, Any]
    ) -> dict[str, Floats]:
        """Bounds the network's torque, and fades it out while it is wild or far from the training motion."""
        position, speed = np.abs(screened.q - self._middle), np.abs(screened.dq)
        share = np.max(np.maximum(position / self._half_range, speed / self._top_speed))
        deserved = np.clip(1 - (share - 1) / _RANGE_MARGIN, 0.0, 1.0)
        # A restarted network is finite for a while, even if it is broken for good.
        barred = np.where(np.all(np.isfinite(residual)), old["barred"], _FADE_IN)
        broken, clipped = barred > 0, np.clip(residual, -limit, limit)
        wild = ~broken & np.any(clipped != residual)
        reasons |= {"out-of-range": deserved < 1, "bad-network": broken, "learned-limit": wild}
        change = np.where(broken | wild, 0.0, deserved) - old["trust"]
        return {
            "trust": old["trust"] + np.clip(change, -screened.dt / _FADE_OUT, screened.dt / _FADE_IN),
            "barred": barred - broken * screened.dt,
            "learned": np.where(broken, old["learned"], clipped),
        }
