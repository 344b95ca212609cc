"""Reads a robot description of any kind, chosen by content, as a plain URDF."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from torquefit.base import xml
from torquefit.base.errors import InputError
from torquefit.base.files import read_bytes, to_text
from torquefit.robot._dh import dh_as_urdf, is_dh_table
from torquefit.robot._geometry import Geometry, urdf_geometry
from torquefit.robot._mjcf import mjcf_as_urdf
from torquefit.robot._mjcf_compile import read_mjcf
from torquefit.robot._mjcf_geometry import mjcf_geometry
from torquefit.robot._reference_mjcf import check_mjcf
from torquefit.robot._reference_urdf import check_urdf
from torquefit.robot._urdf import MOVABLE, Urdf, check_size, read_urdf, with_rpy
from torquefit.robot._xacro import expand_xacro, is_xacro


def read_description(
    path: Path, source: str, arguments: Mapping[str, str] | None = None
) -> tuple[Urdf, list[Path], Callable[..., None]]:
    """Return the URDF, the files that it was made from, and the check of its arm by the reference loader."""
    table = is_dh_table(to_text(stored := read_bytes(path)))
    content, other = dh_as_urdf(path, source) if table else (xml.standard(stored), None)
    written = content
    document, mjcf, files, notes = xml.parse(content, source), None, list[Path](), list[str]()
    named = f"{source} (as a URDF)"  # A line number in a message is one of the URDF that was made.
    xacro = not table and document.tag == "robot" and is_xacro(document)
    if arguments and not xacro:
        cause = f"It is no xacro file, so it takes no argument '{min(arguments)}'."
        raise InputError(source, cause, "Leave the arguments out, or give the xacro file.", "bad-argument")
    if document.tag == "mujoco":
        mjcf, files = read_mjcf(path)
        content, notes = mjcf_as_urdf(mjcf, path)
    elif xacro:
        content, files, notes = expand_xacro(path, arguments or {})
    elif not table:
        named = source
    check_size(content, named)
    urdf = read_urdf(content, named, path)
    if (plain := with_rpy(content, named)) != content:
        urdf = read_urdf(plain, named, path)
    notes = [f"{source}: {note}" for note in notes]
    urdf = replace(urdf, source=source, notes=tuple(notes), mjcf=mjcf, other_convention=other)
    if mjcf:
        return urdf, files, partial(check_mjcf, content=written, source=source)
    return urdf, files, partial(check_urdf, content=content, source=named)


def read_geometry(urdf: Urdf) -> Geometry:
    """Return the collision shapes of a description, with its mesh files read.

    Raises:
        InputError: If a shape is written wrongly. One that is merely missing is listed in the result.
    """
    if urdf.mjcf and urdf.path:
        return mjcf_geometry(urdf.mjcf, urdf.path)
    fixed = {urdf.root}
    for joint in urdf.joints.values():
        if joint.parent in fixed and joint.kind not in MOVABLE:
            fixed.add(joint.child)
    return urdf_geometry(urdf, fixed)
