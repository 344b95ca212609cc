"""The criterion: how well a motion would let a fit predict torque anywhere within the limits.

With F the Fisher information of the motion and W the mean of YᵀY over reference states, the
Cramér-Rao bound on the mean squared error of predicted torque is tr(W·F⁻¹). The parameters are
a set whose columns span all the others, combined so that W is the identity.
"""

import numpy as np
from scipy.linalg import lapack

from torquefit.base.arrays import Floats, Integers
from torquefit.robot import Arm

STEP = 1e-6  # of a finite difference in a state
_DRIVE_TERMS = 4
_ROUNDING = 0.1  # rad/s or m/s; dry friction is rounded off more than in a fit, so that it has a gradient
_NO_EFFECT = 1e-9
_RIDGE = 1e-6  # keeps the criterion finite for a motion that misses something


class Information:
    """States are (3, samples, n) arrays of q, dq and ddq. Each joint's torque has the deviation `noise`."""

    def __init__(self, arm: Arm, reference: Floats, noise: Floats) -> None:
        self._tree, self._coupling = arm.tree, arm.coupling
        links = np.repeat(arm.tree.carries, 10, axis=1)
        drives = np.vstack([arm.coupling] * (_DRIVE_TERMS - 1) + [np.eye(len(noise))]).T
        # (joints, parameters): each column's factor in each joint's row of Y.
        factors = np.hstack([links, drives]) / noise[:, None]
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
        return self._matrix(self._tables(self._tree.regressor(*states), self._drive_columns(states)))

    def log_variance(self, states: Floats) -> tuple[float, Floats]:
        """The criterion's logarithm, which is 0 for the reference states, and its gradient by the states."""
        links, drives = self._tree.regressor(*states), self._drive_columns(states)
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
        gradient, shifted = np.empty_like(states), states.copy()
        before = np.einsum("cs,cs->s", by_links, links)
        for order, joint in np.ndindex(3, states.shape[2]):
            shifted[order, :, joint] += STEP
            after = np.einsum("cs,cs->s", by_links, self._tree.regressor(*shifted))
            gradient[order, :, joint] = (after - before) / STEP
            shifted[order, :, joint] = states[order, :, joint]
        rotor, viscous, dry, _ = np.split(by_drives, _DRIVE_TERMS)
        slope = (1 - np.split(drives, _DRIVE_TERMS)[2] ** 2) / _ROUNDING
        gradient[1] += (viscous + dry * slope).T @ self._coupling
        gradient[2] += rotor.T @ self._coupling
        return float(np.log(trace / len(covariance))), gradient

    def _choose(self, factors: Floats, parameters: Integers) -> None:
        """Per joint: the columns of these parameters that act on it, and their lift to its row of Y."""
        carried = np.repeat(self._tree.carries, 10, axis=1)
        places, size = np.cumsum(carried).reshape(carried.shape) - 1, carried.shape[1]
        acting = [parameters[row[parameters] != 0] for row in factors]
        self._link_rows = [row[own[own < size]] for row, own in zip(places, acting, strict=True)]
        self._drive_rows = [own[own >= size] - size for own in acting]
        self._lifts = [np.diag(row)[:, row != 0] for row in factors[:, parameters]]

    def _drive_columns(self, states: Floats) -> Floats:
        """Per motor: rotor inertia, viscous friction and dry friction. Then each joint's offset."""
        speed, rate = self._coupling @ states[1].T, self._coupling @ states[2].T
        return np.vstack([rate, speed, np.tanh(speed / _ROUNDING), np.ones_like(speed)])

    def _tables(self, links: Floats, drives: Floats) -> list[Floats]:
        rows = zip(self._link_rows, self._drive_rows, strict=True)
        return [np.concatenate([links[own_links], drives[own_drives]]) for own_links, own_drives in rows]

    def _matrix(self, tables: list[Floats]) -> Floats:
        halves = [lift @ (table @ table.T) for lift, table in zip(self._lifts, tables, strict=True)]
        return np.hstack(halves) @ np.hstack(self._lifts).T / tables[0].shape[1]


def _inverse_root(matrix: Floats) -> Floats:
    """L⁻¹, where the matrix is L·Lᵀ."""
    return lapack.dtrtri(np.linalg.cholesky(matrix), lower=True)[0]
