"""Orders the columns that could be a log's torque by how well the arm's dynamics explain each."""

from collections.abc import Sequence
from contextlib import suppress

import msgspec

from torquefit.base.errors import InputError, TorquefitError
from torquefit.base.findings import setup_lines
from torquefit.logs import Recording, UndecidedTorqueError
from torquefit.prepare._match import logged_arm
from torquefit.prepare._review import Diagnosis, review
from torquefit.prepare._trial import Reading
from torquefit.prepare.signals import Samples
from torquefit.robot import Arm


def require_known_torques(logs: Sequence[Recording], arm: Arm, diagnosis: Diagnosis) -> None:
    """Raise an InputError, with the best candidate first, if several columns could be a log's torque."""
    for log in logs:
        try:
            _ = log.mapping
        except UndecidedTorqueError as error:
            raise _ranked(error, log, arm, diagnosis) from None


def _ranked(error: UndecidedTorqueError, log: Recording, arm: Arm, diagnosis: Diagnosis) -> InputError:
    """The error with its suggested setup in the dynamics' order, or as it is if they cannot tell."""
    readings: list[list[Samples]] = []
    for columns in error.candidates:
        torque = msgspec.structs.replace(log.setup.torque, columns=columns)
        own = log.with_setup(msgspec.structs.replace(log.setup, torque=torque))
        readings.append([])
        with suppress(TorquefitError):  # A candidate that cannot be read comes last.
            arm = logged_arm(arm, [own])[0] or arm
            readings[-1] = [samples for _, samples in review([own], arm, "nothing", False, (), None).excerpts]
    if not any(readings):
        return error
    lines = [
        f"{setup_lines({'columns': error.candidates[x.index]})[0]}  # {_verdict(x)}"
        for x in diagnosis.rank(arm, readings)
    ]
    setup = "\n".join(["[log.torque]", lines[0], *(f"# {line}" for line in lines[1:])])
    return InputError(error.place, error.cause, f"Edit this, and pass it with --setup:\n{setup}", error.code)


def _verdict(reading: Reading) -> str:
    if reading.copied:
        return "a copy of another signal"
    if reading.computed:
        return "no noise and no friction, like a controller's own model"
    return f"an arm near the URDF leaves {min(reading.unexplained, 1):.0%} of it"
