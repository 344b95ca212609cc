"""A twin as an MJCF with a position actuator on each joint, checked by playing it in MuJoCo."""

import math
from collections.abc import Collection
from pathlib import Path

import msgspec
import numpy as np
from lxml import etree

from torquefit.base import xml
from torquefit.base.errors import InputError
from torquefit.base.progress import notify
from torquefit.base.xml import Element, append, child, spell
from torquefit.export._mjcf import PREFIX, STIFF_FRICTION, mjcf_files, tie_followers
from torquefit.export.twins._limits import limitations
from torquefit.export.twins._replay import departure
from torquefit.kernels.servos import SETTINGS, STEP, UNLIMITED
from torquefit.model import Drive, Dynamics, terms
from torquefit.robot import Arm, mujoco_errors
from torquefit.twin import FittedTwin, ranges_by_name, settings_by_name

_ON_THE_JOINT = {"armature": terms.RotorInertia(), "damping": terms.Viscous(), "friction": terms.Coulomb()}
_SIGNATURE = "A twin by torquefit."
_NOTICEABLE, _WRONG = 0.3, 3.0  # times the export's stated error
_LEAST_ERROR = 0.002  # rad or m, so that a near perfect twin has some tolerance


def twin_mjcf(fitted: FittedTwin, destination: Path) -> bytes:
    """Return a new MJCF of a twin, for the file `destination`.

    Raises:
        InputError: If MuJoCo does not play it as the twin's export was fitted.
    """
    plant = fitted.export
    (content,) = mjcf_files(_passive(fitted, plant.arm.tree_joints), destination).values()
    document = xml.parse(content, str(destination))
    child(document, "option").set("timestep", spell(STEP))
    joints = {joint.get("name"): joint for joint in document.xpath("worldbody//joint")}
    for joint, stops in zip(plant.arm.joints, plant.stops, strict=True):
        if joint.limits:
            joints[joint.name].set("range", spell(stops))
    tie_followers(document, plant.arm)
    child(document, "actuator").clear()
    _add_servos(document, fitted, STEP)
    etree.indent(document)
    return _checked(fitted, xml.serialise(document), destination, destination)


def twin_into_mjcf(fitted: FittedTwin, existing: Path, destination: Path) -> bytes:
    """Return a copy of a user's MJCF, with the twin's links, joints and servos in place of its own.

    Raises:
        InputError: If it is of another arm, or a setting of its own makes MuJoCo play it otherwise.
    """
    import mujoco

    from torquefit.export.existing_mjcf import into_mjcf

    with mujoco_errors(existing):
        spec = mujoco.MjSpec.from_file(str(existing.absolute()))
    driven = list(settings_by_name(fitted.export))
    # A servo's values are those of its whole mechanism, so the joints that follow it get none of their own.
    followers = [joint.name for joint in spec.joints if joint.name in fitted.arm.followers]
    content = into_mjcf(_passive(fitted, driven + followers), existing, destination, passive=False)
    document = xml.parse(content, str(existing))
    for name in driven:
        theirs = [x for x in spec.actuators if x.target == name and "JOINT" in x.trntype.name]
        theirs = [x for x in theirs if not x.name.startswith(PREFIX)]
        if len(theirs) > min(1, len(document.xpath("actuator/*[@joint=$name]", name=name))):
            cause = f"Joint '{name}' has several actuators, or one that is not written in this file itself."
            raise InputError(existing, cause, "Leave it one actuator, in this file.", "unsupported")
    _add_servos(document, fitted, spec.option.timestep)
    return _checked(fitted, xml.serialise(document), destination, existing)


def _passive(fitted: FittedTwin, moving: Collection[str]) -> Dynamics:
    """The arm without its actuators, with these joints free, each as a coordinate of its own."""
    plant, arm = fitted.export, fitted.arm
    whole = Arm(arm.urdf, msgspec.structs.replace(arm.setup, transmission=None), arm.setup_source)
    reduced = whole.with_only(moving)
    links = reduced.links_from(whole, plant.links)
    servos = dict(zip(arm.names, plant.servos, strict=True))
    values = [
        [servos[joint][SETTINGS.index(name)] if joint in servos else 0.0 for joint in reduced.names]
        for name in _ON_THE_JOINT
    ]
    drive = Drive(reduced, tuple(_ON_THE_JOINT.values()), links, np.zeros(len(reduced.names)))
    return Dynamics(drive, links, np.array(values))


def _add_servos(document: Element, fitted: FittedTwin, timestep: float) -> None:
    """Every attribute is spelled out, so that none comes from the file's defaults."""
    plant, ranges = fitted.export, ranges_by_name(fitted.export, fitted.export_widths)
    ours = f"custom/numeric[starts-with(@name, 'torquefit_')] | comment()[contains(., '{_SIGNATURE}')]"
    for old in document.xpath(ours):
        old.getparent().remove(old)
    for name, servo in settings_by_name(plant).items():
        (joint,) = document.xpath("worldbody//joint[@name=$name]", name=name)
        joint.attrib.update(STIFF_FRICTION | {"actuatorfrclimited": "false", "actuatorgravcomp": "false"})
        for body in joint.getparent().iter("body"):
            if plant.compensated or "gravcomp" in body.attrib:
                body.set("gravcomp", str(int(plant.compensated)))
        # The user's actuator keeps its name and its place among the controls.
        old = document.xpath("actuator/*[@joint=$name]", name=name)
        actuator = old[0] if old else append(child(document, "actuator"), "general")
        actuator.tag, own_name = "general", actuator.get("name", name)
        gain, limit = servo["gain"], servo.get("torque_limit", UNLIMITED)
        actuator.attrib.clear()
        actuator.attrib.update({"name": own_name, "joint": name, "gear": "1", "ctrllimited": "false"})
        actuator.attrib.update({"dyntype": "none", "gaintype": "fixed", "biastype": "affine"})
        actuator.set("gainprm", spell(gain))
        actuator.set("biasprm", spell([gain * servo["offset"], -gain, -servo.get("derivative_gain", 0.0)]))
        actuator.set("forcelimited", str(limit < UNLIMITED).lower())
        if limit < UNLIMITED:
            actuator.set("forcerange", spell([-limit, limit]))
        # The history is long enough for any delay in the range.
        samples = math.ceil(max(ranges[name].get("delay", [servo["delay"]])) / timestep) + 2
        actuator.attrib.update({"delay": spell(servo["delay"]), "nsample": str(samples), "interp": "linear"})
        for setting, ends in ranges[name].items():
            numeric = append(child(document, "custom"), "numeric")
            numeric.attrib.update({"name": f"torquefit_range/{name}/{setting}", "data": spell(ends)})
    document.insert(0, etree.Comment(f" {_SIGNATURE} {limitations(fitted)} "))


def _checked(fitted: FittedTwin, content: bytes, destination: Path, place: Path) -> bytes:
    errors = fitted.results.validation
    apart = departure(fitted.export, content, destination)
    shares = np.nan_to_num(apart / np.maximum(errors.export, _LEAST_ERROR), nan=np.inf)
    k = int(shares.argmax())
    distance = f"{1e3 * apart[k]:.3g} m{errors.units[k]} RMS"
    cause = f"In a trial, MuJoCo moved {errors.joints[k]} {distance} off the twin's path."
    if shares[k] > _WRONG:
        mend = (
            f'Use a timestep of {STEP} s and integrator="implicitfast", and remove the tendons and '
            "springs that act on these joints."
        )
        raise InputError(place, cause, mend, "unsupported")
    notify([f"{place.name}: {cause}"] if shares[k] > _NOTICEABLE else [])
    return content
