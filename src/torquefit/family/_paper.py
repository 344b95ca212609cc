"""The six-joint family of Elseiagy and colleagues (arXiv 2512.08767), with the same kinematics in each."""

import numpy as np
from lxml import etree

from torquefit.base.arrays import Flags, Floats
from torquefit.base.setup import Setup
from torquefit.base.xml import serialise, spell
from torquefit.family._parameters import NAMES, as_urdf
from torquefit.robot import Arm, read_urdf

_LENGTHS = (0.15, 0.075, 0.30, 0.25, 0.10, 0.075, 0.10)  # m, of the base and the six links
_PITCHES = (False, True, True, False, True, False)  # the others yaw
_DIAMETERS = (0.06, 0.12)  # m, at the base
_DENSITY = 600.0  # kg/m³
_MOST_COULOMB = 0.5 * 0.625 ** np.arange(6)
_MOST_VISCOUS = 0.1
_MOST_LOSS = 0.7 / 6  # of the base's diameter, along a link
# These are our own choices.
_TAPERS = (0.85, 1.0)  # a link's far diameter over its near one
_LIMITS = (2.0, 1.5, 2.0, 2.0, 1.8, 2.0)  # rad
_TOP_SPEED, _EFFORT = 3.0, 100.0
_NAME = "the paper's arm"


def draw(random: np.random.Generator, published: bool = False) -> tuple[Floats, Floats, bool]:
    """A robot's table, the (8,) diameters at the ends of its base and links, and whether they are square.

    If `published`, the links taper as the authors' generator has it.
    """
    base = random.uniform(*_DIAMETERS)
    if published:
        losses = random.uniform(0, _MOST_LOSS, len(_LENGTHS))
        diameters = base * (1 + losses[0] / 2 - np.cumsum([0, *losses]))
    else:
        diameters = base * np.cumprod([1, *random.uniform(*_TAPERS, len(_LENGTHS))])
    square = bool(random.integers(2))
    friction = random.uniform(0, _MOST_VISCOUS, 6), random.uniform(0, _MOST_COULOMB)
    return np.column_stack([_links(diameters, square), *friction]), diameters, square


def paper_arm() -> Arm:
    """A robot from the middle of the ranges, whose collision shapes hold every robot's."""
    diameters = np.mean(_DIAMETERS) * np.mean(_TAPERS) ** np.arange(len(_LENGTHS) + 1)
    table = np.column_stack([_links(diameters, False), np.full(6, _MOST_VISCOUS / 2), _MOST_COULOMB / 2])
    return Arm(read_urdf(urdf(table, np.full(8, _DIAMETERS[1]), True), _NAME), Setup(), _NAME)


def targets() -> Flags:
    """(6, 12): the paper's 38. The first link only turns about its own axis, so one of its values counts."""
    scored = np.tile(np.isin(NAMES, ("mass", "z", "Ixx", "Iyy", "Izz", "viscous", "coulomb")), (6, 1))
    scored[0] = np.isin(NAMES, ("Izz", "viscous", "coulomb"))
    return scored


def urdf(table: Floats, diameters: Floats, square: bool) -> bytes:
    robot = etree.Element("robot", name="family_arm")
    for k, length in enumerate(_LENGTHS):
        link = etree.SubElement(robot, "link", name=f"link{k}")
        for role in ("visual", "collision"):
            shape = etree.SubElement(link, role)
            etree.SubElement(shape, "origin", xyz=spell([0, 0, length / 2]))
            geometry, width = etree.SubElement(shape, "geometry"), diameters[k]
            if square:
                etree.SubElement(geometry, "box", size=spell([width, width, length]))
            else:
                etree.SubElement(geometry, "cylinder", radius=spell(width / 2), length=spell(length))
    for k, (pitches, limit) in enumerate(zip(_PITCHES, _LIMITS, strict=True)):
        joint = etree.SubElement(robot, "joint", name=f"joint{k + 1}", type="revolute")
        etree.SubElement(joint, "parent", link=f"link{k}")
        etree.SubElement(joint, "child", link=f"link{k + 1}")
        etree.SubElement(joint, "origin", xyz=spell([0, 0, _LENGTHS[k]]))
        etree.SubElement(joint, "axis", xyz="0 1 0" if pitches else "0 0 1")
        limits = {"lower": -limit, "upper": limit, "effort": _EFFORT, "velocity": _TOP_SPEED}
        etree.SubElement(joint, "limit", {key: spell(value) for key, value in limits.items()})
    etree.indent(robot)
    return as_urdf(Arm(read_urdf(serialise(robot), _NAME), Setup(), _NAME), table)


def _links(diameters: Floats, square: bool) -> Floats:
    """(6, 10): solid tapered rods along z. The integrands are quartic, so three Gauss points are exact."""
    points, weights = np.polynomial.legendre.leggauss(3)
    share, lengths = (points + 1) / 2, np.array(_LENGTHS[1:])[:, None]
    width = diameters[1:-1, None] + np.diff(diameters)[1:, None] * share
    area, gyration = (width**2, width**2 / 12) if square else (np.pi / 4 * width**2, width**2 / 16)
    masses = _DENSITY * area * lengths * weights / 2
    mass = masses.sum(axis=1)
    centre = (masses * lengths * share).sum(axis=1) / mass
    across = (masses * gyration).sum(axis=1)
    along = (masses * (lengths * share - centre[:, None]) ** 2).sum(axis=1)
    zero = np.zeros(6)
    return np.column_stack(
        [mass, zero, zero, centre, across + along, across + along, 2 * across, *[zero] * 3]
    )
