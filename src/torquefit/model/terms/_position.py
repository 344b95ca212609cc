"""Torques that depend on a joint's own position."""

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.model._channels import Channels
from torquefit.model.terms._term import Term
from torquefit.robot import Joint


class Spring(Term, frozen=True):
    """A spring or a cable. Its preload cannot be told from a sensor's offset, and goes there."""

    unit = "{torque}/{position}"
    reach, least = 0.5, 0.1

    def column(self, channels: Channels) -> Floats:
        return channels.position - channels.centre

    def suits(self, joint: Joint) -> bool:
        return joint.kind != "continuous"


class _OncePerTurn(Term, frozen=True):
    reach = 0.3

    def suits(self, joint: Joint) -> bool:
        return joint.kind != "prismatic"


class Sine(_OncePerTurn, frozen=True):
    """With `Cosine`, a torque that repeats each turn: a counterbalance, or an eccentric sensor."""

    def column(self, channels: Channels) -> Floats:
        return np.sin(channels.position)


class Cosine(_OncePerTurn, frozen=True):
    """See `Sine`."""

    def column(self, channels: Channels) -> Floats:
        return np.cos(channels.position)
