"""The motor's own inertia."""

from torquefit.base.arrays import Floats
from torquefit.model._channels import Channels
from torquefit.model.terms._term import Term


class RotorInertia(Term, frozen=True):
    """The rotor's inertia as the joint feels it, through the gears."""

    unit = "{torque}·s²/{position}"
    basic, nonnegative, reach = True, True, 5.0

    def column(self, channels: Channels) -> Floats:
        return channels.acceleration
