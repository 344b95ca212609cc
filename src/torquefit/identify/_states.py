"""Groups segments of motion into states of the arm, in each of which payload, offsets and friction are one.

Every segment starts as a state of its own, and two states join while that hardly raises the squared
error. The shared parameters are free throughout, so motion that is merely new is not taken for a change.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.linalg import solve_triangular

from torquefit.base.arrays import Flags, Floats
from torquefit.identify._differences import KINDS, Differences, plain_run
from torquefit.identify._layout import Layout
from torquefit.identify._problem import Problem, own_terms
from torquefit.identify._rows import INDEPENDENT_PER_CYCLE
from torquefit.identify._segments import SEGMENT_SECONDS, Segment
from torquefit.identify._solver import curvature, solve_positive
from torquefit.identify._summary import Summary, total
from torquefit.model import Dynamics, Run

# States stay apart if their torques differ by this many usual errors, as a root sum of squares over the
# joints. A model's errors last for seconds, so a short state needs more.
_APART, _BRIEF_SECONDS = 2.5, 8.0
# What each kind of difference must add to the others to be kept, likewise.
_NEEDED = {"payload": 1.5, "offsets": 0.5, "friction": 0.5}
_SMALLEST_ERROR = 0.005  # of the torque's RMS; simulated logs may have next to none
_NEAREST = 3  # the other states that each is tried with
_CLEARLY_ALIKE = 0.3  # of the cost that keeps two apart; such a pair joins with no search for a better
_MOST_ROUNDS = 5


@dataclass(eq=False)
class State:
    """Segments, by their places in a list, and how the arm in them differs from the shared one."""

    members: list[int]
    summary: Summary
    free: Flags | None = None  # which differences it has; None for all
    values: Floats = field(default_factory=lambda: np.zeros(0))
    change: Floats | None = None  # to the parameter vector
    run: Run | None = None  # the same as a record, with no name

    def __add__(self, other: "State") -> "State":
        return State(sorted(self.members + other.members), self.summary + other.summary)


_Pair = tuple[State, State]


def _usual_problem(layout: Layout, band: float, whole: Summary, kept: Flags) -> Problem:
    """Return the problem whose `noise` is the usual error against which a difference is judged."""
    problem, size = Problem.of(layout, band, whole, kept), np.sqrt(whole.mean(whole.squares))
    return replace(problem, noise=np.maximum(problem.noise, _SMALLEST_ERROR * (size + 0.05 * size.max())))


def find_states(
    layout: Layout, band: float, segments: Sequence[Segment]
) -> tuple[list[State], Dynamics | None]:
    """Return the states, and if there are several, the model whose friction their scales refer to.

    The first has the most motion and no differences, and the others have theirs from it.
    A brief segment that is like nothing else, as a bump or the moment of a change is, belongs to none.
    """
    states = [State([k], segment.summary) for k, segment in enumerate(segments)]
    for done in range(_MOST_ROUNDS):
        if len(states) == 1:
            break
        count, joint = len(states), _JointFit(layout, band, states)
        if done:  # The first round only finds the usual error, which any difference inflates.
            joint.join_neighbours(segments)
            joint.join_alike()
        states = joint.solved()
        if done and len(states) == count:
            break
    states = [state for state in states if not _is_brief(state, segments)] or [sum(states[1:], states[0])]
    states.sort(key=lambda state: -round(float(state.summary.moving.sum(axis=0).max()), 1))
    if len(states) == 1:
        return [State(states[0].members, states[0].summary)], None
    for _ in range(2):
        joint = _JointFit(layout, band, states)
        joint.keep_what_shows()
        states = joint.solved()
    return states, joint.shared


def _is_brief(state: State, segments: Sequence[Segment]) -> bool:
    k = state.members[0]
    inside = any(a.precedes(b) for a, b in itertools.pairwise(segments[max(k - 1, 0) : k + 2]))
    return inside and len(state.members) == 1 and state.summary.seconds < 2 * SEGMENT_SECONDS


def _without_changes(layout: Layout, states: Sequence[State]) -> Summary:
    """Return the sum of the states' summaries, as if the arm had been the shared one throughout."""
    return total(x.summary if x.change is None else x.summary.less(layout, x.change) for x in states)


class _JointFit:
    """The shared parameters and each state's differences, as one quadratic problem.

    The shared ones are whitened and each state's own are eliminated, which leaves [[S, r], [rᵀ, c]].
    """

    def __init__(self, layout: Layout, band: float, states: Sequence[State]) -> None:
        whole = _without_changes(layout, states)
        self._problem = problem = _usual_problem(layout, band, whole, own_terms(layout))
        prior, vector = problem.adapted(problem.normal(whole), rounds=2)
        self._differences, self.shared = Differences(problem, vector, whole), layout.dynamics(vector)
        # A term that is held at zero may be needed once the states differ.
        self._shared, bend = curvature(prior, vector, at_bounds=True)
        self._residual = np.append(vector, -1.0)
        logged = problem.normal(total(state.summary for state in states))
        self._root = np.linalg.cholesky(_nudged(logged.dense(self._shared) + bend))
        self._matrix: Floats = np.eye(len(self._shared) + 1)
        self._matrix[-1, :-1] = self._matrix[:-1, -1] = self._whitened(
            -(logged @ self._residual)[self._shared]
        )
        self._tables = {state: self._table(state.summary) for state in states}
        self._matrix -= sum(self._taken(table, None) for table in self._tables.values())
        self._free: dict[State, Flags | None] = dict.fromkeys(states)
        self._tried: dict[_Pair, tuple[tuple[Floats, Floats], Floats, float]] = {}
        self._objective = _least(self._matrix)

    def join_neighbours(self, segments: Sequence[Segment]) -> None:
        """Join states that follow each other in a log, the most alike first."""
        costs: dict[_Pair, float] = {}
        while True:
            owners = {k: state for state in self._tables for k in state.members}
            follows = (k for k in range(len(segments) - 1) if segments[k].precedes(segments[k + 1]))
            pairs = [(owners[k], owners[k + 1]) for k in follows if owners[k] is not owners[k + 1]]
            if not self._join_best(sorted(pairs, key=lambda pair: sum(map(_seconds, pair))), costs):
                return

    def join_alike(self) -> None:
        """Join any two states, trying each only with those whose differences are nearest to its own."""
        costs: dict[_Pair, float] = {}
        metric = np.linalg.cholesky(np.sum([own for own, _ in self._tables.values()], axis=0) + self._unit)
        while len(states := list(self._tables)) > 1:
            places = np.array(self._values()) @ metric
            distances = np.linalg.norm(places[:, None] - places, axis=2)
            order = distances.argsort(axis=1)[:, : _NEAREST + 1]
            near = {(min(a, b), max(a, b)) for a, row in enumerate(order.tolist()) for b in row if a != b}
            pairs = [(states[a], states[b]) for a, b in sorted(near, key=lambda x: (distances[x], x))]
            if not self._join_best(pairs, costs):
                return

    def _join_best(self, pairs: Sequence[_Pair], costs: dict[_Pair, float]) -> bool:
        """Join the first pair that is clearly alike, or else the most alike. Tell whether any joined."""
        best, least = None, 1.0
        for pair in pairs:
            if pair not in costs:
                costs[pair] = self._cost(*pair)
            if costs[pair] <= least:
                best, least = pair, costs[pair]
            if least < _CLEARLY_ALIKE:
                break
        if best:
            self._join(*best)
        return best is not None

    def keep_what_shows(self) -> None:
        """Make the first state the shared arm, and hold at zero each kind that another does without."""
        first, *others = self._tables
        kinds = self._differences.kinds
        self._restrict(first, np.zeros(len(kinds), bool))
        for state, kind in itertools.product(others, KINDS):
            before, free = self._objective, self._free[state]
            free = np.ones(len(kinds), bool) if free is None else free
            self._restrict(state, free & (kinds != kind))
            if self._gap(self._objective - before, state, first) > _NEEDED[kind]:
                self._restrict(state, free)

    def solved(self) -> list[State]:
        """Return the states, each with its differences."""
        for state, values in zip(self._tables, self._values(), strict=True):
            state.free, state.values = self._free[state], values
            state.change = self._differences.directions @ state.values
            state.run = self._differences.added(plain_run(self._problem.layout, "", 0.0), state.values)
        return list(self._tables)

    def _values(self) -> list[Floats]:
        step = np.append(solve_positive(self._matrix[:-1, :-1], self._matrix[:-1, -1]), -1.0)
        found: list[Floats] = []
        for state, (own, cross) in self._tables.items():
            used, values = slice(None) if (free := self._free[state]) is None else free, np.zeros(len(own))
            values[used] = solve_positive((own + self._unit)[used][:, used], -cross[used] @ step)
            found.append(values)
        return found

    @property
    def _unit(self) -> Floats:
        return np.eye(len(self._differences.kinds))

    def _whitened(self, rows: Floats) -> Floats:
        return np.asarray(solve_triangular(self._root, rows, lower=True, check_finite=False))

    def _table(self, summary: Summary) -> tuple[Floats, Floats]:
        """The products of a state's own columns with themselves, and with the shared ones and the errors."""
        directions = self._differences.directions
        rows = self._differences.products(summary)
        cross = np.column_stack([self._whitened(rows[:, self._shared].T).T, -rows @ self._residual])
        return rows[:, :-1] @ directions, cross

    def _taken(self, table: tuple[Floats, Floats], free: Flags | None) -> Floats:
        """What a state's differences can take out of the shared problem."""
        own, cross = table[0] + self._unit, table[1]
        own, cross = (own, cross) if free is None else (own[np.ix_(free, free)], cross[free])
        return cross.T @ solve_positive(own, cross)

    def _joined(self, first: State, second: State) -> tuple[tuple[Floats, Floats], Floats, float]:
        """The table of the two, and the matrix and objective that joining them would leave."""
        if (first, second) not in self._tried:  # The pair that was tried last is mostly the one to join.
            a, b = self._tables[first], self._tables[second]
            table = a[0] + b[0], a[1] + b[1]
            matrix = self._matrix + self._taken(a, None) + self._taken(b, None) - self._taken(table, None)
            self._tried = {(first, second): (table, matrix, _least(matrix))}
        return self._tried[first, second]

    def _cost(self, first: State, second: State) -> float:
        """Of joining two states: above one if they are to stay apart."""
        gap = self._gap(self._joined(first, second)[2] - self._objective, first, second)
        return gap / _APART / np.sqrt(1 + _BRIEF_SECONDS / min(map(_seconds, (first, second))))

    def _gap(self, excess: float, first: State, second: State) -> float:
        """The steady difference between two states that would cost as much, in usual errors."""
        rate = INDEPENDENT_PER_CYCLE * self._problem.band
        return float(np.sqrt(max(excess, 0.0) / rate * (1 / _seconds(first) + 1 / _seconds(second))))

    def _join(self, first: State, second: State) -> None:
        table, self._matrix, self._objective = self._joined(first, second)
        del self._tables[first], self._tables[second]
        self._tables[state := first + second], self._free[state] = table, None

    def _restrict(self, state: State, free: Flags) -> None:
        table = self._tables[state]
        self._matrix += self._taken(table, self._free[state]) - self._taken(table, free)
        self._free[state], self._objective = free, _least(self._matrix)


def _seconds(state: State) -> float:
    """A long rest is one pose, and shows no more than a short one."""
    return float(np.clip(state.summary.weight.max(), 1e-9, state.summary.moving.sum(axis=0).max() + 1))


def _least(matrix: Floats) -> float:
    return float(matrix[-1, -1] - matrix[-1, :-1] @ solve_positive(matrix[:-1, :-1], matrix[:-1, -1]))


def _nudged(matrix: Floats) -> Floats:
    return matrix + np.diag(1e-10 * np.diag(matrix))
