"""A fixed-base arm: its URDF, with the setup that says how it is mounted and driven."""

import copy
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError, suggest
from torquefit.base.files import PathLike
from torquefit.base.setup import Setup, SetupLike, load_setup, setup_name
from torquefit.robot._description import read_description
from torquefit.robot._inertia import from_pseudo, moved, thickened
from torquefit.robot._kinematics import build_tree, link_frames
from torquefit.robot._repair import repair_links
from torquefit.robot._transmission import coupling_matrix
from torquefit.robot._urdf import MOVABLE, Urdf


class Robot:
    """An arm as its URDF describes it. Make one with `Robot.load`."""

    def __init__(self, arm: "Arm", inputs: tuple[Path, ...] = ()) -> None:
        self._arm = arm
        self._inputs = inputs  # the files that it was read from, never to be overwritten

    @classmethod
    def load(cls, path: PathLike, *, setup: SetupLike = None) -> "Robot":
        """Reads a URDF, xacro or MJCF file. `setup` is a setup file, or a mapping with the same keys."""
        urdf, included = read_description(Path(path), str(path))
        given = (Path(x).absolute() for x in (path, setup) if x is not None and not isinstance(x, Mapping))
        inputs = tuple(dict.fromkeys([*given, *included]))
        return cls(Arm(urdf, load_setup(setup, urdf.gravity), setup_name(setup)), inputs)

    @property
    def name(self) -> str:
        return self._arm.urdf.name

    @property
    def joints(self) -> tuple[str, ...]:
        """The joints that are not locked, in the order of every array's last axis."""
        return self._arm.names

    def torque(self, q: ArrayLike, dq: ArrayLike, ddq: ArrayLike) -> Floats:
        """The rigid-body torque of the URDF's inertias as written, for (..., n) states."""
        shape, states = self._arm.flat_states(q, dq, ddq)
        return self._arm.tree.torque(self._arm.written, *states).reshape(shape)

    def __repr__(self) -> str:
        return f"Robot({self.name!r}, joints={self.joints!r})"


def arm_of(robot: Robot) -> "Arm":
    """For public functions, whose callers may give anything."""
    if not isinstance(robot, Robot):
        raise InputError(
            "robot",
            f"A {type(robot).__name__} is not a robot.",
            "Use Robot.load(path) first.",
            "bad-argument",
        )
    return robot._arm


class Arm:
    """What the packages know of a robot. A body is the links that one free joint moves together."""

    def __init__(self, urdf: Urdf, setup: Setup, setup_source: str) -> None:
        self.urdf, self.setup, self.setup_source = urdf, setup, setup_source
        movable = [name for name, joint in urdf.joints.items() if joint.kind in MOVABLE]
        for name in setup.locked:
            if name not in movable:
                cause = f"'{name}' is not a movable joint of {urdf.source}."
                raise InputError(f"{setup_source}, [locked]", cause, suggest(name, movable), "unknown-joint")
        self.names = tuple(name for name in movable if name not in setup.locked)
        if not self.names:
            raise InputError(
                f"{setup_source}, [locked]", "Every joint is locked.", "Leave one free.", "bad-setting"
            )
        self.joints = [urdf.joints[name] for name in self.names]
        self.frames = link_frames(urdf, self.names, setup.locked)
        self.tree = build_tree(urdf, self.names, self.frames, np.array(setup.gravity, dtype=float))
        self.repaired, repairs = repair_links(urdf, self.frames)
        self.repairs = [*urdf.notes, *repairs]

    @cached_property
    def written(self) -> Floats:
        """(n, 10): each body's parameters exactly as the URDF gives them."""
        return from_pseudo(self._weld({name: link.pseudo for name, link in self.urdf.links.items()}))

    @cached_property
    def prior(self) -> Floats:
        """(n, 10): the repaired bodies. None is quite flat, or a fit could never thicken it."""
        return from_pseudo(np.array([thickened(body, 0.01) for body in self._weld(self.repaired)]))

    @cached_property
    def coupling(self) -> Floats:
        """(n, n): motor angles = coupling · joint angles, without the gear ratios."""
        return coupling_matrix(self.setup.transmission, self.names, self.setup_source)

    def with_only(self, free: Collection[str]) -> "Arm":
        """This arm with its other joints locked: at zero, or where the joint they mimic puts them."""
        locked = dict(self.setup.locked)
        for joint in self.joints:
            if joint.name not in free:
                leader, multiplier, offset = joint.mimics or ("", 0.0, 0.0)
                locked[joint.name] = multiplier * locked.get(leader, 0.0) + offset
        return Arm(self.urdf, msgspec.structs.replace(self.setup, locked=locked), self.setup_source)

    def with_prior(self, links: Floats) -> "Arm":
        """This arm, with other (n, 10) links for a fit or a check to start from."""
        arm = copy.copy(self)
        arm.prior = links
        return arm

    def flat_states(
        self, q: ArrayLike, dq: ArrayLike, ddq: ArrayLike
    ) -> tuple[tuple[int, ...], tuple[Floats, Floats, Floats]]:
        """The common shape of a caller's states, and the states as (samples, n) arrays."""
        arrays = [np.asarray(x, dtype=float) for x in (q, dq, ddq)]
        count = len(self.names)
        fits = all(x.shape[-1:] == (count,) for x in (arrays[0], *(x for x in arrays if x.ndim)))
        try:
            shape = np.broadcast_shapes(*(x.shape for x in arrays))
        except ValueError:
            fits = False
        if not fits:
            cause = f"Their shapes are {', '.join(str(x.shape) for x in arrays)}."
            mend = f"Give arrays of one shape (..., {count}), for the joints {', '.join(self.names)}."
            raise InputError("q, dq, ddq", cause, mend, "bad-shape")
        flat = [(x if x.shape == shape else np.broadcast_to(x, shape)).reshape(-1, count) for x in arrays]
        return shape, (flat[0], flat[1], flat[2])

    def _weld(self, links: dict[str, Floats]) -> Floats:
        bodies = np.zeros((len(self.names) + 1, 4, 4))
        for name, pseudo in links.items():
            bodies[self.frames[name].body] += moved(pseudo, self.frames[name].in_body)
        return bodies[:-1]
