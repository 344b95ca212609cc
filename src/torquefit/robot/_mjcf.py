"""Writes an MJCF model as a URDF with the same joint angles and rigid-body dynamics."""

from pathlib import Path
from typing import Any

import numpy as np
import pinocchio as pin
from lxml import etree

from torquefit.base import xml
from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.base.xml import Element
from torquefit.robot._mjcf_compile import compile_mjcf

_SLIDE, _HINGE = 2, 3  # of mjtJoint
_GRAVITY = (0.0, 0.0, -9.81)


def mjcf_as_urdf(path: Path) -> tuple[bytes, list[Path], list[str]]:
    """The URDF, the files that it was made from, and notes on what a URDF cannot say."""
    model, files, notes = compile_mjcf(path)
    robot = etree.Element("robot", name=model.names.partition(b"\0")[0].decode(errors="replace"))
    links = _Names([model.body(k).name for k in range(model.nbody)], "body")
    joints = _Names([model.joint(k).name for k in range(model.njnt)], "joint")
    _add(robot, "link", name=links.of[0])
    for body in range(1, model.nbody):
        parent, pose = links.of[model.body_parentid[body]], _pose(model.body_pos[body], model.body_quat[body])
        own = range(model.body_jntadr[body], model.body_jntadr[body] + model.body_jntnum[body])
        # MuJoCo moves a body about each joint's anchor in turn, by the angle less the joint's `ref`.
        # A URDF turns about a link's origin, so an anchor elsewhere needs a link of its own.
        for k in own:
            if model.jnt_type[k] not in (_HINGE, _SLIDE):
                cause = f"Joint '{joints.of[k]}' is a ball or free joint, which has no single torque."
                raise InputError(path, cause, "Replace it with hinges, or remove it.")
            anchor = _pose(model.jnt_pos[k])
            is_body = k == own[-1] and not model.jnt_pos[k].any()
            child = links.of[body] if is_body else links.new(f"{joints.of[k]}_anchor")
            if not is_body:
                _add(robot, "link", name=child)
            joint = _joint(robot, joints.of[k], parent, child, pose * anchor * _at_zero(model, k))
            _describe_motion(joint, model, k, joints.of)
            parent, pose = child, anchor.inverse()
        if parent != links.of[body]:
            _joint(robot, joints.new(f"{links.of[body]}_fixed"), parent, links.of[body], pose)
        _add_inertial(_add(robot, "link", name=links.of[body]), model, body)
    etree.indent(robot)
    return xml.serialise(robot), files, notes + _left_out(model)


class _Names:
    def __init__(self, given: list[str], kind: str) -> None:
        self._taken = set(given)
        self.of = [name or self.new(f"{kind}{k}") for k, name in enumerate(given)]

    def new(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name


def _add(parent: Element, tag: str, /, **attributes: Any) -> Element:
    texts = {key: x if isinstance(x, str) else xml.spell(x) for key, x in attributes.items()}
    return etree.SubElement(parent, tag, texts)


def _pose(position: Floats, quaternion: Any = (1.0, 0.0, 0.0, 0.0)) -> Any:
    return pin.SE3(pin.Quaternion(*map(float, quaternion)).normalized().matrix(), np.array(position))


def _at_zero(model: Any, joint: int) -> Any:
    """The move from the pose as drawn, where the joint reads `ref`, to where it reads zero."""
    move = -model.qpos0[model.jnt_qposadr[joint]] * model.jnt_axis[joint]
    return _pose(move) if model.jnt_type[joint] == _SLIDE else pin.SE3(pin.exp3(move), np.zeros(3))


def _rpy(rotation: Floats) -> list[float]:
    """Roll is taken from what the yaw leaves, which stays exact at a pitch of a quarter turn."""
    yaw = np.arctan2(rotation[1, 0], rotation[0, 0]) if np.hypot(*rotation[:2, 0]) > 1e-14 else 0.0
    rest = pin.rpy.rpyToMatrix(0.0, 0.0, -float(yaw)) @ rotation
    return [np.arctan2(-rest[1, 2], rest[1, 1]), np.arctan2(-rest[2, 0], rest[0, 0]), yaw]


def _joint(robot: Element, name: str, parent: str, child: str, pose: Any) -> Element:
    joint = _add(robot, "joint", name=name, type="fixed")
    _add(joint, "parent", link=parent)
    _add(joint, "child", link=child)
    _add(joint, "origin", xyz=pose.translation, rpy=_rpy(pose.rotation))
    return joint


def _describe_motion(joint: Element, model: Any, k: int, names: list[str]) -> None:
    limited, dof = bool(model.jnt_limited[k]), model.jnt_dofadr[k]
    joint.set("type", "prismatic" if model.jnt_type[k] == _SLIDE else "revolute" if limited else "continuous")
    _add(joint, "axis", xyz=model.jnt_axis[k])
    bounds = dict(zip(("lower", "upper"), model.jnt_range[k], strict=True)) if limited else {}
    _add(joint, "limit", **bounds, effort=_effort(model, k), velocity=0.0)
    _add(joint, "dynamics", damping=model.dof_damping[dof], friction=model.dof_frictionloss[dof])
    for tie in np.flatnonzero((model.eq_obj1id == k) & (model.eq_obj2id >= 0) & (model.eq_active0 != 0))[:1]:
        leader, (shift, ratio, *curve) = model.eq_obj2id[tie], model.eq_data[tie, :5]
        if not any(curve):  # q − ref = shift + ratio · (the leader's q − its ref)
            refs = model.qpos0[model.jnt_qposadr[[k, leader]]]
            _add(
                joint,
                "mimic",
                joint=names[leader],
                multiplier=ratio,
                offset=shift + refs[0] - ratio * refs[1],
            )


def _effort(model: Any, joint: int) -> float:
    if model.jnt_actfrclimited[joint]:
        return float(np.abs(model.jnt_actfrcrange[joint]).max())
    drives = model.actuator_trnid[:, 0] == joint
    if not model.actuator_forcelimited[drives].all():
        return 0.0
    return float(
        np.abs(model.actuator_forcerange[drives]).max(axis=1) @ np.abs(model.actuator_gear[drives, 0])
    )


def _add_inertial(link: Element, model: Any, body: int) -> None:
    if model.body_mass[body] > 0:
        axes = _pose(model.body_ipos[body], model.body_iquat[body]).rotation
        inertia = axes @ np.diag(model.body_inertia[body]) @ axes.T
        inertial = _add(link, "inertial")
        _add(inertial, "origin", xyz=model.body_ipos[body], rpy=np.zeros(3))
        _add(inertial, "mass", value=model.body_mass[body])
        entries = {f"i{'xyz'[i]}{'xyz'[k]}": inertia[i, k] for i in range(3) for k in range(i, 3)}
        _add(inertial, "inertia", **entries)


def _left_out(model: Any) -> list[str]:
    notes = []
    if not np.allclose(model.opt.gravity, _GRAVITY, atol=0.01):
        gravity = ", ".join(f"{x:g}" for x in model.opt.gravity)
        notes.append(
            f"Its gravity is not taken over. To use it, add to your setup file:  gravity = [{gravity}]"
        )
    extras = {
        "armature": model.dof_armature,
        "stiffness": model.jnt_stiffness,
        "gravcomp": model.body_gravcomp,
    }
    if present := [name for name, values in extras.items() if values.any()]:
        notes.append(f"A URDF has no place for its {' or '.join(present)}, which the fit starts without.")
    return notes
