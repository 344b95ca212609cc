"""Writes the fitted values into a user's own MJCF, and keeps everything else in it.

Such a file often has other body names and frames than the URDF. So joints are matched by name,
the two arms are laid over each other by their joint axes, and the inertias are carried across.
"""

import os
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from torquefit.base import xml
from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError, suggest
from torquefit.base.files import read_bytes
from torquefit.base.progress import notify
from torquefit.base.xml import Element
from torquefit.export._check import check_mjcf, fitted_torque
from torquefit.export._mjcf import (
    PREFIX,
    is_fitted,
    set_drives,
    set_inertial,
    set_sensor_offsets,
    tie_followers,
)
from torquefit.export._passive import needs_actuators, obstacle
from torquefit.export._urdf import strictly_possible
from torquefit.kernels import Tree
from torquefit.model import Dynamics
from torquefit.robot import Arm, gravity_of, inertia, mujoco_errors, probe_states, put_includes_in_place

_MISMATCH = 0.005  # m and rad; files of one arm often round their dimensions differently
_NOTICEABLE = 1e-3  # of the largest torque
# What adds inertia, friction or a spring to a drive, and how many numbers each takes at most.
_DRIVE_SETTINGS = {
    "joint": {"damping": 3, "stiffness": 3, "springdamper": 2, "springyield": 1},
    "tendon": {"damping": 3, "stiffness": 3, "armature": 1, "frictionloss": 1},
    "actuator": {"damping": 3, "armature": 1},
    "dcmotor": {"lugre": 5, "cogging": 3},
}


def suited_to(existing: Path, full: Dynamics, plain: Dynamics) -> Dynamics:
    """Return the `full` refit, or with a notice the `plain` one if the MJCF cannot step passive actuators."""
    if needs_actuators(full) and (setting := obstacle(_compile(existing)[1], full.drive.arm.names)):
        said = f"Friction memory would go wrong with {setting}, so the copy has the plain MJCF's fit."
        notify([f"{existing}: {said}"])
        return plain
    return full


def into_mjcf(tied: Dynamics, existing: Path, destination: Path, passive: bool = True) -> bytes:
    """Return a copy of the MJCF at `existing` with the fitted values, for the file `destination`.

    Unless it stays `passive`, the caller goes on to settle its gravity compensation and its ties.

    Raises:
        InputError: With the code `mismatch` if it is another arm, and `unsupported` if it cannot be edited
            or a setting keeps the copy from giving the fit's torques.
    """
    dynamics = tied.untied()
    arm, source = dynamics.drive.arm, str(existing)
    document = xml.parse(xml.standard(read_bytes(existing)), source, "mujoco")
    joints = _joint_elements(document, arm, source)
    put_includes_in_place(whole_file := deepcopy(document), existing)
    spec, model = _compile(existing)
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
    set_sensor_offsets(document, tied)
    tie_followers(document, tied.drive.arm)
    notices = _override_other_drives(document, whole_file, arm) + _kept(whole_file, model, arm) * passive

    # The file's own gravity and joint axes stay, so the copy is held to the fitted links on those.
    tree, links = _on_their_axes(dynamics, model, data, base)
    if np.linalg.norm(tree.gravity - arm.tree.gravity) > 0.05:
        notices.append("Gravity acts on this arm otherwise than in the fit. It was left as it is.")
    states, ours = probe_states(arm.joints), fitted_torque(dynamics)
    shift = replace(tree, gravity=arm.tree.gravity).torque(links, *states) - arm.tree.torque(
        dynamics.links, *states
    )
    if (share := np.abs(shift).max() / np.abs(ours).max()) > _NOTICEABLE:
        notices.append(f"Its joint axes lie a little off the URDF's, which changes torques by {share:.1%}.")
    ours += tree.torque(links, *states) - arm.tree.torque(dynamics.links, *states)

    editable = deepcopy(document), existing
    _repoint_files(document, spec, existing.parent, destination.parent)
    content = xml.serialise(document)
    check_mjcf(arm, ours, content, destination, editable, partial(is_fitted, arm))
    notify(f"{source}: {notice}" for notice in notices)
    return content


def _override_other_drives(document: Element, whole_file: Element, arm: Arm) -> list[str]:
    """The fitted values are the whole of each drive, so what else would add to them is set to zero.

    Args:
        document: The copy, with the fitted values in it.
        whole_file: The user's file with its includes in place, for the defaults.
        arm: The fitted arm.
    """
    tendons = [x for x in document.xpath("tendon/fixed") if {*x.xpath("joint/@joint")} <= {*arm.names}]
    targets = {"joint": arm.names, "jointinparent": arm.names, "tendon": [x.get("name") for x in tendons]}
    elements = {
        "joint": [x for x in document.xpath("worldbody//joint") if x.get("name") in arm.names],
        "tendon": tendons,
        "actuator": [
            x for x in document.xpath("actuator/*") if any(x.get(k, "") in targets[k] for k in targets)
        ],
    }
    theirs = [x for x in elements["actuator"] if not x.get("name", "").startswith(PREFIX)]
    elements["dcmotor"] = [x for x in theirs if x.tag == "dcmotor"]
    zeroed = set()
    for kind, lengths in _DRIVE_SETTINGS.items():
        tags = "*[not(self::joint or self::tendon)]" if kind == "actuator" else kind
        for key, length in lengths.items():
            inherited = whole_file.xpath(f"default/descendant-or-self::default/{tags}/@{key}")
            for element in elements[kind]:
                stated = [text.split() for text in (element.get(key, ""), *inherited)]
                # A shorter list of numbers leaves the rest to the defaults.
                zeros = ["0"] * min(length, max(map(len, stated)))
                if is_fitted(arm, element, key):
                    element.set(key, " ".join([stated[0][0], *zeros[1:]]))
                elif any(word.strip("+-0.") for words in stated for word in words):
                    element.set(key, " ".join(zeros))
                    zeroed.add(f"{kind} {key}")
    said = f"The fitted values replace its {', '.join(sorted(zeroed))}, which the copy sets to zero."
    return [said] * bool(zeroed)


def _kept(whole_file: Element, model: Any, arm: Arm) -> list[str]:
    """Notices of what the user has added to the arm on purpose, and the fit knows nothing of."""
    notices = []
    if model.body_gravcomp[np.array(_carriers(model, arm)) >= 0].any():
        notices.append("Its gravcomp was kept, so MuJoCo carries weight that the fit's torques include.")
    ties = whole_file.xpath("equality/*[not(@active='false')]")
    if any(x.tag != "joint" or {x.get("joint1"), x.get("joint2")} & {*arm.names} for x in ties):
        notices.append("Its equality constraints were kept. Their forces are no part of the fit.")
    return notices


def _on_their_axes(dynamics: Dynamics, model: Any, data: Any, base: Floats) -> tuple[Tree, Floats]:
    """The arm's tree with the MJCF's joint axes and gravity, and the fitted links in its frames."""
    arm = dynamics.drive.arm
    frames = np.array([base @ arm.frames[joint.child].in_base for joint in arm.joints])
    theirs = frames.copy()
    theirs[:, :3, 3] = [data.joint(name).xanchor for name in arm.names]
    axes = np.einsum("nji,nj->ni", frames[:, :3, :3], [data.joint(name).xaxis for name in arm.names])
    placements = np.linalg.solve(np.array([*theirs, base])[arm.tree.parents], theirs)
    gravity = base[:3, :3].T @ gravity_of(model)
    moves = zip(inertia.to_pseudo(dynamics.links), np.linalg.solve(theirs, frames), strict=True)
    links = inertia.from_pseudo(np.array([inertia.moved(*x) for x in moves]))
    return replace(arm.tree, placements=placements, axes=axes, gravity=gravity), links


def _joint_elements(document: Element, arm: Arm, source: str) -> list[Element]:
    named = {joint.get("name", ""): joint for joint in document.xpath("worldbody//body//joint")}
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
    with mujoco_errors(path):
        # From a relative path, MuJoCo does not find the meshes that lie beside an included file.
        spec = mujoco.MjSpec.from_file(str(path.absolute()))
        spec.compiler.fusestatic = False
        return spec, spec.compile()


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
    # Where those differ, gravity settles the turn, with too little weight to move what the axes fix.
    first = int(model.joint(arm.names[0]).bodyid[0])
    best = start = _pose(data.xmat[first], data.xpos[first]) @ np.linalg.inv(frames[0])
    if np.abs(mismatch(start)).max() > 1e-9:

        def nudged(x: Floats) -> Floats:
            return start @ _pose(Rotation.from_rotvec(x[:3]).as_matrix(), x[3:])

        def cost(x: Floats) -> Floats:
            tilt = nudged(x)[:3, :3] @ arm.tree.gravity - gravity_of(model)
            return np.concatenate([mismatch(nudged(x)).ravel(), 1e-5 * tilt, 1e-8 * x])

        turns = np.vstack([np.zeros(3), 3 * np.eye(3), 1.5 * np.eye(3)])
        fits = [least_squares(cost, np.append(turn, np.zeros(3)), gtol=1e-15) for turn in turns]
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
            "self::*[not(self::body)] | .//include | .//attach | .//replicate | .//composite | .//frame"
        ):
            cause = f"Bodies and joints inside <{generated[0].tag}> cannot be edited in place."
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
