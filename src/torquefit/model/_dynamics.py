"""torque = rigid body + drive terms + a network's residual."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.model._channels import Channels, Memory
from torquefit.model._network import Network
from torquefit.model._network_batch import BatchNetwork, planned
from torquefit.model.terms import AnyTerm, Term
from torquefit.robot import Arm

States = tuple[Floats, Floats, Floats]  # q, dq, ddq, each (samples, n)
History = dict[str, Memory]  # by side, and the network's


@dataclass(frozen=True)
class Parts:
    """What to include, for controllers that add some of it themselves."""

    gravity: bool = True
    friction: bool = True
    offsets: bool = True

    def include(self, term: Term) -> bool:
        return {"friction": self.friction, "offset": self.offsets}.get(term.part, True)


@dataclass(frozen=True, eq=False)
class Drive:
    """The drive terms, with everything that their columns depend on."""

    arm: Arm
    terms: tuple[AnyTerm, ...]
    reference: Floats  # (n, 10), the links whose torque the terms take as the load
    centre: Floats  # (n,), the middle of the training motion

    def directions(self, term: Term) -> Floats:
        """(channels, joints): how each of a term's channels acts on the joints."""
        return self.arm.coupling if term.side == "motor" else self._identity

    def channels(self, states: States, elapsed: Floats | None, history: History) -> dict[str, Channels]:
        """By side. `history` is updated as the columns are computed, ready for the next samples."""
        load = self.arm.tree.torque(self.reference, *states)
        elapsed = None if elapsed is None else elapsed[:, None]
        joint = Channels(*states, load, self.centre, elapsed, history.get("joint", {}))
        history["joint"] = joint.after
        if not self.coupled:
            return {"joint": joint, "motor": joint}
        q, dq, ddq, centre = (x @ self.arm.coupling.T for x in (*states, self.centre))
        motor = Channels(q, dq, ddq, self.at_motors(load), centre, elapsed, history.get("motor", {}))
        history["motor"] = motor.after
        return {"joint": joint, "motor": motor}

    def at_motors(self, torque: Floats) -> Floats:
        return torque @ self._uncoupling

    @cached_property
    def coupled(self) -> bool:
        return not np.array_equal(self.arm.coupling, self._identity)

    @property
    def urdf_side(self) -> Literal["motor", "joint"]:
        """The side of the friction terms that a URDF can hold. Without a coupling the two are one."""
        return "joint" if self.coupled else "motor"

    @cached_property
    def _identity(self) -> Floats:
        return np.eye(len(self.arm.names))

    @cached_property
    def _uncoupling(self) -> Floats:
        return np.linalg.inv(self.arm.coupling)


@dataclass(frozen=True, eq=False)
class Dynamics:
    drive: Drive
    links: Floats  # (n, 10)
    coefficients: Floats  # (terms, n), zero where a term is not used
    network: Network | None = None

    def require_physics(self, place: str) -> None:
        if self.network and self.network.design.alone:
            cause = "This model is a network alone, and has no physical part to use or to leave out."
            mend = "Use the merged model, or one that was trained with a residual."
            raise InputError(place, cause, mend, code="unsupported")

    def used(self) -> Iterator[tuple[AnyTerm, Floats]]:
        return ((self.drive.terms[k], self.coefficients[k]) for k in self._used)

    def coefficient(self, kind: type[Term]) -> Floats:
        """(n,): the sum over the terms of this kind."""
        zero = np.zeros(len(self.links))
        return sum((values for term, values in self.used() if isinstance(term, kind)), zero)

    def torque(
        self,
        states: States,
        parts: Parts = Parts(),
        elapsed: Floats | None = None,
        history: History | None = None,
        ahead: States | None = None,
    ) -> Floats:
        """(samples, n). With `elapsed`, the states follow each other and continue `history`.

        Only then is the network added, since it reads the motion's past. One that looks ahead takes
        the states after `look_ahead` from `ahead`, or else from `states` as far as those go.
        """
        if not len(states[0]):
            return np.empty(states[0].shape)
        history = {} if history is None else history
        channels = self.drive.channels(states, elapsed, history)
        torque = self.physical(channels, parts, self.drive.arm.tree.torque)
        if self.network and elapsed is not None:
            torque += self._respond(channels["joint"], history, ahead)[0]
        return torque

    def physical(self, channels: dict[str, Channels], parts: Parts, rigid: Callable[..., Floats]) -> Floats:
        """The torque without the network. `rigid` is as `Tree.torque`."""
        joint, weightless = channels["joint"], channels
        torque = rigid(self.links, joint.position, joint.velocity, joint.acceleration)
        still = np.zeros(torque.shape)
        if not parts.gravity:
            torque = torque - rigid(self.links, joint.position, still, still)
            load = joint.load - rigid(self.drive.reference, joint.position, still, still)
            loads = {"joint": load, "motor": self.drive.at_motors(load)}
            weightless = {side: replace(channels[side], load=loads[side]) for side in channels}
        sums = {"joint": torque, "motor": still}
        for term, values in self.used():
            if parts.include(term):
                source = weightless if term.part == "gain" else channels
                sums[term.side] = sums[term.side] + values * term.column(source[term.side])
        return sums["joint"] + sums["motor"] @ self.drive.arm.coupling

    def network_outputs(
        self, states: States, elapsed: Floats, history: History, ahead: States | None = None
    ) -> Floats:
        """(2, samples, n): the network's torque, and the half-width of its band."""
        return self._respond(self.drive.channels(states, elapsed, history)["joint"], history, ahead)

    def _respond(self, joints: Channels, history: History, ahead: States | None) -> Floats:
        assert self.network
        assert joints.elapsed is not None
        elapsed = joints.elapsed[:, 0]
        ahead = ahead or self.plan((joints.position, joints.velocity, joints.acceleration), elapsed)
        return self._batch(self.network.scaled(joints, ahead), elapsed, history.setdefault("network", {}))

    @property
    def look_ahead(self) -> float:
        return self.network.design.look_ahead if self.network else 0.0

    def plan(self, states: States, elapsed: Floats) -> States | None:
        """The states `look_ahead` later, if the network needs them."""
        if not self.look_ahead:
            return None
        q, dq, ddq = (planned(signal, elapsed, self.look_ahead) for signal in states)
        return q, dq, ddq

    @cached_property
    def _batch(self) -> BatchNetwork:
        assert self.network
        return BatchNetwork(self.network)

    @cached_property
    def _used(self) -> list[int]:
        return np.flatnonzero(self.coefficients.any(axis=1)).tolist()
