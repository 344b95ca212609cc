"""The convex shapes of the arm and of what is round it, and the links that have none."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import coal
import numpy as np
import pinocchio as pin
from scipy.spatial import ConvexHull, QhullError

from torquefit.base.arrays import Floats
from torquefit.base.errors import DataError, InputError, suggest
from torquefit.robot import MESH_NOT_FOUND, MESH_UNREADABLE, NO_SHAPE, Arm, Geom, read_geometry

FLOOR = "floor"
UNCHECKED_LINKS = "unchecked-links"
_HALF_SPACE = (40.0, 40.0, 10.0)  # m, the box that stands for all that is behind a plane
_ROD_RADIUS = 0.05  # of the arm's length
_PRIMITIVES = {
    "box": coal.Box,
    "sphere": coal.Sphere,
    "cylinder": coal.Cylinder,
    "capsule": coal.Capsule,
    "ellipsoid": coal.Ellipsoid,
}


@dataclass(frozen=True, eq=False)
class Shape:
    """A convex solid on a body."""

    name: str  # of its link or obstacle
    body: int  # −1 if it stands still
    pose: Floats  # (4, 4), in the body's frame
    solid: Any  # a convex shape of Coal's, centred on its bounding box

    @property
    def half_size(self) -> Floats:
        """Half the edges of its bounding box, in m."""
        self.solid.computeLocalAABB()
        return np.array(self.solid.aabb_local.max_)


@dataclass(eq=False)
class Shapes:
    """Everything that a motion is checked against."""

    links: list[Shape] = field(default_factory=list)
    scene: list[Shape] = field(default_factory=list)  # what the description puts round the arm
    obstacles: list[Shape] = field(default_factory=list)  # what the setup does, and the floor last
    rods: list[Shape] = field(default_factory=list)  # guesses, from joint to joint, for unchecked links
    unchecked: dict[str, str] = field(default_factory=dict)  # link → why its shape is not known
    files: list[Path] = field(default_factory=list)
    loops: list[tuple[str, str]] = field(default_factory=list)  # links that a constraint holds together
    floor: float | None = None  # its height in m, along `up`
    up: Floats = field(default_factory=lambda: np.array([0.0, 0.0, 1.0]))
    notices: list[str] = field(default_factory=list)

    def list_unchecked(self) -> str:
        """Return the links whose shapes are unknown, grouped by the reason."""
        links: dict[str, list[str]] = {}
        for link, cause in self.unchecked.items():
            links.setdefault(cause, []).append(link)
        return "; ".join(f"{', '.join(names)} ({cause})" for cause, names in links.items())


def find_shapes(arm: Arm) -> Shapes:
    """Collect the shapes of the description and of the setup."""
    geometry = read_geometry(arm.urdf)
    shapes = Shapes(unchecked=dict(geometry.unknown), files=geometry.files, loops=geometry.loops)
    for geom in geometry.geoms:
        if not (shape := _convex(arm, geom)):
            shapes.unchecked[geom.link] = MESH_UNREADABLE
        else:
            (shapes.scene if geom.obstacle else shapes.links).append(shape)
    shapes.unchecked |= dict.fromkeys(geometry.shapeless, NO_SHAPE)
    _add_from_setup(shapes, arm)
    # The floor stands for a base that has no shape. One whose shape is stated must be read.
    if bare := [x for x in geometry.shapeless if arm.frames[x].body < 0 and shapes.unchecked.pop(x, "")]:
        shapes.notices.append(f"{', '.join(bare)}: These stand still and have no shape. Give them a box.")
    _add_floor(shapes, arm, has_plane=any(geom.kind == "plane" for geom in geometry.geoms))
    _add_rods(shapes, arm)
    return shapes


def require_known(shapes: Shapes, arm: Arm) -> None:
    """Raise a `DataError` with the code `unchecked-links` if any link's shape is unknown."""
    if not shapes.unchecked:
        return
    mends = []
    if MESH_NOT_FOUND in shapes.unchecked.values():
        mends.append(
            "Mesh files are looked for relative to the robot's file (and an MJCF's meshdir). A package:// "
            "is looked for in the folders above and beside it, in ROS_PACKAGE_PATH and in AMENT_PREFIX_PATH."
        )
    link = json.dumps(next(iter(shapes.unchecked)), ensure_ascii=False)
    mends += [
        f"{'Or give' if mends else 'Give'} each of these links a capsule or a box in the setup file, in m:",
        "  [workspace]",
        f"  capsules = [{{ link = {link}, radius = 0.06, ends = [[0, 0, 0], [0, 0, 0.3]] }}]",
        f"  boxes = [{{ link = {link}, size = [0.1, 0.1, 0.3], xyz = [0, 0, 0.15] }}]",
        f"For a simulation only, --accept {UNCHECKED_LINKS} designs the motion without them.",
    ]
    cause = f"No motion can be checked for collisions, since shapes are unknown: {shapes.list_unchecked()}."
    raise DataError(arm.urdf.source, cause, "\n".join(mends), UNCHECKED_LINKS)


def _convex(arm: Arm, geom: Geom) -> Shape | None:
    """A mesh becomes its convex hull, about the centre of its bounding box. A flat one gives nothing."""
    centre = np.zeros(3)
    if geom.kind == "plane":
        solid, centre[2] = coal.Box(*_HALF_SPACE), -_HALF_SPACE[2] / 2
    elif geom.kind != "mesh":
        solid = _PRIMITIVES[geom.kind](*geom.size)
    else:
        try:
            hull = ConvexHull(geom.size)
        except (ValueError, QhullError):
            return None
        centre = (hull.min_bound + hull.max_bound) / 2
        corners, faces = coal.StdVec_Vec3s(), coal.StdVec_Triangle()
        corners.extend(list(geom.size[hull.vertices] - centre))
        faces.extend([coal.Triangle(*x) for x in np.searchsorted(hull.vertices, hull.simplices).tolist()])
        solid = coal.Convex(corners, faces)
    frame = arm.frames[geom.link]
    pose = frame.in_body @ geom.pose @ pin.SE3(np.eye(3), centre).homogeneous
    return Shape(geom.obstacle or geom.link, frame.body, pose, solid)


def _add_from_setup(shapes: Shapes, arm: Arm) -> None:
    def add(key: str, name: str, link: str | None, sizes: list[float], pose: Floats, solid: Any) -> None:
        place = f"{arm.setup_source}, [workspace] {key}"
        if min(sizes) <= 0:
            raise InputError(
                place, f"The size of '{name}' is {sizes}.", "Give lengths above zero.", "bad-setting"
            )
        if link is None:
            shapes.obstacles.append(Shape(name, -1, pose, solid))
        elif frame := arm.frames.get(link):
            shapes.links.append(Shape(name, frame.body, frame.in_body @ pose, solid))
            shapes.unchecked.pop(link, None)
        else:
            raise InputError(place, f"'{link}' is not a link.", suggest(link, arm.frames), "bad-setting")

    for number, box in enumerate(arm.setup.workspace.boxes, 1):
        pose = pin.SE3(pin.rpy.rpyToMatrix(*box.rpy), np.array(box.xyz)).homogeneous
        name = box.name or box.link or f"box {number}"
        add("boxes", name, box.link, list(box.size), pose, coal.Box(*box.size))
    for number, capsule in enumerate(arm.setup.workspace.capsules, 1):
        name = capsule.name or capsule.link or f"capsule {number}"
        start, end = np.array(capsule.ends)
        add(
            "capsules",
            name,
            capsule.link,
            [capsule.radius],
            *_capsule(start, end, capsule.radius),
        )


def _capsule(start: Floats, end: Floats, radius: float) -> tuple[Floats, Any]:
    """Its pose and its solid."""
    pose = pin.SE3(_along(end - start), (start + end) / 2).homogeneous
    return pose, coal.Capsule(radius, np.linalg.norm(end - start))


def _along(direction: Floats) -> Floats:
    """A rotation that takes the z axis there."""
    if not direction.any():
        return np.eye(3)
    return pin.Quaternion.FromTwoVectors(np.array([0.0, 0.0, 1.0]), direction).matrix()


def _add_floor(shapes: Shapes, arm: Arm, has_plane: bool) -> None:
    """Unless told otherwise, the arm is bolted to the plane z = 0, be that a floor, a wall or a ceiling."""
    floor, gravity = arm.setup.workspace.floor, arm.tree.gravity
    if floor is False or (floor is None and has_plane):
        return
    if floor is not None and gravity.any():
        shapes.up = -gravity / np.linalg.norm(gravity)
    elif gravity[2] > -0.999 * np.linalg.norm(gravity):
        shapes.notices.append(
            "Gravity is not along −z, so the 'floor' is what the arm is mounted on: the root link's plane "
            "z = 0. Give the room's floor as a box under [workspace] in the setup file."
        )
    shapes.floor = 0.0 if floor is None or floor is True else floor
    pose = pin.SE3(_along(shapes.up), shapes.up * (shapes.floor - _HALF_SPACE[2] / 2)).homogeneous
    shapes.obstacles.append(Shape(FLOOR, -1, pose, coal.Box(*_HALF_SPACE)))


def _add_rods(shapes: Shapes, arm: Arm) -> None:
    bare = {arm.frames[link].body for link in shapes.unchecked} - {-1}
    steps = np.linalg.norm(arm.tree.placements[:, :3, 3], axis=1) * (arm.tree.parents >= 0)
    radius = _ROD_RADIUS * (steps @ arm.tree.supports).max()
    for joint in arm.urdf.joints.values():
        if (frame := arm.frames[joint.parent]).body in bare:
            pose, solid = _capsule(np.zeros(3), joint.xyz, radius)
            shapes.rods.append(Shape(joint.parent, frame.body, frame.in_body @ pose, solid))
