"""Compiles the part of an MJCF file that is needed, so that its other meshes and textures can be absent."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torquefit.base import xml
from torquefit.base.errors import InputError
from torquefit.base.files import lacks_memory, out_of_memory
from torquefit.base.xml import Element
from torquefit.robot._files import Included, top_tag

_SECTIONS = ("compiler", "option", "default", "asset", "worldbody", "equality", "actuator")
_UNUSED = ("site", "camera", "light", "plugin", "texture", "material", "hfield", "skin", "model")
_MOST_ELEMENTS = 20_000
_MOST_JOINTS = 1000


def read_mjcf(path: Path) -> tuple[bytes, list[Path]]:
    """Return the MJCF with its includes in place, and the files that it was made from."""
    included = Included()
    return xml.serialise(_with_includes(path, path.parent, included, ())), included.files


def compile_dynamics(content: bytes, path: Path) -> tuple[Any, list[str]]:
    """Return MuJoCo's model of what bears on the dynamics, and notes on what was left out."""
    root = xml.parse(content, str(path), "mujoco")
    notes = strip(str(path), root, keep_shapes=False)
    with mujoco_errors(path):
        spec = to_spec(root, path)
        used = {geom.meshname for geom in spec.geoms}
        for mesh in list(spec.meshes):
            if mesh.name not in used:
                spec.delete(mesh)
            elif mesh.file and not mesh_file(spec, mesh, path).is_file():
                cause = f"The mesh file {mesh.file} gives a body its inertia, and was not found."
                raise InputError(
                    path, cause, "Restore the file, or give the body an <inertial>.", "not-found"
                )
        return spec.compile(), notes


def to_spec(root: Element, path: Path) -> Any:
    """Return MuJoCo's editable model of a document that was read from `path`."""
    import mujoco

    spec = mujoco.MjSpec.from_string(xml.serialise(root).decode())
    spec.modelfiledir = f"{path.absolute().parent}/"
    spec.compiler.fusestatic = False  # Each body becomes a link.
    return spec


def mesh_file(spec: Any, mesh: Any, path: Path) -> Path:
    """Return where MuJoCo looks for a mesh's file."""
    file = mesh.file.replace("\\", "/")
    return path.absolute().parent / spec.meshdir / (Path(file).name if spec.strippath else file)


@contextmanager
def mujoco_errors(path: Path) -> Iterator[None]:
    """Turn MuJoCo's refusal of a model into an `InputError`."""
    import mujoco

    try:
        yield
    except InputError:
        raise
    except (ValueError, mujoco.FatalError) as error:
        if lacks_memory(error):
            raise out_of_memory(path) from None
        said = " ".join(str(error).split())[:300]
        raise InputError(
            path, f"MuJoCo cannot compile it ({said}).", "Correct that.", "damaged-file"
        ) from None


def _with_includes(path: Path, folder: Path, included: Included, above: tuple[Path, ...]) -> Element:
    if path.resolve() in above or len(above) > 32:
        raise InputError(path, "Its includes nest without end.", "Break the cycle.", "too-large")
    content = included.read(path)
    root = xml.parse(content, str(path), top_tag(content) or "mujoco")
    for mesh in root.xpath("//mesh[@file]") if path.parent != folder else ():
        # As in MuJoCo, an included file's meshes may lie beside it.
        if (beside := path.parent / mesh.get("file")).is_file() and not (folder / mesh.get("file")).exists():
            mesh.set("file", str(beside.absolute()))
    for include in list(root.iterdescendants("include")):
        name = include.get("file", "")
        file = folder / name if (folder / name).exists() else path.parent / name
        for element in list(_with_includes(file, folder, included, (*above, path.resolve()))):
            include.addprevious(element)
        include.getparent().remove(include)
    return root


def strip(source: str, root: Element, keep_shapes: bool) -> list[str]:
    """Remove what is not needed from the document, and return notes on what a fit then lacks."""
    for element in root.xpath("worldbody//attach | worldbody//composite | worldbody//flexcomp")[:1]:
        mend = "Remove it, or save the compiled model from MuJoCo and give that file."
        raise InputError(source, f"<{element.tag}> is not read.", mend, "unsupported")
    notes = []
    if root.xpath("equality/*[not(self::joint)] | tendon/*[@stiffness or @damping or @frictionloss]"):
        notes.append("Its closed loops and the forces of its tendons are left out: only trees can be fitted.")
    unused = [x for x in root if x.tag not in _SECTIONS]
    unused += [*root.iter(*_UNUSED), *root.xpath("equality/*[not(self::joint)]")]
    unused += root.xpath("actuator/*[not(@joint) or self::muscle] | compiler/lengthrange")
    unused += root.xpath("asset/mesh[@builtin]")  # Their size has no bound.
    # In the dynamics, shapes count only where they give a body that moves its inertia.
    from_shapes = root.xpath("compiler/@inertiafromgeom")[-1:] == ["true"]
    rescaled = bool(root.xpath("compiler[@settotalmass > 0]"))
    for geom in () if keep_shapes else root.xpath("worldbody//geom"):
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
        if len(body.xpath(".//joint | .//freejoint")) > 1:
            notes.append(f"The free joint of body '{body.get('name', '')}' is taken as fixed.")
            for joint in body.xpath("freejoint | joint[@type='free']"):
                body.remove(joint)
        elif not keep_shapes:  # a loose object in the scene
            body.getparent().remove(body)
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
        raise InputError(source, cause, "Give the arm's own file, without the scene.", "too-large")
