"""Which robot a recipe is for. Its numbers count, so mesh paths and line endings may differ."""

import msgspec
import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.base.setup import Setup, Transmission
from torquefit.robot import MOVABLE, Arm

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
        return arm if setup == own else Arm(arm.urdf, setup, arm.setup_source)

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
            if not _same(arm.coupling, Arm(arm.urdf, theirs, place).coupling):
                return "its [transmission] couples the joints differently"
        same_geometry = _same(_geometry(arm), self.geometry)
        if same_geometry and _same(arm.written, self.links):
            return None
        for name, position in arm.setup.locked.items():
            if self.locked.get(name, position) != position:
                return f"its [locked] has {name} = {self.locked[name]:g}, and here it is {position:g}"
        return f"{arm.urdf.source} has other {'inertias' if same_geometry else 'lengths or axes'}"


def _geometry(arm: Arm) -> Floats:
    tree = arm.tree
    return np.column_stack([tree.parents, tree.slides, tree.axes, tree.placements[:, :3].reshape(-1, 12)])


def _same(own: object, theirs: object) -> bool:
    """Machines round sines differently."""
    first, second = np.asarray(own, dtype=float), np.asarray(theirs, dtype=float)
    return first.shape == second.shape and np.allclose(first, second, rtol=1e-9, atol=1e-12)


def _other_robot(place: str, difference: str) -> InputError:
    return InputError(place, f"It is for another robot: {difference}.", _MEND, code="mismatch")
