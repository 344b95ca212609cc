"""The ways in which an arm may come to differ from its model, as columns and their bounds."""

from dataclasses import replace

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.control._friction import DryFriction
from torquefit.control._tool import Tool
from torquefit.identify import MOVING
from torquefit.model import Dynamics, Fitted, History, terms
from torquefit.robot import inertia

PAYLOAD = slice(0, 10)
_PAYLOAD_SHARE = 0.2  # of the arm's moving mass
_REACH = 0.1  # m
_DRIFT = 0.3  # of the friction
_SLIDING = 0.3  # rad/s; the speed at which dry friction is stated


class Changes:
    """A vector of them is the payload in the tool's frame, then per motor dry and viscous friction, then
    per joint an offset."""

    def __init__(self, fitted: Fitted, tool: Tool) -> None:
        self.tool, dynamics = tool, fitted.dynamics
        self._drive = dynamics.drive
        count, errors = len(dynamics.links), fitted.results.validation
        self.noise = np.maximum(errors.model, 2e-3 * np.array(errors.torque) + 1e-9)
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
        self.doubts = np.concatenate([payload, *friction, self.noise])
        # The tool's body with its payload must be possible, so a negative payload is a tool put down.
        self._body = inertia.to_pseudo(dynamics.links[tool.body])
        self._basis = inertia.to_pseudo(tool.to_body)
        self._units = np.array([1 / _REACH] * 3 + [1.0])
        self._margin = 0.1 * np.linalg.eigvalsh(self._body * np.outer(self._units, self._units))[0]

    def columns(
        self, q: Floats, dq: Floats, ddq: Floats, smooth: Floats, dt: Floats, history: History
    ) -> Floats:
        """(samples, n, changes). `smooth` is `ddq` without its noise."""
        coupling = self._drive.arm.coupling
        velocity = dq @ coupling.T
        own = self._dry.along(q, dq, smooth, dt, history)
        dry = np.where(self._shaped, own / np.maximum(self._level, self.noise), np.tanh(velocity / MOVING))
        unit = np.broadcast_to(np.eye(len(coupling)), (len(q), *coupling.shape))
        parts = (
            self.tool.regressor(q, dq, ddq),
            dry[:, None] * coupling.T,
            velocity[:, None] * coupling.T,
            unit,
        )
        return np.concatenate(parts, axis=2)

    def applied(self, values: Floats) -> Dynamics:
        """The fitted model with these changes."""
        links, place = self._fitted.links.copy(), self._drive.terms.index
        links[self.tool.body] += values[PAYLOAD] @ self.tool.to_body
        growth = self._shaped * values[self.dry] / np.maximum(self._level, self.noise)
        coefficients = self._fitted.coefficients + growth * self._dry.coefficients
        coefficients[place(terms.Coulomb())] += ~self._shaped * values[self.dry]
        coefficients[place(terms.Viscous())] += values[self.viscous]
        coefficients[place(terms.Offset(side="joint"))] += values[self.offsets]
        return replace(self._fitted, links=links, coefficients=coefficients)

    def violation(self, values: Floats) -> tuple[Floats, float] | None:
        factors = np.zeros(len(values))
        short = (self._floor - values[self.frictions]) / self.doubts[self.frictions]
        if short.max() > 0:
            place = self.dry.start + int(short.argmax())
            factors[place] = 1.0
            return factors, self._floor[short.argmax()] + 1e-3 * self.doubts[place]
        whole = self._body + np.tensordot(values[PAYLOAD], self._basis, 1)
        sizes, directions = np.linalg.eigh(whole * np.outer(self._units, self._units))
        if sizes[0] >= self._margin:
            return None
        weakest = directions[:, 0] * self._units
        factors[PAYLOAD] = self._basis @ weakest @ weakest
        # Aiming a little inside ends the search sooner.
        return factors, 2 * self._margin - 0.2 * sizes[0] - weakest @ self._body @ weakest
