"""Whether each log's or site's torques obey the same model as the others'.

One that moves elsewhere is predicted badly by the others, yet one model can still serve them all.
So the measure is Chow's: how much the squared error grows when it and the rest must share a model.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.identify._layout import Layout
from torquefit.identify._problem import Problem, own_terms
from torquefit.identify._solver import solve
from torquefit.identify._summary import Summary, sums_of_the_others, total

DISAGREEMENT = 3.0  # times the usual error
_SMALLEST_ERROR = 0.01  # of the torque's RMS; simulated logs may have next to none
_ROUGHER = 3.0  # Fast motion may leave this many times the others' error, and be no different for it.


@dataclass(frozen=True, eq=False)
class Gap:
    """How far one summary is from sharing a model with some others, per joint."""

    torque: Floats  # the steady offset between the two that would cost as much
    usual: Floats  # the RMS error of their own models
    errors: Floats  # the sums of its squared errors under the others' model

    @property
    def ratios(self) -> Floats:
        return self.torque / self.usual


def gaps_of(layout: Layout, band: float, summaries: Sequence[Summary]) -> list[Gap]:
    """Return the gap of each of two or more summaries from the rest."""
    whole = total(summaries)
    problem = Problem.of(layout, band, whole, own_terms(layout))
    normals = [problem.normal(summary) for summary in summaries]
    start = solve(problem.normal(whole), problem.prior)
    together, gaps = layout.squared_errors(whole.grams, start), []
    for k, (own, rest) in enumerate(zip(summaries, sums_of_the_others(summaries), strict=True)):
        theirs = solve(problem.normal(rest), problem.prior, start)
        alone = layout.squared_errors(own.grams, solve(normals[k], problem.prior, start))
        others = layout.squared_errors(rest.grams, theirs)
        excess = np.maximum(together - others - alone, 0)
        size, usual, rough = np.sqrt([rest.mean(rest.squares), rest.mean(others), own.mean(alone)])
        floor = _SMALLEST_ERROR * size + 1e-4 * size.max() + 1e-9
        torque = np.sqrt(own.mean(excess) + rest.mean(excess)) * (own.measured & rest.measured)
        usual = np.maximum(np.clip(rough, usual, _ROUGHER * usual), floor)
        gaps.append(Gap(torque, usual, layout.squared_errors(own.grams, theirs)))
    return gaps
