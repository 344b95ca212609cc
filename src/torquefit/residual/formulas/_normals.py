"""The normal equations of the physical model and some candidates together, region by region."""

from collections.abc import Sequence

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.identify import solve_positive
from torquefit.residual.formulas._leftover import Candidate, Leftover

# A candidate is expected to explain at most about this share of its joint's torque. So of two that
# do the same, the one that needs no large cancelling by other terms wins.
_REACH = 0.3


class Normals:
    """Vectors are a change to the physical parameters, the candidates' coefficients, and −1."""

    def __init__(self, leftover: Leftover, candidates: Sequence[Candidate]) -> None:
        self.leftover, self.candidates, self.physical = leftover, candidates, len(leftover.bend)
        self.joints = np.array([candidate.joint for candidate in candidates], dtype=int)
        size = self.physical + len(candidates) + 1
        self._regions = np.zeros((leftover.region_count, size, size))
        self._grams, self._places = [], []
        self.ridge = np.zeros(len(candidates))
        for joint, table in enumerate(leftover.tables):
            own = np.flatnonzero(self.joints == joint)
            columns = np.array(
                [*(leftover.column(candidates[k]) for k in own.tolist()), leftover.residual[joint]]
            )
            self.ridge[own] = (np.sum(columns[:-1] ** 2, axis=1) + 1e-30) / (
                _REACH**2 * leftover.power[joint]
            )
            whole = np.vstack([table, columns])
            parts = (whole[:, leftover.regions == region] for region in range(leftover.region_count))
            self._grams.append(np.array([part @ part.T for part in parts]))
            places = np.concatenate([leftover.places[joint], self.physical + own, [size - 1]])
            self._places.append(places)
            self._regions[:, places[:, None], places] += self._grams[-1]

    def fit(self, regions: Flags) -> tuple[Floats, Floats]:
        """The problem in the candidates alone, and the map from its vectors to whole ones."""
        normal, physical = self.on(regions), self.physical
        cross = normal[:physical, physical:].copy()
        cross[:, -1] -= self.leftover.pull
        response = solve_positive(normal[:physical, :physical] + self.leftover.bend, cross)
        reduced = normal[physical:, physical:] - cross.T @ response + np.diag(np.append(self.ridge, 0))
        return reduced, np.vstack([-response, np.eye(len(reduced))])

    def on(self, regions: Flags) -> Floats:
        return np.tensordot(regions.astype(float), self._regions, 1)

    def region(self, region: int) -> Floats:
        return self._regions[region]

    def errors(self, region: int, vector: Floats) -> Floats:
        """(n,): each joint's squared error."""
        pairs = zip(self._grams, self._places, strict=True)
        return np.array([vector[places] @ gram[region] @ vector[places] for gram, places in pairs])
