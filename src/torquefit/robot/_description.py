"""Reads a robot description of any kind, chosen by content, as a plain URDF."""

from dataclasses import replace
from pathlib import Path

from torquefit.base import xml
from torquefit.base.files import read_bytes
from torquefit.robot._included import top_tag
from torquefit.robot._mjcf import mjcf_as_urdf
from torquefit.robot._urdf import Urdf, read_urdf
from torquefit.robot._xacro import expand_xacro, is_xacro


def read_description(path: Path, source: str) -> tuple[Urdf, list[Path]]:
    """The URDF, and the other files that it was made from."""
    content = read_bytes(path)
    if top_tag(content) == "mujoco":
        content, files, notes = mjcf_as_urdf(path)
    elif is_xacro(xml.parse(content, source, "robot")):
        content, files, notes = expand_xacro(path)
    else:
        return read_urdf(content, source), []
    # A line number in a message is one of the URDF that was made, not of the file.
    urdf = read_urdf(content, f"{source} (as a URDF)")
    return replace(urdf, source=source, notes=tuple(f"{source}: {note}" for note in notes)), files
