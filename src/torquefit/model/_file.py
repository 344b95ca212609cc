"""The model file: a zip of a JSON manifest, the URDF and plain arrays. Nothing in it is executed."""

import math
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import numpy as np

from torquefit.base.archive import LARGEST_MEMBER, Archive, Format, Header, pack
from torquefit.base.arrays import Floats, Integers
from torquefit.base.progress import notify
from torquefit.base.setup import Setup
from torquefit.model._band import SOURCES, Band
from torquefit.model._dynamics import Drive, Dynamics
from torquefit.model._network import Network
from torquefit.model._network_design import Design
from torquefit.model._residual_results import Sample
from torquefit.model._results import Errors, Results, Run
from torquefit.model.terms import AnyTerm, Coulomb, Formula
from torquefit.prepare.signals import Smoothing
from torquefit.robot import Arm, read_urdf

FORMAT = Format("torquefit model", 3, "Give the model.tfit that a fit wrote, or fit again.")
VARIANTS = ("model", "urdf_export", "mjcf_export", "plain_mjcf_export")


@dataclass(frozen=True, eq=False)
class Fitted:
    """Everything that a model is. The last two fields hold rows of logs, and are never saved."""

    variants: dict[str, Dynamics]  # the model, the refit for each export, and perhaps the textbook's fit
    smoothing: Smoothing
    period: float  # seconds between the training logs' rows
    results: Results
    marks: Integers = field(default_factory=lambda: np.zeros(0, np.int64))  # of training rows, to know a copy
    samples: dict[str, Sample] = field(default_factory=dict)  # by joint, for the report's plots
    rehearsal: Floats | None = None  # the training ticks that a version 1 file kept for fine-tuning

    @property
    def dynamics(self) -> Dynamics:
        """The model itself, as opposed to its refits for the exports."""
        return self.variants["model"]

    @property
    def arm(self) -> Arm:
        """The robot, with its logged joints free."""
        return self.dynamics.drive.arm

    def with_band(self, band: Band | None = None) -> "Fitted":
        """Return it with this band, or else with the best that its stated errors allow."""
        if band is None:
            dry = self.dynamics.coefficient(Coulomb) @ np.abs(self.arm.coupling)
            band = Band.from_errors(self.results.validation, self.results.coverage, dry, self.arm.turning)
        return replace(self, variants=self.variants | {"model": replace(self.dynamics, band=band)})


class _Manifest(Header):
    joints: tuple[str, ...]
    setup: Setup
    terms: tuple[AnyTerm, ...]
    smoothing: Smoothing
    period: float
    results: Results
    network: Design | None = None
    band: bool = False
    textbook: bool = False
    marks: int = 0
    rezeroed: bool = False


def encode(fitted: Fitted) -> bytes:
    """Return the content of a model file of the newest version."""
    drive, arm = fitted.dynamics.drive, fitted.arm
    described = arm.names, arm.setup.stored, drive.terms, fitted.smoothing, fitted.period, fitted.results
    manifest = _Manifest(FORMAT.name, FORMAT.version, *described)
    arrays = {"reference": drive.reference, "centre": drive.centre}
    if network := fitted.dynamics.network:
        manifest.network = network.design
        arrays |= {f"network/{name}": network.arrays[name] for name in network.design.shapes()}
    if band := fitted.dynamics.band:
        manifest.band = True
        arrays |= {"band/weights": band.weights, "band/middle": band.middle, "band/reach": band.reach}
    manifest.textbook, manifest.marks = "textbook" in fitted.variants, len(fitted.marks)
    arrays["marks"] = fitted.marks.astype(float)
    if fitted.dynamics.rezeroed is not None:
        manifest.rezeroed, arrays["rezeroed"] = True, fitted.dynamics.rezeroed
    for name, dynamics in fitted.variants.items():
        arrays |= {f"{name}/links": dynamics.links, f"{name}/coefficients": dynamics.coefficients}
    return pack(manifest, arrays, {"robot.urdf": arm.urdf.content})


def decode(path: Path) -> Fitted:
    """Read a model file of any version.

    Raises:
        InputError: If it cannot be read, is damaged, or is of a newer version.
    """
    with FORMAT.open(path) as archive:
        manifest = archive.manifest(_Manifest)
        if manifest.version < 3:
            manifest.results = _with_plain_mjcf(manifest.results)
        fitted = _decode(path, archive, manifest)
        return _from_version_1(fitted, archive) if manifest.version == 1 else fitted


def _decode(path: Path, archive: Archive, manifest: _Manifest) -> Fitted:
    array = archive.array
    urdf = read_urdf(archive.member("robot.urdf"), f"{path}/robot.urdf", path)
    notify(urdf.notes)
    arm = Arm(urdf, manifest.setup, str(path), urdf.followers(manifest.joints))
    if arm.names != manifest.joints:
        raise ValueError("its joints are not its URDF's")
    constants = [x for term in manifest.terms for x in msgspec.structs.astuple(term) if isinstance(x, float)]
    if min(manifest.period, manifest.smoothing.band, *constants) <= 0:
        raise ValueError("a period, band or constant is not positive")
    count, bodies, terms = len(arm.names), len(arm.tree_joints), len(manifest.terms)
    if any(term.last_channel >= count for term in manifest.terms if isinstance(term, Formula)):
        raise ValueError("a formula names a joint that it lacks")
    for run in manifest.results.runs:
        scales = np.array([run.friction_scale, run.drag_scale])
        changes = [np.array(run.link_changes.get(name)).shape for name in VARIANTS if run.link_changes]
        if scales.shape != (2, len(run.offsets)) or len(run.offsets) != count or scales.min() <= 0:
            raise ValueError("a run lacks an offset or a positive friction scale for each joint")
        if set(changes) - {(bodies, 10)}:
            raise ValueError("a run's payload is not of its links")
    drive = Drive(arm, manifest.terms, array("reference", bodies, 10), array("centre", count))
    stored = {name: name for name in (*VARIANTS, *["textbook"] * manifest.textbook)}
    if manifest.version < 3:
        stored["plain_mjcf_export"] = "mjcf_export"
    variants = {
        name: Dynamics(drive, array(f"{key}/links", bodies, 10), array(f"{key}/coefficients", terms, count))
        for name, key in stored.items()
    }
    if manifest.rezeroed:
        variants |= {name: replace(variants[name], rezeroed=array("rezeroed", count)) for name in VARIANTS}
    if design := manifest.network:
        if sum(map(math.prod, design.shapes().values())) * 8 > LARGEST_MEMBER:
            raise ValueError(f"its network unpacks to more than {LARGEST_MEMBER >> 20} MiB")
        arrays = {name: array(f"network/{name}", *shape) for name, shape in design.shapes().items()}
        variants["model"] = replace(variants["model"], network=_checked(Network(design, arrays), count))
    marks = array("marks", manifest.marks).astype(np.int64) if manifest.marks else np.zeros(0, np.int64)
    fitted = Fitted(variants, manifest.smoothing, manifest.period, manifest.results, marks)
    if not manifest.band:
        return fitted.with_band()
    weights, reach = array("band/weights", SOURCES + 1, count), array("band/reach", 3, count)
    if min(weights.min(), reach.min()) < 0:
        raise ValueError("its band is negative")
    return fitted.with_band(Band(weights, array("band/middle", 3, count), reach, arm.turning))


def _checked(network: Network, joints: int) -> Network:
    arrays = network.arrays
    if network.design.joints != joints:
        raise ValueError("its network is for another number of joints")
    near, far = arrays["reach"]
    if arrays["input_scale"].min() <= 0 or arrays["band"].min() < 0 or not 0 < near < far:
        raise ValueError("its network's scaling, band or reach is not positive")
    if np.abs(np.linalg.eigvals(arrays["bank_transition"])).max() >= 1:
        raise ValueError("its network's memory does not fade")
    return network


def _with_plain_mjcf(results: Results) -> Results:
    """Before version 3 there was one MJCF, and it was plain."""

    def stated(errors: Errors) -> Errors:
        return msgspec.structs.replace(errors, plain_mjcf_export=errors.mjcf_export)

    def changed(run: Run) -> Run:
        own = run.link_changes.get("mjcf_export")
        plain = {"plain_mjcf_export": own} if own else {}
        return msgspec.structs.replace(run, link_changes=run.link_changes | plain)

    return msgspec.structs.replace(
        results,
        validation=stated(results.validation),
        test=results.test and stated(results.test),
        runs=list(map(changed, results.runs)),
    )


class _Design1(msgspec.Struct):
    rehearsed: int  # rows


class _Manifest1(Header):
    """What only version 1 has."""

    network: _Design1 | None = None


def _from_version_1(fitted: Fitted, archive: Archive) -> Fitted:
    """That version kept training rows beside a network, and named its inputs by their paths."""
    design, rehearsal = archive.manifest(_Manifest1).network, None
    if design and design.rehearsed:
        rehearsal = archive.array("network/rehearsal", design.rehearsed, 10 * len(fitted.arm.names) + 2)
    return replace(fitted, results=_without_folders(fitted.results), rehearsal=rehearsal)


def _without_folders(results: Results) -> Results:
    # A notice starts with its place, which may be a file that is not among the inputs.
    places = [notice.partition(": ")[0] for notice in results.notices if ": " in notice]
    named = [source.name.removeprefix("a log of ") for source in results.inputs]
    paths = named + [site.name for site in results.sites] + [x for x in places if re.search(r"\.\w+$", x)]
    folders = {found[0] for path in paths if (found := re.match(r".*[/\\](?=.)", path))}
    if not folders:
        return results
    pattern = re.compile(rf"(?<![\w/·])({'|'.join(map(re.escape, sorted(folders, key=len, reverse=True)))})")

    def renamed(errors: Errors) -> Errors:
        return msgspec.structs.replace(errors, on=pattern.sub("", errors.on))

    return msgspec.structs.replace(
        results,
        validation=renamed(results.validation),
        test=results.test and renamed(results.test),
        notices=[pattern.sub("", notice) for notice in results.notices],
        inputs=[msgspec.structs.replace(x, name=pattern.sub("", x.name)) for x in results.inputs],
        sites=[msgspec.structs.replace(x, name=pattern.sub("", x.name)) for x in results.sites],
    )
