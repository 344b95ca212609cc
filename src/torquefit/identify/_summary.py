"""What a stretch of motion says about the parameters, in a form that adds."""

import functools
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self, TypeVar

import numpy as np

from torquefit.base.arrays import Flags, Floats, Integers
from torquefit.base.errors import InputError
from torquefit.identify._layout import Layout, by_joint
from torquefit.identify._rows import MOVING, Rows

# Few enough that each block outlasts the noise's correlation, and enough to give a variance.
BLOCKS = 20


@dataclass(frozen=True, eq=False)
class Summary:
    """Sums over rows are weighted by the seconds that each row stands for."""

    recipe: str  # the digest of the recipe that it was made under
    grams: Floats  # each joint's Gram matrix of [regressor | torque], flat and end to end
    weight: Floats  # (n,), the sum of the rows' weights; zero for a joint with no torque
    seconds: float
    moving: Floats  # (2, n), seconds forward and backward
    extremes: Floats  # (3, n), the largest −q, q and |dq|
    widths: Integers  # (n,), the side of each Gram matrix

    @classmethod
    def of(cls, rows: Rows, weights: Floats, recipe: str) -> "Summary":
        """Return the summary of rows with (n, rows) `weights`, under the recipe with this digest."""
        weights = weights * rows.measured * rows.interval
        widths = np.array([len(table) for table in rows.tables])
        grams = np.empty(widths @ widths)
        for table, root, gram in zip(rows.tables, np.sqrt(weights), by_joint(grams, widths), strict=True):
            scaled = table * root
            np.matmul(scaled, scaled.T, out=gram)
        moving = rows.interval @ np.array([rows.dq > MOVING, rows.dq < -MOVING])
        extremes = np.max([-rows.q, rows.q, np.abs(rows.dq)], axis=1, initial=-np.inf)
        return cls(recipe, grams, weights.sum(axis=1), float(rows.interval.sum()), moving, extremes, widths)

    @property
    def matrices(self) -> list[Floats]:
        """A view of each joint's Gram matrix."""
        return by_joint(self.grams, self.widths)

    @property
    def squares(self) -> Floats:
        """(n,): the sums of the squared torques."""
        return self.grams[np.cumsum(self.widths**2) - 1]

    @property
    def measured(self) -> Flags:
        """(n,): the joints that have a torque in any of the rows."""
        return self.weight > 0

    def mean(self, sums: Floats) -> Floats:
        """Return per-joint `sums` over the rows as weighted means, or zero for a joint with no torque."""
        return np.divide(sums, self.weight, out=np.zeros(len(sums)), where=self.measured)

    def less(self, layout: Layout, change: Floats) -> "Summary":
        """Return the summary that the rows would have without the torque of a `change` to the parameters."""
        changed = replace(self, grams=self.grams.copy())
        for gram, factors in zip(changed.matrices, layout.spread(change), strict=True):
            gram[-1] = gram[:, -1] = products = -gram @ factors
            gram[-1, -1] = np.maximum(-products @ factors, 0.0)
        return changed

    def __add__(self, other: "Summary") -> "Summary":
        if other.recipe != self.recipe:
            cause = "They were made under different recipes, so they do not add."
            raise InputError("summaries", cause, "Make them all under one recipe.", code="mismatch")
        return Summary(
            self.recipe,
            self.grams + other.grams,
            self.weight + other.weight,
            self.seconds + other.seconds,
            self.moving + other.moving,
            np.maximum(self.extremes, other.extremes),
            self.widths,
        )


def total(summaries: Iterable[Summary]) -> Summary:
    """Return the sum of one or more summaries."""
    return functools.reduce(operator.add, summaries)


def sums_of_the_others(summaries: Sequence[Summary], outside: Sequence[Summary] = ()) -> Iterator[Summary]:
    """Return the sum of all but each, and of any `outside` them. Subtracting would lose a small sum."""
    if len(summaries) == 1:
        yield total(outside)
        return
    first, second = summaries[: len(summaries) // 2], summaries[len(summaries) // 2 :]
    for half, other in ((first, second), (second, first)):
        yield from sums_of_the_others(half, [total([*outside, *other])])


class _Adds(Protocol):
    @property
    def seconds(self) -> float: ...
    def __add__(self, other: Self) -> Self: ...


Adds = TypeVar("Adds", bound=_Adds)


def joined(summaries: Iterable[Adds], most: int = BLOCKS) -> tuple[Adds, ...]:
    """Return the summaries with the shortest neighbours added, until no more than `most` are left."""
    blocks = list(summaries)
    while len(blocks) > most:
        k = min(range(len(blocks) - 1), key=lambda k: blocks[k].seconds + blocks[k + 1].seconds)
        blocks[k : k + 2] = [blocks[k] + blocks[k + 1]]
    return tuple(blocks)


@dataclass(frozen=True, eq=False)
class Summaries:
    """The same rows summarised three ways. Its size does not grow with the logs."""

    folds: tuple[Summary, ...]  # by kind of motion, to choose the terms and priors
    plain: tuple[Summary, ...]  # the folds with no row weighted down, to state errors
    blocks: tuple[Summary, ...]  # by time, for the intervals

    def __add__(self, other: "Summaries") -> "Summaries":
        blocks = joined([*self.blocks, *other.blocks])
        folds = tuple(map(operator.add, self.folds, other.folds))
        return Summaries(folds, tuple(map(operator.add, self.plain, other.plain)), blocks)
