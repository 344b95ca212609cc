"""The convex shapes of the arm and of what is round it, and the links that have none."""

import contextlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import coal
import numpy as np
import pinocchio as pin
from scipy.spatial import ConvexHull, QhullError

from torquefit.base import xml
from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError, suggest
from torquefit.base.xml import Element
from torquefit.robot import Arm, find_package, origin_pose

FLOOR = "floor"
_FLOOR_SIZE = (40.0, 40.0, 10.0)  # m
_TOKEN_MASS = 1e-3  # kg; a bare frame is often given a little
_ROD_RADIUS = 0.05  # of the arm's length
# Each primitive's attributes, with how many numbers they hold.
_PRIMITIVES = {
    "box": (coal.Box, {"size": 3}),
    "sphere": (coal.Sphere, {"radius": 1}),
    "cylinder": (coal.Cylinder, {"radius": 1, "length": 1}),
    "capsule": (coal.Capsule, {"radius": 1, "length": 1}),
}


@dataclass(frozen=True, eq=False)
class Shape:
    name: str  # of its link or box
    body: int  # −1 if it stands still
    pose: Floats  # (4, 4), in the body's frame
    solid: Any  # a convex shape of Coal's, centred on its bounding box

    @property
    def half_size(self) -> Floats:
        self.solid.computeLocalAABB()
        return np.array(self.solid.aabb_local.max_)


@dataclass(eq=False)
class Shapes:
    links: list[Shape] = field(default_factory=list)
    obstacles: list[Shape] = field(default_factory=list)
    rods: list[Shape] = field(default_factory=list)  # guesses, from joint to joint, for unchecked links
    unchecked: dict[str, str] = field(default_factory=dict)  # link → why its shape is not known
    files: list[Path] = field(default_factory=list)
    floor: float | None = None  # its height, against gravity


def find_shapes(arm: Arm, description: Path) -> Shapes:
    """`description` is the robot's file, from which those of its meshes are found."""
    shapes = Shapes()
    for link in arm.urdf.document().findall("link"):
        _add_link(shapes, arm, link, description)
    _add_boxes(shapes, arm)
    _add_floor(shapes, arm)
    for body, joint in enumerate(arm.joints):
        if not any(shape.body == body for shape in shapes.links):
            shapes.unchecked.setdefault(joint.child, "no collision shape")
    _add_rods(shapes, arm)
    return shapes


def _add_rods(shapes: Shapes, arm: Arm) -> None:
    bare = {arm.frames[link].body for link in shapes.unchecked} - {-1}
    steps = np.linalg.norm(arm.tree.placements[:, :3, 3], axis=1) * (arm.tree.parents >= 0)
    radius = _ROD_RADIUS * (steps @ arm.tree.carries).max()
    for joint in arm.urdf.joints.values():
        frame = arm.frames[joint.parent]
        if frame.body in bare:
            turn, length = _along(joint.xyz), np.linalg.norm(joint.xyz)
            pose = frame.in_body @ pin.SE3(turn, joint.xyz / 2).homogeneous
            shapes.rods.append(Shape(joint.parent, frame.body, pose, coal.Capsule(radius, length)))


def upward(arm: Arm) -> Floats:
    gravity = arm.tree.gravity
    return -gravity / np.linalg.norm(gravity) if gravity.any() else np.array([0.0, 0.0, 1.0])


def _along(direction: Floats) -> Floats:
    """A rotation that takes the z axis there."""
    if not direction.any():
        return np.eye(3)
    return pin.Quaternion.FromTwoVectors(np.array([0.0, 0.0, 1.0]), direction).matrix()


def _add_link(shapes: Shapes, arm: Arm, link: Element, description: Path) -> None:
    name, source = link.get("name"), arm.urdf.source
    frame, collisions = arm.frames[name], link.findall("collision")
    if not collisions and (link.find("visual") is not None or arm.urdf.links[name].mass > _TOKEN_MASS):
        shapes.unchecked[name] = "no collision shape"
    for collision in collisions:
        element = collision.find("geometry/*")
        pose = frame.in_body @ origin_pose(source, collision)
        if element is not None and element.tag in _PRIMITIVES:
            make, attributes = _PRIMITIVES[element.tag]
            sizes = np.concatenate(
                [xml.numbers(source, element, k, [0.0] * n) for k, n in attributes.items()]
            )
            if sizes.min() >= 0 and sizes.max() > 0:
                shapes.links.append(Shape(name, frame.body, pose, make(*sizes)))
            else:
                shapes.unchecked[name] = "a shape has no size"
        elif element is None or element.tag != "mesh":
            shapes.unchecked[name] = "a shape is of an unknown kind"
        elif not (file := _mesh_file(element.get("filename", ""), description)):
            shapes.unchecked[name] = "a mesh file was not found"
        elif hull := _hull(file, xml.numbers(source, element, "scale", [1.0] * 3)):
            solid, centre = hull
            shapes.links.append(Shape(name, frame.body, pose @ pin.SE3(np.eye(3), centre).homogeneous, solid))
            shapes.files.append(file)
        else:
            shapes.unchecked[name] = "a mesh file could not be read as a solid"


def _mesh_file(address: str, description: Path) -> Path | None:
    if address.startswith("package://"):
        package, _, rest = address.removeprefix("package://").partition("/")
        # An installed package's folder need not have the name that its package.xml gives.
        named = [folder for folder in description.parents if folder.name == package]
        files = [folder / rest for folder in (find_package(package, description), *named) if folder]
    else:
        files = [description.parent / address.removeprefix("file://")]
    with contextlib.suppress(OSError):
        return next((file for file in files if file.is_file()), None)
    return None


def _hull(file: Path, scale: Floats) -> tuple[Any, Floats] | None:
    """A mesh's convex hull about the centre of its bounding box, and that centre."""
    try:
        points = np.array(coal.MeshLoader().load(str(file)).vertices()) * scale * _metres_per_unit(file)
        hull = ConvexHull(points)
    except (ValueError, RuntimeError, QhullError):
        return None
    centre = (hull.min_bound + hull.max_bound) / 2
    corners, faces = coal.StdVec_Vec3s(), coal.StdVec_Triangle()
    corners.extend(list(points[hull.vertices] - centre))
    faces.extend([coal.Triangle(*face) for face in np.searchsorted(hull.vertices, hull.simplices).tolist()])
    return coal.Convex(corners, faces), centre


def _metres_per_unit(file: Path) -> float:
    """Coal leaves out the unit that a COLLADA file declares."""
    if file.suffix.lower() != ".dae":
        return 1.0
    unit = re.search(rb"""<unit\s[^>]*\bmeter\s*=\s*["']([^"']*)""", file.read_bytes())
    return float(unit[1]) if unit else 1.0


def _add_boxes(shapes: Shapes, arm: Arm) -> None:
    place = f"{arm.setup_source}, [workspace] boxes"
    for number, box in enumerate(arm.setup.workspace.boxes, 1):
        name = box.name or box.link or f"box {number}"
        if min(box.size) <= 0:
            raise InputError(place, f"The size of '{name}' is {list(box.size)}.", "Give lengths above zero.")
        pose = pin.SE3(pin.rpy.rpyToMatrix(*box.rpy), np.array(box.xyz)).homogeneous
        if box.link is None:
            shapes.obstacles.append(Shape(name, -1, pose, coal.Box(*box.size)))
        elif frame := arm.frames.get(box.link):
            shapes.links.append(Shape(name, frame.body, frame.in_body @ pose, coal.Box(*box.size)))
            shapes.unchecked.pop(box.link, None)
        else:
            raise InputError(place, f"'{box.link}' is not a link.", suggest(box.link, arm.frames))


def _add_floor(shapes: Shapes, arm: Arm) -> None:
    """An upright arm stands on the floor, unless the setup says otherwise."""
    floor, up = arm.setup.workspace.floor, upward(arm)
    if floor is False or (floor is None and up[2] < 0.999):
        return
    shapes.floor = 0.0 if floor is None or floor is True else floor
    pose = pin.SE3(_along(up), up * (shapes.floor - _FLOOR_SIZE[2] / 2)).homogeneous
    shapes.obstacles.append(Shape(FLOOR, -1, pose, coal.Box(*_FLOOR_SIZE)))
