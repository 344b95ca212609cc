"""The criterion: how well a motion would let a fit predict torque anywhere within the limits.

With F the Fisher information of the motion and W the mean of YᵀY over reference states, the
Cramér-Rao bound on the mean squared error of predicted torque is tr(W·F⁻¹). The parameters are
a set whose columns span all the others, combined so that W is the identity.
"""

from dataclasses import replace
from itertools import product

import numpy as np
from scipy.linalg import lapack

from torquefit.base.arrays import Floats, Integers
from torquefit.model import Channels, Drive, terms
from torquefit.robot import Arm

STEP = 1e-6  # of a finite difference in a state
_SIGNALS = ("position", "velocity", "acceleration")
_BAND = 5.0  # Hz, of the fit whose terms are designed for
_ROUNDING = 0.1  # rad/s or m/s; dry friction is rounded off more than in a fit, so that it has a gradient
_PROBES = 200  # states on which a term is tried
_NO_EFFECT = 1e-9
_RIDGE = 1e-6  # keeps the criterion finite for a motion that misses something


class Information:
    """The Fisher information on the links and on the drive terms that guide a design.

    States are (3, samples, n) arrays of q, dq and ddq. Each joint's torque has the deviation `noise`.
    """

    def __init__(self, arm: Arm, reference: Floats, noise: Floats) -> None:
        guiding = tuple(
            terms.SoftCoulomb(_ROUNDING, side=term.side) if type(term) is terms.Coulomb else term
            for term in terms.candidates(_BAND)
            if term.guides_design
        )
        self._tree, self._drive = arm.tree, Drive(arm, guiding, arm.prior, reference[0].mean(axis=0))
        channels = self._channels(reference[:, :_PROBES])
        self._reads = [_own_signals(term, channels[term.side]) for term in guiding]
        links = np.repeat(arm.tree.carries, 10, axis=1)
        drives = np.vstack([self._drive.directions(term) for term in guiding]).T
        used = [
            term.suits(joint) and term.acts_on(k) for term in guiding for k, joint in enumerate(arm.joints)
        ]
        # (joints, parameters): each column's factor in each joint's row of Y.
        factors = np.hstack([links, drives * used]) / noise[:, None]
        self._choose(factors, np.arange(factors.shape[1]))
        wanted = self.matrix(reference)
        scale = 1 / np.sqrt(np.maximum(np.diag(wanted), _NO_EFFECT * wanted.max()))
        _, order, rank, _ = lapack.dpstrf(wanted * np.outer(scale, scale), tol=_NO_EFFECT)
        base = np.sort(order[:rank] - 1)
        self._choose(factors, base)
        whitening = _inverse_root(wanted[np.ix_(base, base)])
        self._lifts: list[Floats] = [whitening @ lift for lift in self._lifts]
        self.known = _RIDGE * np.eye(rank)  # information from elsewhere, in the units of `matrix`

    def matrix(self, states: Floats) -> Floats:
        """F, per sample."""
        return self._matrix(
            self._tables(self._tree.regressor(*states), self._drive_columns(self._channels(states)))
        )

    def log_variance(self, states: Floats) -> tuple[float, Floats]:
        """The criterion's logarithm, which is 0 for the reference states, and its gradient by the states."""
        channels = self._channels(states)
        links, drives = self._tree.regressor(*states), self._drive_columns(channels)
        tables = self._tables(links, drives)
        root = _inverse_root(self._matrix(tables) + self.known)
        covariance = root.T @ root
        trace = np.trace(covariance)

        by_links, by_drives = np.zeros_like(links), np.zeros_like(drives)
        for k, table in enumerate(tables):
            half = covariance @ self._lifts[k]
            by_table = (half.T @ half * (-2 / trace / states.shape[1])) @ table
            split = len(self._link_rows[k])
            by_links[self._link_rows[k]] = by_table[:split]
            by_drives[self._drive_rows[k]] += by_table[split:]

        # A sample's columns depend on its own state alone, so one shift serves every sample.
        guiding = self._drive.terms
        by_terms = by_drives.reshape(len(guiding), -1, states.shape[1])
        other = [(guiding[k], by_terms[k]) for k, reads in enumerate(self._reads) if reads is None]

        def weighted(regressor: Floats, moved: Floats) -> Floats:
            total = np.einsum("cs,cs->s", by_links, regressor)
            sides = self._channels(moved) if other else {}
            for term, by_column in other:
                total += np.einsum("cs,sc->s", by_column, term.column(sides[term.side]))
            return total

        gradient, shifted = np.empty_like(states), states.copy()
        before = weighted(links, states)
        for order, joint in np.ndindex(3, states.shape[2]):
            shifted[order, :, joint] += STEP
            gradient[order, :, joint] = (weighted(self._tree.regressor(*shifted), shifted) - before) / STEP
            shifted[order, :, joint] = states[order, :, joint]
        # Where a term's channels are independent, one shift serves them all too.
        for k, (term, column) in enumerate(zip(guiding, drives.reshape(by_terms.shape), strict=True)):
            for order in self._reads[k] or ():
                step = term.column(_shifted(channels[term.side], _SIGNALS[order], STEP)) - column.T
                gradient[order] += (by_terms[k].T * step / STEP) @ self._drive.directions(term)
        return float(np.log(trace / len(covariance))), gradient

    def _choose(self, factors: Floats, parameters: Integers) -> None:
        """Per joint: the columns of these parameters that act on it, and their lift to its row of Y."""
        carried = np.repeat(self._tree.carries, 10, axis=1)
        places, size = np.cumsum(carried).reshape(carried.shape) - 1, carried.shape[1]
        acting = [parameters[row[parameters] != 0] for row in factors]
        self._link_rows = [row[own[own < size]] for row, own in zip(places, acting, strict=True)]
        self._drive_rows = [own[own >= size] - size for own in acting]
        self._lifts = [np.diag(row)[:, row != 0] for row in factors[:, parameters]]

    def _channels(self, states: Floats) -> dict[str, Channels]:
        return self._drive.channels((states[0], states[1], states[2]), None, {})

    def _drive_columns(self, channels: dict[str, Channels]) -> Floats:
        """(terms · channels, samples)."""
        return np.vstack([term.column(channels[term.side]).T for term in self._drive.terms])

    def _tables(self, links: Floats, drives: Floats) -> list[Floats]:
        rows = zip(self._link_rows, self._drive_rows, strict=True)
        return [np.concatenate([links[own_links], drives[own_drives]]) for own_links, own_drives in rows]

    def _matrix(self, tables: list[Floats]) -> Floats:
        halves = [lift @ (table @ table.T) for lift, table in zip(self._lifts, tables, strict=True)]
        return np.hstack(halves) @ np.hstack(self._lifts).T / tables[0].shape[1]


def _shifted(channels: Channels, signal: str, step: float | Floats) -> Channels:
    return replace(channels, **{signal: getattr(channels, signal) + step})


def _own_signals(term: terms.Term, channels: Channels) -> list[int] | None:
    """Which of `_SIGNALS` a term reads, or None if it also reads the load or another channel."""
    column, orders = term.column(channels), set()
    for order, step in product(range(len(_SIGNALS)), np.eye(column.shape[1])):
        changed = term.column(_shifted(channels, _SIGNALS[order], step)) != column
        if changed[:, step == 0].any():
            return None
        orders |= {order} if changed.any() else set()
    return sorted(orders) if np.array_equal(term.column(_shifted(channels, "load", 1.0)), column) else None


def _inverse_root(matrix: Floats) -> Floats:
    """L⁻¹, where the matrix is L·Lᵀ."""
    return lapack.dtrtri(np.linalg.cholesky(matrix), lower=True)[0]
