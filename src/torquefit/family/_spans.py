"""Parts of the robots' runs that stand for users' logs: one window, half a run, and a whole one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.progress import track
from torquefit.family._features import window, window_starts
from torquefit.family._folder import SPAN, Family
from torquefit.family._least_squares import Belief, Guess

_SHARES = (0.0, 0.5, 1.0)


@dataclass(frozen=True, eq=False, slots=True)
class Span:
    place: int  # of its robot among the family's members
    rows: slice
    guess: Guess | None

    @property
    def length(self) -> int:
        return self.rows.stop - self.rows.start

    def starts(self, secondary: bool = False) -> np.ndarray:
        return self.rows.start + window_starts(self.length, secondary)

    def windows(self, family: Family, starts: Sequence[int] | np.ndarray) -> Floats:
        return np.array([family.signals(self.place, window(start)) for start in starts])


def spans_of(
    family: Family, places: np.ndarray, belief: Belief | None, tethered: bool = True
) -> list[list[Span]]:
    """By length, then by robot. With a `belief`, each has its least-squares guess."""
    by_robot = []
    for place in track(places.tolist(), "Summarising") if belief else places.tolist():
        number, _, rows = family.members[place]
        random, own = np.random.default_rng([family.spec.seed, number, 2]), []
        equations = belief.equations(family.signals(place)) if belief else None
        for share in _SHARES:
            length = max(SPAN, int(share * rows))
            start = int(random.choice(np.arange(0, rows - length + 1, SPAN // 2)))
            within = slice(start, start + length)
            guess = belief.guess(equations.summary(within)) if belief and equations else None
            own.append(Span(place, within, replace(guess, tether=None) if guess and not tethered else guess))
        by_robot.append(own)
    return [list(own) for own in zip(*by_robot, strict=True)]
