"""What every drive term has, and the list of those that a fit chooses among."""

import math
import re
from collections.abc import Sequence
from typing import ClassVar, Literal, Self, TypeVar

import msgspec

from torquefit.base.arrays import Floats
from torquefit.model._channels import Channels
from torquefit.robot import Joint


class Term(msgspec.Struct, frozen=True, kw_only=True, tag_field="kind"):
    """A torque that is linear in one coefficient per channel: τ = coefficient · column.

    The fit, the excitation design, every prediction and every export call `column`. Files store a term
    by its `tag` and its fields, so the meaning of neither may change. The class may be renamed.
    """

    side: Literal["motor", "joint"] = "motor"

    # What a caller leaves out with `friction=False` or `offsets=False`; `gravity=False` changes "gain".
    part: ClassVar[Literal["friction", "offset", "gain", "other"]] = "other"
    unit: ClassVar[str] = "{torque}"
    basic: ClassVar[bool] = False  # always fitted; the others must earn their place
    guides_design: ClassVar[bool] = True  # whether a designed motion is to excite it
    nonnegative: ClassVar[bool] = False
    # The prior expects the term to explain `reach` times the joint's noise. It takes a column smaller
    # than `least` as that size, and the coefficient as about `largest` at most, so that a term which
    # the motion barely touched cannot grow without bound.
    reach: ClassVar[float] = 1.0
    least: ClassVar[float] = 0.2
    largest: ClassVar[float] = math.inf

    def column(self, channels: Channels) -> Floats:
        """Return the torque for a coefficient of one, of shape (samples, channels)."""
        raise NotImplementedError

    @classmethod
    def candidates(cls, band: float) -> Sequence[Self]:
        """Return the terms of this kind that a fit tries, when it keeps frequencies below `band` Hz."""
        return [cls()]

    def suits(self, joint: Joint) -> bool:
        """Return whether the term makes sense for this kind of joint."""
        return True

    def acts_on(self, channel: int) -> bool:
        """Return whether the term may have a coefficient at this motor or joint."""
        return True

    @property
    def label(self) -> str:
        """The term's name in reports, with its constants."""
        name = str(self.__struct_config__.tag).replace("_", " ")
        constants = [f"{getattr(self, key):g}" for key in self.__struct_fields__ if key != "side"]
        return f"{name} ({', '.join(constants)})" if constants else name

    def unit_at(self, joint: Joint) -> str:
        """Return the coefficient's unit at this joint."""
        return self.unit.format(torque=joint.torque_unit, position=joint.position_unit)


Kind = TypeVar("Kind", bound=type[Term])
KINDS: dict[str, type[Term]] = {}  # by tag, in the order of their definitions


def register(kind: Kind) -> Kind:
    """Make a kind of term known to the fit and to stored files."""
    tag = str(kind.__struct_config__.tag)
    if tag in KINDS or not re.fullmatch(r"[a-z][a-z0-9_]*", tag):
        raise TypeError(f'{kind.__name__} needs a key of its own for stored files, such as tag="square_drag"')
    KINDS[tag] = kind
    return kind


def candidates(band: float) -> tuple[Term, ...]:
    """Return the terms that a fit chooses among, when it keeps frequencies below `band` Hz."""
    return tuple(term for kind in KINDS.values() for term in kind.candidates(band))
