"""The other files that a description names: its includes, ROS packages and meshes."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from torquefit.base.errors import InputError
from torquefit.base.files import read_bytes, reading

MOST_FILES = 2000  # counted each time that one is included
MOST_BYTES = 32 << 20  # of them all
_MOST_FOLDERS = 5000  # looked into below each starting point
_LEVELS_UP = 3  # above the file's own package
_LEVELS_DOWN = 3


def find_package(name: str, file: Path) -> Path | None:
    """Return a ROS package's folder. First comes the file's own, then its neighbours, then ROS's paths."""
    parents = list(file.resolve().parents)
    own = next((k for k, folder in enumerate(parents) if _package_name(folder)), None)
    # A package's files are often copied without its package.xml.
    for folder in parents:
        if (_package_name(folder) or folder.name) == name:
            return folder
    for folder in parents[: (own or 0) + _LEVELS_UP + 1]:
        if folder.parent != folder and (found := _below(folder, name, _LEVELS_DOWN - 1)):
            return found
    for folder in _listed("ROS_PACKAGE_PATH"):
        if found := _below(folder, name, _LEVELS_DOWN):
            return found
        if (folder / name).is_dir():
            return folder / name
    shares = (prefix / "share" / name for prefix in _listed("AMENT_PREFIX_PATH"))
    return next((share for share in shares if share.is_dir()), None)


def find_mesh(address: str, description: Path) -> Path | None:
    """Return the file that a URDF at `description` means by a mesh's address, if it exists."""
    with suppress(OSError, ValueError):
        if address.startswith("package://"):
            package, _, rest = address.removeprefix("package://").partition("/")
            # An installed package's folder need not have the name that its package.xml gives.
            paths = _listed("ROS_PACKAGE_PATH")
            above, listed = (
                [x / rest for x in xs if x.name == package] for xs in (description.parents, paths)
            )
            if not any(file.is_file() for file in above) and (folder := find_package(package, description)):
                above.append(folder / rest)
            files = above + listed
        else:
            files = [description.parent / address.removeprefix("file://")]
        return next((file for file in files if file.is_file()), None)
    return None


def _listed(variable: str) -> list[Path]:
    return [Path(entry).absolute() for entry in os.environ.get(variable, "").split(os.pathsep) if entry]


def _below(top: Path, name: str, levels: int) -> Path | None:
    folders = islice(_folders(top, levels), _MOST_FOLDERS)
    return next((folder for folder in folders if _package_name(folder) == name), None)


def _folders(top: Path, levels: int) -> Iterator[Path]:
    """Breadth first, so that the nearest wins."""
    level = [top]
    yield top
    for _ in range(levels):
        parents, level = level, []
        for parent in parents:
            try:
                children = sorted(x.name for x in os.scandir(parent) if x.is_dir() and x.name[0] != ".")
            except OSError:
                continue
            level += [parent / child for child in children]
            yield from (parent / child for child in children)


def _package_name(folder: Path) -> str | None:
    try:
        if not (folder / "package.xml").is_file():
            return None
        with (folder / "package.xml").open(encoding="utf-8", errors="replace") as file:
            text = file.read(1 << 16)
    except OSError:
        return None
    found = re.search(r"<name>\s*([\w.-]+)\s*</name>", re.sub(r"(?s)<!--.*?(-->|\Z)", "", text))
    return found[1] if found else None


class Included:
    """Reads the files that a xacro or an MJCF includes, within the limits on their number and size."""

    def __init__(self) -> None:
        self.files: list[Path] = []
        self._bytes = 0

    def read(self, path: Path) -> bytes:
        """Return a file's content, and count it."""
        with reading(path):
            status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(
                path, "This is not an ordinary file.", "Correct the line that includes it.", "unreadable"
            )
        self.files.append(path.absolute())
        self._bytes += status.st_size
        if len(self.files) > MOST_FILES or self._bytes > MOST_BYTES:
            cause = f"The description includes more than {MOST_FILES:,} files or {MOST_BYTES >> 20} MiB."
            raise InputError(self.files[0], cause, "Look for a file that includes itself.", "too-large")
        return read_bytes(path)
