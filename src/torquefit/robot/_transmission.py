"""The map from joint angles to motor angles."""

from collections.abc import Sequence

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError, suggest
from torquefit.base.setup import Transmission


def coupling_matrix(transmission: Transmission | None, joints: Sequence[str], source: str) -> Floats:
    """(motors, joints), each row scaled so that its largest entry is 1.

    Gear ratios drop out, so motor-side coefficients have the units and size of joint-side ones.
    """
    coupling = np.eye(len(joints))
    if transmission is None:
        return coupling
    place = f"{source}, [transmission]"
    names = list(joints) if transmission.joints is None else transmission.joints
    for name in names:
        if name not in joints:
            raise InputError(
                place, f"'{name}' is not one of the fitted joints.", suggest(name, joints), "unknown-joint"
            )
        if names.count(name) > 1:
            raise InputError(place, f"'{name}' is named twice.", "Name each joint once.", "bad-setting")
    rows = transmission.matrix
    if not rows or len(rows) != len(names) or any(len(row) != len(names) for row in rows):
        cause = f"The matrix must be {len(names)}×{len(names)}, for the joints {', '.join(names)}."
        mend = 'Give a row per motor, or name the joints that it covers: joints = ["a", "b"].'
        raise InputError(place, cause, mend, "bad-setting")
    matrix = np.array(rows, dtype=float)
    if np.linalg.matrix_rank(matrix) < len(names):
        cause = "The matrix is singular, so the motors could not drive every joint."
        raise InputError(place, cause, "Check for a zero or repeated row.", "bad-setting")
    largest = matrix[np.arange(len(names)), np.abs(matrix).argmax(axis=1)]
    index = [joints.index(name) for name in names]
    coupling[np.ix_(index, index)] = matrix / largest[:, None]
    return coupling
