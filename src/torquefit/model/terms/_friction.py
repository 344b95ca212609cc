"""Friction in the motor and its gears. Speeds are in rad/s and distances in rad, or m/s and m."""

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.model._channels import Channels
from torquefit.model.terms._term import Term


class _Friction(Term, frozen=True):
    """No coefficient is negative, so steady friction always opposes the motion, at any speed."""

    part, nonnegative = "friction", True


class Viscous(_Friction, frozen=True):
    """Drag proportional to speed."""

    unit = "{torque}·s/{position}"
    basic, reach, least = True, 5.0, 0.1

    def column(self, channels: Channels) -> Floats:
        return channels.velocity


class Coulomb(_Friction, frozen=True):
    """A constant torque against the motion, rounded off near rest so that noise does not flip it."""

    basic, reach = True, 10.0

    def column(self, channels: Channels) -> Floats:
        return np.tanh(channels.velocity / 0.01)


class SoftCoulomb(_Friction, frozen=True):
    """Friction that levels off only above a speed."""

    speed: float
    reach, least = 3.0, 0.05

    def column(self, channels: Channels) -> Floats:
        return np.tanh(channels.velocity / self.speed)


class FrictionMemory(_Friction, frozen=True):
    """Dry friction that builds up over a distance after a reversal, and holds its value at rest."""

    distance: float
    reach = 3.0

    def column(self, channels: Channels) -> Floats:
        return channels.slip(self.distance)


class Stribeck(_Friction, frozen=True):
    """Extra dry friction below a speed, where the lubricant's film thins."""

    speed: float
    least = 0.05

    def column(self, channels: Channels) -> Floats:
        return np.tanh(channels.velocity / 0.01) * np.exp(np.abs(channels.velocity) / -self.speed)


class StribeckMemory(Stribeck, frozen=True):
    """The part of that friction which holds at rest."""

    def column(self, channels: Channels) -> Floats:
        return channels.slip(0.001) * np.exp(np.abs(channels.velocity) / -self.speed)


class Breakaway(_Friction, frozen=True):
    """A stuck joint's friction turns toward the coming motion before its speed does."""

    reach, least = 3.0, 0.02

    def column(self, channels: Channels) -> Floats:
        return np.tanh(channels.acceleration / 2) * (1 - np.square(np.tanh(channels.velocity / 0.02)))


class RootDrag(_Friction, frozen=True):
    """Drag that grows as the root of speed, as grease does when it thins under shear."""

    unit = "{torque}·(s/{position})^½"
    reach = 10.0

    def column(self, channels: Channels) -> Floats:
        return channels.velocity / np.sqrt(np.sqrt(np.square(channels.velocity) + 0.0001))


class LoadFriction(_Friction, frozen=True):
    """Dry friction in proportion to the torque that the gears pass on."""

    unit = ""
    reach, least, largest = 1.0, 0.0, 0.3

    def column(self, channels: Channels) -> Floats:
        return np.tanh(channels.velocity / 0.01) * np.abs(channels.load)


class LoadFrictionMemory(LoadFriction, frozen=True):
    """The part of that friction which holds at rest."""

    reach = 3.0

    def column(self, channels: Channels) -> Floats:
        return channels.slip(0.001) * np.abs(channels.load)
