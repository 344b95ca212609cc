"""The user's URDF, with new inertias, damping and friction, and all else as it was."""

import numpy as np

from torquefit.base import xml
from torquefit.base.xml import child, spell
from torquefit.export._links import link_inertias
from torquefit.model import Dynamics, terms
from torquefit.robot import inertia


def to_urdf(dynamics: Dynamics) -> bytes:
    arm = dynamics.drive.arm
    document, inertias = arm.urdf.document(), link_inertias(dynamics)
    for link in document.findall("link"):
        name = link.get("name")
        if name in inertias:
            _set_inertial(child(link, "inertial"), *inertia.to_central(inertias[name]))
        elif arm.frames[name].body >= 0 and arm.urdf.links[name].pseudo.any():
            _set_inertial(child(link, "inertial"), 0.0, np.zeros(3), np.zeros((3, 3)))
    damping, friction = dynamics.coefficient(terms.Viscous), dynamics.coefficient(terms.Coulomb)
    for joint in document.findall("joint"):
        if joint.get("name") in arm.names:
            k = arm.names.index(joint.get("name"))
            child(joint, "dynamics").attrib.update(
                {"damping": spell(damping[k]), "friction": spell(friction[k])}
            )
    return xml.serialise(document)


def _set_inertial(inertial: xml.Element, mass: float, centre: np.ndarray, tensor: np.ndarray) -> None:
    child(inertial, "origin").attrib.update({"xyz": spell(centre), "rpy": "0 0 0"})
    child(inertial, "mass").set("value", spell(mass))
    for row, column in zip(*np.triu_indices(3), strict=True):
        child(inertial, "inertia").set(f"i{'xyz'[row]}{'xyz'[column]}", spell(tensor[row, column]))
