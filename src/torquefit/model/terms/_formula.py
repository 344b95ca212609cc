"""A term that was discovered in the logs."""

from collections.abc import Sequence
from typing import Annotated, Self

import msgspec
import numpy as np

from torquefit.base.arrays import Floats
from torquefit.model._channels import Channels
from torquefit.model.terms._term import Term, register
from torquefit.model.terms.expressions import (
    MOST_NODES,
    Expression,
    Signal,
    evaluate,
    is_bounded,
    signals,
    size,
)
from torquefit.robot import Joint

SLIP_DISTANCE = 0.001  # of the signal z


@register
class Formula(Term, frozen=True, tag="formula"):
    """It acts on one channel. Its column is the same for all, and the others' coefficients are zero."""

    channel: Annotated[int, msgspec.Meta(ge=0)]
    expression: Expression
    name: str
    coefficient_unit: str = ""

    basic, reach, least = True, 5.0, 0.0  # it earned its place in the search

    def __post_init__(self) -> None:
        if size(self.expression) > MOST_NODES or not signals(self.expression):
            raise ValueError(f"a formula has no signal, or more than {MOST_NODES} parts")
        if not is_bounded(self.expression):
            raise ValueError("a formula has a pole or no bound")

    def column(self, channels: Channels) -> Floats:
        return evaluate(self.expression, lambda signal: channels.of(read(signal, channels), signal.channel))

    @classmethod
    def candidates(cls, band: float) -> Sequence[Self]:
        return []  # They are searched for, not listed.

    @property
    def last_channel(self) -> int:
        return max(self.channel, *(signal.channel for signal in signals(self.expression)))

    def acts_on(self, channel: int) -> bool:
        return channel == self.channel

    @property
    def label(self) -> str:
        return self.name

    def unit_at(self, joint: Joint) -> str:
        return self.coefficient_unit


@register
class FrictionFormula(Formula, frozen=True, tag="friction_formula"):
    """A formula that changes sign with the direction of motion."""

    part = "friction"


def read(signal: Signal, channels: Channels) -> Floats:
    """Every channel's signal of this name, held within the limits."""
    if signal.name == "z":
        return channels.slip(SLIP_DISTANCE)
    attribute = {"q": "position", "dq": "velocity", "ddq": "acceleration", "load": "load"}[signal.name]
    values = getattr(channels, attribute)
    return np.minimum(np.maximum(values, signal.limits[0]), signal.limits[1]) if signal.limits else values
