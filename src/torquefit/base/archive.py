"""Files that are a zip of a versioned JSON manifest and plain arrays. Nothing in them is executed."""

import io
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.base.files import lacks_memory, out_of_memory, reading

Manifest = TypeVar("Manifest")
LARGEST_MEMBER = 256 << 20
TWIN = "torquefit twin"  # here, so that the command line can tell a twin without loading its kernels
_ARRAY_HEADER = 1 << 10  # bytes, at most
_DAMAGE = (zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, NotImplementedError, RuntimeError)


class Header(msgspec.Struct):
    """What every manifest begins with."""

    format: str
    version: int


@dataclass(frozen=True)
class Format:
    """One kind of file, with the version that this torquefit writes."""

    name: str
    version: int  # the newest that is read, and the one that is written
    mend: str  # for a file that is not of this format

    def decode(self, content: bytes, kind: type[Manifest], place: object) -> Manifest:
        """JSON with a `Header`. Use it within `guarding`."""
        header = msgspec.json.decode(content, type=Header)
        if header.format != self.name or header.version < 1:
            raise ValueError(f"its format is '{header.format[:40]}', version {header.version}")
        if header.version > self.version:
            cause = f"It has format version {header.version}, and this torquefit reads up to {self.version}."
            raise InputError(place, cause, "Upgrade torquefit.", code="newer-format")
        return msgspec.json.decode(content, type=kind)

    @contextmanager
    def guarding(self, place: object) -> Iterator[None]:
        """Turns a ValueError, or any other sign of damage, into an error that says what to do."""
        try:
            yield
        except InputError:
            raise
        except (*_DAMAGE, msgspec.DecodeError, OSError, MemoryError) as error:
            if lacks_memory(error):
                raise out_of_memory(place) from None
            cause = f"It is damaged, or not a {self.name} ({error})."
            raise InputError(place, cause, self.mend, code="damaged-file") from None

    @contextmanager
    def open(self, path: Path) -> Iterator["Archive"]:
        """The block is guarded, so its own checks can raise ValueError."""
        with reading(path), path.open("rb") as file, self.guarding(path), zipfile.ZipFile(file) as members:
            yield Archive(self, path, members)


@dataclass(frozen=True)
class Archive:
    """An open file of some `Format`, whose members are unpacked within a size limit."""

    format: Format
    path: Path
    members: zipfile.ZipFile

    def manifest(self, kind: type[Manifest], largest: int = LARGEST_MEMBER) -> Manifest:
        """Return manifest.json as a `kind`, once its format and version are checked."""
        return self.format.decode(self.member("manifest.json", largest), kind, self.path)

    def member(self, name: str, largest: int = LARGEST_MEMBER) -> bytes:
        """Return a member's bytes, or raise a ValueError if it has over `largest`."""
        info = self.members.getinfo(name)
        if info.file_size > largest:
            raise ValueError(f"{name} unpacks to more than {largest / 2**20:.3g} MiB")
        # zipfile unpacks the other methods without a bound, and so it does any if no size is given.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name} is packed by an unknown method")
        with self.members.open(info) as file:
            return file.read(info.file_size + 1)

    def array(self, name: str, *shape: int) -> Floats:
        """Finite numbers, in exactly this shape."""
        largest = min(LARGEST_MEMBER, 8 * math.prod(shape) + _ARRAY_HEADER)
        buffer = io.BytesIO(self.member(f"{name}.npy", largest))
        # The header is checked first, since NumPy would reserve whatever size it claims.
        np.lib.format.read_magic(buffer)
        header = None
        with suppress(SyntaxError, TypeError, tokenize.TokenError):  # NumPy parses it as Python.
            header = np.lib.format.read_array_header_1_0(buffer)
        if header != (shape, False, np.dtype("<f8")):
            raise ValueError(f"{name} is not an array of numbers with shape {shape}")
        values = np.frombuffer(buffer.read(), "<f8").reshape(shape).astype(float)
        if not np.isfinite(values).all():
            raise ValueError(f"{name} is not finite")
        return values


def format_name(path: Path) -> str | None:
    """Return the format that a file's manifest states, or None if it cannot be read as one."""
    with suppress(InputError), Format("", 0, "").open(path) as archive:
        return msgspec.json.decode(archive.member("manifest.json"), type=Header).format
    return None


def pack(manifest: Header, arrays: Mapping[str, Floats], others: Mapping[str, bytes] | None = None) -> bytes:
    """Return the zip of a manifest, arrays of floats and other members. Equal input gives equal bytes."""
    members = {"manifest.json": msgspec.json.format(msgspec.json.encode(manifest), indent=1)}
    members |= others or {}
    for name, array in arrays.items():
        np.save(buffer := io.BytesIO(), np.ascontiguousarray(array, dtype="<f8"))
        members[f"{name}.npy"] = buffer.getvalue()
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            # A ZipInfo has a fixed date, so equal contents give equal files.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
