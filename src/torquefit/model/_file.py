"""The model file: a zip of a JSON manifest, the URDF and plain arrays. Nothing in it is executed."""

import io
import math
import zipfile
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from torquefit._arrays import Floats
from torquefit._files import reading
from torquefit._setup import Setup
from torquefit.errors import InputError
from torquefit.model._dynamics import Drive, Dynamics
from torquefit.model._network import Network
from torquefit.model._network_design import Design
from torquefit.model._results import Results
from torquefit.model.terms import AnyTerm, Formula
from torquefit.robot import Arm, read_urdf
from torquefit.signals import Smoothing

FORMAT, VERSION = "torquefit model", 1
VARIANTS = ("model", "urdf_export", "mjcf_export")
_LARGEST_MEMBER = 256 << 20
_DAMAGE = (zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, NotImplementedError, RuntimeError)


@dataclass(frozen=True, eq=False)
class Fitted:
    """Everything that a model is."""

    variants: dict[str, Dynamics]  # the model, and the refit for each export
    smoothing: Smoothing
    period: float  # seconds between the training logs' rows
    results: Results

    @property
    def dynamics(self) -> Dynamics:
        return self.variants["model"]

    @property
    def arm(self) -> Arm:
        return self.dynamics.drive.arm


class _Header(msgspec.Struct):
    format: str
    version: int


class _Manifest(_Header):
    joints: tuple[str, ...]
    setup: Setup
    terms: tuple[AnyTerm, ...]
    smoothing: Smoothing
    period: float
    results: Results
    network: Design | None = None


def encode(fitted: Fitted) -> bytes:
    drive, arm = fitted.dynamics.drive, fitted.arm
    manifest = _Manifest(
        FORMAT, VERSION, arm.names, arm.setup, drive.terms, fitted.smoothing, fitted.period, fitted.results
    )
    arrays = {"reference": drive.reference, "centre": drive.centre}
    if network := fitted.dynamics.network:
        manifest.network = network.design
        arrays |= {f"network/{name}": network.arrays[name] for name in network.design.shapes()}
    for name, dynamics in fitted.variants.items():
        arrays |= {f"{name}/links": dynamics.links, f"{name}/coefficients": dynamics.coefficients}
    members = {
        "manifest.json": msgspec.json.format(msgspec.json.encode(manifest), indent=1),
        "robot.urdf": arm.urdf.content,
    }
    for name, array in arrays.items():
        np.save(buffer := io.BytesIO(), np.ascontiguousarray(array, dtype="<f8"))
        members[f"{name}.npy"] = buffer.getvalue()
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            # A ZipInfo has a fixed date, so equal models give equal files.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def decode(path: Path) -> Fitted:
    with reading(path), path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _decode(path, archive)
        except InputError:
            raise
        except (*_DAMAGE, OSError) as error:
            cause = f"It is damaged, or not a torquefit model ({error})."
            raise InputError(path, cause, "Give the model.tfit that a fit wrote, or fit again.") from None


def _decode(path: Path, archive: zipfile.ZipFile) -> Fitted:
    def member(name: str) -> bytes:
        if archive.getinfo(name).file_size > _LARGEST_MEMBER:
            raise ValueError(f"{name} unpacks to more than {_LARGEST_MEMBER >> 20} MiB")
        return archive.read(name)

    def array(name: str, *shape: int) -> Floats:
        # The header is checked first, since NumPy would reserve whatever size it claims.
        buffer = io.BytesIO(member(f"{name}.npy"))
        np.lib.format.read_magic(buffer)
        if np.lib.format.read_array_header_1_0(buffer) != (shape, False, np.dtype("<f8")):
            raise ValueError(f"{name} is not an array of numbers with shape {shape}")
        values = np.frombuffer(buffer.read(), "<f8").reshape(shape).astype(float)
        if not np.isfinite(values).all():
            raise ValueError(f"{name} is not finite")
        return values

    header = msgspec.json.decode(member("manifest.json"), type=_Header)
    if header.format != FORMAT or header.version < 1:
        raise ValueError(f"its format is '{header.format[:40]}', version {header.version}")
    if header.version > VERSION:
        cause = f"It has format version {header.version}, and this torquefit reads up to {VERSION}."
        raise InputError(path, cause, "Upgrade torquefit.")
    manifest = msgspec.json.decode(member("manifest.json"), type=_Manifest)
    arm = Arm(read_urdf(member("robot.urdf"), f"{path}/robot.urdf"), manifest.setup, str(path))
    if arm.names != manifest.joints:
        raise ValueError("its joints are not its URDF's")
    constants = [x for term in manifest.terms for x in msgspec.structs.astuple(term) if isinstance(x, float)]
    if min(manifest.period, manifest.smoothing.band, *constants) <= 0:
        raise ValueError("a period, band or constant is not positive")
    count, terms = len(arm.names), len(manifest.terms)
    if any(term.last_channel >= count for term in manifest.terms if isinstance(term, Formula)):
        raise ValueError("a formula names a joint that it lacks")
    drive = Drive(arm, manifest.terms, array("reference", count, 10), array("centre", count))
    variants = {
        name: Dynamics(drive, array(f"{name}/links", count, 10), array(f"{name}/coefficients", terms, count))
        for name in VARIANTS
    }
    if design := manifest.network:
        if sum(map(math.prod, design.shapes().values())) * 8 > _LARGEST_MEMBER:
            raise ValueError(f"its network unpacks to more than {_LARGEST_MEMBER >> 20} MiB")
        arrays = {name: array(f"network/{name}", *shape) for name, shape in design.shapes().items()}
        variants["model"] = replace(variants["model"], network=_checked(Network(design, arrays), count))
    return Fitted(variants, manifest.smoothing, manifest.period, manifest.results)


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
