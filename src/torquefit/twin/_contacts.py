"""The rows at which something holds a joint back, such as an object in a gripper."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import binary_dilation, binary_propagation

from torquefit.base.arrays import Flags, Floats
from torquefit.twin._pieces import JointMotion, Piece

_FAR = 8.0  # usual errors
_AROUND, _LEAST_LEFT = 0.3, 2.0  # s


def in_contact(time: Floats, position: Floats, command: Floats, errors: Floats, usual: float) -> Flags:
    """Return the rows near which a joint stands still, far short of where the twin follows its command."""
    short = errors * np.sign(command - position) > _FAR * usual
    held = binary_propagation(short & _still(time, position, errors), mask=short)
    return np.asarray(binary_dilation(held, iterations=_rows_around(time)))


def without_contacts(motion: JointMotion, errors: Sequence[Floats], usual: float) -> JointMotion:
    """Return the motion with the contacts that a twin's errors show, unless too little would be left."""
    pieces = [
        replace(x, touching=in_contact(x.time, x.position, x.command, own, usual))
        for x, own in zip(motion.pieces, errors, strict=True)
    ]
    return (
        replace(motion, pieces=pieces)
        if sum(x.weight @ ~x.touching for x in pieces) > _LEAST_LEFT
        else motion
    )


def without_stalls(motion: JointMotion, least: float) -> JointMotion:
    """Return it without the rests that are further from their command than the moving joint mostly is.

    A first fit would take a long grasp for friction, and then see no contact in it.
    """

    def trailing(piece: Piece) -> Floats:
        return piece.command - piece.position

    moving = [
        np.abs(trailing(x))[~_still(x.time, x.position, np.maximum(np.abs(trailing(x)), least))]
        for x in motion.pieces
    ]
    far = np.median(np.append(np.concatenate(moving), least))
    return without_contacts(motion, list(map(trailing, motion.pieces)), max(float(far), least) / _FAR)


def _still(time: Floats, position: Floats, errors: Floats) -> Flags:
    rows = _rows_around(time)
    padded = np.pad(position, rows, mode="edge")
    return np.asarray(np.abs(padded[2 * rows :] - padded[: -2 * rows]) < 0.25 * np.abs(errors))


def _rows_around(time: Floats) -> int:
    return max(1, round(_AROUND * len(time) / max(float(np.ptp(time)), _AROUND)))
