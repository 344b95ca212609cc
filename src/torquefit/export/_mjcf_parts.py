"""The fitted values as MJCF elements, for a new file and for a user's own alike."""

from collections.abc import Sequence

import numpy as np
import pinocchio as pin

from torquefit.base.arrays import Floats
from torquefit.base.xml import Element, append, child, spell
from torquefit.model import Dynamics, terms
from torquefit.robot import inertia

_PREFIX = "torquefit_"
_ATTRIBUTES = {"armature": terms.RotorInertia, "damping": terms.Viscous, "frictionloss": terms.Coulomb}


def set_pose(element: Element, pose: Floats) -> None:
    x, y, z, w = pin.Quaternion(np.array(pose[:3, :3])).coeffs()
    element.attrib.update({"pos": spell(pose[:3, 3]), "quat": spell([w, x, y, z])})


def set_inertial(body: Element, pseudo: Floats) -> None:
    """As principal axes, since MuJoCo finds those of a full tensor only roughly."""
    mass, centre, tensor = inertia.to_central(pseudo)
    moments, axes = np.linalg.eigh(tensor)
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = axes * np.linalg.det(axes), centre
    inertial = child(body, "inertial")
    inertial.attrib.clear()
    set_pose(inertial, pose)
    inertial.attrib.update({"mass": spell(mass), "diaginertia": spell(moments)})


def set_drives(
    document: Element, joints: Sequence[Element], dynamics: Dynamics, degrees: bool = False
) -> None:
    """A motor that turns one joint goes on that joint, and one that turns several on a tendon."""
    arm = dynamics.drive.arm
    for old in document.xpath(f"tendon/fixed[starts-with(@name, '{_PREFIX}')]"):
        old.getparent().remove(old)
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
        rest = dynamics.drive.centre[k] if stiffness[k] else 0.0
        rest = np.degrees(rest) if degrees and not arm.tree.slides[k] else rest
        joint.attrib.update({key: spell(value[k]) for key, value in values.items()})
        joint.attrib.update({"stiffness": spell(stiffness[k]), "springref": spell(rest)})
    for motor, attributes in tendons.items():
        tendon = append(child(document, "tendon"), "fixed")
        # Every value is spelled out, so that none comes from the file's defaults.
        tendon.attrib.update({"name": f"{_PREFIX}motor_{motor + 1}", "stiffness": "0", "limited": "false"})
        tendon.attrib.update(dict.fromkeys(_ATTRIBUTES, "0") | attributes)
        for k in np.flatnonzero(arm.coupling[motor]).tolist():
            append(tendon, "joint").attrib.update(
                {"joint": arm.names[k], "coef": spell(arm.coupling[motor, k])}
            )

    # MuJoCo does not apply these; they are for whoever compares its torques with the logs.
    name = f"{_PREFIX}sensor_offsets"
    found = document.xpath(f"custom/numeric[@name='{name}']")
    offsets = found[0] if found else append(child(document, "custom"), "numeric")
    offsets.attrib.update({"name": name, "data": spell(dynamics.coefficient(terms.Offset))})
