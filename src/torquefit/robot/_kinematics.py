"""Where every link lies, from Pinocchio, and which links move as one body."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pinocchio as pin
from lxml import etree

from torquefit.base.arrays import Floats
from torquefit.base.xml import spell
from torquefit.kernels import Linkage, Tree
from torquefit.robot._urdf import MOVABLE, Urdf


@dataclass(frozen=True, eq=False)
class LinkFrame:
    """A link's place in the arm."""

    body: int  # the free joint that moves it, or −1 for the base
    in_body: Floats  # (4, 4)
    in_base: Floats  # (4, 4), with every free joint at zero


def link_frames(urdf: Urdf, free: Sequence[str], locked: Mapping[str, float]) -> dict[str, LinkFrame]:
    """Return each link's place, with the `locked` joints at their positions in rad or m."""
    poses = _link_poses(urdf, locked)
    frames = {urdf.root: LinkFrame(-1, np.eye(4), np.eye(4))}
    for joint in urdf.joints.values():
        body = free.index(joint.name) if joint.name in free else frames[joint.parent].body
        body_pose = poses[urdf.joints[free[body]].child] if body >= 0 else np.eye(4)
        frames[joint.child] = LinkFrame(
            body, np.linalg.solve(body_pose, poses[joint.child]), poses[joint.child]
        )
    return frames


def build_tree(
    urdf: Urdf, free: Sequence[str], frames: Mapping[str, LinkFrame], gravity: Floats, linkage: Linkage | None
) -> Tree:
    """Return the tree of the `free` joints, with the others welded as `frames` has them."""
    joints = [urdf.joints[name] for name in free]
    ends = [(frames[joint.parent], frames[joint.child]) for joint in joints]
    return Tree(
        parents=np.array([parent.body for parent, _ in ends], dtype=np.int64),
        placements=np.array([p.in_body @ np.linalg.solve(p.in_base, c.in_base) for p, c in ends]),
        axes=np.array([joint.axis for joint in joints]),
        slides=np.array([joint.kind == "prismatic" for joint in joints]),
        gravity=gravity,
        linkage=linkage,
    )


def _link_poses(urdf: Urdf, locked: Mapping[str, float]) -> dict[str, Floats]:
    """Pinocchio reads only the bare skeleton, under plain names.

    Its parser prints C++ errors for things that do not matter here, such as a missing limit, and
    it confuses a link and a joint that share a name.
    """
    links = {name: f"link{k}" for k, name in enumerate(urdf.links)}
    joints = {name: f"joint{k}" for k, name in enumerate(urdf.joints)}
    skeleton = etree.Element("robot", name="skeleton")
    for alias in links.values():
        etree.SubElement(skeleton, "link", name=alias)
    for joint in urdf.joints.values():
        kind = joint.kind.replace("continuous", "revolute") if joint.kind in MOVABLE else "fixed"
        element = etree.SubElement(skeleton, "joint", name=joints[joint.name], type=kind)
        etree.SubElement(element, "parent", link=links[joint.parent])
        etree.SubElement(element, "child", link=links[joint.child])
        etree.SubElement(element, "origin", xyz=spell(joint.xyz), rpy=spell(joint.rpy))
        etree.SubElement(element, "axis", xyz=spell(joint.axis))
        etree.SubElement(element, "limit", lower="-1", upper="1", effort="1", velocity="1")
    model = pin.buildModelFromXML(etree.tostring(skeleton, encoding="unicode"))
    data, q = model.createData(), np.zeros(model.nq)
    for name, position in locked.items():
        q[model.idx_qs[model.getJointId(joints[name])]] = position
    pin.framesForwardKinematics(model, data, q)
    return {name: data.oMf[model.getFrameId(alias)].homogeneous.copy() for name, alias in links.items()}
