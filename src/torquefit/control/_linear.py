"""Linear algebra on small matrices, in NumPy that can be traced."""

import itertools

import numpy as np

from torquefit.base.arrays import Floats

_NEXT, _LAST = [1, 2, 0], [2, 0, 1]
_SWEEPS = 5  # Each squares the error, so four rows reach the rounding.


def cross(a: Floats, b: Floats) -> Floats:
    """The cross product along the last axis."""
    return a[..., _NEXT] * b[..., _LAST] - a[..., _LAST] * b[..., _NEXT]


def solve_three(matrix: Floats, right: Floats) -> Floats:
    """Solve a 3×3 system by Cramer's rule."""
    cofactors = cross(matrix[_NEXT], matrix[_LAST])
    return right @ cofactors / (matrix[0] @ cofactors[0])


def eigen(matrix: Floats) -> tuple[Floats, Floats]:
    """A symmetric matrix's eigenvalues in no order, and its eigenvectors as rows, by Jacobi's rotations."""
    vectors = units = np.eye(len(matrix))
    for a, b in _SWEEPS * list(itertools.combinations(range(len(units)), 2)):
        apart, off = matrix[b, b] - matrix[a, a], 2 * matrix[a, b]
        length = np.abs(apart) + np.sqrt(apart * apart + off * off + 1e-300)
        tangent = np.where(apart < 0, -off, off) / length
        cosine, plane = 1 / np.sqrt(1 + tangent * tangent), np.diag(units[a] + units[b])
        skew = np.outer(units[b], units[a]) - np.outer(units[a], units[b])
        turn = units - plane + cosine * plane + cosine * tangent * skew
        matrix, vectors = turn @ matrix @ np.transpose(turn), turn @ vectors
    return matrix[np.diag_indices(len(units))], vectors
