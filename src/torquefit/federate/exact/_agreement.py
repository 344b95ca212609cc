"""Whether each site's torques obey the same model as the others'.

A site that moves elsewhere is predicted badly by the others, yet one model can still serve them all.
So the measure is Chow's: how much the squared error grows when a site and the rest must share a model.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.progress import track
from torquefit.identify import Problem, Recipe, Summary, own_terms, root_mean, solve, total
from torquefit.model import Site

_DISAGREEMENT = 3.0  # times the usual error
_SMALLEST_ERROR = 0.01  # of the torque's RMS; simulated logs may have next to none


@dataclass(frozen=True, eq=False)
class _Gap:
    torque: Floats  # (n,), the steady offset between the site and the rest that would cost as much
    usual: Floats  # (n,), the RMS error of the rest's own model

    @property
    def ratios(self) -> Floats:
        return self.torque / self.usual


def compare_sites(
    recipe: Recipe, sites: Mapping[str, Summary], vector: Floats
) -> tuple[dict[str, Site], list[str]]:
    """Each site under the merged `vector`, and a notice for each that disagrees."""
    layout, left = recipe.layout, dict(sites)
    gaps: dict[str, _Gap] = {}
    notices, odd = [], set()
    # One bad site also pulls the rest away from every good one, so the worst is set aside first.
    while len(left) > 1:
        gaps |= _gaps(recipe, left)
        worst = max(left, key=lambda name: gaps[name].ratios.max())
        if gaps[worst].ratios.max() <= _DISAGREEMENT:
            break
        del left[worst]
        if len(left) == 1:
            odd |= {worst, *left}
            others = f"{next(iter(left))}, and it takes a third site to tell which is wrong"
        else:
            odd.add(worst)
            others = "the other sites"
        notices.append(_notice(recipe, worst, others, gaps[worst]))

    def site(name: str, summary: Summary) -> Site:
        errors = root_mean(layout.squared_errors(summary.grams, vector), summary)
        ratios = gaps[name].ratios.tolist() if gaps else []
        return Site(name, summary.seconds, errors, ratios, name in odd)

    return {name: site(name, summary) for name, summary in sites.items()}, notices


def _gaps(recipe: Recipe, sites: Mapping[str, Summary]) -> dict[str, _Gap]:
    layout, whole = recipe.layout, total(sites.values())
    problem = Problem.of(layout, recipe.smoothing.band, whole, own_terms(layout))
    start = solve(problem.normal(whole), problem.prior)
    together = layout.squared_errors(whole.grams, start)

    def alone(summary: Summary) -> Floats:
        return layout.squared_errors(summary.grams, solve(problem.normal(summary), problem.prior, start))

    gaps = {}
    for name in track(list(sites), "Comparing the sites"):
        own, rest = sites[name], total(other for key, other in sites.items() if key != name)
        theirs = alone(rest)
        excess = np.maximum(together - theirs - alone(own), 0)
        size = np.sqrt(rest.mean(rest.grams[:, -1, -1]))
        usual = np.maximum(np.sqrt(rest.mean(theirs)), _SMALLEST_ERROR * size + 1e-4 * size.max() + 1e-9)
        compared = own.measured & rest.measured
        gaps[name] = _Gap(np.where(compared, np.sqrt(own.mean(excess) + rest.mean(excess)), 0.0), usual)
    return gaps


def _notice(recipe: Recipe, name: str, others: str, gap: _Gap) -> str:
    k = int(gap.ratios.argmax())
    joint = recipe.layout.drive.arm.joints[k]
    return (
        f"{name}: It disagrees with {others}. At {joint.name} they differ by about {gap.torque[k]:.2g} "
        f"{joint.torque_unit}, {gap.ratios[k]:.1f} times the usual error. Check its payload, gains, signs "
        "and zero offsets. It is in this model; merge again without it to leave it out."
    )
