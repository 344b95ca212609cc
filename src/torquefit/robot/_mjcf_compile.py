"""Compiles the part of an MJCF file that bears on dynamics, so that its meshes and textures can be absent."""

import math
from pathlib import Path
from typing import Any

from torquefit.base import xml
from torquefit.base.errors import InputError
from torquefit.base.xml import Element
from torquefit.robot._included import Included, top_tag

_SECTIONS = ("compiler", "option", "default", "asset", "worldbody", "equality", "actuator")
_UNUSED = ("site", "camera", "light", "plugin", "texture", "material", "hfield", "skin", "model")
_MOST_ELEMENTS = 20_000
_MOST_JOINTS = 1000


def compile_mjcf(path: Path) -> tuple[Any, list[Path], list[str]]:
    """MuJoCo's model, the files that it was made from, and notes on what was left out."""
    import mujoco

    included = Included()
    root = _with_includes(path, path.parent, included, ())
    notes = _strip(str(path), root)
    try:
        used = {geom.meshname for geom in mujoco.MjSpec.from_string(_text(root)).geoms}
        for mesh in root.findall("asset/mesh"):
            if mesh.get("name", Path(mesh.get("file", "")).stem) not in used:
                mesh.getparent().remove(mesh)
            elif mesh.get("builtin"):  # its size has no bound
                raise ValueError("a built-in mesh gives a body its inertia, and those are not read")
        spec = mujoco.MjSpec.from_string(_text(root))
        spec.modelfiledir = f"{path.absolute().parent}/"
        return spec.compile(), included.files, notes
    except (ValueError, mujoco.FatalError) as error:
        said = " ".join(str(error).removeprefix("XML ").removeprefix("Error:").split(", line ")[0].split())
        mend = "Correct that."
        if "open" in said or "not found" in said:
            mend = "A body without an <inertial> needs its meshes: restore the file, or add the <inertial>."
        raise InputError(path, f"MuJoCo cannot compile it ({said[:300]}).", mend) from None


def _text(root: Element) -> str:
    return xml.serialise(root).decode()


def _with_includes(path: Path, folder: Path, included: Included, above: tuple[Path, ...]) -> Element:
    if path.resolve() in above or len(above) > 32:
        raise InputError(path, "Its includes nest without end.", "Break the cycle.")
    content = included.read(path)
    root = xml.parse(content, str(path), top_tag(content) or "mujoco")
    for include in list(root.iterdescendants("include")):
        name = include.get("file", "")
        file = folder / name if (folder / name).exists() else path.parent / name
        for element in list(_with_includes(file, folder, included, (*above, path.resolve()))):
            include.addprevious(element)
        include.getparent().remove(include)
    return root


def _strip(source: str, root: Element) -> list[str]:
    for element in root.xpath("worldbody//attach | worldbody//composite | worldbody//flexcomp")[:1]:
        mend = "Remove it, or save the compiled model from MuJoCo and give that file."
        raise InputError(source, f"<{element.tag}> is not read.", mend)
    notes = []
    if root.xpath("equality/*[not(self::joint)] | tendon/*[@stiffness or @damping or @frictionloss]"):
        notes.append("Its closed loops and the forces of its tendons are left out: only trees can be fitted.")
    unused = [x for x in root if x.tag not in _SECTIONS]
    unused += [*root.iter(*_UNUSED), *root.xpath("equality/*[not(self::joint)]")]
    unused += root.xpath("actuator/*[not(@joint) or self::muscle] | compiler/lengthrange")
    # Shapes count only where they give a body that moves its inertia.
    from_shapes = root.xpath("compiler/@inertiafromgeom")[-1:] == ["true"]
    rescaled = bool(root.xpath("compiler[@settotalmass > 0]"))
    for geom in root.xpath("worldbody//geom"):
        body = next(geom.iterancestors("body"), None)
        moves = rescaled or geom.xpath("ancestor::body[joint or frame/joint]")
        if body is None or not moves or (body.find("inertial") is not None and not from_shapes):
            unused.append(geom)
    for element in unused:
        if element.getparent() is not None:
            element.getparent().remove(element)
    for element in root.xpath("//*[@material]"):
        del element.attrib["material"]
    for body in root.xpath("worldbody//body[freejoint or joint[@type='free']]"):
        if len(body.xpath(".//joint | .//freejoint")) == 1:  # a loose object in the scene
            body.getparent().remove(body)
        else:
            notes.append(f"The free joint of body '{body.get('name', '')}' is taken as fixed.")
            for joint in body.xpath("freejoint | joint[@type='free']"):
                body.remove(joint)
    for element in reversed(list(root.iter("replicate"))):
        if not len(element):
            element.getparent().remove(element)
    _check_size(source, root)
    return notes


def _check_size(source: str, root: Element) -> None:
    def copies(element: Element) -> float:
        counts = (xml.numbers(source, x, "count", [1.0])[0] for x in element.iterancestors("replicate"))
        return math.prod(max(float(count), 1.0) for count in counts)

    elements = sum(map(copies, root.iter()))
    if elements > _MOST_ELEMENTS or sum(map(copies, root.xpath("worldbody//joint"))) > _MOST_JOINTS:
        cause = f"It has more than {_MOST_ELEMENTS:,} elements or {_MOST_JOINTS:,} joints, copies included."
        raise InputError(source, cause, "Give the arm's own file, without the scene.")
