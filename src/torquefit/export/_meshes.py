"""Keeps a URDF's relative mesh paths working in the folder that it is written to."""

import os
import posixpath
import re
from contextlib import suppress
from pathlib import Path, PurePosixPath

from torquefit.base import xml
from torquefit.base.files import read_bytes, to_text
from torquefit.base.progress import notify

# Nothing else is copied, so that a URDF cannot draw a private file into an output that is handed on.
_ASSET = r"\.(?:stl|obj|dae|ply|off|vtk|msh|mesh|fbx|3ds|glb|gltf|mtl|png|jpe?g|tga|bmp|tiff?)"
_REFER_TO_OTHERS = (".obj", ".mtl", ".dae", ".gltf")
_COPIES = "_meshes"


def with_meshes(urdf: bytes, origin: Path | None, destination: Path) -> dict[Path, bytes]:
    """Return the files that put a URDF at `destination` with its relative meshes and textures found.

    A path is adjusted where that names no further folder. Otherwise the file is copied to
    `<stem>_meshes` beside the URDF, since an output must not tell how its owner's folders are named.

    Args:
        urdf: The URDF's content.
        origin: The description or the model file that it came from.
        destination: The URDF file to write.
    """
    document, missing = xml.parse(urdf, str(destination), "robot"), []
    files: dict[PurePosixPath, bytes] = {}
    folder = destination.parent.resolve()
    for element in document.xpath("//mesh[@filename] | //texture[@filename]"):
        address = element.get("filename").removeprefix("file://")
        if re.match(r"/|[\w+.-]+:|\$", address):
            continue
        if not (file := origin and _find(address, origin)):
            missing += [] if os.path.isfile(folder / address) else [address]  # noqa: PTH113 (it never raises)
            continue
        path = PurePosixPath(Path(os.path.relpath(file, folder)).as_posix())
        if not set(path.parts) <= {"..", *PurePosixPath(address).parts, *_copy_of(address, "robot").parts}:
            path = _copy_of(address, destination.stem)
            _copy(file, path, files)
        if path != PurePosixPath(address):
            element.set("filename", str(path))
    if missing:
        cause = f"{len(set(missing))} of its meshes were not found, such as {missing[0]}."
        notify([f"{destination.name}: {cause} Their paths are left as they were: put the files there."])
    return {destination: xml.serialise(document)} | {destination.parent / x: files[x] for x in files}


def _copy_of(address: str, stem: str) -> PurePosixPath:
    parts = PurePosixPath(posixpath.normpath(address)).parts
    return PurePosixPath(stem + _COPIES, *("__" if part == ".." else part for part in parts))


def _find(address: str, origin: Path) -> Path | None:
    """A model file has its fit's copies beside it, or else lies below the folder of its description."""
    near = [origin.parent / address, origin.parent / _copy_of(address, "robot")]
    for file in [*near, *(folder / address for folder in origin.parent.parents)]:
        with suppress(OSError, ValueError):
            if re.fullmatch(_ASSET, file.suffix, re.IGNORECASE) and file.is_file():
                return file.parent.resolve() / file.name
    return None


def _copy(file: Path, path: PurePosixPath, files: dict[PurePosixPath, bytes]) -> None:
    """Adds a mesh to `files`, with the materials and textures that it names."""
    if path in files:
        return
    files[path] = read_bytes(file)
    if file.suffix.lower() in _REFER_TO_OTHERS:
        for name in set(
            re.findall(rf"""(?<![^\s"'>])[^\s"'<>/][^\s"'<>]*{_ASSET}\b""", to_text(files[path]), re.I)
        ):
            beside = PurePosixPath(posixpath.normpath(path.parent / name))
            if beside.parts[0] == path.parts[0] and os.path.isfile(file.parent / name):  # noqa: PTH113
                _copy(file.parent / name, beside, files)
