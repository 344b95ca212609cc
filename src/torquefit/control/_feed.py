"""A feed-forward with its memory, in its physical and its learned share."""

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.model import Dynamics, History, Network, Parts, gate, terms


class Feed:
    def __init__(self, dynamics: Dynamics, parts: Parts) -> None:
        self.dynamics, self.parts = dynamics, parts
        self.history: History = {}
        self._batch = dynamics.network and dynamics._batch
        self._rotors = dynamics.coefficient(terms.RotorInertia)
        self.features = np.empty((0, 0))  # of the last rows: what the network's last layer saw

    def along(self, q: Floats, dq: Floats, ddq: Floats, dt: Floats) -> tuple[Floats, Floats]:
        """(rows, n) twice. The rows continue those of the call before."""
        dynamics, network = self.dynamics, self.dynamics.network
        channels = dynamics.drive.channels((q, dq, ddq), dt, self.history)
        physical = dynamics.physical(channels, self.parts)
        if not network or not self._batch:
            return physical, np.zeros_like(physical)
        kept = self.history.setdefault("network", {})
        with np.errstate(all="ignore"):  # The guard answers for a network that overflows.
            pieces = list(self._batch.contexts(network.scaled(channels["joint"]), dt, kept))
            self.features = np.concatenate([_gated_features(network, *piece) for piece in pieces])
            return physical, np.concatenate([network.respond(*piece)[0] for piece in pieces])

    def measured(self, q: Floats, dq: Floats, ddq: Floats, smooth: Floats, dt: Floats) -> Floats:
        """(rows, n): the whole torque at a noisy `ddq`.

        Terms that are not linear in it would turn its noise into a bias, so they get the `smooth` one.
        """
        dynamics, rest = self.dynamics, ddq - smooth
        tree, coupling = dynamics.drive.arm.tree.weightless, dynamics.drive.arm.coupling
        inertial = tree.torque(dynamics.links, q, 0 * q, rest) + (rest @ coupling.T * self._rotors) @ coupling
        return np.sum(self.along(q, dq, smooth, dt), axis=0) + inertial

    def weight(self, q: Floats) -> Floats:
        """(rows, n): what holds the arm still, less what the robot adds itself."""
        still = np.zeros_like(q)
        return self.parts.gravity * self.dynamics.drive.arm.tree.torque(self.dynamics.links, q, still, still)

    def restart_network(self) -> None:
        self.history.pop("network", None)


def _gated_features(network: Network, fed: Floats, context: Floats, age: Floats) -> Floats:
    """The first member's, faded as the network's own output is."""
    return network.features(fed, context)[0] * gate(
        network.distance(fed, context), network.arrays["reach"], age
    )
