"""What a fit found, as the plain data that the model file and `summary.json` hold."""

from collections.abc import Sequence
from typing import Literal

import msgspec
import numpy as np

from torquefit.base.findings import Finding
from torquefit.model._residual_results import FormulaResults, NetworkResults

Label = Literal["measured", "measured only in combination", "kept from the URDF"]
_TIE = 0.98


class Errors(msgspec.Struct, frozen=True):
    """RMS torque errors per joint, below `band_hz`. They are None for a joint with no logged torque."""

    on: str  # the motion that they were measured on
    held_out: bool
    seconds: float
    band_hz: float
    joints: list[str]
    units: list[str]
    torque: list[float | None]  # the RMS of the torque itself
    urdf: list[float | None]  # the URDF as it was given
    model: list[float | None]
    urdf_export: list[float | None]  # the exported files' own refits, with their sensor offsets added back
    mjcf_export: list[float | None]

    def ratio(self, errors: Sequence[float | None]) -> float:
        """Return the geometric mean of `errors` relative to the URDF's, over the measured joints."""
        torque, own, urdf = (np.array(x, dtype=float) for x in (self.torque, errors, self.urdf))
        floor = 1e-9 * max(np.nanmax(torque), 1e-9)
        return float(np.exp(np.nanmean(np.log(np.maximum(own, floor) / np.maximum(urdf, floor)))))

    @property
    def unmeasured(self) -> list[str]:
        """The joints that have no logged torque."""
        return [joint for joint, size in zip(self.joints, self.torque, strict=True) if size is None]

    @property
    def beats_urdf(self) -> bool:
        """Whether the model is clearly better over all joints, and no worse on any."""
        return self.ratio(self.model) <= _TIE and not self._worse()

    def verdict(self) -> str:
        """Return the comparison with the URDF, in sentences."""
        names = ", ".join(self.unmeasured)
        return self._comparison() + (f" The torque of {names} is not measured." if names else "")

    def _worse(self) -> list[str]:
        errors = zip(self.joints, self.model, self.urdf, strict=True)
        return [joint for joint, new, old in errors if new is not None and old is not None and new > old]

    def _comparison(self) -> str:
        ratio = self.ratio(self.model)
        if ratio > _TIE:
            return (
                f"The fit does not beat the URDF: its error is {ratio:.2f} times the URDF's. "
                "Keep the URDF, or record longer and more varied motion."
            )
        gain = f"{100 * (1 - ratio):.0f}% below" if ratio > 0.5 else f"{1 / ratio:.1f} times smaller than"
        if worse := self._worse():
            return (
                f"The fit does not beat the URDF on {', '.join(worse)}. "
                f"Over all joints, its error is {gain} the URDF's."
            )
        joints = "every measured joint" if self.unmeasured else "every joint"
        return f"The fit beats the URDF on {joints}: its error is {gain} the URDF's."

    def caption(self) -> str:
        """Return what the errors were measured on."""
        return f"RMS error below {self.band_hz:g} Hz, on {self.on} ({self.seconds:.0f} s)."


class Estimate(msgspec.Struct, frozen=True):
    """A parameter, or a combination of parameters."""

    joint: str
    name: str
    unit: str
    urdf: float
    value: float
    low: float  # the 95% interval
    high: float
    label: Label
    weights: dict[str, float] = {}  # of a combination: "joint.parameter" → factor


class Coverage(msgspec.Struct, frozen=True):
    """What the training motion did with one joint."""

    joint: str
    lowest: float
    highest: float
    top_speed: float
    seconds_forward: float
    seconds_backward: float


class Gain(msgspec.Struct, frozen=True):
    """A current's factor to torque, in N·m/A, estimated from the URDF's gravity."""

    joint: str
    value: float
    error: float | None  # its standard error; None where it is unknown, and the value a placeholder


class Site(msgspec.Struct, frozen=True):
    """One of the sites whose summaries were merged. Each list has a value per joint."""

    name: str
    seconds: float
    errors: list[float | None]  # RMS, of the merged model, which saw this site; None with no torque
    gaps: list[float]  # from the other sites, in multiples of the usual error; empty if it is alone
    disagrees: bool


class Input(msgspec.Struct, frozen=True):
    """A file that a fit read, by its name without the folder."""

    role: Literal["urdf", "prior", "train", "test"]
    name: str
    sha256: str


class Results(msgspec.Struct, frozen=True):
    """What a fit found. It holds no rows of the logs."""

    validation: Errors  # on the training logs, each part predicted by a fit that left it out
    test: Errors | None
    links: list[Estimate]
    drive: list[Estimate]
    combinations: list[Estimate]
    coverage: list[Coverage]
    notices: list[str]
    settings: dict[str, int | float]
    inputs: list[Input]
    versions: dict[str, str]
    estimated_gains: list[Gain] = []
    formulas: FormulaResults | None = None
    network: NetworkResults | None = None
    sites: list[Site] = []
    findings: list[Finding] = []  # of the logs' checks; they are not repeated in `notices`

    @property
    def remarks(self) -> list[str]:
        """The findings and the notices, as sentences."""
        return [*map(str, self.findings), *self.notices]

    @property
    def on_residual(self) -> list[str]:
        """What the search for a residual found, if there was one."""
        return [found.text() for found in (self.formulas, self.network) if found]

    @property
    def headline(self) -> Errors:
        """The errors to state: the test logs' if there are any, and else the cross-validated ones."""
        return self.test or self.validation
