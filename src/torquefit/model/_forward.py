"""Forward dynamics: the acceleration at which the physical model needs a given torque.

Friction depends on the load and on the acceleration itself, so there is no closed form. Newton's method
starts from zero acceleration, and shortens a step that overshoots. All of it is traced.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.base.errors import DataError
from torquefit.codegen import CompiledBatch, Graph, search, trace, with_jacobians
from torquefit.model._dynamics import Dynamics, Parts, States
from torquefit.model._newton_euler import inertia_matrix, newton_euler

_MOST_PASSES = 24  # twice what real arms' models need at worst
# Of the last step, as a share of 1 + |ddq|. The error that it leaves is about the square of that.
_TOLERANCE, _IN_SINGLE_PRECISION = 1e-8, 1e-3

# From an acceleration to the excess of its torque, Newton's step, and whether the inertia there is positive.
Newton = Callable[[Floats], tuple[Floats, Floats, Any]]


def acceleration(dynamics: Dynamics, parts: Parts, states: States) -> Floats:
    """Return the (samples, n) accelerations for q, dq and torque. A sample with a NaN gives NaN."""
    (ddq,) = _compiled(dynamics, parts)(*states)
    lost = np.flatnonzero(np.isnan(ddq[:, 0]))
    if len(lost := lost[np.isfinite([x[lost] for x in states]).all(axis=(0, 2))]):
        raise DataError(
            "Model.acceleration",
            f"At {len(lost)} of the {len(ddq)} states, first at number {lost[0]}, the model's torque does "
            "not grow with the acceleration, so no single acceleration gives that torque.",
            "Check the states' units. Otherwise fit again with this release, and without formulas.",
            code="not-invertible",
        )
    return ddq


def trace_search(dynamics: Dynamics, parts: Parts) -> Graph:
    """Return the graph from q, dq and torque to `ddq`, which is NaN if there is no single one."""

    def solve(q: Floats, dq: Floats, torque: Floats) -> dict[str, Floats]:
        # Only the running graph knows its precision. A single does not hold this number.
        tolerance = np.where(0 * q[0] + (1 + 1e-12) > 1, _TOLERANCE, _IN_SINGLE_PRECISION)
        newton = _newton(dynamics, parts, q, dq, torque)

        def one_pass(start: Floats, step: Floats, descent: Floats, share: Floats) -> list[Floats]:
            trial = start + share * step
            excess, next_step, positive = newton(trial)
            # Along the step, this rises from −descent, and is zero at the best point.
            ascent = np.sum(excess * step)
            overshot = ascent > descent / 2
            small = np.all(np.abs(next_step) <= tolerance * (1 + np.abs(trial)))
            kept = ~overshot | small
            shorter = share * np.clip(descent / np.maximum(descent + ascent, 1e-30), 0.1, 0.7)
            return [
                small | ~positive,
                np.where(positive, np.where(kept, trial, start), np.nan),
                np.where(kept, next_step, step),
                np.where(kept, np.abs(np.sum(excess * next_step)), descent),
                np.where(kept, 1.0, shorter),
            ]

        zero = np.zeros(q.shape)
        done, start, step, _, _ = search(_MOST_PASSES, one_pass, zero, zero, np.zeros(()), np.ones(()))
        return {"ddq": np.where(done, start + step, np.nan)}

    return trace(solve, dict.fromkeys(("q", "dq", "torque"), dynamics.drive.centre.shape))


def trace_refinement(dynamics: Dynamics, parts: Parts) -> Graph:
    """Return the graph of two more steps from the search's `found`.

    They change nothing, but with `found` held constant their first and second derivatives are the solution's.
    So no tool has to differentiate the search.
    """

    def refine(q: Floats, dq: Floats, torque: Floats, found: Floats) -> dict[str, Floats]:
        newton = _newton(dynamics, parts, q, dq, torque)
        nearer = found + newton(found)[1]
        return {"ddq": nearer + newton(nearer)[1]}

    return trace(refine, dict.fromkeys(("q", "dq", "torque", "found"), dynamics.drive.centre.shape))


def _newton(dynamics: Dynamics, parts: Parts, q: Floats, dq: Floats, torque: Floats) -> Newton:
    drive, tree, q, dq = dynamics.drive, dynamics.drive.arm.tree, q[None], dq[None]
    still = np.zeros(q.shape)
    # The links' torque and the load are both linear in the acceleration.
    inertia, load_inertia = (inertia_matrix(tree, links, q) for links in (dynamics.links, drive.reference))
    bias = newton_euler(tree if parts.gravity else tree.weightless, dynamics.links, q, dq, still) - torque
    load_bias = newton_euler(tree, drive.reference, q, dq, still)
    weight = None if parts.gravity else newton_euler(tree, drive.reference, q, still, still)

    def drive_torque(ddq: Floats, load: Floats) -> Floats:
        channels = drive.channels((q, dq, ddq), None, {}, lambda *_: load)
        return dynamics.with_drive(still, channels, parts, None if weight is None else load - weight)

    def newton(ddq: Floats) -> tuple[Floats, Floats, Floats]:
        load = load_bias + np.sum(load_inertia * ddq, axis=1)
        driven, (by_ddq, by_load) = with_jacobians(drive_torque, ddq[None], load)
        # Written as sums, these products lose the many terms that are zero.
        slope = sum((by_load[:, k, None] * load_inertia[k] for k in range(len(ddq))), inertia + by_ddq)
        excess = (bias + driven)[0] + np.sum(inertia * ddq, axis=1)
        return excess, *_solved(slope, -excess)

    return newton


def _solved(matrix: Floats, right: Floats) -> tuple[Floats, Any]:
    """Gaussian elimination, and whether every pivot is positive, as those of an inertia are."""
    rest, rows, pivots = np.concatenate([matrix, right[:, None]], axis=1), [], []
    for _ in range(len(right)):
        pivots.append(rest[0, 0])
        rows.append(rest[0, 1:] * (1 / pivots[-1]))
        rest = rest[1:, 1:] - rest[1:, :1] * rows[-1] if len(rest) > 1 else rest
    solution = rows.pop()
    for row in reversed(rows):
        solution = np.concatenate([row[-1:] - np.sum(row[:-1] * solution), solution])
    return solution, np.all(np.stack(pivots) > 0)


@lru_cache(maxsize=8)
def _compiled(dynamics: Dynamics, parts: Parts) -> CompiledBatch:
    return CompiledBatch(trace_search(dynamics, parts))
