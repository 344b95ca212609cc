"""The logs as each joint's fit takes them: short pieces, with what the rest of the arm does to that joint."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter1d

from torquefit.base.arrays import Flags, Floats, Integers
from torquefit.kernels.servos import HISTORY, LANES, REFRESH, STEP, fill_joint_rollouts
from torquefit.logs import interpolate
from torquefit.robot import Arm
from torquefit.twin._plant import Stretch
from torquefit.twin._settings import to_values

_MOST_SECONDS, _WINDOW = 720.0, 60.0
FOLDS = 6
_LONGEST, _SHORTEST, _FEWEST = 20.0, 2.0, 12  # s, s and pieces
_MOST_ROWS_A_SECOND = 100
_SMOOTHING = 0.025  # s; accelerations from rounded positions need it
_AT_REST = 0.03  # s
RUN_UP = 0.5  # s that are played and not fitted, since a servo's inner state is not known at first


@dataclass(frozen=True, eq=False)
class Piece:
    """One joint over some seconds."""

    stretch: int
    rows: Integers  # of that stretch
    fold: int
    start: Floats  # position and velocity
    commands: Floats  # at every step, with their history
    rest: Floats  # (refreshes, 6), in the kernel's columns
    places: Floats  # (rows,), in steps from the piece's start
    time: Floats  # (rows,), on the log's clock
    position: Floats
    command: Floats
    weight: Floats  # the seconds that each row stands for
    touching: Flags  # rows at which something holds the joint back

    @property
    def seconds(self) -> float:
        """How long it takes to play."""
        return float(self.places[-1] * STEP)


@dataclass(frozen=True, eq=False)
class JointMotion:
    """One joint's pieces, and the facts that hold for all of them."""

    pieces: Sequence[Piece]
    stops: Floats  # (2,)
    compensated: bool

    def joined(self, field: str) -> Floats:
        """Return one of the pieces' arrays by row, end to end."""
        return np.concatenate([getattr(piece, field) for piece in self.pieces])

    def by_piece(self, rows: Floats) -> list[Floats]:
        """Return an array by row, cut into the pieces."""
        return [rows[own] for own in self._rows]

    @cached_property
    def logged(self) -> Floats:
        """(rows,): the positions."""
        return self.joined("position")

    @cached_property
    def weights(self) -> Floats:
        """(1, rows), in seconds."""
        return (self.joined("weight") * (self.joined("touching") == 0))[None]

    @cached_property
    def folds(self) -> Integers:
        """(rows,): the fold of each."""
        return np.repeat([x.fold for x in self.pieces], [len(x.places) for x in self.pieces])

    def played(self, x: Floats, used: Flags) -> Floats:
        """Return (rows, sets) positions under the fit's (sets, settings) x."""
        return self.play(to_values(x, used))

    def play(self, servos: Floats) -> Floats:
        """Return the joint's (rows, sets) positions under (sets, settings) servos."""
        tables = []
        for first in range(0, len(servos), LANES):
            own = servos[first : first + LANES]
            lanes, table = own[np.arange(LANES) % len(own)], np.empty((len(self.logged), LANES))
            for x, rows in zip(self.pieces, self._rows, strict=True):
                given = x.start, x.commands, x.rest, x.places
                fill_joint_rollouts(lanes, float(self.compensated), self.stops, *given, table[rows])
            tables.append(table[:, : len(own)])
        return np.hstack(tables) if len(tables) > 1 else tables[0]

    @cached_property
    def _rows(self) -> list[slice]:
        ends = itertools.accumulate((len(piece.places) for piece in self.pieces), initial=0)
        return [slice(*pair) for pair in itertools.pairwise(ends)]


def chosen_windows(stretches: Sequence[Stretch]) -> list[Stretch]:
    """Return all of the motion, or evenly spread windows in which the arm moves, if there is too much."""
    if sum(x.seconds for x in stretches) <= _MOST_SECONDS:
        return list(stretches)
    windows = []
    for x in stretches:
        ends = np.linspace(0, len(x.time), min(math.ceil(x.seconds / _WINDOW), len(x.time) // 3) + 1).astype(
            int
        )
        windows += [x[first:last] for first, last in itertools.pairwise(ends)]
    speeds = [np.abs(np.diff(x.command, axis=0)).sum() / max(x.seconds, _SHORTEST) for x in windows]
    lively = [x for x, speed in zip(windows, speeds, strict=True) if speed >= np.median(speeds) / 2]
    count = math.ceil(len(lively) * min(1, _MOST_SECONDS / sum(x.seconds for x in lively)))
    return [lively[k] for k in np.linspace(0, len(lively) - 1, count).round().astype(int)]


def cut(arm: Arm, links: Floats, stretches: Sequence[Stretch]) -> list[list[Piece]]:
    """Return each joint's pieces. With three stretches or more, each stretch is whole in one fold."""
    length = np.clip(sum(x.seconds for x in stretches) / _FEWEST, _SHORTEST, _LONGEST)
    length = _LONGEST if len(stretches) >= 3 else length
    counts = [max(1, round(x.seconds / length)) for x in stretches]
    pieces: list[list[Piece]] = [[] for _ in arm.names]
    for number, (stretch, count) in enumerate(zip(stretches, counts, strict=True)):
        places, commands = stretch.places, stretch.stepped()
        rest, speed = _rest_of_arm(arm, links, stretch)
        jumps = _begins_with_a_jump(stretch)
        stride = max(1, int(len(places) / stretch.seconds / _MOST_ROWS_A_SECOND))
        for rows in np.array_split(np.arange(0, len(places), stride), count):
            if len(rows) < 2:
                continue
            fold = number % FOLDS if len(stretches) >= 3 else len(pieces[0]) * FOLDS // sum(counts)
            first = max(0, int((places[rows[0]] - RUN_UP / STEP) / REFRESH))
            last, begins = int(places[rows[-1]] / REFRESH) + 1, first * REFRESH
            start = interpolate(np.array([float(begins)]), places, stretch.position)[0]
            seconds = np.gradient(stretch.time[rows])
            settled = places[rows] * STEP > min(RUN_UP, stretch.seconds / 4)
            for j, own in enumerate(pieces):
                weight = seconds * (settled | jumps[j])
                state = np.array([start[j], speed[first, j]]) if first else stretch.start()[j]
                inputs = commands[j, begins : HISTORY + last * REFRESH + 2], rest[j, first:last]
                logged = stretch.time[rows], stretch.position[rows, j], stretch.command[rows, j]
                own.append(
                    Piece(
                        number, rows, fold, state, *inputs, places[rows] - begins, *logged, weight, weight < 0
                    )
                )
    return pieces


def _begins_with_a_jump(stretch: Stretch) -> Flags:
    """(n,): the joints that start at rest, far from their command. Little else shows a servo's limits."""
    (soon,) = interpolate(np.array([stretch.time[0] + _AT_REST]), stretch.time, stretch.position)
    trailing = np.abs(stretch.command - stretch.position)
    return np.asarray(
        (np.abs(soon - stretch.position[0]) < 0.15 * trailing[0]) & (trailing[0] > 2 * trailing.mean(axis=0))
    )


def _rest_of_arm(arm: Arm, links: Floats, stretch: Stretch) -> tuple[Floats, Floats]:
    """The (n, refreshes, 6) table of the kernel, and the (refreshes, n) smoothed velocities."""
    middles, step = np.arange(0, stretch.places[-1] + 1, REFRESH) + (REFRESH - 1) / 2, REFRESH * STEP
    q = interpolate(middles, stretch.places, stretch.position)
    dq = gaussian_filter1d(np.gradient(q, step, axis=0), _SMOOTHING / step, axis=0, mode="nearest")
    ddq, still = np.gradient(dq, step, axis=0), np.zeros_like(q)
    gravity, matrices = arm.tree.torque(links, q, still, still), arm.tree.mass_matrix(links, q)
    nudges = 1e-4 * np.eye(q.shape[1])
    slopes = [(arm.tree.torque(links, q + x, still, still) - gravity) @ x / 1e-8 for x in nudges]
    inertia = np.einsum("sjj->sj", matrices)
    reaction = np.einsum("sjk,sk->sj", matrices, ddq) - inertia * ddq
    coriolis = arm.tree.weightless.torque(links, q, dq, still)
    columns = q, inertia, gravity, np.transpose(slopes), coriolis, reaction
    return np.ascontiguousarray(np.transpose(columns, (2, 1, 0))), dq


def spread_over(pieces: Sequence[Piece], seconds: float) -> list[Piece]:
    """Return pieces of about so many seconds in all: from each stretch in turn, the one that moves most."""

    def travel(piece: Piece) -> float:
        return float(np.abs(np.diff(piece.position)).sum() / max(piece.seconds, _SHORTEST))

    if sum(piece.seconds for piece in pieces) <= 1.2 * seconds:
        return list(pieces)
    turns: dict[int, list[Piece]] = {}
    for piece in sorted(pieces, key=travel, reverse=True):
        turns.setdefault(piece.stretch, []).append(piece)
    ranked = sorted((x for own in turns.values() for x in own), key=lambda x: turns[x.stretch].index(x))
    chosen = ranked[: np.searchsorted(np.cumsum([piece.seconds for piece in ranked]), seconds) + 1]
    return [piece for piece in pieces if piece in chosen]
