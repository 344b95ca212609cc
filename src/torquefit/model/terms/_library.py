"""The drive terms that a fit chooses among. Speeds are in rad/s and distances in rad, or m/s and m."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.model._channels import Channels
from torquefit.model.terms._term import Term, register
from torquefit.robot import Joint


@register
class RotorInertia(Term, frozen=True, tag="rotor_inertia"):
    """The rotor's inertia as the joint feels it, through the gears."""

    unit = "{torque}·s²/{position}"
    basic, nonnegative, reach = True, True, 5.0

    def column(self, channels: Channels) -> Floats:
        return channels.acceleration


class _Friction(Term, frozen=True):
    """No coefficient is negative, so steady friction always opposes the motion, at any speed."""

    part, nonnegative = "friction", True


@register
class Viscous(_Friction, frozen=True, tag="viscous"):
    """Drag proportional to speed."""

    unit = "{torque}·s/{position}"
    basic, reach, least = True, 5.0, 0.1

    def column(self, channels: Channels) -> Floats:
        return channels.velocity


@register
class Coulomb(_Friction, frozen=True, tag="coulomb"):
    """A constant torque against the motion, rounded off near rest so that noise does not flip it."""

    basic, reach = True, 10.0

    def column(self, channels: Channels) -> Floats:
        return channels.direction


@register
class SoftCoulomb(_Friction, frozen=True, tag="soft_coulomb"):
    """Friction that levels off only above a speed."""

    speed: float
    reach, least = 3.0, 0.05
    guides_design = False

    def column(self, channels: Channels) -> Floats:
        return np.tanh(channels.velocity / self.speed)

    @classmethod
    def candidates(cls, band: float) -> Sequence[Self]:
        return [cls(speed) for speed in (0.05, 0.25)]


@register
class FrictionMemory(_Friction, frozen=True, tag="friction_memory"):
    """Dry friction that builds up over a distance after a reversal, and holds its value at rest."""

    distance: float
    reach = 3.0
    guides_design = False

    def column(self, channels: Channels) -> Floats:
        return channels.slip(self.distance)

    @classmethod
    def candidates(cls, band: float) -> Sequence[Self]:
        return [cls(distance) for distance in (1e-4, 1e-3, 1e-2, 1e-1)]


@register
class Stribeck(_Friction, frozen=True, tag="stribeck"):
    """Extra dry friction below a speed, where the lubricant's film thins."""

    speed: float
    least = 0.05
    guides_design = False

    def column(self, channels: Channels) -> Floats:
        return channels.direction * np.exp(np.abs(channels.velocity) / -self.speed)

    @classmethod
    def candidates(cls, band: float) -> Sequence[Self]:
        return [cls(speed) for speed in (0.03, 0.1, 0.3)]


@register
class StribeckMemory(Stribeck, frozen=True, tag="stribeck_memory"):
    """The part of that friction which holds at rest."""

    def column(self, channels: Channels) -> Floats:
        return channels.slip(0.001) * np.exp(np.abs(channels.velocity) / -self.speed)

    @classmethod
    def candidates(cls, band: float) -> Sequence[Self]:
        return [cls(speed) for speed in (0.01, 0.05)]


@register
class Breakaway(_Friction, frozen=True, tag="breakaway"):
    """A stuck joint's friction turns toward the coming motion before its speed does."""

    reach, least = 3.0, 0.02
    guides_design = False

    def column(self, channels: Channels) -> Floats:
        return np.tanh(channels.acceleration / 2) * (1 - np.square(np.tanh(channels.velocity / 0.02)))


@register
class RootDrag(_Friction, frozen=True, tag="root_drag"):
    """Drag that grows as the root of speed, as grease does when it thins under shear."""

    unit = "{torque}·(s/{position})^½"
    reach = 10.0
    guides_design = False

    def column(self, channels: Channels) -> Floats:
        return channels.velocity / np.sqrt(np.sqrt(np.square(channels.velocity) + 0.0001))


@register
class LoadFriction(_Friction, frozen=True, tag="load_friction"):
    """Dry friction in proportion to the torque that the gears pass on."""

    unit = ""
    reach, least, largest = 1.0, 0.0, 0.3
    guides_design = False

    def column(self, channels: Channels) -> Floats:
        return channels.direction * np.abs(channels.load)


@register
class LoadFrictionMemory(LoadFriction, frozen=True, tag="load_friction_memory"):
    """The part of that friction which holds at rest."""

    reach = 3.0

    def column(self, channels: Channels) -> Floats:
        return channels.slip(0.001) * np.abs(channels.load)


@register
class Spring(Term, frozen=True, tag="spring"):
    """A spring or a cable. Its preload cannot be told from a sensor's offset, and goes there."""

    unit = "{torque}/{position}"
    reach, least = 0.5, 0.1
    guides_design = False

    def column(self, channels: Channels) -> Floats:
        return channels.position - channels.centre

    @classmethod
    def candidates(cls, band: float) -> Sequence[Self]:
        return [cls(side="joint")]

    def suits(self, joint: Joint) -> bool:
        return joint.kind != "continuous"


class _OncePerTurn(Term, frozen=True):
    reach = 0.3
    guides_design = False

    @classmethod
    def candidates(cls, band: float) -> Sequence[Self]:
        return [cls(side="joint")]

    def suits(self, joint: Joint) -> bool:
        return joint.kind != "prismatic"


@register
class Sine(_OncePerTurn, frozen=True, tag="sine"):
    """With `Cosine`, a torque that repeats each turn: a counterbalance, or an eccentric sensor."""

    def column(self, channels: Channels) -> Floats:
        return np.sin(channels.position)


@register
class Cosine(_OncePerTurn, frozen=True, tag="cosine"):
    """See `Sine`."""

    def column(self, channels: Channels) -> Floats:
        return np.cos(channels.position)


@register
class TorqueGain(Term, frozen=True, tag="torque_gain"):
    """The relative error of the sensor's scale, or of the motor's torque constant."""

    part, unit = "gain", ""
    reach, least, largest = 3.0, 0.0, 0.2
    guides_design = False

    def column(self, channels: Channels) -> Floats:
        return channels.load


@register
class Lag(Term, frozen=True, tag="lag"):
    """The time by which the torque leads the motion, to first order; `time` smooths the rate."""

    time: float
    unit = "s"
    reach, least, largest = 0.5, 0.0, 0.05
    guides_design = False

    def column(self, channels: Channels) -> Floats:
        return channels.load_rate(self.time)

    @classmethod
    def candidates(cls, band: float) -> Sequence[Self]:
        return [cls(float(f"{0.04 / band:.2g}"))]


@register
class Offset(Term, frozen=True, tag="offset"):
    """What the sensor reads at zero torque."""

    part = "offset"
    basic, reach = True, 5.0

    def column(self, channels: Channels) -> Floats:
        return np.ones_like(channels.position)

    @classmethod
    def candidates(cls, band: float) -> Sequence[Self]:
        return [cls(side="joint")]
