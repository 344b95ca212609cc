"""Intervals and labels for the parameters, and for the combinations that the motion reveals."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from torquefit.base.arrays import Floats
from torquefit.identify._layout import Layout, urdf_friction
from torquefit.identify._select import Selection
from torquefit.identify._solver import Posterior, curvature, invert_positive, link_curvature, solve_positive
from torquefit.identify._summary import Summaries, Summary, total
from torquefit.model import Estimate, Label, parameter_names, terms
from torquefit.robot import inertia

# A quantity is measured when the data narrows its interval to this share of the prior's, or less.
_NARROWED = 0.33
_GEOMETRY = 0.005  # the usual error of a joint's place, as a share of its body's length, or in rad
# The larger of two intervals covers more often than either, so the links' are each taken a little short.
# The drive terms' are not: they need that margin for having been chosen on the same data.
_LINK_QUANTILE, _DRIVE_QUANTILE = 0.955, 0.975
_KEPT = 0.1  # of its scale, the most that a value may differ from the URDF's and be called that
_DEPENDENT = 1e-9  # of a column's square, left over once the columns before it are taken out


class Covariance:
    """The estimate's covariance: the larger of two jackknives, the prior's pull, and the URDF's geometry.

    Leaving out whole blocks of time needs no model of the noise, so its correlation is allowed for.
    What the model lacks repeats whenever the motion does, and shows only when a whole region is left out.
    """

    def __init__(self, selection: Selection, summaries: Summaries) -> None:
        problem, layout, self.vector = selection.problem, selection.problem.layout, selection.vector
        # A basic term that the fit holds at zero is as uncertain as any other.
        self.free, bend = curvature(selection.prior, self.vector, at_bounds=True)
        self.information = (normal := problem.normal(total(summaries.blocks))).dense(self.free)
        residual = np.append(self.vector, -1.0)

        def shift(group: Summary) -> Floats:
            own = problem.normal(group)
            others = Posterior(normal.without(own), selection.prior, self.vector, at_bounds=True)
            return (others @ (own @ residual)[:-1])[self.free]

        def jackknife(groups: Sequence[Summary]) -> Floats:
            """A root of the covariance, with a row for each group."""
            shifts = np.array(layout.each(shift, groups))
            return np.asarray((shifts - shifts.mean(axis=0)) * np.sqrt((len(groups) - 1) / len(groups)))

        inverse = Posterior(normal, selection.prior, self.vector, at_bounds=True).columns(self.free)[
            self.free
        ]
        self._jackknives = jackknife(summaries.blocks), jackknife(summaries.folds)
        self._freedom = np.maximum(1, [len(summaries.blocks) - 1, len(summaries.folds) - 1])
        self._link_count = layout.link_count
        self._pull = 1.96**2 * inverse @ bend @ inverse
        # A joint that is a little off its place in the URDF shifts all the mass that it carries.
        arm, bodies = layout.drive.arm, self.vector[: layout.link_count].reshape(-1, 10)
        sizes = (arm.tree.supports @ bodies[:, :1]) * arm.body_lengths[:, None] ** np.repeat(
            [0, 1, 2], [1, 3, 6]
        )
        self._geometry = np.pad(1.96 * _GEOMETRY * sizes.ravel(), (0, layout.size - layout.link_count))

        # For labels, each parameter gets a prior of its own, so that none is credited to another.
        bend[: layout.link_count, : layout.link_count] = link_curvature(selection.prior.links, anchor=0)
        self._prior_variance = np.diag(invert_positive(bend))
        self._posterior = invert_positive(self.information + np.diag(1 / self._prior_variance))

    def interval(self, weights: Floats) -> tuple[float, float, float]:
        """Return the value of weights·vector, and its 95% interval."""
        (own, places), value = self._members(weights), float(weights @ self.vector)
        level = _LINK_QUANTILE if weights[: self._link_count].any() else _DRIVE_QUANTILE
        factors = stdtrit(self._freedom, level) ** 2
        spreads = [np.sum((root[:, places] @ own) ** 2) for root in self._jackknives]
        squares = np.max(factors * spreads) + own @ self._pull[np.ix_(places, places)] @ own
        half = float(np.sqrt(max(squares, 0.0) + np.max(np.abs(weights) * self._geometry) ** 2))
        return value, value - half, value + half

    def narrowed(self, weights: Floats) -> bool:
        """Return whether the data narrows weights·vector to a third of the prior's width or less."""
        own, places = self._members(weights)
        variance = own @ self._posterior[np.ix_(places, places)] @ own
        return bool(variance < _NARROWED**2 * (own**2 @ self._prior_variance[places]))

    def _members(self, weights: Floats) -> tuple[Floats, np.ndarray]:
        """The weights that are not zero, and their places among the free parameters."""
        own = weights[self.free]
        return own[own != 0], np.flatnonzero(own)

    def felt(self, index: int) -> bool:
        """Return whether the data would say more of a parameter than the prior, if the others were known."""
        place = np.searchsorted(self.free, index)
        return bool(self.information[place, place] * self._prior_variance[place] > 1)


def estimates(
    selection: Selection, summaries: Summaries
) -> tuple[list[Estimate], list[Estimate], list[Estimate]]:
    """Return the links' parameters, the drive's, and the combinations."""
    layout, size = selection.problem.layout, selection.problem.layout.link_count
    arm, covariance = layout.drive.arm, Covariance(selection, summaries)
    names, nominal = (
        parameter_names(layout.drive),
        np.concatenate([arm.written.ravel(), urdf_friction(layout)]),
    )
    groups = _base_parameters(layout, covariance)
    grouped = {int(k) for weights in groups for k in np.flatnonzero(weights)}
    units = np.eye(layout.size)

    def estimate(weights: Floats, lead: int, name: str, label: Label) -> Estimate:
        value, low, high = covariance.interval(weights)
        members = np.flatnonzero(weights)
        joint, _, unit = names[lead]
        if label == "measured" and low < 0 < high:
            label = "too small to measure"
        if len(members) == 1 and _never_negative(layout, lead):
            low = max(low, 0.0)
        factors = {f"{names[k][0]}.{names[k][1]}": float(weights[k]) for k in members if len(members) > 1}
        return Estimate(joint, name, unit, float(weights @ nominal), value, low, high, label, factors)

    def single(k: int) -> Estimate:
        # The prior is a guess where the URDF has no value, and the fit may move one to keep a link possible.
        kept = abs(selection.vector[k] - nominal[k]) <= _KEPT * _scale(layout, nominal, k)
        label: Label = "kept from the URDF" if kept else "not measured"
        if k not in grouped and covariance.narrowed(units[k]):
            label = "measured"
        elif covariance.felt(k) or k >= size:
            label = "measured only in combination"
        return estimate(units[k], k, names[k][1], label)

    singles = [single(int(k)) for k in covariance.free]
    leads = [int(np.flatnonzero(weights == 1)[0]) for weights in groups]
    combinations = [
        estimate(weights, lead, _combination_name(names[lead][1]), "measured")
        for weights, lead in zip(groups, leads, strict=True)
        if covariance.narrowed(weights)
    ]
    dry = layout.where(
        lambda term: isinstance(term, terms.Coulomb | terms.SoftCoulomb | terms.FrictionMemory)
    )
    for channel in range(layout.joints):
        members = [k for k in covariance.free[size:] if dry[k - size] and k % layout.joints == channel]
        weights = units[members].sum(axis=0)
        if len(members) > 1 and covariance.narrowed(weights):
            combinations.append(estimate(weights, int(members[0]), "dry friction, in all", "measured"))
    return singles[:size], singles[size:], combinations


def _scale(layout: Layout, nominal: Floats, index: int) -> float:
    """The size that a parameter of its kind has in the URDF's body: a mass, a first moment or an inertia."""
    if index >= layout.link_count:
        return 0.0
    body = nominal[index - index % 10 :][:10]
    mass, square = body[0], np.trace(inertia.to_pseudo(body)[:3, :3])
    return float(np.repeat([mass, np.sqrt(abs(mass * square)), square], [1, 3, 6])[index % 10])


def _combination_name(lead: str) -> str:
    """A sum that a mass leads has other bodies' moments in it, and may be negative."""
    return "sum in kg, not a body's mass" if lead == "mass" else f"{lead}, regrouped"


def _never_negative(layout: Layout, index: int) -> bool:
    if index < layout.link_count:
        return inertia.PARAMETER_NAMES[index % 10] in ("mass", "Ixx", "Iyy", "Izz")
    return layout.drive.terms[(index - layout.link_count) // layout.joints].nonnegative


def _base_parameters(layout: Layout, covariance: Covariance) -> list[Floats]:
    """Weights of the sums into which the links and rotors regroup, because their columns are tied."""
    rigid = np.concatenate(
        [np.ones(layout.link_count, bool), layout.where(lambda t: isinstance(t, terms.RotorInertia))]
    )
    # Inertias first and masses last, so that each sum is led by the parameter that it is known by.
    rank = {k: (1, 0, 0) if k >= layout.link_count else (0, k // 10, -(k % 10)) for k in covariance.free}
    places = [p for p, k in enumerate(covariance.free) if rigid[k] and covariance.felt(k)]
    places.sort(key=lambda p: rank[covariance.free[p]])
    indices = covariance.free[places]
    scale = np.sqrt(np.diag(covariance.information)[places])
    correlation = covariance.information[np.ix_(places, places)] / np.outer(scale, scale)
    remainder, leads = correlation.copy(), []
    for k in range(len(places)):
        if remainder[k, k] > _DEPENDENT:
            leads.append(k)
            remainder -= np.outer(remainder[k], remainder[k]) / remainder[k, k]
    factors = solve_positive(correlation[np.ix_(leads, leads)], correlation[leads])
    factors[:, leads] = np.eye(len(leads))
    factors[np.abs(factors) < 1e-4] = 0
    groups = np.zeros((len(leads), layout.size))
    groups[:, indices] = factors * scale / scale[leads, None]
    return [weights for weights in groups if np.count_nonzero(weights) > 1]
