"""Compiles the part of an MJCF file that is needed, so that its other meshes and textures can be absent."""

import math
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torquefit.base import xml
from torquefit.base.errors import InputError
from torquefit.base.files import lacks_memory, out_of_memory
from torquefit.base.xml import Element
from torquefit.robot._files import Included
from torquefit.robot._reference import loader_messages

_SECTIONS = ("compiler", "option", "default", "asset", "worldbody", "equality", "actuator")
_UNUSED = ("site", "camera", "light", "plugin", "texture", "material", "hfield", "skin", "model")
_TENDON_FORCES = (
    "(tendon/* | self::*[tendon/*]//default/tendon)[@stiffness or @damping or @frictionloss or @armature]"
)
_MOST_ELEMENTS = 20_000
_MOST_JOINTS = 1000


def read_mjcf(path: Path) -> tuple[bytes, list[Path]]:
    """Return the MJCF with its includes in place, and the files that it was made from."""
    included = Included()
    root = xml.parse(xml.standard(included.read(path)), str(path), "mujoco")
    put_includes_in_place(root, path, included)
    return xml.serialise(root), included.files


def put_includes_in_place(root: Element, path: Path, included: Included | None = None) -> dict[Element, Path]:
    """Replace each <include> in the document of `path`, and return the file of each element that came in."""
    origins: dict[Element, Path] = {}
    _include(root, path, path.parent, included or Included(), origins, (path.resolve(),))
    for asset in [x for x in root.xpath("asset/*[@file]") if x in origins]:
        # As in MuJoCo, an included file's asset that is not in the assets' folder may lie beside that file.
        key, name = (
            "texturedir" if asset.tag == "texture" else "meshdir",
            asset.get("file").replace("\\", "/"),
        )
        folders = [x.get(key, x.get("assetdir")) for x in root.xpath(f"compiler[@{key} or @assetdir]")]
        usual, beside = path.parent.joinpath(*folders[-1:], name), origins[asset].parent / name
        if not os.path.isfile(usual) and os.path.isfile(beside):  # noqa: PTH113 (it never raises)
            asset.set("file", str(beside.absolute()))
    return origins


def compile_dynamics(content: bytes, path: Path) -> tuple[Any, list[str]]:
    """Return MuJoCo's model of what bears on the dynamics, and notes on what was left out."""
    root = xml.parse(content, str(path), "mujoco")
    notes = strip(str(path), root, keep_shapes=False)
    with mujoco_errors(path):
        spec = to_spec(root, path)
        spec.compiler.fusestatic = False  # Each body becomes a link.
        used = {geom.meshname for geom in spec.geoms}
        for mesh in list(spec.meshes):
            if mesh.name not in used:
                spec.delete(mesh)
            elif mesh.file and not mesh_file(spec, mesh, path):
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
    return spec


def mesh_file(spec: Any, mesh: Any, path: Path) -> Path | None:
    """Return a mesh's file, if it is where MuJoCo looks for it."""
    name = mesh.file.replace("\\", "/")
    file = path.absolute().parent / spec.meshdir / (Path(name).name if spec.strippath else name)
    return file if os.path.isfile(file) else None  # noqa: PTH113 (it never raises)


def make_ball(geom: Any, radius: float) -> None:
    """Turn a geom of an editable model into a ball, which needs no asset."""
    import mujoco

    geom.type, geom.meshname, geom.hfieldname = mujoco.mjtGeom.mjGEOM_SPHERE, "", ""
    geom.size, geom.fromto = [radius] * 3, [math.nan, 0, 0, 0, 0, 0]


@contextmanager
def quiet_mujoco() -> Iterator[None]:
    """MuJoCo would print its warnings, and leave a log file in the working folder."""
    import mujoco

    before = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda _: None)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(before)


@contextmanager
def mujoco_errors(path: Path) -> Iterator[None]:
    """Turn MuJoCo's refusal of a model into an `InputError`, and keep its remarks from the terminal."""
    import mujoco

    try:
        with quiet_mujoco(), loader_messages(), warnings.catch_warnings(action="ignore"):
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


def _include(
    root: Element,
    path: Path,
    folder: Path,
    included: Included,
    origins: dict[Element, Path],
    above: tuple[Path, ...],
) -> None:
    for include in list(root.iterdescendants("include")):
        name = include.get("file", "")
        file = folder / name if os.path.exists(folder / name) else path.parent / name  # noqa: PTH110
        content = included.read(file)
        if file.resolve() in above or len(above) > 32:
            raise InputError(file, "Its includes nest without end.", "Break the cycle.", "too-large")
        inner = xml.parse(xml.standard(content), str(file))
        origins |= dict.fromkeys(inner.iter(), file)
        _include(inner, file, folder, included, origins, (*above, file.resolve()))
        for element in list(inner):
            include.addprevious(element)
        include.getparent().remove(include)


def strip(source: str, root: Element, keep_shapes: bool) -> list[str]:
    """Remove what is not needed from the document, and return notes on what a fit then lacks."""
    for element in root.xpath("worldbody//attach | worldbody//composite | worldbody//flexcomp")[:1]:
        mend = "Remove it, or save the compiled model from MuJoCo and give that file."
        raise InputError(source, f"<{element.tag}> is not read.", mend, "unsupported")
    notes = []
    if root.xpath(f"equality/*[not(self::joint)] | {_TENDON_FORCES}"):
        notes.append("Its closed loops and the forces of its tendons are left out: only trees can be fitted.")
    unused = [x for x in root if x.tag not in _SECTIONS]
    unused += [*root.iter(*_UNUSED), *root.xpath("equality/*[not(self::joint)]")]
    unused += root.xpath("actuator/*[not(@joint) or self::muscle] | compiler/lengthrange")
    unused += root.xpath("asset/mesh[@builtin]")  # Their size has no bound.
    # In the dynamics, shapes count only where they give a body that moves its inertia.
    from_shapes = root.xpath("compiler/@inertiafromgeom")[-1:] == ["true"]
    rescaled = bool(root.xpath("compiler[@settotalmass > 0]"))
    jointed = {_body_of(joint) for joint in root.xpath("worldbody//joint")}
    for geom in () if keep_shapes else root.xpath("worldbody//geom"):
        body = _body_of(geom)
        moves = rescaled or not jointed.isdisjoint(geom.iterancestors("body"))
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
        elif not keep_shapes:  # a loose object in the scene, whose mass may count towards the total
            loose = body.xpath("freejoint | joint") if rescaled else [body]
            loose[0].getparent().remove(loose[0])
    for element in reversed(list(root.iter("replicate"))):
        if not len(element):
            element.getparent().remove(element)
    _check_size(source, root)
    return notes


def _body_of(element: Element) -> Element | None:
    return next(element.iterancestors("body"), None)


def _check_size(source: str, root: Element) -> None:
    def copies(element: Element) -> float:
        counts = (xml.numbers(source, x, "count", [1.0])[0] for x in element.iterancestors("replicate"))
        return math.prod(max(float(count), 1.0) for count in counts)

    elements = sum(map(copies, root.iter()))
    if elements > _MOST_ELEMENTS or sum(map(copies, root.xpath("worldbody//joint"))) > _MOST_JOINTS:
        cause = f"It has more than {_MOST_ELEMENTS:,} elements or {_MOST_JOINTS:,} joints, copies included."
        raise InputError(source, cause, "Give the arm's own file, without the scene.", "too-large")
