"""Estimates a real arm's parameters with a family's estimator."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from torquefit.base.errors import InputError
from torquefit.base.files import check_outputs
from torquefit.base.progress import notify
from torquefit.base.setup import Setup
from torquefit.diagnose import DIAGNOSIS
from torquefit.export import urdf_files
from torquefit.family import OUTPUTS, as_dynamics, described, kinematics, require_kinematics
from torquefit.jobs._outputs import write_results
from torquefit.logs import Episodes, recordings
from torquefit.prepare import prepare
from torquefit.report import as_json, render_estimate
from torquefit.robot import Arm, Robot

_SAME_GRAVITY = 0.1  # m/s²


def run_estimate(
    path: Path, episodes: Episodes, folder: Path | None, robot: Robot | None, accept: Sequence[str]
) -> dict[str, Any]:
    """Estimate an arm's masses, inertias and friction with a family's estimator.

    Args:
        path: The estimator's file.
        episodes: Logs with every joint's torque.
        folder: Where to write `estimate.json`, a page and a URDF, if anywhere.
        robot: The user's arm. Its kinematics are checked, and the URDF is a copy of its own.
        accept: Codes of errors that should not stop the work.

    Returns:
        The content of `estimate.json`.

    Raises:
        InputError: If the estimator is damaged, or is for other joints, kinematics or gravity; or if the
            URDF is refused, once the other files are written.
        DataError: If a log fails a check or is too short, or the arm lies outside the family.
    """
    from torquefit.family.estimation import estimate
    from torquefit.family.estimator import decode

    trained = decode(path)
    arm, logs = trained.estimator.arm, list(recordings(episodes))
    target = _require_alike(robot._arm if robot else _as_set_up(arm, logs[0].given), arm, path)
    logs = [log.on(target) for log in logs]
    inputs = [path, *(robot._inputs if robot else ()), *(file for log in logs for file in log.files)]
    check_outputs([folder / name for name in OUTPUTS] if folder else [], inputs)
    for log in logs:
        if missing := [name for name in arm.names if name not in log.joints]:
            cause = f"It lacks {', '.join(missing)}, so it is not of the arm that {path} was trained for."
            mend = "Train on a family round this arm; or, if only the names differ, use [log] rename."
            raise InputError(log.name, cause, mend, code="mismatch")
    target_prior = target.with_prior(trained.estimator.prior.mean[:, :10])
    logs = prepare(logs, target_prior, "every torque", accept=accept, diagnose=DIAGNOSIS).logs

    found = estimate(trained, logs, accept)
    notify(text for _, text in found.warnings)
    level = trained.calibration.level(trained.outcome.robots["validation"])
    data = described(arm, found.estimate, trained.estimator.population, found.seconds, level, found.warnings)
    if folder:
        page = render_estimate(arm, data, *found.torques(arm))
        files = {folder / name: x for name, x in zip(OUTPUTS[:-1], (as_json(data), page), strict=True)}
        dynamics = as_dynamics(target, found.estimate.value)
        exports = {folder / OUTPUTS[-1]: lambda destination: urdf_files(dynamics, destination, path)}
        write_results("estimate", files, exports, inputs)
    return data


def _as_set_up(arm: Arm, given: Setup | None) -> Arm:
    """The estimator's arm, with whatever the logs' setup says of the mount and the drives."""
    if given is None:
        return arm
    said = {
        key: x for key in ("gravity", "transmission") if (x := getattr(given, key)) != getattr(Setup(), key)
    }
    setup = msgspec.structs.replace(arm.setup, **said, locked=arm.setup.locked | given.locked)
    return Arm(arm.urdf, setup, "setup")


def _require_alike(users: Arm, trained: Arm, path: Path) -> Arm:
    if not np.allclose(users.setup.gravity, trained.setup.gravity, rtol=0, atol=_SAME_GRAVITY):
        cause = f"It is for a gravity of {trained.setup.gravity}, and your arm's is {users.setup.gravity}."
        raise InputError(
            path, cause, "Give `family generate` and `family estimate` the same --setup.", code="mismatch"
        )
    return require_kinematics(users, trained.names, kinematics(trained.tree), path)
