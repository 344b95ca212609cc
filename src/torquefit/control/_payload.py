"""What an arm carries, from the torque that its model leaves over; or the torques' scale, from a known mass.

Each motor's friction and each joint's offset are estimated again alongside, so that their drift is not
taken for weight.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from torquefit.base.arrays import Floats
from torquefit.base.errors import DataError
from torquefit.control._friction import DryFriction
from torquefit.control._payload_rows import PayloadRows
from torquefit.control._tool import Tool
from torquefit.identify import (
    INDEPENDENT_PER_CYCLE,
    WEIGHT_AT_REST,
    Prior,
    curvature,
    invert_positive,
    outlier_weights,
    scatter,
    solve,
    solve_positive,
)
from torquefit.logs import Recording
from torquefit.model import Fitted
from torquefit.robot import inertia

_SPREAD = 0.1  # m; where the logs are silent, a payload is a cloud of this size round the tool
_BLOCKS = 12
_FRICTION_DRIFT = 10.0  # times the joint's error
_SCALE_DOUBT = 0.3
_CALIBRATED = 0.1  # the largest standard error of a factor that is given
_UPPER = np.triu_indices(3)


@dataclass(frozen=True, eq=False)
class Payload:
    """Each quantity is its value, then the two ends of its 95% interval."""

    mass: Floats  # (3,)
    centre: Floats  # (3, 3), in the tool's frame
    inertia: Floats  # (3, 6): xx, xy, xz, yy, yz, zz about the centre
    unbounded_mass: float  # by plain least squares; below zero if the arm is lighter than its model
    factors: Floats  # (3, n): true over logged torque; NaN unless a known mass calibrates the joint
    errors: Floats  # (n,), the RMS torque that is still left over
    seconds: float


def weigh(fitted: Fitted, tool: Tool, logs: Sequence[Recording], known: float | None = None) -> Payload:
    problem = _Problem(fitted, PayloadRows.of(fitted, tool, logs), known)
    if not problem.rows.payload[..., 0].any():
        cause = f"In this motion, no joint would feel a mass at '{tool.name}'."
        raise DataError(logs[0].name, cause, "Name a link farther out with --tool, or move the arm.")
    for _ in range(8):
        problem.improve()
    values, half = problem.intervals()
    ends = np.array([values, values - half, values + half])
    ends[1, [0, 4, 7, 9]] = ends[1, [0, 4, 7, 9]].clip(0)
    factors = 1 / ends[[0, 2, 1], 10:].clip(1e-9)
    # A joint that bears no weight feels only the payload's inertia, which is not known.
    loaded = (known or 0) * _rms(problem.rows.weight) > 0.5 * problem.noise
    factors[:, ~(loaded & (half[10:] < 2 * _CALIBRATED * values[10:]))] = np.nan
    seconds = float(problem.rows.interval.sum())
    return Payload(
        ends[:, 0], ends[:, 1:4], ends[:, 4:10], problem.plain_mass, factors, _rms(problem.errors), seconds
    )


class _Problem:
    """The vector is the payload, then per joint four frictions, an offset and a change of the scale."""

    def __init__(self, fitted: Fitted, rows: PayloadRows, known: float | None) -> None:
        self.fitted, self.rows, self.known = fitted, rows, known
        count, drive = rows.left.shape[1], fitted.dynamics.drive
        self.vector: Floats = np.zeros(10 + 6 * count)
        self.scale: Floats = np.ones(count)  # logged over true torque
        held_out = fitted.results.validation
        self.usual = self.noise = np.maximum(held_out.model, 1e-4 * max(held_out.torque))
        self.errors = np.zeros_like(rows.left)
        slowest = [np.abs(rows.direction[:, drives != 0]).min(axis=1) for drives in drive.arm.coupling.T]
        self.moving = np.clip(np.transpose(slowest), 0, 1) ** 2
        # At rest, friction holds an unknown share of its band, which looks like an offset.
        dry = DryFriction(fitted.dynamics).level(0.05) @ np.abs(drive.arm.coupling)
        self.offset_doubt = np.hypot(self.usual, dry * (self.moving.mean(axis=0) < 0.1))

    def improve(self) -> None:
        """A step of Gauss-Newton, with new weights."""
        weights = WEIGHT_AT_REST + (1 - WEIGHT_AT_REST) * self.moving
        if self.errors.any():
            self.noise = np.maximum(scatter(self.errors.T, weights.T), 0.5 * self.usual)
            weights = weights * outlier_weights(self.errors.T, self.noise).T
        weights = (
            weights * self.rows.interval * INDEPENDENT_PER_CYCLE * self.fitted.smoothing.band / self.noise**2
        )
        table, doubts = self._table()
        pieces = np.array_split(table * np.sqrt(weights)[..., None], min(_BLOCKS, len(table)))
        self.blocks = [flat.T @ flat for flat in (piece.reshape(-1, table.shape[2]) for piece in pieces)]
        normal = np.sum(self.blocks, axis=0)

        # The cloud gets the mass that plain least squares finds.
        loose = np.concatenate([[1e3], np.full(3, 1e2), np.full(6, 1.0), doubts]) ** -2
        self.plain_mass = float(solve_positive(normal[:-1, :-1] + np.diag(loose), normal[:-1, -1])[0])
        mass = self.known or max(self.plain_mass, normal[0, 0] ** -0.5)
        cloud = inertia.from_pseudo(mass * np.diag([_SPREAD**2] * 3 + [1.0]))
        anchor = 1e7 if self.known else 0.0
        self.prior = Prior(cloud[None], 1.0, doubts**-2, np.zeros(len(doubts), bool), anchor)
        self.vector = solve(normal, self.prior)
        self.scale = 1 + self.vector[-len(self.scale) :]
        self.errors = table @ np.append(self.vector, -1.0)

    def _table(self) -> tuple[Floats, Floats]:
        """(rows, n, columns), the torque last; and the prior's width of each column after the payload's."""
        rows, drive = self.rows, self.fitted.dynamics.drive
        carried = rows.payload @ self.vector[:10]
        heavier = np.abs(rows.load + drive.at_motors(carried * self.scale)) - np.abs(rows.load)
        frictions = rows.friction, rows.velocity, rows.direction, rows.direction * heavier
        at_motors = np.abs(drive.at_motors(np.diag(self.usual))).sum(axis=0)
        doubts = [_FRICTION_DRIFT * at_motors / np.maximum(_rms(x), 0.1) for x in frictions]
        doubts[3] = np.minimum(doubts[3], 0.3)
        doubts += [self.offset_doubt, np.full(len(self.scale), _SCALE_DOUBT if self.known else 1e-9)]
        unit = np.eye(len(self.scale))
        # scale·Y·p, linear about the last estimate of both.
        columns = [
            rows.payload * self.scale[:, None],
            *(x[:, None] * drive.arm.coupling.T for x in frictions),
            np.broadcast_to(unit, (len(carried), *unit.shape)),
            carried[:, None] * unit,
            (rows.left + (self.scale - 1) * carried)[..., None],
        ]
        return np.concatenate(columns, axis=2), np.concatenate(doubts)

    def intervals(self) -> tuple[Floats, Floats]:
        """The quantities and their intervals' half widths, each the jackknife's or the posterior's."""
        whole, count = np.sum(self.blocks, axis=0), len(self.blocks)
        values = self._quantities(self.vector)
        left_out = [
            self._quantities(solve(whole - x * (1 - 1e-9), self.prior, self.vector)) for x in self.blocks
        ]
        jackknife = float(stdtrit(max(1, count - 1), 0.975)) * np.std(left_out, axis=0) * np.sqrt(count - 1)
        covariance = invert_positive(whole[:-1, :-1] + curvature(self.prior, self.vector)[1])
        steps = 1e-4 * np.sqrt(np.diag(covariance))
        slopes = (
            np.array([self._quantities(self.vector + x) - values for x in np.diag(steps)]) / steps[:, None]
        )
        return values, np.maximum(jackknife, 1.96 * np.sqrt(np.diag(slopes.T @ covariance @ slopes).clip(0)))

    def _quantities(self, vector: Floats) -> Floats:
        mass, centre, tensor = inertia.to_central(inertia.to_pseudo(vector[:10]))
        return np.concatenate([[mass], centre, tensor[_UPPER], 1 + vector[-len(self.scale) :]])


def _rms(signal: Floats) -> Floats:
    return np.sqrt(np.mean(signal**2, axis=0))
