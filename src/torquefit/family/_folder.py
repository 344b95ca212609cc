"""A family on disk: what it is, and shards of robots with their runs."""

import hashlib
import io
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from torquefit.base.archive import Format, Header
from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.base.files import read_bytes, reading
from torquefit.base.setup import Setup
from torquefit.family._parameters import NAMES
from torquefit.robot import Arm, read_urdf

FORMAT = Format("torquefit family", 1, "Give the folder that `torquefit family generate` wrote.")
SHARD = 32  # robots
PERIOD = 0.008  # s, between the rows of a run
SPAN = 512  # rows in a window, and so in any run
MANIFEST, URDF, _RUNS, _SIGNALS = "family.json", "family.urdf", "runs.json", "signals.npy"
_AGAIN = "Delete this folder, and run `torquefit family generate` again: it makes only what is missing."

Split = Literal["training", "validation", "test"]


class Spread(msgspec.Struct, frozen=True):
    """How a family round a URDF varies."""

    mass: float = 0.3  # share, to either side; also of each body's shape and centre
    friction: tuple[float, float] = (0.3, 3.0)  # factors
    payload: float = 0.0  # kg, at most
    drives: bool = False  # whether its robots have rotor inertia, offsets and richer friction


class Spec(msgspec.Struct, frozen=True):
    """With the arm, all that decides the robots and their runs."""

    seed: int = 0
    spread: Spread | None = None  # none for the paper's family
    engine: str = "mujoco"
    waypoints: int = 16
    noise: float = 0.0  # share of each velocity's and torque's deviation
    published: bool = False  # of the paper's family: with its authors' tapers, and scored as they score it


class Manifest(Header):
    spec: Spec
    setup: Setup


class Run(msgspec.Struct, frozen=True):
    robot: int
    parameters: list[list[float]]  # the true table
    bandwidth: float  # rad/s, of its servos
    rows: int  # of the shard's signals, which lie end to end
    failure: str | None = None


class Member(NamedTuple):
    """A robot whose run finished."""

    number: int
    first_row: int
    rows: int


def shard_path(folder: Path, shard: int) -> Path:
    return folder / f"shard-{shard:04d}"


def shard_files(
    folder: Path, runs: Sequence[Run], urdfs: Sequence[bytes], signals: Floats
) -> dict[Path, bytes]:
    """The list of runs is last, so that its presence shows the shard to be whole."""
    path = shard_path(folder, runs[0].robot // SHARD)
    np.save(buffer := io.BytesIO(), signals.astype("<f4"))
    files = {path / f"robot-{run.robot:06d}.urdf": urdf for run, urdf in zip(runs, urdfs, strict=True)}
    return files | {path / _SIGNALS: buffer.getvalue(), path / _RUNS: msgspec.json.encode(runs)}


def read_runs(folder: Path, shard: int) -> list[Run]:
    """None, if the shard is not yet written."""
    path = shard_path(folder, shard) / _RUNS
    try:
        return msgspec.json.decode(read_bytes(path), type=list[Run]) if path.exists() else []
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(
            path.parent, f"Its {_RUNS} is damaged ({error}).", _AGAIN, code="damaged-file"
        ) from None


def read_manifest(folder: Path) -> Manifest:
    if not (path := folder / MANIFEST).is_file():
        raise InputError(
            folder, f"It is no family: there is no {MANIFEST} in it.", FORMAT.mend, code="unknown-format"
        )
    content = read_bytes(path)
    with FORMAT.guarding(path):
        return FORMAT.decode(content, Manifest, path)


@dataclass(frozen=True, eq=False)
class Family:
    """The runs stay on disk, and only the rows that are asked for are read."""

    folder: Path
    spec: Spec
    arm: Arm
    members: list[Member]
    tables: Floats  # (members, n, 12), the truth
    failures: dict[int, str]

    @classmethod
    def open(cls, folder: Path) -> "Family":
        manifest = read_manifest(folder)
        arm = Arm(read_urdf(read_bytes(folder / URDF), str(folder / URDF)), manifest.setup, str(folder))
        members, tables, failures, shape = [], [], {}, (len(arm.names), len(NAMES))
        shards = sorted(int(path.parent.name[6:]) for path in folder.glob(f"shard-{'[0-9]' * 4}/{_RUNS}"))
        for shard in shards:
            row = 0
            for k, run in enumerate(read_runs(folder, shard)):
                widths = [len(values) for values in run.parameters]
                fewest = SPAN if run.failure is None else 0
                if run.robot != shard * SHARD + k or run.rows < fewest or widths != [shape[1]] * shape[0]:
                    cause = "It is damaged, or of another family."
                    raise InputError(shard_path(folder, shard), cause, _AGAIN, code="damaged-file")
                if run.failure is None:
                    members.append(Member(run.robot, row, run.rows))
                    tables.append(np.array(run.parameters))
                else:
                    failures[run.robot] = run.failure
                row += run.rows
        return cls(folder, manifest.spec, arm, members, np.reshape(tables, (-1, *shape)), failures)

    @property
    def files(self) -> list[Path]:
        shards = {shard_path(self.folder, member.number // SHARD) for member in self.members}
        return [
            self.folder / MANIFEST,
            self.folder / URDF,
            *(x / name for x in shards for name in (_RUNS, _SIGNALS)),
        ]

    def split(self, name: Split) -> np.ndarray:
        """Places in `members`. A robot's number decides, so a family that grows keeps its test robots."""
        last_digits = {"training": range(8), "validation": [8], "test": [9]}[name]
        return np.flatnonzero(np.isin([member.number % 10 for member in self.members], last_digits))

    def signals(self, place: int, rows: slice = slice(None)) -> Floats:
        """(rows, 3, n): positions, velocities and torques."""
        number, first, count = self.members[place]
        start, stop, stride = rows.indices(count)
        path, shape = shard_path(self.folder, number // SHARD) / _SIGNALS, (3, len(self.arm.names))
        with reading(path), path.open("rb") as file, suppress(ValueError):
            np.lib.format.read_magic(file)
            stored, *layout = np.lib.format.read_array_header_1_0(file)
            if stored[1:] == shape and layout == [False, np.dtype("<f4")]:
                size = math.prod(shape)
                flat = np.fromfile(file, "<f4", (stop - start) * size, offset=4 * size * (first + start))
                signals = flat.reshape(stop - start, *shape)[::stride]
                if np.isfinite(signals).all():
                    return signals.astype(float)
        raise InputError(path.parent, "Its signals are damaged.", _AGAIN, code="damaged-file")

    @cached_property
    def digest(self) -> str:
        described = msgspec.json.encode([self.spec, self.arm.setup.stored, self.members])
        return hashlib.sha256(described + self.arm.urdf.content).hexdigest()
