"""A new MJCF file. Locked joints are welded, and no mesh file is needed."""

from contextlib import suppress

import numpy as np
from lxml import etree

from torquefit.base import xml
from torquefit.base.errors import InputError
from torquefit.base.xml import Element, spell
from torquefit.export._links import link_inertias
from torquefit.export._mjcf_parts import set_drives, set_inertial, set_pose
from torquefit.model import Dynamics
from torquefit.robot import Arm, Joint, origin_pose

# Each shape's URDF attributes, their lengths, and the factor to MuJoCo's half-sizes.
_SHAPES = {
    "box": [("size", 3, 0.5)],
    "cylinder": [("radius", 1, 1.0), ("length", 1, 0.5)],
    "sphere": [("radius", 1, 1.0)],
}


def to_mjcf(dynamics: Dynamics) -> bytes:
    arm = dynamics.drive.arm
    document = etree.Element("mujoco", model=arm.urdf.name)
    etree.SubElement(document, "compiler", angle="radian", inertiafromgeom="false", autolimits="true")
    etree.SubElement(document, "option", gravity=spell(arm.tree.gravity), integrator="implicitfast")
    # The arm's shapes touch what is added to the scene, but not each other.
    etree.SubElement(defaults := etree.SubElement(document, "default"), "geom", contype="0", conaffinity="1")
    # MuJoCo's own dry friction is so soft that a light joint creeps, and meets little of it at low speed.
    for tag in ("joint", "tendon"):
        etree.SubElement(defaults, tag, solimpfriction="0.9999 0.9999 0.001", solreffriction="0.004 1")
    world = etree.SubElement(document, "worldbody")

    bodies = {arm.urdf.root: _body(world, arm.urdf.root, arm)}
    joints = []
    for joint in arm.urdf.joints.values():
        body = bodies[joint.child] = _body(bodies[joint.parent], joint.child, arm)
        set_pose(body, np.linalg.solve(arm.frames[joint.parent].in_base, arm.frames[joint.child].in_base))
        if joint.name in arm.names:
            joints.append(_joint(body, joint))
    for name, pseudo in link_inertias(dynamics).items():
        set_inertial(bodies[name], pseudo)
    for link in arm.urdf.document().findall("link"):
        _add_shapes(bodies[link.get("name")], link, arm.urdf.source)
    for body in bodies.values():
        body[:] = sorted(body, key=lambda element: element.tag == "body")
    set_drives(document, joints, dynamics)

    actuators = etree.SubElement(document, "actuator")
    for joint in arm.joints:
        motor = etree.SubElement(actuators, "motor", name=joint.name, joint=joint.name)
        if joint.effort > 0:
            motor.set("ctrlrange", spell([-joint.effort, joint.effort]))
    etree.indent(document)
    return xml.serialise(document)


def _body(parent: Element, link: str, arm: Arm) -> Element:
    name = link
    while name == "world" or (name != link and name in arm.urdf.links):  # MuJoCo has its own "world"
        name += "_"
    return etree.SubElement(parent, "body", name=name)


def _joint(body: Element, joint: Joint) -> Element:
    kind = "slide" if joint.kind == "prismatic" else "hinge"
    element = etree.SubElement(body, "joint", name=joint.name, type=kind, axis=spell(joint.axis))
    if joint.limits:
        element.set("range", spell(joint.limits))
    return element


def _add_shapes(body: Element, link: Element, source: str) -> None:
    """The link's collision primitives, or else a rod to each child, so that the arm can be seen."""
    for collision in link.findall("collision"):
        for shape in collision.xpath("geometry/box | geometry/cylinder | geometry/sphere"):
            with suppress(InputError):  # A broken shape does not bear on the dynamics.
                sizes = [f * xml.numbers(source, shape, key, [0.0] * n) for key, n, f in _SHAPES[shape.tag]]
                size, pose = np.concatenate(sizes), origin_pose(source, collision)
                if size.min() > 0:
                    set_pose(etree.SubElement(body, "geom", type=shape.tag, size=spell(size)), pose)
    if body.find("geom") is None:
        for end in (xml.numbers(source, child, "pos", [0.0] * 3) for child in body.findall("body")):
            if (length := np.linalg.norm(end)) > 1e-3:
                ends, radius = spell([0, 0, 0, *end]), spell(min(0.02, length / 4))
                etree.SubElement(body, "geom", type="capsule", fromto=ends, size=radius, conaffinity="0")
