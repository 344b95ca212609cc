"""What training a network found, as the plain data that the model file and `summary.json` hold."""

import textwrap
from dataclasses import dataclass

import msgspec

from torquefit.base.arrays import Floats
from torquefit.base.tables import aligned

_NAMES = {"mlp": "MLPs", "gru": "GRUs", "transformer": "Transformers", "bigru": "bidirectional GRUs"}


class NetworkJoint(msgspec.Struct, frozen=True):
    """Every figure but the gain is on held-out motion."""

    joint: str
    unit: str
    gain: float  # zero where the network is switched off
    physical: float  # the RMS error without the network
    combined: float  # and with it
    band: float  # the median half-width of the 90% band
    covered: float | None = None  # the share of unfiltered samples within it; sites do not count that


class Curves(msgspec.Struct, frozen=True):
    """Errors as a share of the physical model's, before the gate and the gains."""

    steps: list[int]
    training: list[float]
    held_out: list[float]
    kept: list[int]  # the step whose weights each member kept


@dataclass(frozen=True, eq=False)
class Sample:
    """A few seconds of one joint's residual torque. It shows rows of a log, so only the report has it."""

    time: Floats  # (rows,), in seconds
    measured: Floats  # the logged torque less the rest of the model's
    predicted: Floats  # by the formula or the network
    band: Floats | None = None  # the half-width of a network's 90% band


class Tuning(msgspec.Struct, frozen=True):
    """The fine-tuned network's held-out errors as a share of the earlier model's."""

    new_motion: float
    old_motion: float
    accepted: bool
    estimated: bool = False  # whether `old_motion` comes from made-up states, for want of the old logs

    def verdict(self) -> str:
        figures = (
            f"Fine-tuning gave {self.new_motion:.2f} times the earlier model's error on the new logs, "
            f"and {'an estimated ' * self.estimated}{self.old_motion:.2f} times on the old motion"
        )
        if self.accepted:
            return f"{figures}."
        return f"{figures}, so the earlier model is kept. If the arm or its load has changed, fit afresh."


class NetworkResults(msgspec.Struct, frozen=True):
    architecture: str
    members: int
    weights: int  # in all the members
    look_ahead: float  # seconds
    joints: list[NetworkJoint]
    curves: Curves | None = None  # sites send none
    tuning: Tuning | None = None
    sites: int = 0  # that trained it together
    alone: bool = False  # whether it gives the whole torque

    def verdict(self) -> str:
        off = [own.joint for own in self.joints if not own.gain]
        said = [f"The network is an ensemble of {self.members} {_NAMES.get(self.architecture, 'networks')}."]
        if self.sites:
            said = [f"The network was trained across {self.sites} site{'s' * (self.sites > 1)}."]
        if self.alone:
            said.append("It gives the whole torque; the exported URDF and MJCF are the merged model's.")
        if len(off) == len(self.joints):
            said.append("It did not clearly help on held-out motion, so it is switched off on every joint.")
        elif off:
            said.append(f"It is switched off where it did not clearly help: {', '.join(off)}.")
        if self.look_ahead:
            said.append(f"It looks {self.look_ahead:.2g} s ahead, so a stream needs the planned motion.")
        return " ".join([*said, *([self.tuning.verdict()] if self.tuning else [])])

    def text(self) -> str:
        """For the terminal."""
        rows = [["joint", "unit", "gain", "physical", "+ network", "90% band", "covers"]]
        for own in self.joints:
            figures = (f"{value:.3f}" for value in (own.physical, own.combined, own.band))
            covered = "" if own.covered is None else f"{own.covered:.0%}"
            rows.append([own.joint, own.unit, f"{own.gain:.2f}", *figures, covered])
        lines = [aligned(row[:-1] if self.sites else row for row in rows)]
        caption = "RMS errors and the band are on training motion that each prediction left out."
        if self.sites:
            caption = "RMS errors and the band are on motion that the sites kept from the network's training."
        return "\n".join([textwrap.fill(self.verdict(), 100), "", *lines, caption])
