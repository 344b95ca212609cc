"""The jobs of a twin: from a robot and logs of commands and positions to simulator files."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path

import msgspec
import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.base.errors import DataError, InputError
from torquefit.base.files import PathLike, check_outputs, write_files
from torquefit.base.findings import Finding
from torquefit.base.progress import notify
from torquefit.export.twins import limitations, twin_into_mjcf, twin_mjcf, twin_python
from torquefit.jobs._csv import csv_parts
from torquefit.jobs._outputs import write_results
from torquefit.kernels.servos import SETTINGS
from torquefit.logs import Episodes, Recording, as_episodes, only_recording, recordings
from torquefit.model import Input, Model, fitted_of, terms
from torquefit.prepare import (
    Prepared,
    accepted,
    held_out,
    kept_marks,
    motion_marks,
    prepare_commanded,
    repeats,
    split,
)
from torquefit.report import as_json
from torquefit.report.twins import render_twin, twin_summary
from torquefit.robot import Arm, Robot, arm_of
from torquefit.twin import (
    FittedTwin,
    Start,
    Stretch,
    Twin,
    TwinErrors,
    assess,
    commanded,
    encode,
    fit_stretches,
    play_log,
    size_of,
    stretches_of,
    wrong_zero,
)

OUTPUTS = ("twin.ttwin", "report.html", "summary.json", "robot.xml")
_FEWEST_SECONDS, _LEAST_TRAVEL = 5.0, 0.02  # s, and rad
_HELD = 0.2  # rad that a joint with no command may sag or be shaken
_UNEXPLAINED = 0.6  # of a joint's motion


def fit_twin(
    robot: Robot,
    episodes: Episodes,
    *,
    test: Episodes | None = None,
    model: Model | None = None,
    seed: int = 0,
    output: PathLike | None = None,
    accept: str | Sequence[str] = (),
) -> Twin:
    """Fit a simulator twin to logs of commands and positions. They need no torque.

    Args:
        robot: The arm's description and setup.
        episodes: The logs to fit. They are checked first.
        test: Logs that are only scored: they choose nothing.
        model: A torque model of this arm. Its links replace the description's, and its friction and
            rotor inertias fix the gains that the load leaves open.
        seed: Varies where the search starts.
        output: A folder for the twin, the report, the summary and the MJCF.
        accept: Codes of findings that should not stop the fit.

    Returns:
        The fitted twin.

    Raises:
        InputError: If an argument is wrong, a signal is missing, or an output cannot be written.
        DataError: If the logs are hand-guided or too short, or a check finds an error that is not accepted.
    """
    from torquefit.jobs._fit import description_input

    if not isinstance(seed, Integral) or seed < 0:
        raise InputError("seed", f"It is {seed!r}.", "Give a whole number, zero or more.", "bad-argument")
    arm, accept = arm_of(robot), accepted(accept)
    logs = split(as_episodes(episodes, robot), as_episodes(test, robot), arm)
    earlier = model._files if model is not None and fitted_of(model) else ()
    inputs = (*robot._inputs, *earlier, *(file for log in (*logs.train, *logs.test) for file in log.files))
    if output is not None:
        check_outputs([Path(output) / name for name in OUTPUTS], inputs)

    train = prepare_commanded(logs.train, arm, accept, new_twin=True)
    start = _start(train, model, accept)
    shown = list(_stretches(train.logs, start, _FEWEST_SECONDS))
    tests = prepare_commanded(logs.test, start.arm, accept, new_twin=False) if logs.test else None
    tested = list(_stretches(tests.logs, start)) if tests else []  # a bad one should not wait for the fit
    _require_motion(start, shown, accept)
    doubts = _require_zeros(start, shown, accept)
    fitted = fit_stretches(start, shown, int(seed))
    _require_following(fitted, shown, accept)

    read = [Input("train", log.name, log.digest) for log in train.logs]
    read += [Input("test", log.name, log.digest) for log in tests.logs] if tests else []
    results = msgspec.structs.replace(
        fitted.results,
        notices=list(dict.fromkeys([*logs.notices, *train.notices, *(tests.notices if tests else ())])),
        findings=[*doubts, *train.faults, *(tests.faults if tests else ())],
        inputs=[description_input(arm), *read],
    )
    fitted = replace(fitted, results=results, marks=kept_marks(train.logs, start.arm, motion_marks))
    if tests:
        fitted = replace(
            fitted, results=msgspec.structs.replace(results, test=_errors(fitted, tests.logs, tested))
        )
    if output is not None:
        _write(fitted, tested or shown, Path(output), inputs)
    return Twin(fitted, inputs)


def _start(train: Prepared[Arm], model: Model | None, accept: Sequence[str]) -> Start:
    arm, driven = train.arm, commanded(train.logs, train.arm)
    if held := ", ".join(np.array(arm.names)[~driven]):
        train.notices.append(f"These joints have no command, so the twin holds them still: {held}.")
        notify(train.notices[-1:])
    if model is None and not arm.has_masses:
        if "no-masses" not in accept:
            cause = "Its links lack their masses, so gravity and every gain of a twin would be a guess."
            mend = (
                "Give each link an <inertial>, or pass a torque model as --model. "
                "(For a twin that only moves like the arm, pass --accept no-masses.)"
            )
            raise DataError(arm.urdf.source, cause, mend, code="no-masses")
        train.notices.append("The description lacks its masses, so every gain and torque is only a guess.")
        notify(train.notices[-1:])
    if model is None:
        return Start(arm, driven, arm.prior)
    fitted_of(model).dynamics.require_physics("--model")
    dynamics = fitted_of(model).variants["plain_mjcf_export"]
    theirs, drives = dynamics.drive.arm, np.zeros((len(arm.names), len(SETTINGS)))
    own, other = (
        {(x.name, x.child): [x.xyz, x.rpy, x.axis] for x in y.urdf.joints.values()} for y in (arm, theirs)
    )
    if own.keys() != other.keys() or not all(np.allclose(own[key], other[key], atol=0.005) for key in own):
        cause = f"It was fitted with other links or joints than those of {arm.urdf.source}."
        raise InputError("--model", cause, "Give the description that it was fitted with.", "mismatch")
    for name, kind in (("armature", terms.RotorInertia), ("friction", terms.Coulomb)):
        values = dict(zip(theirs.names, dynamics.coefficient(kind), strict=True))
        drives[:, SETTINGS.index(name)] = [values.get(joint, 0.0) for joint in arm.names]
    return Start(arm, driven, arm.links_from(theirs, dynamics.links), drives)


def _stretches(logs: Sequence[Recording], start: Start, seconds: float = 0.0) -> Iterator[Stretch]:
    usable = 0.0
    for stretch in (x for log in logs for x in stretches_of(log, start.arm, start.driven)):
        travel = np.ptp(stretch.position, axis=0) * ~start.driven / _sizes(start.arm)
        if travel.max() > _HELD:
            joint = start.arm.names[travel.argmax()]
            cause = f"{joint} moves and has no command, so the twin could not follow it."
            mend = "Name its column with [log.command] columns. If its links are light, [log] ignore it."
            raise InputError(stretch.log, cause, mend, code="missing-signal")
        usable += stretch.seconds
        yield stretch
    if usable <= seconds:
        cause = f"Only {usable:.1f} s of it have commands and positions without a break."
        mend = "Record at least ten seconds of motion; a minute is better."
        raise DataError(logs[0].source.name, cause, mend, code="too-little-data")


def _sizes(arm: Arm) -> Floats:
    return np.array([size_of(joint) for joint in arm.joints])


def _require_motion(start: Start, stretches: Sequence[Stretch], accept: Sequence[str]) -> None:
    moved, asked = (
        np.max([np.ptp(getattr(x, signal), axis=0) for x in stretches], axis=0) / _sizes(start.arm)
        for signal in ("position", "command")
    )
    if (np.minimum(moved, asked) < _LEAST_TRAVEL).all():
        cause, mend = "No joint moves with its command.", "Record the arm while it follows changing commands."
        raise DataError(stretches[0].log, cause, mend, code="excitation")
    _refuse_lost(start.arm, (asked > 2 * _HELD) & (moved < _LEAST_TRAVEL), stretches, accept)


def _require_zeros(start: Start, stretches: Sequence[Stretch], accept: Sequence[str]) -> list[Finding]:
    """A wrong zero puts gravity in the wrong place. The result is the finding, if it was accepted."""
    if (found := wrong_zero(start, stretches)) is None:
        return []
    if found.code not in accept:
        mend = (
            f"Give its zero and direction in your setup file, as [log.{found.subject or 'position'}] "
            f"offset and sign. (If the log is right as it is, pass --accept {found.code}.)"
        )
        raise DataError(found.file, found.evidence, mend, code=found.code)
    notify([str(found)])
    return [found]


def _require_following(fitted: FittedTwin, stretches: Sequence[Stretch], accept: Sequence[str]) -> None:
    """No servo explains commands of another joint, or in another unit or sign."""
    errors, spread = (
        np.zeros(len(fitted.arm.names)),
        np.concatenate([x.position for x in stretches]).std(axis=0),
    )
    errors[fitted.plant.driven] = fitted.results.validation.twin
    moves = spread > 2 * _LEAST_TRAVEL * _sizes(fitted.arm)
    _refuse_lost(fitted.arm, moves & (errors > _UNEXPLAINED * spread), stretches, accept)


def _refuse_lost(arm: Arm, lost: Flags, stretches: Sequence[Stretch], accept: Sequence[str]) -> None:
    if lost.any() and "command-mismatch" not in accept:
        cause = f"The commands explain little of how {', '.join(np.array(arm.names)[lost])} moved."
        mend = (
            "Check that they are positions of these joints, in the same order, unit and sign, and not the "
            "end effector's. (If they are right, pass --accept command-mismatch.)"
        )
        raise DataError(stretches[0].log, cause, mend, code="command-mismatch")


def _errors(fitted: FittedTwin, logs: Sequence[Recording], stretches: Iterable[Stretch]) -> TwinErrors:
    training = {source.sha256 for source in fitted.results.inputs if source.role == "train"}
    on = f"the test log {logs[0].name}" if len(logs) == 1 else f"{len(logs)} test logs"
    seen = [
        x.name for x in logs if x.digest in training or repeats(x, fitted.arm, fitted.marks, motion_marks)
    ]
    if seen:
        on = f"motion that is NOT held out: the twin was fitted on {', '.join(seen)}"
    return assess(fitted, stretches, on, not seen)


def _write(fitted: FittedTwin, shown: Sequence[Stretch], folder: Path, inputs: Sequence[Path]) -> None:
    said, paths = limitations(fitted), [folder / name for name in OUTPUTS]
    contents = encode(fitted), render_twin(fitted, shown, said), as_json(twin_summary(fitted, said))
    files = dict(zip(paths, contents, strict=False))
    write_results("twin", files, {paths[-1]: lambda path: {path: twin_mjcf(fitted, path)}}, inputs)


def measure_twin(twin: Twin, episodes: Episodes, accept: str | Sequence[str]) -> TwinErrors:
    """Return a twin's errors on some logs."""
    fitted = twin._fitted
    logs = [log.on(fitted.arm) for log in held_out(recordings(episodes))]
    logs = prepare_commanded(logs, fitted.arm, accepted(accept), new_twin=False).logs
    for log in logs:
        log.require("command", fitted.results.validation.joints)
    return _errors(fitted, logs, _stretches(logs, Start(fitted.arm, fitted.plant.driven, fitted.plant.links)))


def write_played(twin: Twin, episode: Episodes, path: Path, accept: Sequence[str]) -> None:
    """Do the job of `predict` for a twin. Mimic joints have columns too."""
    arm = twin._fitted.arm
    log = only_recording(episode).on(arm)
    inputs = [*twin._files, *log.files]
    check_outputs([path], inputs)
    parts = play_log(twin._fitted.plant, log, accept)
    names = ["time", *(f"{joint}_position" for joint in arm.tree_joints)]
    write_files({path: csv_parts(names, ([own, *arm.tree.to_joints(q)] for own, q in parts))}, inputs)


def export_twin(twin: Twin, path: PathLike, *, to: str = "mjcf", into: PathLike | None = None) -> None:
    """Write a twin for a simulator. The file says what it cannot express, and what that costs.

    Args:
        twin: A fitted or sampled twin.
        path: The file to write.
        to: "mjcf", or "mjlab" or "isaaclab" for a Python module with their actuators.
        into: Your own MJCF of this arm. The result is then a copy of it with the twin's servos put in.

    Raises:
        InputError: If the file cannot be written, or with the code `mismatch` if `into` is another arm.
            With the code `unsupported` if a setting of its own makes MuJoCo play the twin otherwise.
    """
    if not isinstance(twin, Twin):
        mend = "Give what torquefit.fit_twin or torquefit.load_twin returned."
        raise InputError("twin", f"A {type(twin).__name__} is not a twin.", mend, "bad-argument")
    fitted, destination = twin._fitted, Path(path)
    if to == "mjcf":
        content = twin_into_mjcf(fitted, Path(into), destination) if into else twin_mjcf(fitted, destination)
    elif to in ("mjlab", "isaaclab") and into is None:
        content = twin_python(fitted, to)
    else:
        cause = f"A twin cannot be written as '{to}'{' into a file' * bool(into)}."
        raise InputError(
            "--to", cause, "Choose mjcf, mjlab or isaaclab; --into goes with mjcf.", "bad-argument"
        )
    write_files({destination: content}, [*twin._files, *([Path(into)] if into else [])])
