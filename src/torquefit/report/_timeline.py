"""A verdict, a table, and signals against one clock."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.report._html import fill, packed

_MOST_POINTS = 6000


@dataclass(frozen=True, eq=False)
class Panel:
    title: str
    unit: str
    names: Sequence[str]
    values: Floats  # (rows, names)
    levels: Sequence[float] = ()  # drawn as dotted lines


def render_timeline(
    title: str,
    verdict: str,
    table: Sequence[Sequence[str]],
    time: Floats,
    panels: Sequence[Panel],
    spans: Sequence[tuple[float, float]] = (),
) -> bytes:
    """The table's first row is its header. `spans` of time are shaded."""
    starts = np.arange(0, len(time), len(time) // _MOST_POINTS + 1)

    def thinned(values: Floats) -> Floats:
        """Each run of rows by its value farthest from zero, so that no peak is lost."""
        low, high = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
        return np.where(-low > high, low, high)

    drawn = [{"lines": list(map(packed, thinned(x.values).T)), "levels": list(x.levels)} for x in panels]
    plots = {"time": packed(time[starts]), "panels": drawn, "spans": list(spans)}
    return fill("timeline.html", title=title, verdict=verdict, table=table, panels=panels, plots=plots)
