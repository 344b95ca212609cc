"""Prepared logs as a twin takes them: stretches of commands and positions."""

from collections.abc import Iterator, Sequence

import numpy as np

from torquefit.base.arrays import Flags, Floats, Integers
from torquefit.base.errors import DataError, InputError
from torquefit.logs import Recording, stretches, usual_step
from torquefit.prepare import GAP
from torquefit.robot import Arm
from torquefit.twin._plant import Stretch

_LONGEST_STEP = 0.5  # s
_SHORTEST = 1.0  # s
_SETTLED = 10.0  # s, after which a pause in a log changes nothing more
_WRAP = 5.5  # rad; a smaller leap may be a step of the command


def commanded(logs: Sequence[Recording], arm: Arm) -> Flags:
    """Return which of the arm's joints have a command, as (n,).

    Raises:
        InputError: If the logs differ in that.
    """
    driven = np.array([any(log.has("command", [name]) for log in logs) for name in arm.names])
    for log in logs:
        log.require("command", np.array(arm.names)[driven].tolist())
    return driven


def stretches_of(log: Recording, arm: Arm, driven: Flags) -> Iterator[Stretch]:
    """Yield a log's unbroken stretches of sound rows, from each one's first command on."""
    for part in log.parts:
        rows = log.clean(part)
        position, command = _tables(rows.signals, arm, driven)
        for own in stretches(rows.time, GAP) if len(rows.time) else ():
            held = _held(command[own])
            known = np.isfinite(held).all(axis=1) & np.isfinite(position[own]).all(axis=1)
            time = rows.time[own][known]
            if len(time) > 2 and time[-1] - time[0] >= _SHORTEST:
                yield _stretch(log, arm, time, position[own][known], held[known])


def every_row(log: Recording, arm: Arm, driven: Flags) -> Iterator[tuple[Floats, Stretch]]:
    """Yield each part's times, and the part to play with its pauses cut short.

    Only the first position of the first part is to be used.

    Raises:
        DataError: If a first position or every command of a joint is missing, or time does not go on.
    """
    log.require("command", np.array(arm.names)[driven].tolist())
    last: tuple[float, Stretch] | None = None  # the row before: its time, and as it is played
    commanded = np.zeros(len(driven), bool)
    for part in log.parts:
        rows = log.as_logged(["position", "command"], part)
        if not len(rows.time):
            continue
        position, command = _tables(rows.signals, arm, driven)
        steps = np.diff(rows.time, prepend=last[0] if last else rows.time[0])
        late = ~((steps >= 0) & (steps < 1e20))
        _refuse(log, rows.numbers[late], "Its time is missing, or earlier than the row before.")
        if not last:
            first = rows.numbers[:1]
            if not np.isfinite(position[0]).all():
                _refuse(log, first, "A position is missing, and the twin starts from there.")
        commanded |= np.isfinite(command).any(axis=0)
        # The row before leads, so that held commands and whole turns go on from it.
        before = last[1] if last else Stretch(log.name, rows.time[:1], position[:1], command[:1])
        command = _held(np.vstack([before.command, command]))
        command = np.where(np.isfinite(command), command, position[0])  # until its first command, it stays
        position = np.vstack([before.command if last else before.position, position])
        time = np.cumsum(np.concatenate([before.time, np.minimum(steps, _SETTLED)]))
        played = _stretch(log, arm, time, position, command)[1:]
        last = rows.time[-1], played[np.array([-1])]
        yield rows.time, played
    if not commanded.all():
        _refuse(log, first, "A joint has no command in any row.")


def _refuse(log: Recording, numbers: Integers, cause: str) -> None:
    """Raises an error at the first of these rows, if there is any."""
    if len(numbers):
        place = f"{log.name}, {log.source.row_word} {numbers[0]}"
        raise DataError(place, cause, "Mend or remove that row.", code="not-finite")


def _tables(signals: dict[str, dict[str, Floats]], arm: Arm, driven: Flags) -> tuple[Floats, Floats]:
    position = np.column_stack([signals["position"][name] for name in arm.names])
    command = np.zeros_like(position)
    command[:, driven] = np.column_stack([signals["command"][arm.names[j]] for j in np.flatnonzero(driven)])
    return position, command


def _held(command: Floats) -> Floats:
    """A row with no command keeps the one before."""
    latest = np.where(np.isfinite(command), np.arange(len(command))[:, None], 0)
    return np.take_along_axis(command, np.maximum.accumulate(latest), axis=0)


def _stretch(log: Recording, arm: Arm, time: Floats, position: Floats, command: Floats) -> Stretch:
    if len(time) > 1 and (step := np.median(np.diff(time))) > _LONGEST_STEP and usual_step(time) < np.inf:
        cause = f"Its rows are {step:.3g} s apart, which is too slow to show a servo."
        raise DataError(log.name, cause, "Check that time is in seconds.", code="rate")
    for j, joint in enumerate(arm.joints):
        if joint.kind == "continuous":
            position[:, j], command[:, j] = np.unwrap([position[:, j], command[:, j]], _WRAP)
            apart = command[0, j] - position[0, j]
            command[:, j] -= 2 * np.pi * np.round(apart / (2 * np.pi)) * (abs(apart) > _WRAP)
        low, high = joint.limits or (-1e6, 1e6)
        slack = 5 * (high - low) if joint.kind == "prismatic" else np.pi
        if command[:, j].any() and not low - slack < (far := max(command[:, j], key=abs)) < high + slack:
            cause = f"The command of {joint.name} reaches {far:.4g}, which is far beyond its range."
            mend = 'Give its unit in your setup file, such as  [log.command]  unit = "deg"'
            raise InputError(log.name, cause, mend, code="degrees")
    return Stretch(log.name, time, position, command)
