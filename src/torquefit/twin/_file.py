"""The twin file: a zip of a JSON manifest and the URDF. Nothing in it is executed."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from torquefit.base.archive import TWIN, Format, Header, pack
from torquefit.base.arrays import Floats, Integers
from torquefit.base.setup import Setup
from torquefit.kernels.servos import SETTINGS
from torquefit.robot import Arm, inertia, read_urdf
from torquefit.twin._plant import Plant
from torquefit.twin._results import TwinResults
from torquefit.twin._settings import ABSENT, ARMATURE, DELAY, LONGEST_DELAY, OFFSET

FORMAT = Format(TWIN, 2, "Give the twin.ttwin that `torquefit twin` wrote, or fit again.")


@dataclass(frozen=True, eq=False)
class FittedTwin:
    """Everything that a twin is."""

    plant: Plant
    export: Plant  # refitted with only the effects that simulators' actuators have
    widths: Floats  # (n, settings), the half-widths within which the plant is sampled
    export_widths: Floats
    baseline: Floats  # (n, 3): each joint's delay, lag and offset
    results: TwinResults
    marks: Integers = field(default_factory=lambda: np.zeros(0, np.int64))  # of its motion, to know a copy

    @property
    def arm(self) -> Arm:
        """The robot, with its logged joints free."""
        return self.plant.arm


class _Servos(msgspec.Struct):
    """Settings go by name, so that a later version can add one."""

    settings: dict[str, list[float]]
    widths: dict[str, list[float]]
    impedance: tuple[float, float, float, float]


class _Manifest(Header):
    joints: tuple[str, ...]
    followers: tuple[str, ...]
    setup: Setup
    gravity_compensation: bool
    twin: _Servos
    export: _Servos
    results: TwinResults
    marks: int = 0  # how many; version 1 has none, and knows its logs by their digests alone


def encode(fitted: FittedTwin) -> bytes:
    """Return the content of a twin file."""

    def servos(plant: Plant, widths: Floats) -> _Servos:
        settings, ranges = (dict(zip(SETTINGS, x.T.tolist(), strict=True)) for x in (plant.servos, widths))
        return _Servos(settings, ranges, tuple(plant.impedance.tolist()))

    arm, plant = fitted.arm, fitted.plant
    both = servos(plant, fitted.widths), servos(fitted.export, fitted.export_widths)
    described = arm.names, arm.followers, arm.setup.stored, plant.compensated
    manifest = _Manifest(FORMAT.name, FORMAT.version, *described, *both, fitted.results, len(fitted.marks))
    arrays = {"links": plant.links, "stops": plant.stops, "baseline": fitted.baseline}
    arrays["marks"] = fitted.marks.astype(float)
    return pack(manifest, arrays, {"robot.urdf": arm.urdf.content})


def decode(path: Path) -> FittedTwin:
    """Read a twin file.

    Raises:
        InputError: If it cannot be read, is damaged, or is of a newer version.
    """
    with FORMAT.open(path) as archive:
        manifest = archive.manifest(_Manifest)
        urdf = read_urdf(archive.member("robot.urdf"), f"{path}/robot.urdf", path)
        arm, count = Arm(urdf, manifest.setup, str(path), manifest.followers), len(manifest.joints)
        if arm.names != manifest.joints:
            raise ValueError("its joints are not its URDF's")
        links, stops = archive.array("links", len(arm.tree_joints), 10), archive.array("stops", count, 2)
        baseline = archive.array("baseline", count, 3)
        if np.linalg.eigvalsh(inertia.to_pseudo(links)).min() < -1e-9 or baseline[:, 1].min() <= 0:
            raise ValueError("a link or a lag is impossible")

        def table(named: dict[str, list[float]], absent: Floats) -> Floats:
            columns = [named.get(name, [x] * count) for name, x in zip(SETTINGS, absent, strict=True)]
            return np.array(columns, dtype=float).reshape(len(SETTINGS), count).T.copy()

        def plant(own: _Servos) -> Plant:
            servos, impedance = table(own.settings, ABSENT), np.array(own.impedance)
            negative = min(np.delete(servos, OFFSET, axis=1).min(), impedance.min()) < 0
            if negative or servos[:, ARMATURE].min() <= 0 or servos[:, DELAY].max() > LONGEST_DELAY:
                raise ValueError("a servo is impossible")
            return Plant(arm, links, servos, manifest.gravity_compensation, stops, impedance)

        twin, export = manifest.twin, manifest.export
        widths = table(twin.widths, 0 * ABSENT), table(export.widths, 0 * ABSENT)
        marks = (archive.array("marks", manifest.marks) if manifest.marks else np.zeros(0)).astype(np.int64)
        fitted = FittedTwin(plant(twin), plant(export), *widths, baseline, manifest.results, marks)
        errors = msgspec.structs.asdict(fitted.results.validation).values()
        if {len(x) for x in errors if isinstance(x, list)} != {fitted.plant.driven.sum()}:
            raise ValueError("its errors are not those of its servos")
        return fitted
