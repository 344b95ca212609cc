"""Summaries that remember which log, and which seconds of it, they are of."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.identify._recipe import Recipe
from torquefit.identify._rows import Rows
from torquefit.identify._summary import Summary

SEGMENT_SECONDS = 3.0
_FEWEST, _MOST_OF_A_PART = 3, 24
MOST_SEGMENTS = 64  # in all, which keeps the memory flat
_KNOWN_ERRORS: WeakKeyDictionary["Segment", Floats] = WeakKeyDictionary()


class Span(NamedTuple):
    """Some seconds of a log, on its own clock; or all of a site."""

    source: str
    start: float = -math.inf
    end: float = math.inf


@dataclass(frozen=True, eq=False)
class Segment:
    """One span, or several whole logs that look alike."""

    spans: tuple[Span, ...]
    summary: Summary  # with outliers judged within the segment, so that a changed arm is none
    plain: Summary  # with no row weighted down

    @property
    def sources(self) -> tuple[str, ...]:
        """The logs or sites that it is of."""
        return tuple(span.source for span in self.spans)

    @property
    def seconds(self) -> float:
        """Of its rows."""
        return self.summary.seconds

    def __add__(self, other: "Segment") -> "Segment":
        ends: dict[str, Span] = {}
        for source, start, end in (*self.spans, *other.spans):
            known = ends.get(source, Span(source, start, end))
            ends[source] = Span(source, min(start, known.start), max(end, known.end))
        return Segment(tuple(ends.values()), self.summary + other.summary, self.plain + other.plain)

    def precedes(self, other: "Segment") -> bool:
        """Return whether the other, which comes next in a list, goes on with this one's log."""
        return len(self.spans) == len(other.spans) == 1 and self.spans[0].source == other.spans[0].source


def by_source(segments: Iterable[Segment]) -> list[Segment]:
    """Return the sum of each source's segments."""
    sums: dict[tuple[str, ...], Segment] = {}
    for segment in segments:
        sums[segment.sources] = sums[segment.sources] + segment if segment.sources in sums else segment
    return list(sums.values())


def segments_of(source: str, rows: Rows, recipe: Recipe, parts: int) -> Iterator[Segment]:
    """Cut the rows of one of the logs' `parts` into segments, and into no more than could be kept apart."""
    most = np.clip(math.ceil(MOST_SEGMENTS / parts), _FEWEST, _MOST_OF_A_PART)
    count = np.clip(round(rows.interval.sum() / SEGMENT_SECONDS), _FEWEST, most)
    for own in rows.pieces(int(count)):
        weights = recipe.inlier_weights(own) * own.motion_weights(recipe.layout.drive.arm)
        summaries = (Summary.of(own, x, recipe.digest) for x in (weights, np.ones_like(weights)))
        yield Segment((Span(source, float(own.time.min()), float(own.time.max())),), *summaries)


def with_segment(segments: Sequence[Segment], new: Segment, recipe: Recipe) -> list[Segment]:
    """Return the list with one more at its end, joining two if it has grown too long."""
    found = list(segments)
    # Where a log's clock starts again, a time no longer tells which rows are meant.
    while found and found[-1].precedes(new) and new.spans[0].start <= found[-1].spans[0].end:
        new = found.pop() + new
    found.append(new)
    found = with_neighbours_joined(found, MOST_SEGMENTS)
    if len(found) > MOST_SEGMENTS:
        # The most alike logs are joined, so that an odd one stays apart. The last may still go on.
        looks = np.array([_errors(segment, recipe) for segment in found[:-1]])
        distances = np.linalg.norm(looks[:, None] - looks, axis=2) + np.tril(np.full(len(looks), np.inf))
        first, second = map(int, np.unravel_index(distances.argmin(), distances.shape))
        found[first] += found.pop(second)
    return found


def with_neighbours_joined(segments: Sequence[Segment], most: int) -> list[Segment]:
    """Return the list with the shortest neighbours in a log joined, down to `most` as far as that goes."""
    found = list(segments)
    while len(found) > most and (
        pairs := [k for k in range(len(found) - 1) if found[k].precedes(found[k + 1])]
    ):
        first = min(pairs, key=lambda k: found[k].seconds + found[k + 1].seconds)
        found[first] += found.pop(first + 1)
    return found


def _errors(segment: Segment, recipe: Recipe) -> Floats:
    if segment not in _KNOWN_ERRORS:
        summary = segment.summary
        squares = summary.mean(recipe.layout.squared_errors(summary.grams, recipe.reference))
        _KNOWN_ERRORS[segment] = np.log(np.maximum(squares, recipe.scatter**2))
    return _KNOWN_ERRORS[segment]
