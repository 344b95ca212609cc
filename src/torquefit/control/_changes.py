"""The ways in which an arm may come to differ from its model, as columns and their bounds."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.base.errors import InputError
from torquefit.control._linear import eigen
from torquefit.control._tool import Tool
from torquefit.model import Channels, Dynamics, Fitted, Parts, newton_euler, terms
from torquefit.robot import inertia

PAYLOAD = slice(0, 10)
_PAYLOAD_SHARE = 0.2  # of the arm's moving mass
_REACH = 0.1  # m
_DRIFT = 0.3  # of the friction
# Standard deviations of a sudden change, as shares of the friction: of each motor's, and of all alike.
_OWN_JUMP, _COMMON_JUMP = 1.0, 2.0
_SLIDING = 0.3  # rad/s; the speed at which dry friction is stated
_COULOMB, _VISCOUS = terms.Coulomb(), terms.Viscous()


def held_out_errors(fitted: Fitted, place: str) -> tuple[Floats, Floats]:
    """Return each joint's RMS error on held-out motion, and its RMS torque, both (n,) in N·m or N.

    Raises:
        InputError: If the model was fitted without some joint's torque, so that its error is unknown.
    """
    errors = fitted.results.validation
    if errors.unmeasured:
        cause = f"The model was fitted without the torque of {', '.join(errors.unmeasured)}."
        raise InputError(place, cause, "Fit it on logs that have every torque.", code="missing-signal")
    return np.array(errors.usual, dtype=float), np.array(errors.torque, dtype=float)


class DryFriction:
    """All of a model's friction in the motors but the viscous."""

    def __init__(self, dynamics: Dynamics) -> None:
        self._drive = drive = dynamics.drive
        dry = [x.part == "friction" and x.side == "motor" and x != _VISCOUS for x in drive.terms]
        self.coefficients = dynamics.coefficients * np.array(dry)[:, None]
        self._used = list(replace(dynamics, coefficients=self.coefficients).used())

    def torque(self, motors: Channels) -> Floats:
        """(rows, motors)"""
        return sum((x * term.column(motors) for term, x in self._used), np.zeros_like(motors.velocity))

    def level(self, speed: float) -> Floats:
        """(motors,): when each slides at this speed, in the middle of the training motion."""
        drive = self._drive
        dq = np.linalg.solve(drive.arm.coupling, np.full(len(drive.centre), speed))[None]
        channels = drive.channels((drive.centre[None], dq, 0 * dq), None, {}, newton_euler)
        return self.torque(channels["motor"])[0].clip(0)


class Violation(NamedTuple):
    """Every possible vector x has factors·x ≥ bound, and one that has `broken` it has not."""

    broken: Flags
    factors: Floats
    bound: Floats


class Changes:
    """The parameters that an adapter follows.

    A vector of them is the payload in the tool's frame, then per motor dry and viscous friction, then
    per joint an offset.
    """

    def __init__(self, fitted: Fitted, tool: Tool) -> None:
        self.tool, dynamics = tool, fitted.dynamics
        self._coupling = fitted.arm.coupling
        count, (errors, self.torque_size) = len(fitted.arm.names), held_out_errors(fitted, "Adapter")
        self.noise = np.maximum(errors, 2e-3 * self.torque_size + 1e-9)
        self.dry, self.viscous = (slice(10 + k * count, 10 + (k + 1) * count) for k in range(2))
        self.frictions = slice(self.dry.start, self.viscous.stop)
        self._level = DryFriction(dynamics).level(_SLIDING)
        # A friction that is lost in the noise has no shape worth scaling.
        self._shaped = self._level > self.noise
        self.base_dry, self.base_viscous = self._level, dynamics.coefficient(terms.Viscous)
        self._floor = -np.concatenate([self._level * self._shaped, self.base_viscous])

        mass = _PAYLOAD_SHARE * dynamics.links[tool.chain, 0].sum()
        payload = mass * np.repeat([1.0, _REACH, _REACH**2], [1, 3, 6])
        friction = [_DRIFT * x + self.noise for x in (self.base_dry, self.base_viscous)]
        self.widths = np.concatenate([payload, *friction, self.noise])  # of the prior
        # The covariances of sudden changes. Temperature moves every motor's friction the same way.
        self.payload_jump, self.friction_jump = np.zeros((2, len(self.widths), len(self.widths)))
        self.payload_jump[PAYLOAD, PAYLOAD] = np.diag(payload**2)
        shares = _OWN_JUMP**2 * np.eye(count) + _COMMON_JUMP**2
        for places, width in zip((self.dry, self.viscous), friction, strict=True):
            self.friction_jump[places, places] = shares * np.outer(width, width) / _DRIFT**2
        # The tool's body with its payload must be possible, so a negative payload is a tool put down.
        self._body = inertia.to_pseudo(dynamics.links[tool.body])
        self._basis = inertia.to_pseudo(tool.to_body)
        self._units = np.array([1 / _REACH] * 3 + [1.0])
        self._margin = 0.1 * np.linalg.eigvalsh(self._body * np.outer(self._units, self._units))[0]

    def columns(self, regressor: Floats, dry: Floats, dq: Floats) -> Floats:
        """(n, changes) at one state, from the tool's (n, 10) regressor and the motors' dry friction."""
        coupling, still = self._coupling, np.zeros(dq.shape)
        motors = Channels(still, coupling @ dq, still, still, still, None, lambda _, first: first)
        dry = np.where(self._shaped, dry / np.maximum(self._level, self.noise), _COULOMB.column(motors))
        drives = coupling.T * dry, coupling.T * _VISCOUS.column(motors), np.eye(len(coupling))
        return np.concatenate([regressor, *drives], axis=1)

    def included(self, parts: Parts) -> Floats:
        """(changes,): one for each that a feed-forward with these parts has, and else zero."""
        ones = np.ones(len(self.noise))
        return np.concatenate([np.ones(10), *[parts.friction * ones] * 2, parts.offsets * ones])

    def violation(self, values: Floats) -> Violation:
        """Whether friction or the tool's body is impossible, and then a bound that `values` break."""
        floor, widths = self._floor, self.widths[self.frictions]
        short = (floor - values[self.frictions]) / widths
        slips, worst = np.max(short) > 0, np.where(short == np.max(short), 1.0, 0.0)
        whole = self._body + (values[PAYLOAD] @ self._basis.reshape(10, 16)).reshape(4, 4)
        sizes, directions = eigen(whole * np.outer(self._units, self._units))
        size, weakest = sizes[0], directions[0]
        for k in range(1, 4):
            size, weakest = np.minimum(size, sizes[k]), np.where(sizes[k] < size, directions[k], weakest)
        weakest = weakest * self._units
        payload = np.where(slips, 0.0, self._basis @ weakest @ weakest)
        # Aiming a little inside ends the search sooner.
        inside = 2 * self._margin - 0.2 * size - weakest @ self._body @ weakest
        return Violation(
            slips | ~(size >= self._margin),
            np.concatenate([payload, slips * worst, np.zeros(len(self.noise))]),
            np.where(slips, worst @ (floor + 1e-3 * widths), inside),
        )
