"""A feed-forward with its memory, in its physical and its learned share."""

import numpy as np

from torquefit._arrays import Floats
from torquefit.model import Dynamics, History, Parts


class Feed:
    def __init__(self, dynamics: Dynamics, parts: Parts) -> None:
        self.dynamics, self.parts = dynamics, parts
        self.history: History = {}

    def step(self, q: Floats, dq: Floats, ddq: Floats, dt: Floats) -> tuple[Floats, Floats]:
        """(n,) twice, for one row of states."""
        physical, learned = self.along(q, dq, ddq, dt)
        return physical[0], learned[0]

    def along(self, q: Floats, dq: Floats, ddq: Floats, dt: Floats) -> tuple[Floats, Floats]:
        dynamics = self.dynamics
        channels = dynamics.drive.channels((q, dq, ddq), dt, self.history)
        physical = dynamics.physical(channels, self.parts, dynamics.drive.arm.tree.torque)
        if not dynamics.network:
            return physical, np.zeros_like(physical)
        return physical, dynamics.residual(channels["joint"], self.history)[0]

    def weight(self, q: Floats) -> Floats:
        """(n,): what holds the arm still at one row of positions, less what the robot adds itself."""
        still = np.zeros_like(q)
        return self.parts.gravity * self.dynamics.drive.arm.tree.torque(self.dynamics.links, q, still, still)[0]

    def restart_network(self) -> None:
        self.history.pop("network", None)
