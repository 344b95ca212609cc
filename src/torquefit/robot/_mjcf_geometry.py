"""An MJCF's geoms, as MuJoCo compiles them: with their classes, frames, copies and meshes."""

from pathlib import Path
from typing import Any

import numpy as np

from torquefit.base import xml
from torquefit.base.arrays import Floats
from torquefit.base.xml import Element
from torquefit.robot._geometry import (
    MESH_NOT_FOUND,
    MESH_UNREADABLE,
    TOKEN_MASS,
    UNKNOWN_KIND,
    Geom,
    Geometry,
)
from torquefit.robot._mjcf import Names, pose_of
from torquefit.robot._mjcf_compile import make_ball, mesh_file, mujoco_errors, strip, to_spec

# By mjtGeom: the kind, and the factors from MuJoCo's half-sizes.
_KINDS = {
    0: ("plane", []),
    2: ("sphere", [1]),
    3: ("capsule", [1, 2]),
    4: ("ellipsoid", [1, 1, 1]),
    5: ("cylinder", [1, 2]),
    6: ("box", [2, 2, 2]),
    7: ("mesh", []),
}
_FREE = 0  # of mjtJoint


def mjcf_geometry(content: bytes, path: Path) -> Geometry:
    """Read the geoms of an MJCF whose includes are already in place.

    What stands beside the arm, loose objects included, is an obstacle where the file puts it.
    """
    import mujoco

    root = xml.parse(content, str(path), "mujoco")
    # In a file that torquefit wrote, the geoms that do not collide are mere rods from joint to joint.
    exported = bool(root.xpath("custom/numeric[starts-with(@name, 'torquefit_')]"))
    paired = set(root.xpath("contact/pair/@geom1 | contact/pair/@geom2"))
    loops = _constrained_bodies(root)
    strip(str(path), root, keep_shapes=True)
    geometry = Geometry()
    with mujoco_errors(path):
        spec = to_spec(root, path)
        # Only the shapes matter here, so no body may fail for the lack of a mass.
        spec.compiler.boundmass = spec.compiler.boundinertia = 1e-9
        spec.compiler.settotalmass = -1
        spec.compiler.discardvisual = spec.compiler.fusestatic = False
        used = _collision_geoms(spec, paired, exported)
        faults = _drop_unusable(spec, used, path, geometry)
        model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)

    loose = np.isin(model.body_rootid, model.jnt_bodyid[model.jnt_type == _FREE])
    kept = np.flatnonzero(~loose).tolist()
    links = dict(zip(kept, Names([model.body(k).name for k in kept], "body").of, strict=True))
    of_arm = ~loose & (model.body_weldid > 0) & (model.body_mocapid[model.body_rootid] < 0)
    moving = np.flatnonzero(of_arm).tolist()
    for body in reversed(range(1, model.nbody)):
        of_arm[model.body_parentid[body]] |= of_arm[body]
    of_arm[0] = False
    named = {model.body(k).name: links[k] for k in kept if model.body_mocapid[model.body_rootid[k]] < 0}
    geometry.loops = [(named[a], named[b]) for a, b in loops if a in named and b in named]

    for k, geom in enumerate(spec.geoms):
        body = int(model.geom_bodyid[geom.id])
        if not used[k]:
            continue
        if k in faults:
            geometry.unknown[links.get(body, links[0])] = faults[k]
        elif of_arm[body]:
            pose = pose_of(model.geom_pos[geom.id], model.geom_quat[geom.id]).homogeneous
            geometry.geoms.append(Geom(links[body], *_kind_and_size(model, geom.id), pose))
        else:
            pose = np.eye(4)
            pose[:3, :3], pose[:3, 3] = data.geom_xmat[geom.id].reshape(3, 3), data.geom_xpos[geom.id]
            kind, size = _kind_and_size(model, geom.id)
            name = geom.name or (body and model.body(body).name) or f"{kind} {geom.id}"
            geometry.geoms.append(Geom(links[0], kind, size, pose, name))
    shaped = {geom.link for geom in geometry.geoms} | {*geometry.unknown}
    for body in moving:
        welded = {links[k] for k in moving if model.body_weldid[k] == model.body_weldid[body]}
        onward = [k for k in moving if model.body_parentid[k] == body]
        # A body with neither a mass nor a length is a frame, and no part.
        has_mass = model.body_mass[body] > TOKEN_MASS
        is_bare = (
            model.body_jntnum[body] and not shaped & welded and (not onward or model.body_pos[onward].any())
        )
        if links[body] not in shaped and (has_mass or is_bare):
            geometry.shapeless.append(links[body])
    return geometry


def _constrained_bodies(root: Element) -> list[tuple[str, str]]:
    """The names of the two bodies of each active <connect> and <weld>."""
    by_site = {x.get("name"): x.xpath("string(ancestor::body[1]/@name)") for x in root.iter("site")}

    def body(tie: Element, end: int) -> str:
        return (
            tie.get(f"body{end}") or (tie.get(f"site{end}") and by_site.get(tie.get(f"site{end}"))) or "world"
        )

    ties = root.xpath("equality/*[self::connect or self::weld][not(@active='false')]")
    return [(body(tie, 1), body(tie, 2)) for tie in ties]


def _kind_and_size(model: Any, geom: int) -> tuple[str, Floats]:
    kind, factors = _KINDS[int(model.geom_type[geom])]
    if kind != "mesh":
        return kind, model.geom_size[geom, : len(factors)] * factors
    first, count = (x[model.geom_dataid[geom]] for x in (model.mesh_vertadr, model.mesh_vertnum))
    return kind, model.mesh_vert[first : first + count].astype(float)


def _collision_geoms(spec: Any, paired: set[str], exported: bool) -> list[bool]:
    """For each geom, whether it counts. One that is only drawn does where its body has no other."""

    def collides(geom: Any) -> bool:
        return bool(geom.contype or geom.conaffinity or geom.name in paired)

    def counts(geom: Any) -> bool:
        body = geom.parent
        if collides(geom) or exported or body.mocap:  # A mocap body's drawing marks a target.
            return collides(geom)
        # The world's geoms are separate things, so one that collides does not stand for the others.
        return (body.name == "world" and not geom.meshname) or not any(map(collides, body.geoms))

    return [counts(geom) for geom in spec.geoms]


def _drop_unusable(spec: Any, used: list[bool], path: Path, geometry: Geometry) -> dict[int, str]:
    """Puts a speck in place of each geom that is not used or cannot be read, and says why of the latter."""
    needed = {geom.meshname for geom, counts in zip(spec.geoms, used, strict=True) if counts}
    by_mesh = {
        mesh.name: _mesh_fault(spec, mesh, path, geometry) for mesh in spec.meshes if mesh.name in needed
    }
    faults = {}
    for k, geom in enumerate(spec.geoms):
        fault = by_mesh.get(geom.meshname, MESH_NOT_FOUND) if geom.meshname else None
        if fault := fault if int(geom.type) in _KINDS else UNKNOWN_KIND:
            faults[k] = fault
        if fault or not used[k]:
            make_ball(geom, 1e-3)
    for mesh in list(spec.meshes):
        if by_mesh.get(mesh.name, "not needed"):
            spec.delete(mesh)
    return faults


def _mesh_fault(spec: Any, mesh: Any, path: Path, geometry: Geometry) -> str | None:
    """Compiles the mesh alone, so that one bad file does not hide the rest."""
    import mujoco

    settings = {"name": "mesh", "scale": mesh.scale, "inertia": mesh.inertia}
    alone = mujoco.MjSpec()
    if not mesh.file:
        alone.add_mesh(uservert=list(mesh.uservert), userface=list(mesh.userface), **settings)
    elif file := mesh_file(spec, mesh, path):
        alone.add_mesh(file=str(file), content_type=mesh.content_type, **settings)
        geometry.files.append(file)
    else:
        return MESH_NOT_FOUND
    alone.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname="mesh")
    try:
        alone.compile()
    except (ValueError, mujoco.FatalError):
        return MESH_UNREADABLE
    return None
