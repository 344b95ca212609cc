"""The shapes that a description gives its links and their surroundings."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from torquefit.base import xml
from torquefit.base.arrays import Floats
from torquefit.base.files import read_bytes
from torquefit.base.xml import Element
from torquefit.robot._files import find_mesh
from torquefit.robot._urdf import Urdf, origin_pose

# Each primitive's attributes in a URDF, with how many numbers they hold.
_PRIMITIVES = {
    "box": {"size": 3},
    "sphere": {"radius": 1},
    "cylinder": {"radius": 1, "length": 1},
    "capsule": {"radius": 1, "length": 1},
}
TOKEN_MASS = 1e-3  # kg; a bare frame is often given a little
_TOKEN_LENGTH = 1e-3  # m

NO_SHAPE = "no collision shape"
MESH_NOT_FOUND = "a mesh file was not found"
MESH_UNREADABLE = "a mesh could not be read as a solid"
UNKNOWN_KIND = "a shape is of an unknown kind"


@dataclass(frozen=True, eq=False)
class Geom:
    """One shape on a link.

    Attributes:
        link: The link that carries it.
        kind: Box, sphere, cylinder, capsule, ellipsoid, plane or mesh, in lower case.
        size: In m. A box's edges, a radius, a radius and a length along z, an ellipsoid's three radii,
            nothing for a plane, or a mesh's vertices, of shape (count, 3).
        pose: Of shape (4, 4), in the link's frame.
        obstacle: Its own name, if it belongs to the surroundings and not to the arm.
    """

    link: str
    kind: str
    size: Floats
    pose: Floats
    obstacle: str | None = None


@dataclass(eq=False)
class Geometry:
    """The shapes of a description.

    Attributes:
        geoms: Those that could be read.
        unknown: For each link with a shape that could not be read, the reason.
        shapeless: The links that are real parts, and are given no shape.
        files: The mesh files that were read.
        loops: The pairs of links that a constraint holds together, outside the tree.
    """

    geoms: list[Geom] = field(default_factory=list)
    unknown: dict[str, str] = field(default_factory=dict)
    shapeless: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    loops: list[tuple[str, str]] = field(default_factory=list)


def urdf_geometry(urdf: Urdf, fixed: set[str]) -> Geometry:
    """Read a URDF's <collision> elements. The `fixed` links, which never move, fall back on <visual>."""
    geometry = Geometry()
    for link in urdf.document().findall("link"):
        name, collisions, visuals = link.get("name"), link.findall("collision"), link.findall("visual")
        for collision in collisions:
            if fault := _add_geom(geometry, urdf, name, collision):
                geometry.unknown[name] = fault
        if collisions:
            continue
        if name in fixed and visuals and not any([_add_geom(geometry, urdf, name, x) for x in visuals]):  # noqa: C419
            continue
        if visuals or urdf.links[name].mass > TOKEN_MASS:
            geometry.shapeless.append(name)
    shaped = {geom.link for geom in geometry.geoms} | {*geometry.unknown, *geometry.shapeless}
    for joint in urdf.joints.values():
        welded = _welded_below(urdf, joint.child)
        if joint.child in fixed or joint.kind == "fixed" or shaped & welded:
            continue
        # A massless link between two joints at one point, as in a gimbal, is a frame and no part.
        onward = [x for x in urdf.joints.values() if x.parent in welded]
        leads_on = any(x.child not in welded for x in onward)
        if not leads_on or any(np.linalg.norm(x.xyz) > _TOKEN_LENGTH for x in onward):
            geometry.shapeless.append(joint.child)
    return geometry


def _welded_below(urdf: Urdf, link: str) -> set[str]:
    welded = {link}
    for joint in urdf.joints.values():
        if joint.parent in welded and joint.kind == "fixed":
            welded.add(joint.child)
    return welded


def _add_geom(geometry: Geometry, urdf: Urdf, link: str, parent: Element) -> str | None:
    """Returns why the shape is unknown, if it is."""
    element, source = parent.find("geometry/*"), urdf.source
    if element is None or element.tag not in (*_PRIMITIVES, "mesh"):
        return UNKNOWN_KIND
    if element.tag == "mesh":
        if not (file := urdf.path and find_mesh(element.get("filename", ""), urdf.path)):
            return MESH_NOT_FOUND
        try:
            size = _vertices(file) * xml.numbers(source, element, "scale", [1.0] * 3)
        except (ValueError, RuntimeError):
            return MESH_UNREADABLE
        geometry.files.append(file)
    else:
        attributes = _PRIMITIVES[element.tag].items()
        size = np.concatenate([xml.numbers(source, element, key, [0.0] * count) for key, count in attributes])
        if size.min() < 0 or size.max() <= 0:
            return "a shape has no size"
    geometry.geoms.append(Geom(link, element.tag, size, origin_pose(source, parent)))
    return None


def _vertices(file: Path) -> Floats:
    import coal

    vertices = np.array(coal.MeshLoader().load(str(file)).vertices()).reshape(-1, 3)
    if file.suffix.lower() != ".dae":
        return vertices
    # Coal leaves out the unit that a COLLADA file declares.
    unit = re.search(rb"""<unit\s[^>]*\bmeter\s*=\s*["']([^"']*)""", read_bytes(file))
    return vertices * (float(unit[1]) if unit else 1.0)
