"""The search for formulas. Each half of the motion proposes terms, and the other half validates them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.base.progress import track
from torquefit.identify import solve_positive
from torquefit.model.terms.expressions import signals, size
from torquefit.residual.formulas._constants import extrapolates_safely, tuned
from torquefit.residual.formulas._library import CABLE, COUNTERBALANCE, RIPPLE, cable, ripples, sparse_terms
from torquefit.residual.formulas._problem import Candidate, NormalEquations, ResidualProblem
from torquefit.residual.formulas._symbolic import symbolic_terms

_LEAST_SAVING = 0.02  # the least share of a joint's held-out squared error that a term must save
# A useless term saves about one part in the number of independent values, and the best of many saves more.
_CHANCE = 20.0
# Along one path, a long enough formula of several signals can trace anything. So each node adds to that.
_CHANCE_A_NODE = 6.0
# A half proposes only two ripples a joint, and the other half cannot change their periods or phases.
_CHANCE_OF_A_RIPPLE = 10.0
_LEAST_SHARE_HELPED = 0.7  # the share of the regions in which it must help


@dataclass(frozen=True)
class EvolvedFormula:
    """A formula from symbolic regression."""

    candidate: Candidate
    error: float  # held out, relative to the error without it
    picked: bool


@dataclass(frozen=True, eq=False)
class SearchResult:
    """The terms that were kept, and the evolved formulas that were tried."""

    terms: list[Candidate]
    held_out: list[list[Candidate]]  # per region, the terms that were proposed and chosen without it
    tried: list[EvolvedFormula]


def discover(problem: ResidualProblem, seconds: float, seed: int) -> SearchResult:
    """`seconds` is the budget of the symbolic regression."""
    halves, every = problem.halves(), np.ones(problem.region_count, bool)
    sparse = [_from_library(problem, *own) for own in zip(halves, sparse_terms(problem, halves), strict=True)]
    symbolic: list[list[Candidate]] = [[], []]
    left = _left_by(problem, Proposals(problem, halves, sparse, symbolic).choose(every)[0])
    runs = [(joint, half) for joint in problem.joints for half in range(2)]
    for joint, half in track(runs, "Searching for formulas"):
        share, own_seed = seconds / len(runs), [seed, joint, half]
        symbolic[half] += symbolic_terms(problem, joint, left[joint], halves[half], share, own_seed)

    return _chosen(problem, Proposals(problem, halves, sparse, symbolic))


def discover_ripples(problem: ResidualProblem) -> SearchResult:
    """Only the gear ripples, which take no extra library and little time."""
    halves = problem.halves()
    proposed = [_from_library(problem, half, []) for half in halves]
    if not any(proposed):
        return SearchResult([], [], [])
    return _chosen(problem, Proposals(problem, halves, proposed, [[], []]))


def _chosen(problem: ResidualProblem, proposals: "Proposals") -> SearchResult:
    every = np.ones(problem.region_count, bool)
    held_out = [proposals.choose(np.arange(len(every)) != region)[0] for region in range(len(every))]
    terms, tried = proposals.choose(every)
    return SearchResult(_new(_retuned(problem, terms)), [_new(own) for own in held_out], tried)


def _retuned(problem: ResidualProblem, terms: list[Candidate]) -> list[Candidate]:
    """With constants fitted to all the motion, and without the terms that only made up for rough ones."""
    every = np.ones(problem.region_count, bool)

    def reads(term: Candidate) -> set[tuple[int, str, int]]:
        return {(term.joint, signal.name, signal.channel) for signal in signals(term.expression)}

    def retuned(term: Candidate) -> Candidate:
        if term.name not in (RIPPLE, CABLE) and not term.evolved:
            return term
        start = cable(problem, term.joint) if term.name == CABLE else term
        return tuned(problem, start, every, [other for other in terms if reads(other) != reads(term)])

    candidates = list(dict.fromkeys(map(retuned, terms)))
    selection = ForwardSelection(
        NormalEquations(problem, candidates), every, np.ones((len(every), len(candidates)), bool)
    )
    selection.keep_stable(np.ones(len(candidates), bool))
    return [candidates[k] for k in selection.kept]


def _new(terms: list[Candidate]) -> list[Candidate]:
    return sorted((term for term in terms if term.name != COUNTERBALANCE), key=lambda term: term.joint)


def _from_library(problem: ResidualProblem, half: Flags, sparse: list[Candidate]) -> list[Candidate]:
    cables = [tuned(problem, cable(problem, term.joint), half) for term in sparse if term.name == CABLE]
    waves = [ripple for joint in problem.joints for ripple in ripples(problem, joint, half)]
    return [term for term in (*sparse, *cables, *waves) if extrapolates_safely(problem, term.expression)]


def _left_by(problem: ResidualProblem, terms: list[Candidate]) -> Floats:
    """(n, rows): the scaled torque that remains once these terms are fitted too."""
    reduced, moves = NormalEquations(problem, terms).fit(np.ones(problem.region_count, bool))
    values = solve_positive(reduced[:-1, :-1], reduced[:-1, -1])
    change = moves @ np.append(values, -1.0)
    left = problem.residual - [change[own] @ t for own, t in zip(problem.places, problem.tables, strict=True)]
    for term, value in zip(terms, values, strict=True):
        left[term.joint] -= value * problem.column(term)
    return left


class Proposals:
    """What the two halves proposed."""

    def __init__(
        self,
        problem: ResidualProblem,
        halves: Flags,
        sparse: list[list[Candidate]],
        symbolic: list[list[Candidate]],
    ) -> None:
        self.candidates = list(dict.fromkeys(term for own in (*sparse, *symbolic) for term in own))
        self.normals = NormalEquations(problem, self.candidates)
        self.halves = halves
        # (2, candidates)
        self.sparse, self.symbolic = (
            np.array([[term in own for term in self.candidates] for own in both], bool)
            for both in (sparse, symbolic)
        )

    def choose(self, regions: Flags) -> tuple[list[Candidate], list[EvolvedFormula]]:
        """Using nothing that any other region had a part in."""
        intact = ~(self.halves & ~regions).any(axis=1, keepdims=True)
        sparse, symbolic = self.sparse & intact, self.symbolic & intact
        selection = ForwardSelection(self.normals, regions, ~self.halves.T @ (sparse | symbolic))
        selection.keep_stable(sparse.any(axis=0))

        offered = np.setdiff1d(np.flatnonzero(symbolic.any(axis=0)), selection.kept)
        errors = {k: selection.error_with(k) for k in offered}
        picked, effective_samples = (
            np.zeros(len(self.candidates), bool),
            self.normals.problem.effective_samples(regions) / 2,
        )
        for joint in np.unique(self.normals.joints[offered]):
            own = offered[self.normals.joints[offered] == joint]
            sizes = [size(self.candidates[k].expression) for k in own]
            picked[
                own[smallest_within_noise(sizes, np.array([errors[k] for k in own]), effective_samples)]
            ] = True
        selection.keep_stable(picked)
        tried = [EvolvedFormula(self.candidates[k], errors[k] ** 0.5, bool(picked[k])) for k in offered]
        return [self.candidates[k] for k in selection.kept], tried


def is_significant(saved: Floats, gains: Floats, effective_samples: Floats | float) -> Flags:
    """Of terms that save these shares of the error in all, and these (regions, terms) amounts."""
    return (saved > np.maximum(_LEAST_SAVING, -np.expm1(-_CHANCE / effective_samples))) & (
        np.mean(gains > 0, axis=0) >= _LEAST_SHARE_HELPED
    )


def _chance(candidate: Candidate) -> float:
    if candidate.evolved:
        return _CHANCE + _CHANCE_A_NODE * size(candidate.expression)
    return _CHANCE_OF_A_RIPPLE if candidate.name == RIPPLE else _CHANCE


class ForwardSelection:
    """Predicts each of its regions by a fit to its others, as terms are added one at a time."""

    def __init__(self, normals: NormalEquations, regions: Flags, unseen: Flags) -> None:
        """`unseen` is (regions, candidates): where a candidate is new."""
        self._normals = normals
        self._folds = np.intersect1d(np.flatnonzero(regions), normals.problem.regions)
        self._unseen = unseen[self._folds]
        self._effective_samples = np.array(
            [normals.problem.effective_samples(regions & own) for own in unseen.T]
        )
        self._effective_samples *= _CHANCE / np.array([_chance(x) for x in normals.candidates])
        fits = [normals.fit(regions & (np.arange(len(regions)) != k)) for k in self._folds]
        self._fit, self._moves = map(np.array, zip(*fits, strict=True))
        pairs = zip(self._folds, self._moves, strict=True)
        self._held_out = np.array([moves.T @ normals.region(k) @ moves for k, moves in pairs])
        self.kept: list[int] = []

    def keep_stable(self, offered: Flags) -> None:
        """The one that saves most, again and again, while any is stable."""
        while (saved := self._savings() * offered).any():
            self._keep(int(saved.argmax()))

    def error_with(self, candidate: int) -> float:
        """Its joint's squared error where it is new, relative to that without it."""
        without = self._moves[:, :, -1]
        with_it = without - self._values()[:, candidate, None] * self._moves[:, :, candidate]
        cells = self._unseen[:, candidate], self._normals.joints[candidate]
        return float(self._errors(with_it)[cells].sum() / self._errors(without)[cells].sum())

    def _values(self) -> Floats:
        """(folds, candidates): each one's coefficient, if it were added next."""
        power = np.diagonal(self._fit, axis1=1, axis2=2)[:, :-1]
        return np.divide(self._fit[:, -1, :-1], power, out=np.zeros_like(power), where=power > 0)

    def _errors(self, vectors: Floats) -> Floats:
        """(folds, n)"""
        errors = [self._normals.errors(*own) for own in zip(self._folds, vectors, strict=True)]
        return np.maximum(errors, self._normals.problem.least_errors[self._folds])

    def _savings(self) -> Floats:
        """Per candidate: the share of its joint's error that it saves where it is new; zero unless stable."""
        values, curvature = self._values(), np.diagonal(self._held_out, axis1=1, axis2=2)[:, :-1]
        gains = values * (2 * self._held_out[:, -1, :-1] - values * curvature)
        errors = self._errors(self._moves[:, :, -1])[:, self._normals.joints]
        saved = np.sum(gains * self._unseen, axis=0) / (np.sum(errors * self._unseen, axis=0) + 1e-30)
        overall = gains.sum(axis=0) / errors.sum(axis=0)
        stable = is_significant(np.minimum(saved, overall), gains, self._effective_samples)
        stable &= np.abs(np.sign(values).sum(axis=0)) == len(values)
        stable[self.kept] = False
        return saved * stable

    def _keep(self, candidate: int) -> None:
        """Takes the candidate's column out of all the others, in every fit."""
        self.kept.append(candidate)
        shares = (self._fit[:, candidate] / self._fit[:, candidate, candidate, None])[:, None]
        for matrix in (self._fit, self._moves, self._held_out):
            matrix -= matrix[:, :, candidate, None] * shares
        self._held_out -= shares.swapaxes(1, 2) * self._held_out[:, candidate, None]


def smallest_within_noise(sizes: Sequence[int], errors: Floats, effective_samples: float) -> int:
    """Of squared errors that are means of `effective_samples` values each: the one-standard-error rule."""
    near = errors <= errors.min() * (1 + np.sqrt(2 / effective_samples))
    return int(np.lexsort((errors, np.array(sizes), ~near))[0])
