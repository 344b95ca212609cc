"""An arm with a servo on each joint, played from its commands."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.kernels import in_threads
from torquefit.kernels.servos import HISTORY, LANES, STEP, UNLIMITED, fill_arm_rollouts
from torquefit.robot import Arm, inertia
from torquefit.twin._settings import ABSENT, ARMATURE, DAMPING, FRICTION, GAIN, size_of

_PAST_LIMITS, _ROWS_AT_A_STOP = 0.25, 10  # rad, and rows
_USUAL_LAG = 0.1  # s


@dataclass(frozen=True, eq=False)
class Stretch:
    """Unbroken rows of one log. A command holds from its row until the next."""

    log: str
    time: Floats  # (rows,), never falling
    position: Floats  # (rows, n)
    command: Floats  # (rows, n); zero for a joint that has none

    def __getitem__(self, rows: slice) -> "Stretch":
        return Stretch(self.log, self.time[rows], self.position[rows], self.command[rows])

    @property
    def seconds(self) -> float:
        """How long it lasts."""
        return float(self.time[-1] - self.time[0])

    @property
    def places(self) -> Floats:
        """(rows,): the times, counted in steps from the first."""
        return np.asarray((self.time - self.time[0]) / STEP)

    def start(self) -> Floats:
        """Return the (n, 2) first positions and speeds, from nothing but the first row and the commands.

        A log may begin in motion. A joint then trails a command that is moving on.
        """
        (later,) = self.commands_at(np.array([2 * _USUAL_LAG / STEP]))
        trailing, moving_on = self.command[0] - self.position[0], (later - self.command[0]) / 2
        speed = np.median([0 * later, trailing, moving_on], axis=0) / _USUAL_LAG
        return np.column_stack([self.position[0], speed])

    def commands_at(self, steps: Floats) -> Floats:
        """Return the commands at these places, of shape (steps, n). The first also holds before its row."""
        return self.command[(np.searchsorted(self.places, steps + 1e-6, side="right") - 1).clip(0)]

    def stepped(self) -> Floats:
        """Return the commands as the kernels take them, of shape (n, steps), with their history."""
        return np.ascontiguousarray(self.commands_at(np.arange(-HISTORY, self.places[-1] + 2)).T)


@dataclass(frozen=True, eq=False)
class Plant:
    """Everything that a rollout needs."""

    arm: Arm
    links: Floats  # (bodies, 10)
    servos: Floats  # (n, settings); the gain is zero for a joint that has no command
    compensated: bool  # whether the controller adds the torque that holds the arm up
    stops: Floats  # (n, 2)
    impedance: Floats  # (4,) at the flange: N/m, N·m/rad, N·s/m and N·m·s/rad; zeros if it has none

    @property
    def driven(self) -> Flags:
        """(n,): the joints that have a command. The others are held where they start."""
        return self.servos[:, GAIN] > 0

    def play(self, stretch: Stretch) -> Floats:
        """Return the (rows, n) positions that follow from the commands and the first position."""
        return np.asarray(self.play_each(self.servos[None], self.impedance[None], stretch)[0])

    def play_each(self, servos: Floats, impedances: Floats, stretch: Stretch) -> Floats:
        """Return (sets, rows, n) positions, for (sets, n, settings) servos and (sets, 4) impedances.

        The sets share their mass matrix, so they should be near each other.
        """
        start, links = (
            stretch.position[0],
            np.array([self.links, *(unit_flanges(self.arm) if impedances.any() else ())]),
        )
        stops = np.column_stack([np.minimum(self.stops[:, 0], start), np.maximum(self.stops[:, 1], start)])
        stops[~self.driven] = start[~self.driven, None]
        given = float(self.compensated), stops, stretch.start(), stretch.stepped(), stretch.places
        positions = np.empty((len(servos), *stretch.position.shape))

        def fill(first: int) -> None:
            own = slice(first, first + LANES)
            settings, tool = servos[own].copy(), impedances[own].T.copy()
            fill_arm_rollouts(self.arm.tree.arrays, links, settings, tool, *given, positions[own])

        in_threads(fill, range(0, len(servos), LANES))
        return positions


def flange_of(arm: Arm) -> str:
    """Return the link at which an impedance acts: the first that is fixed to the outermost turning one."""
    depths = arm.tree.supports.sum(axis=0) * ~arm.tree.slides
    link = arm.urdf.joints[arm.tree_joints[int(depths.argmax())]].child
    return next((x.child for x in arm.urdf.joints.values() if x.parent == link and x.kind == "fixed"), link)


def unit_flanges(arm: Arm) -> Floats:
    """Return two sets of (bodies, 10) links: a unit mass at the flange alone, and a unit inertia."""
    frame, links = arm.frames[flange_of(arm)], np.zeros((2, len(arm.tree_joints), 10))
    point = frame.in_body[:, 3]
    links[:, frame.body] = inertia.from_pseudo(
        np.array([np.outer(point, point), np.diag([0.5, 0.5, 0.5, 0])])
    )
    return links


def held_servo(weight: float, moment: float) -> Floats:
    """Return settings that keep a joint still in any simulator, given the most that it carries."""
    servo = ABSENT.copy()
    servo[[FRICTION, ARMATURE, DAMPING]] = 100 * (weight + 10 * moment), 100 * moment, 1e4 * moment
    return servo


def stops_of(arm: Arm, stretches: Sequence[Stretch]) -> Floats:
    """Return (n, 2) end stops: where the logs show one near the description's limit, or else past that limit.

    The margin is there since a servo's zero is set by hand, and real joints do pass their written limits.
    """
    sides, sizes = np.array([-1.0, 1.0]), np.array([[size_of(joint)] for joint in arm.joints])
    limits = np.array([joint.limits or (-UNLIMITED, UNLIMITED) for joint in arm.joints]) * sides
    position, command = (
        np.concatenate([getattr(x, signal) for x in stretches])[..., None] * sides
        for signal in ("position", "command")
    )
    reached, margin = position.max(axis=0), _PAST_LIMITS * sizes
    pressed = (position > reached - margin / 25) & (command > reached + margin / 2)
    shown = (pressed.sum(axis=0) >= _ROWS_AT_A_STOP) & (reached > limits - margin)
    return np.asarray(np.where(shown, reached, np.maximum(limits, reached) + margin) * sides)
