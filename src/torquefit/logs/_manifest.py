"""A dataset's manifest, and the checked way to the files that it names."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from torquefit.base.errors import DataError, InputError
from torquefit.base.files import read_text, reading
from torquefit.base.findings import Severity
from torquefit.logs._source import file_digest

FORMAT, VERSION = "torquefit dataset", 1
MANIFEST = "torquefit-dataset.json"
_LARGEST_MANIFEST = 1 << 30

# Stored files are named by their hash alone, so no name in a manifest can lead out of the folder.
Digest = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Role = Literal["train", "test"]


class _Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An unknown key is refused, since the next change to the dataset would lose it."""


class RawFile(_Record, frozen=True):
    name: str
    sha256: Digest
    size: int

    def path(self, folder: Path) -> Path:
        return folder / "raw" / self.sha256


class Table(_Record, frozen=True):
    sha256: Digest
    rows: Annotated[int, msgspec.Meta(ge=0)]

    def path(self, folder: Path) -> Path:
        return folder / "episodes" / f"{self.sha256}.parquet"


class CameraEntry(_Record, frozen=True):
    name: str
    reference: str
    calibration: dict[str, Any]
    stamps: Table | None  # `time`, `received` or both


class CommandContract(_Record, frozen=True):
    """The commands as they were logged."""

    mode: Literal["absolute", "relative", "unknown"]
    unit: str
    rate: float | None  # Hz


class Identifiers(_Record, frozen=True):
    robot: str | None = None
    payload: str | None = None
    task: str | None = None
    software: str | None = None


class Labels(_Record, frozen=True):
    outcome: Literal["success", "failure", "aborted", "unknown"] = "unknown"
    validity: Literal["valid", "invalid", "unknown"] = "unknown"
    hardware: Literal["ok", "degraded", "fault", "unknown"] = "unknown"


class StoredFinding(_Record, frozen=True):
    code: str
    severity: Severity
    joint: str | None
    message: str


class Event(_Record, frozen=True):
    time: str  # ISO 8601, in UTC
    change: str


class Entry(_Record, frozen=True):
    """One episode."""

    id: Annotated[int, msgspec.Meta(ge=1, lt=10**9)]
    name: str
    role: Role
    labels: Labels
    excluded: str | None  # the reason
    identifiers: Identifiers
    seconds: float
    joints: tuple[str, ...]
    joints_named: bool  # False if they are only numbered, and so are taken in a robot's order
    units: dict[str, str]  # by column
    frames: dict[str, str]  # by channel
    clock: str
    command: CommandContract | None
    origin: str  # where it was read from
    format: str
    digest: Digest  # of the recording, as torquefit gives it outside a dataset
    raw: tuple[RawFile, ...]
    robot_file: RawFile | None
    setup: dict[str, Any]
    steps: tuple[str, ...]
    facts: dict[str, str]
    findings: tuple[StoredFinding, ...]
    unfit: str | None  # why it cannot be fitted
    overlaps: tuple[int, ...]  # earlier episodes that hold some of the same recording
    signals: Table
    others: Table
    streams: dict[str, Table]
    cameras: tuple[CameraEntry, ...]
    history: tuple[Event, ...]

    @property
    def in_use(self) -> bool:
        return self.excluded is None and self.labels.validity != "invalid"

    @property
    def title(self) -> str:
        return f"episode {self.id} ({self.name})"


class _Header(msgspec.Struct):
    format: str
    version: int


class Manifest(_Record, frozen=True):
    format: str = FORMAT
    version: int = VERSION
    episodes: tuple[Entry, ...] = ()

    def overlapping(self) -> Iterator[tuple[Entry, Entry]]:
        """The pairs of episodes in use that hold the same recording, earlier one first."""
        used = {entry.id: entry for entry in self.episodes if entry.in_use}
        for entry in used.values():
            yield from ((used[other], entry) for other in entry.overlaps if other in used)

    def check_roles(self, folder: Path) -> None:
        for first, second in self.overlapping():
            if first.role != second.role:
                cause = (
                    f"The same recording cannot be both {first.role} and {second.role}: "
                    f"{second.name} holds rows of {first.title}."
                )
                raise DataError(folder, cause, "Give both one role, or exclude one of them.")


def load_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    with reading(path):
        if not path.is_file():
            mend = "Check the path. 'torquefit dataset add' starts a dataset."
            raise InputError(folder, f"This is not a dataset: it has no {MANIFEST}.", mend)
        if path.stat().st_size > _LARGEST_MANIFEST:
            raise InputError(path, "It is larger than the limit of 1 GiB.", "Split the dataset.")
    content = read_text(path)
    try:
        header = msgspec.json.decode(content, type=_Header)
        if header.format != FORMAT or header.version < 1:
            raise ValueError(f"its format is '{header.format[:40]}', version {header.version}")
        if header.version <= VERSION:
            manifest = msgspec.json.decode(content, type=Manifest)
            if len({entry.id for entry in manifest.episodes}) < len(manifest.episodes):
                raise ValueError("two episodes have the same id")
            return manifest
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        mend = "Undo the edit, or restore it from a copy. The logs themselves are in raw/."
        raise InputError(path, f"It is damaged ({error}).", mend) from None
    cause = f"It has format version {header.version}, and this torquefit reads up to {VERSION}."
    raise InputError(path, cause, "Upgrade torquefit.")


def is_intact(path: Path, sha256: str) -> bool:
    return path.is_file() and file_digest(path) == sha256
