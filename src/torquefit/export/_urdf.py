"""The user's URDF, with new inertias, damping and friction, and all else as it was."""

from pathlib import Path

import numpy as np

from torquefit.base import xml
from torquefit.base.arrays import Floats
from torquefit.base.xml import child, spell
from torquefit.export._check import check_urdf
from torquefit.export._meshes import with_meshes
from torquefit.model import Dynamics, terms
from torquefit.robot import inertia


def urdf_files(dynamics: Dynamics, destination: Path, origin: Path | None = None) -> dict[Path, bytes]:
    """Return the fitted URDF for `destination`, and any meshes that must be copied beside it.

    Meshes are looked for beside the arm's description, or beside `origin` if that has no path.

    Raises:
        InputError: If Pinocchio does not read the file to the fit's torques.
    """
    dynamics = dynamics.untied()
    files = with_meshes(to_urdf(dynamics), dynamics.drive.arm.urdf.path or origin, destination)
    check_urdf(dynamics, files[destination], destination)
    return files


def to_urdf(dynamics: Dynamics) -> bytes:
    """Return the arm's URDF with the fitted values. Its mesh paths are as they were."""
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
    for option in document.xpath("mujoco/option[@gravity]"):
        option.set("gravity", spell(arm.tree.gravity))
    return xml.serialise(document)


def link_inertias(dynamics: Dynamics) -> dict[str, Floats]:
    """The pseudo-inertia of each moving link that has mass, in its own frame."""
    return {name: strictly_possible(x) for name, x in dynamics.drive.arm.shared_out(dynamics.links).items()}


def strictly_possible(pseudo: Floats) -> Floats:
    """Thicken a pseudo-inertia by a hair: MuJoCo refuses one that rounding has made impossible."""
    return inertia.thickened(pseudo, 1e-9)


def _set_inertial(inertial: xml.Element, mass: float, centre: np.ndarray, tensor: np.ndarray) -> None:
    child(inertial, "origin").attrib.clear()
    child(inertial, "origin").attrib.update({"xyz": spell(centre), "rpy": "0 0 0"})
    child(inertial, "mass").set("value", spell(mass))
    for row, column in zip(*np.triu_indices(3), strict=True):
        child(inertial, "inertia").set(f"i{'xyz'[row]}{'xyz'[column]}", spell(tensor[row, column]))
