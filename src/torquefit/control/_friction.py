"""A model's dry friction on its own."""

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.model import Dynamics, History, terms


class DryFriction:
    """All of the motors' friction but the viscous."""

    def __init__(self, dynamics: Dynamics) -> None:
        self._drive = drive = dynamics.drive
        dry = [
            x.part == "friction" and x.side == "motor" and not isinstance(x, terms.Viscous)
            for x in drive.terms
        ]
        self.coefficients = dynamics.coefficients * np.array(dry)[:, None]
        self._model = Dynamics(drive, 0 * dynamics.links, self.coefficients)

    def along(self, q: Floats, dq: Floats, ddq: Floats, dt: Floats | None, history: History) -> Floats:
        """(rows, motors)"""
        return self._drive.at_motors(self._model.torque((q, dq, ddq), elapsed=dt, history=history))

    def level(self, speed: float) -> Floats:
        """(motors,): when each slides at this speed, in the middle of the training motion."""
        drive = self._drive
        dq = np.linalg.solve(drive.arm.coupling, np.full(len(drive.centre), speed))[None]
        return self.along(drive.centre[None], dq, 0 * dq, None, {})[0].clip(0)
