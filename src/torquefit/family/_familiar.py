"""The motion, torques and robots that an estimator was trained on, and how a log differs from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.family._least_squares import Guess
from torquefit.robot import Arm

_ROOM = 0.05  # of a range
_OFTEN = 0.05  # of the time
_SLOWER = 0.5  # times the slowest run's RMS speed
_ROUGHER = 2.0  # times the largest misfit
_FARTHER = 1.2  # times the largest distance


@dataclass(frozen=True, eq=False)
class Familiar:
    low: Floats  # (2, n), of the positions and the velocities
    high: Floats
    slowest: Floats  # (n,), the least RMS speed of a run
    misfit: Floats  # (1,), the largest share of a run's torque that least squares left unexplained
    distance: Floats  # (1,), the largest of a robot from the family's mean

    @classmethod
    def of(cls, runs: Iterable[Floats], guesses: Sequence[Guess]) -> "Familiar":
        figures = [
            (x[:, :2].min(axis=0), x[:, :2].max(axis=0), np.sqrt((x[:, 1] ** 2).mean(axis=0))) for x in runs
        ]
        low, high, speed = map(np.array, zip(*figures, strict=True))
        misfit, distance = np.max([(guess.misfit, guess.distance) for guess in guesses], axis=0)[:, None]
        return cls(low.min(axis=0), high.max(axis=0), speed.min(axis=0), misfit, distance)

    def tally(self, signals: Floats) -> Floats:
        """(3, n), sums over the rows: of positions outside, of velocities outside, of squared speeds."""
        room = _ROOM * (self.high - self.low)
        outside = (signals[:, :2] < self.low - room) | (signals[:, :2] > self.high + room)
        return np.vstack([outside.sum(axis=0), (signals[:, 1] ** 2).sum(axis=0)])

    def warnings(self, arm: Arm, mean_tally: Floats, guess: Guess) -> list[str]:
        odd = {
            "goes where they never did": mean_tally[0] > _OFTEN,
            "moves faster than they did": mean_tally[1] > _OFTEN,
            "moves far less than any of theirs": np.sqrt(mean_tally[2]) < _SLOWER * self.slowest,
        }
        names = np.array(arm.names)
        causes = "; ".join(f"{', '.join(names[joints])} {how}" for how, joints in odd.items() if joints.any())
        doubt = "so the intervals may be too narrow"
        warnings = [f"The motion is unlike that of the training robots, {doubt}: {causes}."] if causes else []
        if guess.misfit > _ROUGHER * self.misfit[0]:
            own, usual = (f"{100 * share:.3g}%" for share in (guess.misfit, self.misfit[0]))
            warnings.append(
                f"The torques are unlike those of the training robots, {doubt}: rigid links and plain "
                f"friction leave {own} of them unexplained, against {usual} at most in training. "
                "A family with more --noise allows for more."
            )
        if guess.distance > _FARTHER * self.distance[0]:
            warnings.append(
                f"The arm lies outside the family, {doubt} and the values drawn towards the family's: it is "
                f"{guess.distance / self.distance[0]:.2g} times as far from its mean as any of its robots. "
                "Widen --mass-spread, --friction or --max-payload, or vary the robot.urdf of a fit."
            )
        return warnings
