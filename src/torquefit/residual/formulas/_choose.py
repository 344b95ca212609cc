"""Keeps the candidates that hold on motion which neither proposed nor fitted them."""

from collections.abc import Sequence

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.model.terms.expressions import size
from torquefit.residual.formulas._normals import Normals

_WORTH = 0.02  # the least share of a joint's held-out squared error that a term must save
# A useless term saves about one part in the number of independent values, and the best of many saves more.
_CHANCE = 20.0
# Along one path, a long enough formula of several signals can trace anything. So each node adds to that.
_CHANCE_A_NODE = 6.0
_STEADY = 0.7  # the share of the regions in which it must help


def is_convincing(saved: Floats, gains: Floats, freedom: Floats | float) -> Flags:
    """Of terms that save these shares of the error in all, and these (regions, terms) amounts."""
    return (saved > np.maximum(_WORTH, -np.expm1(-_CHANCE / freedom))) & (
        np.mean(gains > 0, axis=0) >= _STEADY
    )


class Jury:
    """Predicts each of its regions by a fit to its others, as terms are added one at a time."""

    def __init__(self, normals: Normals, regions: Flags, unseen: Flags) -> None:
        """`unseen` is (regions, candidates): where a candidate is new."""
        self._normals = normals
        self._judges = np.intersect1d(np.flatnonzero(regions), normals.leftover.regions)
        self._unseen = unseen[self._judges]
        self._freedom = np.array([normals.leftover.freedom(regions & own) for own in unseen.T])
        evolved_nodes = np.array([size(x.expression) * x.evolved for x in normals.candidates])
        self._freedom *= _CHANCE / (_CHANCE + _CHANCE_A_NODE * evolved_nodes)
        fits = [normals.fit(regions & (np.arange(len(regions)) != k)) for k in self._judges]
        self._fit, self._moves = map(np.array, zip(*fits, strict=True))
        pairs = zip(self._judges, self._moves, strict=True)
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
        """(judges, candidates): each one's coefficient, if it were added next."""
        power = np.diagonal(self._fit, axis1=1, axis2=2)[:, :-1]
        return np.divide(self._fit[:, -1, :-1], power, out=np.zeros_like(power), where=power > 0)

    def _errors(self, vectors: Floats) -> Floats:
        """(judges, n)"""
        errors = [self._normals.errors(*own) for own in zip(self._judges, vectors, strict=True)]
        return np.maximum(errors, self._normals.leftover.least_errors[self._judges])

    def _savings(self) -> Floats:
        """Per candidate: the share of its joint's error that it saves where it is new; zero unless stable."""
        values, bend = self._values(), np.diagonal(self._held_out, axis1=1, axis2=2)[:, :-1]
        gains = values * (2 * self._held_out[:, -1, :-1] - values * bend)
        errors = self._errors(self._moves[:, :, -1])[:, self._normals.joints]
        saved = np.sum(gains * self._unseen, axis=0) / (np.sum(errors * self._unseen, axis=0) + 1e-30)
        overall = gains.sum(axis=0) / errors.sum(axis=0)
        stable = is_convincing(np.minimum(saved, overall), gains, self._freedom)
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


def smallest_within_noise(sizes: Sequence[int], errors: Floats, freedom: float) -> int:
    """Of squared errors that are means of `freedom` values each: the one-standard-error rule."""
    near = errors <= errors.min() * (1 + np.sqrt(2 / freedom))
    return int(np.lexsort((errors, np.array(sizes), ~near))[0])
