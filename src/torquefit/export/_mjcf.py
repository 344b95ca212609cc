"""A new MJCF file, which needs no mesh, and the fitted values as MJCF elements."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pinocchio as pin
from lxml import etree

from torquefit.base import xml
from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.base.files import read_bytes
from torquefit.base.xml import Element, append, child, spell
from torquefit.export._check import check_mjcf, fitted_torque
from torquefit.export._passive import passive_actuators
from torquefit.export._urdf import link_inertias
from torquefit.model import Dynamics, terms
from torquefit.robot import SPEED_LIMIT, Arm, Joint, inertia, origin_pose

PREFIX = "torquefit_"
_OFFSETS = f"{PREFIX}sensor_offsets"
# MuJoCo's own dry friction is so soft that a light joint creeps, and meets little of it at low speed.
STIFF_FRICTION = {"solimpfriction": "0.9999 0.9999 0.001", "solreffriction": "0.004 1"}
_ATTRIBUTES = {"armature": terms.RotorInertia, "damping": terms.Viscous, "frictionloss": terms.Coulomb}
# Each shape's URDF attributes, their lengths, and the factor to MuJoCo's half-sizes.
_SHAPES = {
    "box": [("size", 3, 0.5)],
    "cylinder": [("radius", 1, 1.0), ("length", 1, 0.5)],
    "sphere": [("radius", 1, 1.0)],
}


def mjcf_files(dynamics: Dynamics, destination: Path) -> dict[Path, bytes]:
    """Return the new MJCF for `destination`.

    Raises:
        InputError: If MuJoCo does not read the file to the fit's torques.
    """
    content, untied = to_mjcf(dynamics), dynamics.untied()
    check_mjcf(untied.drive.arm, fitted_torque(untied), content, destination)
    return {destination: content}


def to_mjcf(fitted: Dynamics) -> bytes:
    """Return a new MJCF with the fitted values, the fit's gravity and a motor on each driven joint."""
    dynamics = fitted.untied()
    arm = dynamics.drive.arm
    document = etree.Element("mujoco", model=arm.urdf.name)
    etree.SubElement(document, "compiler", angle="radian", inertiafromgeom="false", autolimits="true")
    etree.SubElement(document, "option", gravity=spell(arm.tree.gravity), integrator="implicitfast")
    # The arm's shapes touch what is added to the scene, but not each other.
    etree.SubElement(defaults := etree.SubElement(document, "default"), "geom", contype="0", conaffinity="1")
    for tag in ("joint", "tendon"):
        etree.SubElement(defaults, tag, STIFF_FRICTION)
    world = etree.SubElement(document, "worldbody")

    bodies = {arm.urdf.root: _body(world, arm.urdf.root, arm)}
    joints = []
    for joint in arm.urdf.joints.values():
        body = bodies[joint.child] = _body(bodies[joint.parent], joint.child, arm)
        _set_pose(body, np.linalg.solve(arm.frames[joint.parent].in_base, arm.frames[joint.child].in_base))
        if joint.name in arm.names:
            joints.append(_joint(body, joint))
    for name, pseudo in link_inertias(dynamics).items():
        set_inertial(bodies[name], pseudo)
    for link in arm.urdf.document().findall("link"):
        _add_shapes(bodies[link.get("name")], link, arm.urdf.source)
    for body in bodies.values():
        body[:] = sorted(body, key=lambda element: element.tag == "body")

    actuators = etree.SubElement(document, "actuator")
    for joint in fitted.drive.arm.joints:
        motor = etree.SubElement(actuators, "motor", name=joint.name, joint=joint.name)
        if joint.effort > 0:
            motor.set("ctrlrange", spell([-joint.effort, joint.effort]))
    set_drives(document, joints, dynamics)
    set_sensor_offsets(document, fitted)
    tie_followers(document, fitted.drive.arm)
    for joint in arm.joints:
        if joint.top_speed > 0:
            limit = {"name": SPEED_LIMIT + joint.name, "data": spell(joint.top_speed)}
            etree.SubElement(child(document, "custom"), "numeric", limit)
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
                    _set_pose(etree.SubElement(body, "geom", type=shape.tag, size=spell(size)), pose)
    if body.find("geom") is None:
        for end in (xml.numbers(source, x, "pos", [0.0] * 3) for x in body.findall("body")):
            if (length := np.linalg.norm(end)) > 1e-3:
                ends, radius = spell([0, 0, 0, *end]), spell(min(0.02, length / 4))
                etree.SubElement(body, "geom", type="capsule", fromto=ends, size=radius, conaffinity="0")


def _set_pose(element: Element, pose: Floats) -> None:
    x, y, z, w = pin.Quaternion(np.array(pose[:3, :3])).coeffs()
    element.attrib.update({"pos": spell(pose[:3, 3]), "quat": spell([w, x, y, z])})


def set_inertial(body: Element, pseudo: Floats) -> None:
    """Give a body a 4×4 pseudo-inertia, as principal axes: MuJoCo finds a full tensor's only roughly."""
    mass, centre, tensor = inertia.to_central(pseudo)
    moments, axes = np.linalg.eigh(tensor)
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = axes * np.linalg.det(axes), centre
    inertial = child(body, "inertial")
    inertial.attrib.clear()
    _set_pose(inertial, pose)
    inertial.attrib.update({"mass": spell(mass), "diaginertia": spell(moments)})


def is_fitted(arm: Arm, element: Element, attribute: str) -> bool:
    """Tell whether `set_drives` writes this attribute."""
    name = element.get("name", "")
    ours = name.startswith(PREFIX) or (element.tag == "joint" and name in arm.names)
    return ours and attribute in (*_ATTRIBUTES, "stiffness", "springref", "lugre", "cogging")


def _tendon(motor: int) -> str:
    return f"{PREFIX}motor_{motor + 1}"


def set_drives(
    document: Element, joints: Sequence[Element], dynamics: Dynamics, degrees: bool = False
) -> None:
    """Write the drive terms: a motor that turns one joint on that joint, and a shared one on a tendon."""
    arm = dynamics.drive.arm
    for old in document.xpath(f"(tendon/fixed | actuator/dcmotor)[starts-with(@name, '{PREFIX}')]"):
        (section := old.getparent()).remove(old)
        if not len(section):
            document.remove(section)
    values = {key: np.zeros(len(joints)) for key in _ATTRIBUTES}
    tendons: dict[int, dict[str, str]] = {}
    for term, coefficients in dynamics.used():
        for key in (key for key, kind in _ATTRIBUTES.items() if isinstance(term, kind)):
            for channel, direction in enumerate(dynamics.drive.directions(term)):
                if np.count_nonzero(direction) == 1:
                    values[key] += coefficients[channel] * (direction != 0)
                else:
                    tendons.setdefault(channel, {})[key] = spell(coefficients[channel])
    stiffness = dynamics.coefficient(terms.Spring)
    for k, joint in enumerate(joints):
        rest = dynamics.drive.centre[k] - dynamics.preloads[k] / stiffness[k] if stiffness[k] else 0.0
        rest = np.degrees(rest) if degrees and not arm.tree.slides[k] else rest
        joint.attrib.update({key: spell(value[k]) for key, value in values.items()})
        joint.attrib.update({"stiffness": spell(stiffness[k]), "springref": spell(rest)})
    if passive := list(passive_actuators(dynamics)):
        # They come last, so that every other actuator's index is still that of its control.
        section = append(document, "actuator")
    for kind, channel, direction, attributes in passive:
        if np.count_nonzero(direction) == 1:
            name = arm.names[np.flatnonzero(direction)[0]]
            target = {"name": f"{PREFIX}{kind}_{name}", "joint": name}
        else:
            tendons.setdefault(channel, {})
            target = {"name": f"{_tendon(channel)}_{kind}", "tendon": _tendon(channel)}
        append(section, "dcmotor").attrib.update(target | attributes)
    for motor, attributes in tendons.items():
        tendon = append(child(document, "tendon"), "fixed")
        # Every value is spelled out, so that none comes from the file's defaults.
        tendon.attrib.update({"name": _tendon(motor), "stiffness": "0", "limited": "false"})
        tendon.attrib.update(dict.fromkeys(_ATTRIBUTES, "0") | attributes)
        for k in np.flatnonzero(arm.coupling[motor]).tolist():
            append(tendon, "joint").attrib.update(
                {"joint": arm.names[k], "coef": spell(arm.coupling[motor, k])}
            )


def tie_followers(document: Element, arm: Arm) -> None:
    """Hold each mimic joint to its leader, unless an equality does so already."""
    for name in arm.followers:
        mimics = arm.urdf.joints[name].mimics
        assert mimics
        if not document.xpath(
            "equality/joint[@joint1=$name or @joint2=$name and @joint1=$leader]", name=name, leader=mimics[0]
        ):
            for joint in document.xpath("worldbody//joint[@name=$name]", name=name):
                joint.attrib.pop("range", None)
                joint.attrib.pop("limited", None)
            tie = {"joint1": name, "joint2": mimics[0], "polycoef": spell([mimics[2], mimics[1], 0, 0, 0])}
            stiff = {"solimp": STIFF_FRICTION["solimpfriction"], "solref": STIFF_FRICTION["solreffriction"]}
            append(child(document, "equality"), "joint").attrib.update(tie | stiff)


def set_sensor_offsets(document: Element, dynamics: Dynamics) -> None:
    """MuJoCo does not apply these; they are for whoever compares its torques with the logs."""
    found = document.xpath("custom/numeric[@name=$name]", name=_OFFSETS)
    offsets = found[0] if found else append(child(document, "custom"), "numeric")
    offsets.attrib.update({"name": _OFFSETS, "data": spell(dynamics.sensor_offsets)})


def sensor_offsets_in(path: Path) -> Floats:
    """Return the (n,) sensor offsets of an MJCF that was exported."""
    (text,) = xml.parse(read_bytes(path), str(path)).xpath("custom/numeric[@name=$name]/@data", name=_OFFSETS)
    return np.array(text.split(), dtype=float)
