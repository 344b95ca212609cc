"""What every drive term has."""

import math
import re
from typing import ClassVar, Literal

import msgspec

from torquefit.base.arrays import Floats
from torquefit.model._channels import Channels
from torquefit.robot import Joint


def _snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


class Term(msgspec.Struct, frozen=True, kw_only=True, tag_field="kind", tag=_snake_case):
    """A torque that is linear in one coefficient per channel: τ = coefficient · column.

    Fitting, prediction and printing all call `column`. Model files store a term by its class's name
    and its fields, so the meaning of neither may change.
    """

    side: Literal["motor", "joint"] = "motor"

    # What a caller leaves out with `friction=False` or `offsets=False`; `gravity=False` changes "gain".
    part: ClassVar[Literal["friction", "offset", "gain", "other"]] = "other"
    unit: ClassVar[str] = "{torque}"
    basic: ClassVar[bool] = False  # always fitted; the others must earn their place
    nonnegative: ClassVar[bool] = False
    # The prior expects the term to explain `reach` times the joint's noise. It takes a column smaller
    # than `least` as that size, and the coefficient as about `largest` at most, so that a term which
    # the motion barely touched cannot grow without bound.
    reach: ClassVar[float] = 1.0
    least: ClassVar[float] = 0.2
    largest: ClassVar[float] = math.inf

    def column(self, channels: Channels) -> Floats:
        raise NotImplementedError

    def suits(self, joint: Joint) -> bool:
        return True

    def acts_on(self, channel: int) -> bool:
        return True

    @property
    def label(self) -> str:
        name = _snake_case(type(self).__name__).replace("_", " ")
        constants = [f"{getattr(self, key):g}" for key in self.__struct_fields__ if key != "side"]
        return f"{name} ({', '.join(constants)})" if constants else name

    def unit_at(self, joint: Joint) -> str:
        return self.unit.format(torque=joint.torque_unit, position=joint.position_unit)
