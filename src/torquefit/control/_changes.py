"""The ways in which an arm may come to differ from its model, as columns and their bounds."""

from dataclasses import replace

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.control._tool import Tool
from torquefit.model import Channels, Dynamics, Fitted, History, terms
from torquefit.robot import inertia

PAYLOAD = slice(0, 10)
_PAYLOAD_SHARE = 0.2  # of the arm's moving mass
_REACH = 0.1  # m
_DRIFT = 0.3  # of the friction
# Standard deviations of a sudden change, as shares of the friction: of each motor's, and of all alike.
_OWN_JUMP, _COMMON_JUMP = 1.0, 2.0
_SLIDING = 0.3  # rad/s; the speed at which dry friction is stated
_COULOMB, _VISCOUS, _OFFSET = terms.Coulomb(), terms.Viscous(), terms.Offset(side="joint")


def held_out_errors(fitted: Fitted, place: str) -> tuple[Floats, Floats]:
    """Return each joint's RMS error on held-out motion, and its RMS torque, both (n,) in N·m or N.

    Raises:
        InputError: If the model was fitted without some joint's torque, so that its error is unknown.
    """
    errors = fitted.results.validation
    if errors.unmeasured:
        cause = f"The model was fitted without the torque of {', '.join(errors.unmeasured)}."
        raise InputError(place, cause, "Fit it on logs that have every torque.", code="missing-signal")
    return np.array(errors.model, dtype=float), np.array(errors.torque, dtype=float)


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
        return self.torque(drive.channels((drive.centre[None], dq, 0 * dq), None, {})["motor"])[0].clip(0)


class Changes:
    """The parameters that an adapter follows.

    A vector of them is the payload in the tool's frame, then per motor dry and viscous friction, then
    per joint an offset.
    """

    def __init__(self, fitted: Fitted, tool: Tool) -> None:
        self.tool, dynamics = tool, fitted.dynamics
        self._drive = dynamics.drive
        count, (errors, self.torque_size) = len(fitted.arm.names), held_out_errors(fitted, "Adapter")
        self.noise = np.maximum(errors, 2e-3 * self.torque_size + 1e-9)
        self.dry, self.viscous, self.offsets = (slice(10 + k * count, 10 + (k + 1) * count) for k in range(3))
        self.frictions = slice(self.dry.start, self.viscous.stop)
        self._fitted, self._dry = dynamics, DryFriction(dynamics)
        self._level = self._dry.level(_SLIDING)
        # A friction that is lost in the noise has no shape worth scaling.
        self._shaped = self._level > self.noise
        self.base_dry, self.base_viscous = self._level, dynamics.coefficient(terms.Viscous)
        self._floor = -np.concatenate([self._level * self._shaped, self.base_viscous])

        mass = _PAYLOAD_SHARE * dynamics.links[tool.joints, 0].sum()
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

    def columns(
        self, q: Floats, dq: Floats, ddq: Floats, smooth: Floats, dt: Floats, history: History
    ) -> Floats:
        """(samples, n, changes). `smooth` is `ddq` without its noise."""
        channels = self._drive.channels((q, dq, smooth), dt, history)
        own = self._dry.torque(channels["motor"]) / np.maximum(self._level, self.noise)
        columns = {term: term.column(channels[term.side]) for term in (_COULOMB, _VISCOUS, _OFFSET)}
        columns[_COULOMB] = np.where(self._shaped, own, columns[_COULOMB])
        at_joints = [x[:, None] * self._drive.directions(term).T for term, x in columns.items()]
        return np.concatenate([self.tool.regressor(q, dq, ddq), *at_joints], axis=2)

    def applied(self, values: Floats) -> Dynamics:
        """The fitted model with these changes."""
        links, place = self._fitted.links.copy(), self._drive.terms.index
        links[self.tool.body] += values[PAYLOAD] @ self.tool.to_body
        growth = self._shaped * values[self.dry] / np.maximum(self._level, self.noise)
        coefficients = self._fitted.coefficients + growth * self._dry.coefficients
        coefficients[place(_COULOMB)] += ~self._shaped * values[self.dry]
        coefficients[place(_VISCOUS)] += values[self.viscous]
        coefficients[place(_OFFSET)] += values[self.offsets]
        return replace(self._fitted, links=links, coefficients=coefficients)

    def violation(self, values: Floats) -> tuple[Floats, float] | None:
        """None if friction and the tool's body are possible; else a bound a·x ≥ b that `values` break."""
        factors = np.zeros(len(values))
        short = (self._floor - values[self.frictions]) / self.widths[self.frictions]
        if short.max() > 0:
            place = self.dry.start + int(short.argmax())
            factors[place] = 1.0
            return factors, self._floor[short.argmax()] + 1e-3 * self.widths[place]
        whole = self._body + np.tensordot(values[PAYLOAD], self._basis, 1)
        sizes, directions = np.linalg.eigh(whole * np.outer(self._units, self._units))
        if sizes[0] >= self._margin:
            return None
        weakest = directions[:, 0] * self._units
        factors[PAYLOAD] = self._basis @ weakest @ weakest
        # Aiming a little inside ends the search sooner.
        return factors, 2 * self._margin - 0.2 * sizes[0] - weakest @ self._body @ weakest
