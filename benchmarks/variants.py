"""Mower, Zong and Bou-Ammar's variants, as their paper sets them up.

A learner takes features and (rows, n) targets, and returns a function of features. A variant is the
learners that are applied in turn, and whether they start from the rigid body.
"""

import warnings

import numpy as np

from torquefit.model.terms.expressions import Signal, evaluate, size
from torquefit.residual.formulas._symbolic import search

_SYMBOLIC_ROWS = 200
_SECONDS_A_JOINT = 2.0


def _some(count, *arrays):
    rows = np.random.default_rng(0).permutation(len(arrays[0]))[:count]
    return [array[rows] for array in arrays]


def sindy(features, targets, degree=2, ridge=1e-4):
    """Polynomials, and sequentially thresholded least squares."""
    from pysindy import STLSQ, PolynomialLibrary

    library = PolynomialLibrary(degree=degree).fit(features)
    # The triangle of a QR factorisation has the same least-squares solutions, and fewer rows.
    triangle = np.linalg.qr(np.hstack([np.asarray(library.transform(features)), targets]), mode="r")
    columns, targets = np.hsplit(triangle, [library.n_output_features_])
    # The guess only spares a first solve, whose result is not used.
    optimizer = STLSQ(
        threshold=0.01, alpha=ridge, initial_guess=np.zeros((targets.shape[1], columns.shape[1]))
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        optimizer.fit(columns, targets)
    return lambda x: np.asarray(library.transform(x)) @ optimizer.coef_.T


def linear_sindy(features, targets):
    """Among all the products at once, the ridge spreads a light wrist's small torques too thin to keep."""
    return sindy(features, targets, degree=1)


def symbolic(features, targets):
    """Sums and products only, one formula a joint."""
    formulas = [_formula(features, target) for target in targets.T]
    return lambda x: np.column_stack([_value(formula, x) for formula in formulas])


def _formula(features, target):
    """The shortest on the front whose error is near the least, on rows that the search did not get."""
    features, target = _some(5 * _SYMBOLIC_ROWS, features, target)
    given, kept = slice(_SYMBOLIC_ROWS), slice(_SYMBOLIC_ROWS, None)
    inputs = [Signal("q", k) for k in range(features.shape[1])]  # only their numbers are used
    front = search(
        features[given], target[given], inputs, _SECONDS_A_JOINT, 0, "add,sub,mul,constant,variable", 20
    )
    errors = np.array([np.std(_value(formula, features[kept]) - target[kept]) for formula in front])
    near = errors <= 1.05 * np.nanmin(errors) + 1e-6 * target.std()
    return min((formula for formula, good in zip(front, near, strict=True) if good), key=size)


def _value(formula, features):
    return evaluate(formula, lambda signal: features[:, signal.channel]) + np.zeros(len(features))


VARIANTS = {
    "symbolic regression": (False, [symbolic]),
    "SINDy": (False, [sindy]),
    "SINDy, linear terms first": (False, [linear_sindy, sindy]),
    "rigid + symbolic regression": (True, [symbolic]),
    "rigid + SINDy": (True, [sindy]),
    "rigid + SINDy + symbolic regression": (True, [sindy, symbolic]),
}


def fit_variants(train):
    """Yields each variant's name, whether it starts from the rigid body, and its function of features."""
    stages = {}
    for name, (hybrid, learners) in VARIANTS.items():
        parts = []
        for count, learner in enumerate(learners, 1):
            # A variant that extends another takes over its stages.
            if (key := (hybrid, *learners[:count])) not in stages:
                left = train.torque - hybrid * train.rigid - sum(part(train.features) for part in parts)
                stages[key] = learner(train.features, left)
            parts.append(stages[key])
        yield name, hybrid, lambda x, parts=parts: sum(part(x) for part in parts)
