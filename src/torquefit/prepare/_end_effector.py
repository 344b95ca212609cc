"""Commanded poses of the end effector as the joints' targets, by inverse kinematics."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.base.setup import LogSetup
from torquefit.logs import Columns, Recording, Source
from torquefit.robot import Arm

_ORIENTATIONS: tuple[tuple[str, Callable[[Floats], Rotation]], ...] = (
    *((names, Rotation.from_rotvec) for names in ("wx wy wz", "rx ry rz")),
    *((names, lambda x: Rotation.from_euler("xyz", x)) for names in ("roll pitch yaw", "rx ry rz")),
    ("qx qy qz qw", Rotation.from_quat),
)
_LEVER = 0.15  # m that count as much as a radian
_SAME_FRAME, _REACHED = 0.015, 0.001  # m
_ITERATIONS, _DAMPING, _NUDGE = 12, 1e-3, 1e-6
_SAMPLED_ROWS = 300


class _Targets(NamedTuple):
    """Poses in the root link's frame, by row."""

    position: Floats  # (rows, 3)
    orientation: Floats | None  # (rows, 3, 3)

    def at(self, rows: slice) -> "_Targets":
        return _Targets(self.position[rows], None if self.orientation is None else self.orientation[rows])


def with_joint_targets(log: Recording, arm: Arm) -> Recording:
    """Return a log whose actions are poses of a link with the joints' commands, and any other log as it is.

    Raises:
        InputError: If the poses are of no link, cannot be reached, or leave the joints' targets open.
    """
    action = {
        re.split(r"[._]", key.lower().removesuffix(".pos"))[-1]: x
        for key, x in log.source.streams.get("action", {}).items()
    }
    if not {"x", "y", "z"} <= action.keys() or "time" not in log.source.columns:
        return log
    rows = log.as_logged(["position", "command"])
    position, command = rows.signals["position"], rows.signals.get("command", {})
    q = np.column_stack([position.get(name, np.zeros(len(rows.time))) for name in arm.names])
    latest = np.searchsorted(action["time"], log.source.load(["time"]).columns["time"], "right") - 1
    action = {key: x[latest.clip(0)] for key, x in action.items()}
    sound = np.isfinite([*q.T, *action.values()]).all(axis=0)
    if 2 * len(command) > len(position) or position.keys().isdisjoint(arm.names) or not sound.any():
        return log
    link, targets = _commanded_link(log, arm, q[sound], {key: x[sound] for key, x in action.items()})
    solved = _solved(
        log, arm, link, targets, q[sound], [x in position and x not in command for x in arm.names]
    )
    columns = {"time": rows.time, **{f"{joint}_position": x for joint, x in position.items()}}
    columns |= {f"{joint}_command": x for joint, x in command.items()}
    for joint, values in solved.items():
        columns[f"{joint}_command"] = np.full(len(q), np.nan)
        columns[f"{joint}_command"][sound] = values
    note = f"Its actions are poses of {link}, and the joints' commands are their inverse kinematics."
    old = log.source
    source = Source.of(
        old.name, old.format, old.files, columns, seconds=("time",), notes=(*log.guesses, note)
    )
    return replace(log, source=replace(source, digest=old.digest)).with_setup(LogSetup())


def _commanded_link(log: Recording, arm: Arm, q: Floats, action: Columns) -> tuple[str, _Targets]:
    """The link and the reading of the orientation by which the arm is nearest to its actions."""
    some = slice(None, None, len(q) // _SAMPLED_ROWS + 1)
    readings = _readings(action)
    errors = {
        (link, k): _errors(arm, link, x.at(some), q[some])
        for k, x in enumerate(readings)
        for link in arm.frames
    }
    link, k = min(errors, key=lambda key: np.median(np.linalg.norm(errors[key], axis=1)))
    # Trailing its target puts the link on any side of it, and a tool that the description lacks on one.
    if (apart := np.linalg.norm(np.median(errors[link, k], axis=0))) > _SAME_FRAME:
        cause = f"Its actions are not poses of a link: the nearest, {link}, is about {apart:.2g} m from them."
        raise _refusal(log, cause, "If they are a tool's, in m and rad, add that tool to the description.")
    return link, readings[k]


def _readings(action: Columns) -> list[_Targets]:
    position = np.column_stack([action[key] for key in "xyz"])
    known = [(names.split(), read) for names, read in _ORIENTATIONS if set(names.split()) <= action.keys()]
    tables = [(np.column_stack([action[key] for key in names]), read) for names, read in known]
    usable = [(x, read) for x, read in tables if x.shape[1] == 3 or x.any(axis=1).all()]
    return [_Targets(position, read(x).as_matrix()) for x, read in usable] or [_Targets(position, None)]


def _errors(arm: Arm, link: str, targets: _Targets, q: Floats) -> Floats:
    """(rows, 3 or 6): from the link to its targets, along its own axes and in m."""
    frame = arm.frames[link]
    poses = arm.tree.poses(q)[frame.body] @ frame.in_body
    to_link = poses[:, :3, :3].swapaxes(1, 2)
    errors = np.einsum("sij,sj->si", to_link, targets.position - poses[:, :3, 3])
    if targets.orientation is None:
        return np.asarray(errors)
    return np.hstack([errors, _LEVER * Rotation.from_matrix(to_link @ targets.orientation).as_rotvec()])


def _solved(log: Recording, arm: Arm, link: str, targets: _Targets, q: Floats, free: list[bool]) -> Columns:
    """Damped least squares from the measured positions, which keeps the arm's own branch."""
    nudges = _NUDGE * np.eye(len(free))[free]
    for _ in range(_ITERATIONS):
        errors = _errors(arm, link, targets, q)
        slopes = np.stack([errors - _errors(arm, link, targets, q + x) for x in nudges], axis=2) / _NUDGE
        normal = slopes.swapaxes(1, 2) @ slopes + _DAMPING**2 * np.eye(len(nudges))
        steps = np.linalg.solve(normal, slopes.swapaxes(1, 2) @ errors[..., None])[..., 0]
        q = q + steps.clip(-0.3, 0.3) @ nudges / _NUDGE
    moving = np.abs(slopes).max(axis=(0, 1)) > _DAMPING
    if (missed := np.quantile(np.linalg.norm(errors, axis=1), 0.95)) > _REACHED:
        cause = f"Its actions are poses that {link} misses by {missed:.2g} m at best."
        raise _refusal(log, cause, "Check that the description is this arm's.")
    if not moving.any() or np.median(np.linalg.matrix_rank(slopes, tol=_DAMPING)) < moving.sum():
        cause = f"Its actions are poses of {link}, which many sets of joint angles reach."
        raise _refusal(log, cause, "The controller chose among them.")
    names, values = np.array(arm.names)[free][moving], q[:, free][:, moving]
    return dict(zip(names.tolist(), values.T, strict=True))


def _refusal(log: Recording, cause: str, mend: str) -> InputError:
    mend += " Record the joints' targets beside those of the end effector."
    return InputError(log.source.name, cause, mend, code="missing-signal")
