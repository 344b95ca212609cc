"""A plant as an SDF world that has nothing but physics."""

import numpy as np
from lxml import etree
from scipy.spatial.transform import Rotation

from torquefit.base.xml import Element, serialise, spell
from torquefit.robot import inertia
from torquefit.sim._plant import Plant


def world(plant: Plant, timestep: float) -> bytes:
    """The model is "arm", and its joints are "joint0", "joint1", …"""
    tree, document = plant.arm.tree, etree.Element("sdf", version="1.11")
    scene = _add(document, "world", {"gravity": spell(tree.gravity)}, name="torquefit")
    _add(scene, "physics", {"max_step_size": spell(timestep), "real_time_factor": "0"}, type="ignored")
    _add(scene, "plugin", {}, filename="gz-sim-physics-system", name="gz::sim::systems::Physics")
    model = _add(scene, "model", {}, name="arm")
    for k, pseudo in enumerate(inertia.to_pseudo(plant.links)):
        parent, pose = tree.parents[k], tree.placements[k]
        link = _add(model, "link", {}, name=f"link{k}")
        frame = "__model__" if parent < 0 else f"link{parent}"
        place = _add(link, "pose", {}, relative_to=frame, rotation_format="quat_xyzw")
        place.text = spell([*pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat()])

        mass, centre, tensor = inertia.to_central(inertia.thickened(pseudo, 1e-9))
        inertial = _add(link, "inertial", {"pose": spell([*centre, 0, 0, 0]), "mass": spell(mass)})
        entries = zip(*np.triu_indices(3), strict=True)
        _add(inertial, "inertia", {f"i{'xyz'[a]}{'xyz'[b]}": spell(tensor[a, b]) for a, b in entries})

        ends = {"parent": "world" if parent < 0 else frame, "child": f"link{k}"}
        joint = _add(
            model, "joint", ends, name=f"joint{k}", type="prismatic" if tree.slides[k] else "revolute"
        )
        axis = _add(joint, "axis", {"xyz": spell(tree.axes[k])})
        _add(axis, "dynamics", {"damping": spell(plant.viscous[k]), "friction": spell(plant.coulomb[k])})
    return serialise(document)


def _add(parent: Element, tag: str, children: dict[str, str], **attributes: str) -> Element:
    element = etree.SubElement(parent, tag, attributes)
    for name, text in children.items():
        etree.SubElement(element, name).text = text
    return element
