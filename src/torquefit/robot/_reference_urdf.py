"""A URDF as Pinocchio reads it, through urdfdom, which is also ROS's parser."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pinocchio as pin
from lxml import etree

from torquefit.base import xml
from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.base.xml import Element, child
from torquefit.robot._inertia import from_central, from_pseudo
from torquefit.robot._reference import Reference, loader_messages, probe_states
from torquefit.robot._urdf import MOVABLE, version_of

if TYPE_CHECKING:
    from torquefit.robot._robot import Arm

_WITHOUT_TORQUE = (
    ".//processing-instruction() | material | link/*[self::visual or self::collision]"
    " | joint/*[self::limit or self::safety_controller or self::calibration or self::mimic]"
)
_BALL = """<inertial><origin xyz="0.1 0.2 0.3"/><mass value="1"/>
<inertia ixx="0.01" ixy="0" ixz="0" iyy="0.01" iyz="0" izz="0.01"/></inertial>"""
_NUMBERS = {
    "link/inertial/mass": ["value"],
    "link/inertial/inertia": ["ixx", "ixy", "ixz", "iyy", "iyz", "izz"],
    "joint/dynamics": ["damping", "friction"],
}


def check_urdf(arm: "Arm", content: bytes, source: str) -> None:
    """Refuse a URDF that Pinocchio reads to other rigid-body torques than the arm has.

    In both, a ball stands in for a negative mass, to which Pinocchio has no answer, and for the missing
    mass of a joint's child, whose motion would otherwise not show.
    """
    document, links = completed(xml.parse(content, source, "robot")), arm.urdf.links
    pseudo, moved = {name: link.pseudo for name, link in links.items()}, {x.child for x in arm.joints}
    for link in document.findall("link"):
        name = link.get("name")
        if links[name].mass < 0 or (not links[name].mass and name in moved):
            link.insert(0, etree.fromstring(_BALL))
            pseudo[name] = from_central(1.0, np.array([0.1, 0.2, 0.3]), 0.01 * np.eye(3))
    bodies = from_pseudo(arm.weld(pseudo))
    ours = arm.tree.torque(bodies, *probe_states(arm.joints))
    reference = Reference("Pinocchio", source, document, partial(pinocchio_torque, arm, source))
    reference.require(arm.joints, ours, "torquefit's")


def completed(document: Element) -> Element:
    """Change in place what urdfdom would stumble on and torquefit forgives, and return the document.

    That is what bears on no torque, numbers that are left out or padded with blanks, and joints that
    are taken as fixed. Everything else stays, so that Pinocchio judges what we know nothing of.
    """
    document.set("name", "robot")
    if version_of(document) == (1, 0):
        document.attrib.pop("version", None)
    for element in document.xpath(_WITHOUT_TORQUE):
        element.getparent().remove(element)
    for joint in document.findall("joint"):
        if joint.get("type") in MOVABLE:
            child(joint, "limit").attrib.update({"lower": "-1", "upper": "1", "effort": "1", "velocity": "1"})
        else:
            joint.set("type", "fixed")
    for inertial in document.xpath("link/inertial"):
        child(inertial, "mass"), child(inertial, "inertia")
    for path, keys in _NUMBERS.items():
        for element in document.xpath(path):
            element.attrib.update({key: element.get(key, "0") for key in keys})
    for element in document.xpath("link/inertial/* | joint/*[not(@link)]"):
        element.attrib.update({key: " ".join(text.split()) for key, text in element.items()})
    return document


def load_in_pinocchio(document: Element, source: str) -> Any:
    """Return Pinocchio's model of a URDF.

    Raises:
        InputError: If urdfdom reports an error. After some it would go on, with a link's mass left out.
    """
    model, failure = None, "it gives no reason"
    with loader_messages() as lines:
        try:
            model = pin.buildModelFromXML(etree.tostring(document, encoding="unicode"))
        except (ValueError, RuntimeError) as error:
            failure = str(error)
    errors = [line.removeprefix("Error:").strip() for line in lines if line.startswith("Error:")]
    if errors or model is None:
        said = "; ".join(x.rstrip(".") for x in errors[:2] or [failure])[:300]
        raise InputError(
            source, f"ROS and Pinocchio cannot read it ({said}).", "Correct that.", "damaged-file"
        )
    return model


def pinocchio_torque(arm: "Arm", source: str, document: Element, friction: bool = False) -> Floats:
    """Return Pinocchio's torques at the arm's `probe_states`, with its gravity and its locked joints."""
    model = load_in_pinocchio(document, source)
    model.gravity.linear = arm.tree.gravity
    dofs = dict(zip(model.names, model.idx_vs, strict=True))
    free, data, zero = [dofs[name] for name in arm.names], model.createData(), pin.neutral(model)
    state, rows = np.zeros((3, model.nv)), []
    state[0, [dofs[name] for name in arm.setup.locked]] = list(arm.setup.locked.values())
    for state[:, free] in np.stack(probe_states(arm.joints), axis=1):
        q, dq, ddq = state
        torque = pin.rnea(model, data, pin.integrate(model, zero, q), dq, ddq)
        rows.append((torque + friction * (model.damping * dq + model.friction * np.sign(dq)))[free])
    return np.array(rows)
