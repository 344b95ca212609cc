"""What a fit found, as the plain data that the model file and `summary.json` hold."""

import math
from collections.abc import Sequence
from typing import Literal

import msgspec
import numpy as np

from torquefit.base.findings import Finding
from torquefit.model._residual_results import FormulaResults, NetworkResults

Label = Literal[
    "measured", "too small to measure", "measured only in combination", "kept from the URDF", "not measured"
]
_TIE = 0.98
_NOISE_ALONE = 1.1  # A fit to a torque that is only noise has a slightly larger held-out error than no fit.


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
    textbook: list[float | None] = []  # plain weighted least squares; empty in files of version 1
    worst: list[float | None] = []  # of a cross-validation: the model's in the run or stretch that errs most
    lower_bound: bool = False  # whether they are from within one short log
    outside: float | None = None  # of test logs: the share that lies outside the training motion
    urdf_has_masses: bool = True
    plain_mjcf_export: list[float | None] = []  # of the MJCF without passive actuators
    measured: list[float | None] = []  # of a cross-validation: the model's without the margin

    @property
    def usual(self) -> list[float | None]:
        """The model's errors with no margin, for a caller that adds its own."""
        return self.measured or self.model

    @property
    def shares(self) -> list[float | None]:
        """The model's errors as shares of the joints' RMS torques."""
        pairs = zip(self.model, self.torque, strict=True)
        return [error / size if size and error is not None else None for error, size in pairs]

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
    def unloaded(self) -> list[str]:
        """The joints at which the URDF predicts no torque and the model explains none, as a base at rest."""
        errors = zip(self.joints, self.torque, self.urdf, self.usual, strict=True)
        return [
            joint
            for joint, size, old, new in errors
            if self.urdf_has_masses and size and old and new
            if math.isclose(old, size, rel_tol=1e-6) and _TIE < new / old < _NOISE_ALONE
        ]

    @property
    def worse(self) -> list[str]:
        """The loaded joints at which the model's error is larger than the URDF's."""
        errors = zip(self.joints, self.model, self.urdf, strict=True)
        larger = [joint for joint, new, old in errors if new is not None and old is not None and new > old]
        return [joint for joint in larger if joint not in self.unloaded]

    @property
    def beats_urdf(self) -> bool:
        """Whether the model is clearly better over all joints, and no worse on any."""
        return self.ratio(self.model) <= _TIE and not self.worse

    def verdict(self) -> str:
        """Return the comparison with the URDF, in sentences."""
        said = [self._comparison()]
        if names := ", ".join(self.unloaded):
            said.append(f"This motion puts no load on {names}, so there is no torque to predict there.")
        if names := ", ".join(self.unmeasured):
            said.append(f"The torque of {names} is not measured.")
        return " ".join(said)

    def _comparison(self) -> str:
        ratio = self.ratio(self.model)
        if not self.urdf_has_masses and ratio <= _TIE:
            share = np.median([x for x in self.shares if x is not None])
            return (
                "The URDF lacks its masses, so the fit is not compared with it. "
                f"The fit's error is {share:.1%} of the torque on the median joint."
            )
        if ratio > _TIE:
            return (
                f"The fit does not beat the URDF: its error is {ratio:.2f} times the URDF's. "
                "Keep the URDF, or record longer and more varied motion."
            )
        gain = f"{100 * (1 - ratio):.0f}% below" if ratio > 0.5 else f"{1 / ratio:.1f} times smaller than"
        if worse := self.worse:
            return (
                f"The fit does not beat the URDF on {', '.join(worse)}. "
                f"Over all joints, its error is {gain} the URDF's."
            )
        joints = "every measured joint" if self.unmeasured else "every joint"
        joints += " that bears a load" * bool(self.unloaded)
        return f"The fit beats the URDF on {joints}: its error is {gain} the URDF's."

    def caption(self) -> str:
        """Return what the errors were measured on."""
        said = [f"RMS error below {self.band_hz:g} Hz, on {self.on} ({self.seconds:.0f} s)."]
        said += [
            "One short log gives only a lower bound: expect larger errors on other motion."
        ] * self.lower_bound
        return " ".join(filter(None, [*said, outside_notice(self.outside or 0.0)]))


def outside_notice(share: float) -> str:
    """Return a sentence on the `share` of a log that lies outside the training motion, if it matters."""
    outside = "lies outside the poses, speeds and accelerations that the fit saw"
    return (
        f"{share:.0%} of the motion {outside}. The uncertainty band is wider there." if share >= 0.01 else ""
    )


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


class Run(msgspec.Struct, frozen=True):
    """A log, a stretch of one, or a site, and how the arm in it differs from the model."""

    name: str  # what `Model.for_run` takes: the source's name, and for a stretch its number, as "a.csv:2"
    source: str  # the log or the site
    seconds: float
    offsets: list[float]  # per joint, in N·m or N, added to the model's
    friction_scale: list[float]  # per motor, the factor on the model's dry friction
    drag_scale: list[float]  # and on the friction that grows with speed
    errors: list[float | None]  # per joint, the RMS under the run's own model; None with no torque
    payload: float = 0.0  # kg more than the model carries
    link_changes: dict[str, list[list[float]]] = {}  # the payload, as (bodies, 10) to add to each variant
    times: list[tuple[float, float]] = []  # of a stretch, in its log's own seconds
    differs: bool = False  # whether a finding names it; the stated errors then allow for its difference
    left_out: bool = False  # whether nothing explains it; its errors are then the other runs' model's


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
    runs: list[Run] = []  # empty in files of version 1
    effort_factors: dict[str, dict[str, float]] = {}  # the logs' "current" gains or "torque" scales, if known

    @property
    def remarks(self) -> list[str]:
        """The findings and the notices, as sentences."""
        return [*(f"{x.file}: [{x.code}] {x.message}" for x in self.findings), *self.notices]

    @property
    def on_residual(self) -> list[str]:
        """What the search for a residual found, if there was one."""
        return [found.text() for found in (self.formulas, self.network) if found]

    @property
    def headline(self) -> Errors:
        """The errors to state: the test logs' if there are any, and else the cross-validated ones."""
        return self.test or self.validation

    @property
    def used_gains(self) -> list[Gain]:
        """The estimated gains that the model was fitted with."""
        return [gain for gain in self.estimated_gains if gain.joint not in self.validation.unmeasured]
