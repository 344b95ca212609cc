"""The arm as a whole: its coupled rollouts, and a controller's spring and damper at the flange."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from torquefit.base.arrays import Flags, Floats, Integers
from torquefit.kernels import in_threads
from torquefit.kernels.servos import SETTINGS, STEP
from torquefit.twin._pieces import FOLDS, RUN_UP, JointMotion, Piece
from torquefit.twin._plant import Plant, Stretch
from torquefit.twin._select import JointFit
from torquefit.twin._settings import GAIN, Prior, to_values
from torquefit.twin._solver import Problem, Solution

_SECONDS = 80.0
_WORTH = 0.95  # of the held-out error, since it has more to fit than a joint's effect has


@dataclass(frozen=True, eq=False)
class ArmMotion:
    """The driven joints' pieces, played together. x holds each one's settings, and then the impedance's."""

    plant: Plant
    stretches: Sequence[Stretch]
    pieces: Sequence[Sequence[Piece]]  # by driven joint

    @cached_property
    def logged(self) -> Floats:
        """(rows,), one joint after another."""
        return np.concatenate([piece.position for own in self.pieces for piece in own])

    @cached_property
    def weights(self) -> Floats:
        """(joints, rows), in seconds."""
        own = [np.concatenate([x.weight * ~x.touching for x in pieces]) for pieces in self.pieces]
        return np.concatenate(np.eye(len(own))[:, :, None] * np.array(own)[:, None], axis=1)

    @cached_property
    def folds(self) -> Integers:
        """(rows,)"""
        return np.concatenate([np.full(len(piece.rows), piece.fold) for own in self.pieces for piece in own])

    def values(self, x: Floats, used: Flags) -> tuple[Floats, Floats]:
        """Return the (sets, n, settings) servos and the (sets, 4) impedances that x stands for."""
        servos = np.tile(self.plant.servos, (len(x), 1, 1))
        own, held = x[:, :-4].reshape(len(x), -1, len(SETTINGS)), used[:-4].reshape(-1, len(SETTINGS))
        servos[:, self.plant.driven] = to_values(own, held)
        springs = np.exp(x[:, -4:-2]) * used[-1]
        return servos, np.hstack([springs, springs * np.exp(x[:, -2:])])

    def play_apart(self, servos: Floats) -> Floats:
        """As `play` with no impedance, and far faster: each joint alone, with the others as logged."""

        joints = np.flatnonzero(self.plant.driven)

        def play(k: int) -> Floats:
            motion = JointMotion(self.pieces[k], self.plant.stops[joints[k]], self.plant.compensated)
            return motion.play(servos[:, joints[k]])

        return np.concatenate(in_threads(play, range(len(joints))))

    def played(self, x: Floats, used: Flags) -> Floats:
        """Return (rows, sets) positions."""
        return self.play(*self.values(x, used))

    def play(self, servos: Floats, impedances: Floats) -> Floats:
        """Return (rows, sets) positions, for (sets, n, settings) servos and (sets, 4) impedances."""

        def play(piece: Piece) -> Floats:
            stretch = self.stretches[piece.stretch]
            first = int(np.searchsorted(stretch.time, piece.time[0] - RUN_UP))
            positions = self.plant.play_each(servos, impedances, stretch[first : piece.rows[-1] + 1])
            return positions[:, piece.rows - first][..., self.plant.driven]

        return np.concatenate(in_threads(play, self.pieces[0]), axis=1).T.reshape(-1, len(servos))


@dataclass(frozen=True, eq=False)
class ArmFit:
    """The whole arm's problem, and its solution."""

    problem: Problem[ArmMotion]
    solution: Solution

    @classmethod
    def of(cls, plant: Plant, stretches: Sequence[Stretch], fits: Mapping[int, JointFit]) -> "ArmFit":
        """Return the joints' own `fits` side by side, with no impedance."""
        motion = ArmMotion(plant, stretches, [fit.problem.motion.pieces for fit in fits.values()])
        priors = [fit.problem.prior for fit in fits.values()]
        gain, reach = np.mean([prior.centre[GAIN] for prior in priors]), plant.arm.body_lengths.sum() / 2
        centre = np.array([gain - 2 * np.log(reach), gain - 1, np.log(0.05), np.log(0.05)])
        spread, bounds = np.array([2.0, 2.0, 1.5, 1.5]), np.log([[1e-3, 1e-3, STEP, STEP], [1e6, 1e6, 5, 5]])
        prior = Prior.joined([*priors, Prior(centre, spread, bounds[0], bounds[1], spread)])
        outlier = np.concatenate([fit.problem.outlier for fit in fits.values()])
        resolution = np.concatenate([fit.problem.resolution for fit in fits.values()])
        x = np.concatenate([*(fit.solution.x for fit in fits.values()), centre])
        used = np.concatenate([*(fit.solution.used for fit in fits.values()), np.zeros(4, dtype=bool)])
        return cls(Problem(motion, prior, outlier, resolution), Solution(x, used))

    def within(self, seconds: float) -> "ArmFit":
        """Return it on evenly spread pieces of its motion, of about so many seconds in all."""
        every = self.problem.motion.pieces
        share = min(1.0, seconds / sum(piece.seconds for piece in every[0]))
        count = max(min(len(every[0]), FOLDS), round(share * len(every[0])))
        chosen = ((np.arange(count) + 0.5) * len(every[0]) / count).astype(int)
        motion = replace(self.problem.motion, pieces=[[own[k] for k in chosen] for own in every])
        return ArmFit(replace(self.problem, motion=motion), self.solution)

    def rows_of(self, part: "ArmFit") -> Flags:
        """Return which of its rows are those of a `part` from `within`."""
        pairs = zip(self.problem.motion.pieces, part.problem.motion.pieces, strict=True)
        return np.concatenate([np.full(len(x.rows), x in kept) for own, kept in pairs for x in own])

    def with_impedance(self, first: Sequence[Prior]) -> "ArmFit | None":
        """Return it fitted with an impedance, from the joints' `first` priors, if that helps elsewhere."""
        # Alone, a joint takes the impedance for a gain of its own, so the gains start afresh.
        own = Prior(*(values[-4:] for values in vars(self.problem.prior).values()))
        problem = replace(self.within(_SECONDS).problem, prior=Prior.joined([*first, own]))
        needed = _WORTH * problem.score(self.solution)
        x, used = self.solution.x.copy(), self.solution.used.copy()
        gains = slice(GAIN, -4, len(SETTINGS))
        x[gains], used[-4:] = problem.prior.centre[gains], True
        solution = problem.solved(Solution(x, used), 10, 0.005)
        if problem.score(solution) > needed:
            return None
        return ArmFit(replace(problem, motion=self.problem.motion), solution)

    def plant(self) -> Plant:
        """Return the plant of its solution."""
        motion = self.problem.motion
        (servos,), (impedance,) = motion.values(self.solution.x[None], self.solution.used)
        return replace(motion.plant, servos=servos, impedance=impedance)
