"""Everything that the columns and the row weights depend on. Under one recipe the model is linear."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from torquefit.base.arrays import Floats, Integers
from torquefit.identify._layout import Layout
from torquefit.identify._rows import Rows
from torquefit.identify._summary import Summaries, Summary
from torquefit.prepare.signals import Smoothing

_OUTLIER = 5.0  # standard deviations


@dataclass(frozen=True, eq=False)
class Regions:
    """Parts of the space of positions and velocities. Motion that repeats falls in the same one."""

    scale: Floats  # (2n,)
    centres: Floats  # (regions, 2n), of scaled states

    def of(self, rows: Rows) -> Integers:
        """Return the region of each row."""
        states = np.hstack([rows.q, rows.dq]) / self.scale
        return np.argmin((self.centres**2).sum(axis=1) - 2 * states @ self.centres.T, axis=1)


@dataclass(frozen=True, eq=False)
class Recipe:
    """The choices that make the fit linear, so that summaries under one recipe add."""

    layout: Layout
    smoothing: Smoothing
    regions: Regions
    reference: Floats  # a whole parameter vector, from which outliers stand out
    scatter: Floats  # (n,), the usual size of its errors
    block_seconds: float

    @cached_property
    def digest(self) -> str:
        """A SHA-256 of all that the summaries depend on."""
        drive, tree = self.layout.drive, self.layout.drive.arm.tree
        digest = hashlib.sha256(repr((drive.arm.names, drive.terms, self.smoothing)).encode())
        arm = tree.parents, tree.placements, tree.axes, tree.slides, tree.gravity, drive.arm.coupling
        weighting = self.regions.scale, self.regions.centres, self.reference, self.scatter
        for array in (*arm, drive.reference, drive.centre, *weighting):
            digest.update(array.tobytes())
        return digest.hexdigest()

    def inlier_weights(self, rows: Rows) -> Floats:
        """Return (n, rows) weights: one, except where a row is an outlier."""
        errors = rows.errors(self.layout, self.reference)
        # Motion that the pilot never saw may be predicted worse throughout, and is no outlier for that.
        return _inlier_weights(errors, rows.motion_weights(self.layout.drive.arm), self.scatter)

    def summarise(self, rows: Rows, inliers: Floats) -> Summaries:
        """Return the summaries of some rows. `inliers` is what `inlier_weights` gives for them."""
        weights = inliers * rows.motion_weights(self.layout.drive.arm)
        regions = self.regions.of(rows)
        folds, plain = [], []
        for region in range(len(self.regions.centres)):
            chosen = np.flatnonzero(regions == region)
            inside = rows[chosen]
            folds.append(Summary.of(inside, weights[:, chosen], self.digest))
            plain.append(Summary.of(inside, np.ones_like(inside.torque), self.digest))
        cuts = rows.cuts(max(1, round(rows.interval.sum() / self.block_seconds)))
        blocks = [Summary.of(rows[cut], weights[:, cut], self.digest) for cut in cuts]
        return Summaries(tuple(folds), tuple(plain), tuple(blocks))


def scatter(errors: Floats, weights: Floats) -> Floats:
    """Return each joint's standard deviation, from the weighted median size of (n, rows) errors."""
    weights = weights + ~weights.any(axis=1, keepdims=True)  # a joint with no torque has errors of zero
    median = np.quantile(np.abs(errors), 0.5, axis=1, weights=weights, method="inverted_cdf")
    return np.maximum(median / 0.6745, 1e-100)


def robust_weights(errors: Floats, moving: Floats) -> Floats:
    """Return the (n, rows) `moving` weights, lowered at the outliers."""
    return moving * _inlier_weights(errors, moving, 0.0)


def _inlier_weights(errors: Floats, moving: Floats, least_scatter: Floats | float) -> Floats:
    """A row that counts less is expected to err more, so stiction at rest is no outlier."""
    return outlier_weights(errors * np.sqrt(moving), np.maximum(least_scatter, scatter(errors, moving)))


def outlier_weights(errors: Floats, deviation: Floats) -> Floats:
    """Return (n, rows) weights: one up to five deviations, then falling so that a larger error pulls less."""
    return np.maximum(1.0, np.abs(errors) / (_OUTLIER * deviation[:, None])) ** -3
