"""Reads a robot description of any kind, chosen by content, as a plain URDF."""

from dataclasses import replace
from pathlib import Path

from torquefit.base import xml
from torquefit.base.files import read_bytes
from torquefit.robot._files import top_tag
from torquefit.robot._geometry import Geometry, urdf_geometry
from torquefit.robot._mjcf import mjcf_as_urdf
from torquefit.robot._mjcf_compile import read_mjcf
from torquefit.robot._mjcf_geometry import mjcf_geometry
from torquefit.robot._urdf import MOVABLE, Urdf, read_urdf
from torquefit.robot._xacro import expand_xacro, is_xacro


def read_description(path: Path, source: str) -> tuple[Urdf, list[Path]]:
    """Return the URDF, and the other files that it was made from."""
    content, mjcf = read_bytes(path), None
    if top_tag(content) == "mujoco":
        mjcf, files = read_mjcf(path)
        content, notes = mjcf_as_urdf(mjcf, path)
    elif is_xacro(xml.parse(content, source, "robot")):
        content, files, notes = expand_xacro(path)
    else:
        return read_urdf(content, source, path), []
    # A line number in a message is one of the URDF that was made, not of the file.
    urdf = read_urdf(content, f"{source} (as a URDF)", path)
    return replace(urdf, source=source, notes=tuple(f"{source}: {note}" for note in notes), mjcf=mjcf), files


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
