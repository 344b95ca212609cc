"""Small effects that real arms have, each too weak for one log to prove.

They are fitted all together, each held near zero. None grows faster than the speed, the acceleration or
the load, so none can run away on motion that the fit did not see. None lets steady friction drive a joint,
and none that reads the acceleration takes inertia away.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.model._channels import Channels
from torquefit.model.terms._term import Term, register
from torquefit.robot import Joint


class Correction(Term, frozen=True):
    """A term that is averaged in, where the others are chosen."""

    reach, least = 0.2, 0.05
    guides_design = False


class _Angular(Correction, frozen=True):
    def suits(self, joint: Joint) -> bool:
        return joint.kind != "prismatic"


@register
class HarmonicSine(_Angular, frozen=True, tag="harmonic_sine"):
    """With `HarmonicCosine`, the ripple of a torque sensor that its gear bends out of round."""

    order: int

    def column(self, channels: Channels) -> Floats:
        return np.sin(self.order * channels.position)

    @classmethod
    def candidates(cls, band: float) -> Sequence[Self]:
        return [cls(order, side="joint") for order in (3, 4)]


@register
class HarmonicCosine(HarmonicSine, frozen=True, tag="harmonic_cosine"):
    """See `HarmonicSine`."""

    def column(self, channels: Channels) -> Floats:
        return np.cos(self.order * channels.position)


class _OneSided(Correction, frozen=True):
    """Friction that is added where some signal has one sign. A pair stands for a term of either sign."""

    sign: int
    part, nonnegative = "friction", True

    @classmethod
    def candidates(cls, band: float) -> Sequence[Self]:
        return [cls(sign) for sign in (-1, 1)]


@register
class FrictionSine(_OneSided, frozen=True, tag="friction_sine"):
    """With `FrictionCosine`, dry friction that varies round the turn, as that of an eccentric seal does."""

    def suits(self, joint: Joint) -> bool:
        return joint.kind != "prismatic"

    def column(self, channels: Channels) -> Floats:
        return channels.slip(0.001) * (1 + self.sign * np.sin(channels.position))


@register
class FrictionCosine(FrictionSine, frozen=True, tag="friction_cosine"):
    """See `FrictionSine`."""

    def column(self, channels: Channels) -> Floats:
        return channels.slip(0.001) * (1 + self.sign * np.cos(channels.position))


@register
class LiftingFriction(_OneSided, frozen=True, tag="lifting_friction"):
    """Gears lose another share of the load when they lift it than when they lower it."""

    unit, least, largest = "", 0.0, 0.05

    def column(self, channels: Channels) -> Floats:
        return channels.slip(0.001) * np.maximum(2 * self.sign * channels.load, 0.0)


@register
class OneWayDrag(_OneSided, frozen=True, tag="one_way_drag"):
    """Helical teeth and seals drag more in one direction than in the other."""

    unit, least = "{torque}·s/{position}", 0.1

    def column(self, channels: Channels) -> Floats:
        return channels.velocity + self.sign * np.abs(channels.velocity)


@register
class NeighbourDrag(_OneSided, frozen=True, tag="neighbour_drag"):
    """Shafts and belts that pass through the joint `places` further along rub on it."""

    places: int
    unit, least = "{torque}·s/{position}", 0.1

    def column(self, channels: Channels) -> Floats:
        way, other = channels.direction, channels.neighbour(channels.velocity, self.places)
        return way * np.maximum(2 * self.sign * way * other, 0.0)

    @classmethod
    def candidates(cls, band: float) -> Sequence[Self]:
        return [cls(sign, places, side="joint") for places in (-1, 1) for sign in (-1, 1)]


@register
class InertialFriction(Correction, frozen=True, tag="inertial_friction"):
    """Dry friction from the torque that speeds up the rotor, which the load leaves out."""

    part, unit, least = "friction", "{torque}·s²/{position}", 0.5

    def column(self, channels: Channels) -> Floats:
        return channels.direction * np.abs(channels.acceleration)

    @classmethod
    def candidates(cls, band: float) -> Sequence[Self]:
        return []  # It can make the inertia negative, which `GearLoss` cannot.

    def suits(self, joint: Joint) -> bool:
        return False  # A stored recipe may still list it.


@register
class GearLoss(_OneSided, frozen=True, tag="gear_loss"):
    """Gears lose another share of the rotor's torque when they speed it up than when they slow it down."""

    unit, least = "{torque}·s²/{position}", 0.5

    def column(self, channels: Channels) -> Floats:
        way = self.sign * channels.direction
        return channels.acceleration + way * np.abs(channels.acceleration)


@register
class ReversalDistance(Correction, frozen=True, tag="reversal_distance"):
    """What friction lacks or has to spare over a distance after a reversal."""

    part = "friction"

    def column(self, channels: Channels) -> Floats:
        return channels.slip(0.03) - channels.direction


@register
class ReversalTime(Correction, frozen=True, tag="reversal_time"):
    """Likewise, for a time after it."""

    part = "friction"

    def column(self, channels: Channels) -> Floats:
        return channels.direction - channels.recent("sign", channels.direction, 0.03)


@register
class DragLag(Correction, frozen=True, tag="drag_lag"):
    """A lubricant's film takes time to follow the speed."""

    part, unit = "friction", "{torque}·s/{position}"

    def column(self, channels: Channels) -> Floats:
        return channels.velocity - channels.recent("velocity", channels.velocity, 0.1)


@register
class SpeedMemory(Correction, frozen=True, tag="speed_memory"):
    """Dry friction that depends on how fast the joint has just been."""

    part, unit, least = "friction", "{torque}·s/{position}", 0.1

    def column(self, channels: Channels) -> Floats:
        speed = np.abs(channels.velocity)
        return channels.direction * (channels.recent("speed", speed, 0.3) - speed)


@register
class InertiaLag(Correction, frozen=True, tag="inertia_lag"):
    """Behind an elastic gear, the link speeds up a little after the motor."""

    time: float
    unit, least = "{torque}·s²/{position}", 0.2

    def column(self, channels: Channels) -> Floats:
        return channels.acceleration - channels.recent("acceleration", channels.acceleration, self.time)

    @classmethod
    def candidates(cls, band: float) -> Sequence[Self]:
        return [cls(time) for time in (0.02, 0.1)]


@register
class Creep(Correction, frozen=True, tag="creep"):
    """A gear or a sensor takes time to settle under a new load."""

    unit, least, largest = "", 0.0, 0.05

    def column(self, channels: Channels) -> Floats:
        return channels.load - channels.recent("load", channels.load, 0.3)


@register
class Hysteresis(Correction, frozen=True, tag="hysteresis"):
    """Friction is higher while the speed rises than while it falls."""

    part, nonnegative = "friction", True

    def column(self, channels: Channels) -> Floats:
        return np.tanh(channels.acceleration / 0.5)


@register
class GainAsymmetry(Correction, frozen=True, tag="gain_asymmetry"):
    """A sensor's scale that differs between the two directions."""

    part, unit = "gain", ""
    least, largest = 0.0, 0.05

    def column(self, channels: Channels) -> Floats:
        return np.abs(channels.load)


@register
class DeadZone(Correction, frozen=True, tag="dead_zone"):
    """A step in the reading where the load changes sign, and the teeth cross their play."""

    part, nonnegative = "gain", True

    def column(self, channels: Channels) -> Floats:
        return np.tanh(channels.load / 0.3)


class _Crosstalk(Correction, frozen=True):
    """From the joint `places` further along the arm; a negative one is nearer to the base."""

    places: int

    @classmethod
    def candidates(cls, band: float) -> Sequence[Self]:
        return [cls(places, side="joint") for places in (-1, 1)]


@register
class LoadCrosstalk(_Crosstalk, frozen=True, tag="load_crosstalk"):
    """A sensor also feels the moments across its axis, which its neighbours' torques stand for."""

    part, unit = "gain", ""
    least, largest = 0.0, 0.05

    def column(self, channels: Channels) -> Floats:
        return channels.neighbour(channels.load, self.places)

    @classmethod
    def candidates(cls, band: float) -> Sequence[Self]:
        return [cls(places, side="joint") for places in (-2, -1, 1)]


@register
class BearingFriction(_Crosstalk, frozen=True, tag="bearing_friction"):
    """A bearing rubs more under the moments across its axis."""

    part, unit, nonnegative = "friction", "", True
    least, largest = 0.0, 0.05

    def column(self, channels: Channels) -> Floats:
        return channels.slip(0.001) * np.abs(channels.neighbour(channels.load, self.places))


@register
class CableCrosstalk(_Crosstalk, frozen=True, tag="cable_crosstalk"):
    """Cables that span two joints pull on one as the other turns."""

    least = 0.1

    def column(self, channels: Channels) -> Floats:
        return np.sin(channels.neighbour(channels.position - channels.centre, self.places))
