"""Writes the fitted values into a user's own MJCF, and keeps everything else in it.

Such a file often has other body names and frames than the URDF. So joints are matched by name,
the two arms are laid over each other by their joint axes, and the inertias are carried across.
"""

import os
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from torquefit.base import xml
from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError, suggest
from torquefit.base.files import lacks_memory, out_of_memory, read_bytes
from torquefit.base.progress import notify
from torquefit.base.xml import Element
from torquefit.export._mjcf import set_drives, set_inertial
from torquefit.export._urdf import strictly_possible
from torquefit.model import Dynamics
from torquefit.robot import Arm, inertia

_MISMATCH = 0.005  # m and rad; files of one arm often round their dimensions differently


def into_mjcf(dynamics: Dynamics, existing: Path, destination: Path) -> bytes:
    """Return a copy of the MJCF at `existing` with the fitted values, for the file `destination`.

    Raises:
        InputError: With the code `mismatch` if it is another arm, and `unsupported` if it cannot be edited.
    """
    arm, source = dynamics.drive.arm, str(existing)
    document = xml.parse(read_bytes(existing), source, "mujoco")
    joints = _joint_elements(document, arm, source)
    spec, model = _compile(existing)
    from_geoms = int(spec.compiler.inertiafromgeom) == int(mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE)
    if from_geoms or spec.compiler.settotalmass > 0:
        cause = (
            f"Its '{'inertiafromgeom' if from_geoms else 'settotalmass'}' would override the fitted inertias."
        )
        raise InputError(f"{source}, <compiler>", cause, "Remove that attribute.", "unsupported")
    data = _at_zero(model, arm)
    _check_tree(model, arm, source)
    base = _base_pose(model, data, arm, source)

    elements = _body_elements(document, model, joints, arm, source)
    for body, (joint, fitted) in enumerate(zip(arm.joints, inertia.to_pseudo(dynamics.links), strict=True)):
        members = [b for b in _welded(model, arm, body) if model.body_mass[b] > 0]
        whole = inertia.moved(fitted, base @ arm.frames[joint.child].in_base)
        parts = inertia.share_out([_world_inertia(model, data, b) for b in members], whole)
        for member, part in zip(members, parts, strict=True):
            pose = _pose(data.xmat[member], data.xpos[member])
            set_inertial(elements[member], strictly_possible(inertia.moved(part, np.linalg.inv(pose))))
    set_drives(document, joints, dynamics, degrees=bool(spec.compiler.degree))
    _repoint_files(document, spec, existing.parent, destination.parent)
    if np.linalg.norm(base[:3, :3] @ arm.tree.gravity - model.opt.gravity) > 0.05:
        notify([f"{source}: Gravity acts on this arm otherwise than in the fit. It was left as it is."])
    return xml.serialise(document)


def _joint_elements(document: Element, arm: Arm, source: str) -> list[Element]:
    named = {joint.get("name", ""): joint for joint in document.xpath("worldbody//body/joint")}
    for name in arm.names:
        if name not in named:
            mend = "Give the file that holds the arm's bodies, with the URDF's joint names."
            raise InputError(
                source,
                f"It has no joint '{name}'.",
                f"{mend} {suggest(name, named) if named else ''}",
                "unknown-joint",
            )
    return [named[name] for name in arm.names]


def _compile(path: Path) -> tuple[Any, Any]:
    try:
        spec = mujoco.MjSpec.from_file(str(path))
        spec.compiler.fusestatic = False
        return spec, spec.compile()
    except (ValueError, mujoco.FatalError) as error:
        if lacks_memory(error):
            raise out_of_memory(path) from None
        cause = f"MuJoCo cannot load it ({' '.join(str(error).split())})."
        raise InputError(
            path, cause, "Mend that first; its meshes and includes must be in place.", "damaged-file"
        ) from None


def _at_zero(model: Any, arm: Arm) -> Any:
    data = mujoco.MjData(model)
    for name, position in (dict.fromkeys(arm.names, 0.0) | arm.setup.locked).items():
        if mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_JOINT, name) >= 0:
            data.joint(name).qpos = position
    mujoco.mj_kinematics(model, data)
    return data


def _carriers(model: Any, arm: Arm) -> list[int]:
    """For each MuJoCo body, the nearest fitted joint at or above it, or −1."""
    moved_by = {int(model.joint(name).bodyid[0]): k for k, name in enumerate(arm.names)}
    carriers = [-1]
    for body in range(1, model.nbody):
        carriers.append(moved_by.get(body, carriers[model.body_parentid[body]]))
    return carriers


def _welded(model: Any, arm: Arm, joint: int) -> list[int]:
    return [body for body, carrier in enumerate(_carriers(model, arm)) if carrier == joint]


def _check_tree(model: Any, arm: Arm, source: str) -> None:
    carriers = _carriers(model, arm)
    for k, name in enumerate(arm.names):
        joint = model.joint(name)
        body = int(joint.bodyid[0])
        kind = mujoco.mjtJoint.mjJNT_SLIDE if arm.tree.slides[k] else mujoco.mjtJoint.mjJNT_HINGE
        placed = carriers[body] == k and carriers[model.body_parentid[body]] == arm.tree.parents[k]
        if int(joint.type[0]) != int(kind) or not placed:
            cause = f"Joint '{name}' has another type, or another place in the chain, than in the URDF."
            raise InputError(
                source, cause, "Give it a body of its own, as there, or export a new MJCF.", "mismatch"
            )


def _base_pose(model: Any, data: Any, arm: Arm, source: str) -> Floats:
    """The pose of the URDF's root in MuJoCo's world that lays the joint axes over each other."""
    frames = np.array([arm.frames[joint.child].in_base for joint in arm.joints])
    axes, points = np.einsum("nij,nj->ni", frames[:, :3, :3], arm.tree.axes), frames[:, :3, 3]
    their_axes = np.array([data.joint(name).xaxis for name in arm.names])
    their_points = np.array([data.joint(name).xanchor for name in arm.names])

    def mismatch(pose: Floats) -> Floats:
        apart = points @ pose[:3, :3].T + pose[:3, 3] - their_points
        across = np.cross(apart, their_axes) * ~arm.tree.slides[:, None]
        return np.hstack([axes @ pose[:3, :3].T - their_axes, across])

    # Axes that are all parallel leave a slide or a turn open, so the bodies' own frames go first.
    first = int(model.joint(arm.names[0]).bodyid[0])
    best = start = _pose(data.xmat[first], data.xpos[first]) @ np.linalg.inv(frames[0])
    if np.abs(mismatch(start)).max() > 1e-9:

        def nudged(x: Floats) -> Floats:
            return start @ _pose(Rotation.from_rotvec(x[:3]).as_matrix(), x[3:])

        def cost(x: Floats) -> Floats:
            return np.append(mismatch(nudged(x)), 1e-6 * x)

        turns = np.vstack([np.zeros(3), 3 * np.eye(3), 1.5 * np.eye(3)])
        fits = [least_squares(cost, np.append(turn, np.zeros(3))) for turn in turns]
        best = nudged(min(fits, key=lambda fit: fit.cost).x)
    errors = np.abs(mismatch(best)).max(axis=1)
    if errors.max() > _MISMATCH:
        worst = arm.names[errors.argmax()]
        cause = f"Its joint axes do not lie as the URDF's do: '{worst}' is {errors.max():.2g} off."
        raise InputError(
            source,
            cause,
            "Give the joints the URDF's zeros and directions, or export a new MJCF.",
            "mismatch",
        )
    return best


def _body_elements(
    document: Element, model: Any, joints: list[Element], arm: Arm, source: str
) -> dict[int, Element]:
    """MuJoCo numbers the bodies under one depth first, as they stand in the file."""
    elements: dict[int, Element] = {}
    for joint, name in zip(joints, arm.names, strict=True):
        if generated := joint.getparent().xpath(
            ".//include | .//attach | .//replicate | .//composite | .//frame"
        ):
            cause = f"Bodies inside <{generated[0].tag}> cannot be edited in place."
            raise InputError(
                xml.place(source, generated[0]), cause, "Save the file from MuJoCo, flattened.", "unsupported"
            )
        elements |= dict(enumerate(joint.getparent().iter("body"), int(model.joint(name).bodyid[0])))
    return elements


def _pose(rotation: Floats, position: Floats) -> Floats:
    return np.block([[rotation.reshape(3, 3), position[:, None]], [np.zeros(3), 1.0]])


def _world_inertia(model: Any, data: Any, body: int) -> Floats:
    own = inertia.from_central(model.body_mass[body], np.zeros(3), np.diag(model.body_inertia[body]))
    return inertia.moved(inertia.thickened(own, 1e-4, 1e-8), _pose(data.ximat[body], data.xipos[body]))


def _repoint_files(document: Element, spec: Any, old: Path, new: Path) -> None:
    """Keeps meshes, textures and includes found when the result is written to another folder."""
    if old.resolve() == new.resolve():
        return

    def repointed(path: str) -> str:
        return (
            path
            if Path(path).is_absolute()
            else Path(os.path.relpath(old.resolve() / path, new.resolve())).as_posix()
        )

    for include in document.iter("include"):
        include.set("file", repointed(include.get("file")))
    if document.xpath("//asset/*[@file] | //include"):
        # The last one counts, and an included file may hold one too.
        last = document.xpath("compiler[not(following-sibling::compiler | following-sibling::include)]")
        compiler = last[0] if last else xml.append(document, "compiler")
        compiler.attrib.update({"meshdir": repointed(spec.meshdir), "texturedir": repointed(spec.texturedir)})
