"""The search for formulas. Each half of the motion proposes terms, and the other half judges them."""

from dataclasses import dataclass

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.base.progress import track
from torquefit.identify import solve_positive
from torquefit.model.terms.expressions import signals, size
from torquefit.residual.formulas._choose import Jury, smallest_within_noise
from torquefit.residual.formulas._guard import is_tame
from torquefit.residual.formulas._leftover import Candidate, Leftover
from torquefit.residual.formulas._library import CABLE, COUNTERBALANCE, cable
from torquefit.residual.formulas._normals import Normals
from torquefit.residual.formulas._ripple import RIPPLE, ripples
from torquefit.residual.formulas._sparse import sparse_terms
from torquefit.residual.formulas._symbolic import symbolic_terms
from torquefit.residual.formulas._tune import tuned


@dataclass(frozen=True)
class Tried:
    """A formula from symbolic regression."""

    candidate: Candidate
    error: float  # held out, relative to the error without it
    picked: bool


@dataclass(frozen=True, eq=False)
class Discovery:
    terms: list[Candidate]
    apart: list[list[Candidate]]  # per region, the terms that were proposed and chosen without it
    tried: list[Tried]


def discover(leftover: Leftover, seconds: float, seed: int) -> Discovery:
    """`seconds` is the budget of the symbolic regression."""
    halves, every = leftover.halves(), np.ones(leftover.region_count, bool)
    sparse = [
        _from_library(leftover, *own) for own in zip(halves, sparse_terms(leftover, halves), strict=True)
    ]
    symbolic: list[list[Candidate]] = [[], []]
    left = _left_by(leftover, Pool(leftover, halves, sparse, symbolic).choose(every)[0])
    runs = [(joint, half) for joint in leftover.joints for half in range(2)]
    for joint, half in track(runs, "Searching for formulas"):
        share, own_seed = seconds / len(runs), [seed, joint, half]
        symbolic[half] += symbolic_terms(leftover, joint, left[joint], halves[half], share, own_seed)

    pool = Pool(leftover, halves, sparse, symbolic)
    apart = [pool.choose(np.arange(len(every)) != region)[0] for region in range(len(every))]
    terms, tried = pool.choose(every)
    return Discovery(_new(_polished(leftover, terms)), [_new(own) for own in apart], tried)


def _polished(leftover: Leftover, terms: list[Candidate]) -> list[Candidate]:
    """With constants fitted to all the motion, and without the terms that only made up for rough ones."""
    every = np.ones(leftover.region_count, bool)

    def reads(term: Candidate) -> set[tuple[int, str, int]]:
        return {(term.joint, signal.name, signal.channel) for signal in signals(term.expression)}

    def polished(term: Candidate) -> Candidate:
        if term.name not in (RIPPLE, CABLE) and not term.evolved:
            return term
        start = cable(leftover, term.joint) if term.name == CABLE else term
        return tuned(leftover, start, every, [other for other in terms if reads(other) != reads(term)])

    candidates = list(dict.fromkeys(map(polished, terms)))
    jury = Jury(Normals(leftover, candidates), every, np.ones((len(every), len(candidates)), bool))
    jury.keep_stable(np.ones(len(candidates), bool))
    return [candidates[k] for k in jury.kept]


def _new(terms: list[Candidate]) -> list[Candidate]:
    return sorted((term for term in terms if term.name != COUNTERBALANCE), key=lambda term: term.joint)


def _from_library(leftover: Leftover, half: Flags, sparse: list[Candidate]) -> list[Candidate]:
    cables = [tuned(leftover, cable(leftover, term.joint), half) for term in sparse if term.name == CABLE]
    waves = [ripple for joint in leftover.joints for ripple in ripples(leftover, joint, half)]
    return [term for term in (*sparse, *cables, *waves) if is_tame(leftover, term.expression)]


def _left_by(leftover: Leftover, terms: list[Candidate]) -> Floats:
    """(n, rows): the scaled torque that remains once these terms are fitted too."""
    reduced, moves = Normals(leftover, terms).fit(np.ones(leftover.region_count, bool))
    values = solve_positive(reduced[:-1, :-1], reduced[:-1, -1])
    change = moves @ np.append(values, -1.0)
    left = leftover.residual - [
        change[own] @ t for own, t in zip(leftover.places, leftover.tables, strict=True)
    ]
    for term, value in zip(terms, values, strict=True):
        left[term.joint] -= value * leftover.column(term)
    return left


class Pool:
    """What the two halves proposed."""

    def __init__(
        self,
        leftover: Leftover,
        halves: Flags,
        sparse: list[list[Candidate]],
        symbolic: list[list[Candidate]],
    ) -> None:
        self.candidates = list(dict.fromkeys(term for own in (*sparse, *symbolic) for term in own))
        self.normals = Normals(leftover, self.candidates)
        self.halves = halves
        # (2, candidates)
        self.sparse, self.symbolic = (
            np.array([[term in own for term in self.candidates] for own in both], bool)
            for both in (sparse, symbolic)
        )

    def choose(self, regions: Flags) -> tuple[list[Candidate], list[Tried]]:
        """Using nothing that any other region had a part in."""
        intact = ~(self.halves & ~regions).any(axis=1, keepdims=True)
        sparse, symbolic = self.sparse & intact, self.symbolic & intact
        jury = Jury(self.normals, regions, ~self.halves.T @ (sparse | symbolic))
        jury.keep_stable(sparse.any(axis=0))

        offered = np.setdiff1d(np.flatnonzero(symbolic.any(axis=0)), jury.kept)
        errors = {k: jury.error_with(k) for k in offered}
        picked, freedom = np.zeros(len(self.candidates), bool), self.normals.leftover.freedom(regions) / 2
        for joint in np.unique(self.normals.joints[offered]):
            own = offered[self.normals.joints[offered] == joint]
            sizes = [size(self.candidates[k].expression) for k in own]
            picked[own[smallest_within_noise(sizes, np.array([errors[k] for k in own]), freedom)]] = True
        jury.keep_stable(picked)
        tried = [Tried(self.candidates[k], errors[k] ** 0.5, bool(picked[k])) for k in offered]
        return [self.candidates[k] for k in jury.kept], tried
