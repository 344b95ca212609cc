"""An arm with a servo on each joint, played from its commands."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from torquefit.base.arrays import Flags, Floats, Integers
from torquefit.kernels import in_threads
from torquefit.kernels.servos import CYCLE, HISTORY, LANES, STEP, UNLIMITED, fill_arm_rollouts, new_state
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

    def __getitem__(self, rows: slice | Integers) -> "Stretch":
        return Stretch(self.log, self.time[rows], self.position[rows], self.command[rows])

    def __add__(self, later: "Stretch") -> "Stretch":
        pairs = (self.time, later.time), (self.position, later.position), (self.command, later.command)
        return Stretch(self.log, *map(np.concatenate, pairs))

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

    def stepped(self, first: int = 0) -> Floats:
        """Return the (n, steps) commands from step `first` on, after their history, for the kernels."""
        return np.ascontiguousarray(self.commands_at(np.arange(first - HISTORY, self.places[-1] + 2)).T)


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
        positions, steps = np.empty((len(servos), *stretch.position.shape)), (0, int(stretch.places[-1]) + 1)
        fill = self._rollouts(stretch, stretch.start(), stretch.places, steps)
        lanes = [slice(first, first + LANES) for first in range(0, len(servos), LANES)]
        in_threads(lambda x: fill(servos[x], impedances[x], new_state(len(self.stops)), positions[x]), lanes)
        return positions

    def play_in_parts(self, parts: Iterable[Stretch]) -> Iterator[Floats]:
        """Yield what `play` gives for the parts end to end, some rows at a time."""
        state, held, start, first = new_state(len(self.stops)), None, None, 0
        for part in chain(parts, [None]):
            held = held + part if held and part else held or part
            assert held
            places = held.places
            # The last steps wait for the next part, whose first command may still reach them.
            stop = int(places[-1] - 2) // CYCLE * CYCLE if part else int(places[-1]) + 1
            if part and stop < first + HISTORY:
                continue
            start = held.start() if start is None else start
            due = places[slice(*np.searchsorted(places, [first, stop]))]
            positions = np.empty((1, len(due), len(self.stops)))
            self._rollouts(held, start, due, (first, stop))(
                self.servos[None], self.impedance[None], state, positions
            )
            yield positions[0]
            # The first row stays, since the steps count from it.
            needed = max(1, int(np.searchsorted(places, stop - HISTORY)) - 1)
            held, first = held[np.r_[0, needed : len(places)]], stop

    def _rollouts(
        self, stretch: Stretch, start: Floats, places: Floats, steps: tuple[int, int]
    ) -> Callable[[Floats, Floats, tuple[Floats, Floats], Floats], None]:
        """What fills the positions at `places`, for up to LANES sets of servos and impedances."""
        q, commands = start[:, 0], stretch.stepped(steps[0])
        stops = np.column_stack([np.minimum(self.stops[:, 0], q), np.maximum(self.stops[:, 1], q)])
        stops[~self.driven] = q[~self.driven, None]
        given = float(self.compensated), stops, start, commands, places, steps

        def fill(servos: Floats, impedances: Floats, state: tuple[Floats, Floats], positions: Floats) -> None:
            links = np.array([self.links, *(unit_flanges(self.arm) if impedances.any() else ())])
            settings, tool = servos.copy(), impedances.T.copy()
            fill_arm_rollouts(self.arm.tree.arrays, links, settings, tool, *given, state, positions)

        return fill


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
