"""How the logged torque differs from the true one."""

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.model._channels import Channels
from torquefit.model.terms._term import Term


class Offset(Term, frozen=True):
    """What the sensor reads at zero torque."""

    part = "offset"
    basic, reach = True, 5.0

    def column(self, channels: Channels) -> Floats:
        return np.ones_like(channels.position)


class TorqueGain(Term, frozen=True):
    """The relative error of the sensor's scale, or of the motor's torque constant."""

    part, unit = "gain", ""
    reach, least, largest = 3.0, 0.0, 0.2

    def column(self, channels: Channels) -> Floats:
        return channels.load


class Lag(Term, frozen=True):
    """The time by which the torque leads the motion, to first order; `time` smooths the rate."""

    time: float
    unit = "s"
    reach, least, largest = 0.5, 0.0, 0.05

    def column(self, channels: Channels) -> Floats:
        return channels.load_rate(self.time)
