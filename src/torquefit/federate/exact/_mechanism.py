"""Which robot a recipe is for. Its numbers count, so mesh paths and line endings may differ."""

import msgspec
import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.base.setup import Setup, Transmission
from torquefit.robot import MOVABLE, Arm

_MOST_DISTANCE, _MOST_ANGLE = 0.005, 0.0175  # m and rad, as a calibration may move a joint
_MEND = "Give the robot and the setup that the recipe was made with, and log the same joints."


class Mechanism(msgspec.Struct, frozen=True):
    joints: tuple[str, ...]
    locked: dict[str, float]
    gravity: tuple[float, float, float]
    transmission: Transmission | None
    geometry: list[list[float]]  # per joint: its parent, whether it slides, its axis and its placement
    links: list[list[float]]  # the URDF's inertias

    @classmethod
    def of(cls, arm: Arm) -> "Mechanism":
        mounting = arm.setup.locked, arm.setup.gravity, arm.setup.transmission
        return cls(arm.names, *mounting, _geometry(arm).tolist(), arm.written.tolist())

    def mounted(self, arm: Arm, place: str) -> Arm:
        """`arm` with this mounting wherever its own setup is silent."""
        movable = {name for name, joint in arm.urdf.joints.items() if joint.kind in MOVABLE}
        if missing := [name for name in (*self.joints, *self.locked) if name not in movable]:
            raise _other_robot(place, f"{arm.urdf.source} has no movable joint '{missing[0]}'")
        own = arm.setup
        setup = msgspec.structs.replace(
            own,
            locked=self.locked | own.locked,
            gravity=self.gravity if own.gravity == Setup().gravity else own.gravity,
            transmission=own.transmission or self.transmission,
        )
        tied = arm.urdf.followers(self.joints)
        return arm if setup == own and not tied else Arm(arm.urdf, setup, arm.setup_source, tied)

    def check(self, arm: Arm, place: str) -> None:
        if difference := self._difference(arm, place):
            raise _other_robot(place, difference)

    def _difference(self, arm: Arm, place: str) -> str | None:
        if arm.names != self.joints:
            return f"it fits {', '.join(self.joints)}, and the free joints here are {', '.join(arm.names)}"
        if not _same(arm.setup.gravity, self.gravity):
            return f"its gravity is {list(self.gravity)}, and here it is {list(arm.setup.gravity)}"
        if arm.setup.transmission != self.transmission:
            theirs = msgspec.structs.replace(arm.setup, transmission=self.transmission)
            if not _same(arm.coupling, Arm(arm.urdf, theirs, place, arm.followers).coupling):
                return "its [transmission] couples the joints differently"
        for name, position in arm.setup.locked.items():
            if abs(self.locked.get(name, position) - position) > _MOST_ANGLE and not _same(
                arm.written, self.links
            ):
                return f"its [locked] has {name} = {self.locked[name]:g}, and here it is {position:g}"
        if len(self.geometry) != len(arm.tree_joints):
            return f"it has {len(self.geometry)} joints that move, and here there are {len(arm.tree_joints)}"
        # The inertias are only a prior, and each site may have its own.
        for name, own, theirs in zip(arm.tree_joints, _geometry(arm), np.array(self.geometry), strict=True):
            if size := _joint_difference(own, theirs):
                return f"in {arm.urdf.source}, '{name}' {size}"
        return None


def _joint_difference(own: Floats, theirs: Floats) -> str | None:
    """Two rows of `_geometry`, if they differ by more than rounding and calibration do."""
    if (own[:2] != theirs[:2]).any():
        return "has another parent or type"
    change = np.abs(own - theirs)
    placement = change[5:].reshape(3, 4)
    if (distance := np.linalg.norm(placement[:, 3])) > _MOST_DISTANCE:
        return f"lies {1000 * distance:.3g} mm from its place there"
    chord = max(np.linalg.norm(change[2:5]), np.linalg.norm(placement[:, :3]) / np.sqrt(2))
    angle = 2 * np.arcsin(min(1.0, float(chord) / 2))
    return f"is turned by {np.degrees(angle):.3g}°" if angle > _MOST_ANGLE else None


def _geometry(arm: Arm) -> Floats:
    tree = arm.tree
    return np.column_stack([tree.parents, tree.slides, tree.axes, tree.placements[:, :3].reshape(-1, 12)])


def _same(own: object, theirs: object) -> bool:
    """But for rounding."""
    first, second = np.asarray(own, dtype=float), np.asarray(theirs, dtype=float)
    return first.shape == second.shape and np.allclose(first, second, rtol=1e-3, atol=1e-6)


def _other_robot(place: str, difference: str) -> InputError:
    return InputError(place, f"It is for another robot: {difference}.", _MEND, code="mismatch")
