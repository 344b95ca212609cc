"""Sparse regression on the library, by PySINDy's forward orthogonal least squares."""

import warnings

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.residual.formulas._leftover import Candidate, Leftover
from torquefit.residual.formulas._library import library
from torquefit.residual.formulas._normals import Normals

_MOST_TERMS = 6  # a joint, from each half of the motion


def sparse_terms(leftover: Leftover, halves: Flags) -> list[list[Candidate]]:
    """For each half of the motion, the terms that explain it best."""
    candidates = [candidate for joint in leftover.joints for candidate in library(leftover, joint)]
    normals = Normals(leftover, candidates)
    found: list[list[Candidate]] = []
    for half in halves:
        reduced, _ = normals.fit(half)
        found.append([])
        for joint in leftover.joints:
            own = np.flatnonzero(normals.joints == joint)
            found[-1] += [candidates[k] for k in own[_support(reduced[np.ix_(own, own)], reduced[own, -1])]]
    return found


def _support(gram: Floats, right: Floats) -> Flags:
    from pysindy import FROLS

    if not right.any():
        return right != 0
    # A square system with these normal equations stands for the thousands of rows.
    scale = np.abs(np.diag(gram)) ** -0.5
    values, vectors = np.linalg.eigh(gram * np.outer(scale, scale))
    root = np.sqrt(np.maximum(values, 1e-10))
    columns, target = root[:, None] * vectors.T, vectors.T @ (right * scale) / root
    optimizer = FROLS(max_iter=_MOST_TERMS, alpha=0.0, unbias=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of ill conditioning, which only its coefficients would feel
        optimizer.fit(columns, target / np.linalg.norm(target))
    return optimizer.history_[-1][0] != 0
