"""What a fit found, as the plain data that the model file and `summary.json` hold."""

from typing import Literal

import msgspec
import numpy as np

from torquefit.model._formula_results import FormulaResults
from torquefit.model._network_results import NetworkResults

Label = Literal["measured", "measured only in combination", "kept from the URDF"]
_TIE = 0.98


class Errors(msgspec.Struct, frozen=True):
    """RMS torque errors per joint, below `band_hz`."""

    on: str  # the motion that they were measured on
    held_out: bool
    seconds: float
    band_hz: float
    joints: list[str]
    units: list[str]
    torque: list[float]  # the RMS of the torque itself
    urdf: list[float]  # the URDF as it was given
    model: list[float]
    urdf_export: list[float]  # the exported files' own refits, with their sensor offsets added back
    mjcf_export: list[float]

    def ratio(self, errors: list[float]) -> float:
        """The geometric mean over joints of `errors` relative to the URDF's."""
        floor = 1e-9 * max(*self.torque, 1e-9)
        return float(np.exp(np.mean(np.log(np.maximum(errors, floor) / np.maximum(self.urdf, floor)))))

    @property
    def beats_urdf(self) -> bool:
        """Clearly over all joints, and on each."""
        return self.ratio(self.model) <= _TIE and all(np.less_equal(self.model, self.urdf))

    def verdict(self) -> str:
        ratio = self.ratio(self.model)
        worse = [j for j, new, old in zip(self.joints, self.model, self.urdf, strict=True) if new > old]
        if ratio > _TIE:
            return (
                f"The fit does not beat the URDF: its error is {ratio:.2f} times the URDF's. "
                "Keep the URDF, or record longer and more varied motion."
            )
        gain = f"{100 * (1 - ratio):.0f}% below" if ratio > 0.5 else f"{1 / ratio:.1f} times smaller than"
        if worse:
            return (
                f"The fit does not beat the URDF on {', '.join(worse)}. "
                f"Over all joints, its error is {gain} the URDF's."
            )
        return f"The fit beats the URDF on every joint: its error is {gain} the URDF's."

    def caption(self) -> str:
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
    errors: list[float]  # RMS, of the merged model, which saw this site
    gaps: list[float]  # from the other sites, in multiples of the usual error; empty if it is alone
    disagrees: bool


class Input(msgspec.Struct, frozen=True):
    role: Literal["urdf", "prior", "train", "test"]
    name: str
    sha256: str


class Results(msgspec.Struct, frozen=True):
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

    @property
    def on_residual(self) -> list[str]:
        """What the search for a residual found, if there was one."""
        return [found.text() for found in (self.formulas, self.network) if found]

    @property
    def headline(self) -> Errors:
        return self.test or self.validation
