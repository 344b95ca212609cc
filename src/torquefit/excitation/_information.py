"""The criterion: how well a motion would let a fit predict torque anywhere within the limits.

With F the Fisher information of the motion and W the mean of YᵀY over reference states, the
Cramér-Rao bound on the mean squared error of predicted torque is tr(W·F⁻¹). The parameters are
those combinations that have any effect, scaled so that W is the identity.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from torquefit._arrays import Floats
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
        count = len(arm.names)
        links = np.repeat(arm.tree.carries, 10, axis=1)
        drives = np.vstack([arm.coupling] * (_DRIVE_TERMS - 1) + [np.eye(count)]).T
        ends = np.cumsum(links.sum(axis=1))
        self._link_rows = [slice(end - size, end) for end, size in zip(ends, links.sum(axis=1), strict=True)]
        self._drive_rows = [np.flatnonzero(row) for row in drives]
        # Per joint, (parameters, columns): from the columns that act on it to its row of Y.
        self._lifts = [np.diag(row)[:, row != 0] for row in np.hstack([links, drives]) / noise[:, None]]

        wanted = self.matrix(reference)
        scale = 1 / np.sqrt(np.maximum(np.diag(wanted), _NO_EFFECT * wanted.max()))
        values, vectors = np.linalg.eigh(wanted * np.outer(scale, scale))
        felt = values > _NO_EFFECT
        whitening = (vectors[:, felt] / np.sqrt(values[felt])).T * scale
        self._lifts = [whitening @ lift for lift in self._lifts]
        self.known = _RIDGE * np.eye(len(whitening))  # information from elsewhere, in the units of `matrix`

    def matrix(self, states: Floats) -> Floats:
        """F, per sample."""
        return self._matrix(self._tables(self._tree.regressor(*states), self._drive_columns(states)))

    def variance(self, states: Floats) -> float:
        """The criterion. It is 1 for motion that is spread like the reference states."""
        return float(np.trace(self._covariance(self.matrix(states))) / len(self.known))

    def log_variance(self, states: Floats) -> tuple[float, Floats]:
        """The criterion's logarithm, and its gradient by the states."""
        links, drives = self._tree.regressor(*states), self._drive_columns(states)
        tables = self._tables(links, drives)
        covariance = self._covariance(self._matrix(tables))
        trace = np.trace(covariance)

        by_links, by_drives = np.empty_like(links), np.zeros_like(drives)
        for k, table in enumerate(tables):
            half = covariance @ self._lifts[k]
            by_table = (half.T @ half * (-2 / trace / states.shape[1])) @ table
            own = len(self._drive_rows[k])
            by_links[self._link_rows[k]] = by_table[:-own]
            by_drives[self._drive_rows[k]] += by_table[-own:]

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

    def _drive_columns(self, states: Floats) -> Floats:
        """Per motor: rotor inertia, viscous friction and dry friction. Then each joint's offset."""
        speed, rate = self._coupling @ states[1].T, self._coupling @ states[2].T
        return np.vstack([rate, speed, np.tanh(speed / _ROUNDING), np.ones_like(speed)])

    def _tables(self, links: Floats, drives: Floats) -> list[Floats]:
        rows = zip(self._link_rows, self._drive_rows, strict=True)
        return [np.concatenate([links[own_links], drives[own_drives]]) for own_links, own_drives in rows]

    def _matrix(self, tables: list[Floats]) -> Floats:
        parts = [lift @ (table @ table.T) @ lift.T for lift, table in zip(self._lifts, tables, strict=True)]
        return np.sum(parts, axis=0) / tables[0].shape[1]

    def _covariance(self, matrix: Floats) -> Floats:
        return cho_solve(cho_factor(matrix + self.known), np.eye(len(matrix)))
