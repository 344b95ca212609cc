"""A recording's rows, in the order of an arm's joints."""

import numpy as np

from torquefit._arrays import Flags
from torquefit.errors import DataError
from torquefit.logs import Recording
from torquefit.robot import Arm
from torquefit.signals import Samples

_ABSURD = 1e8  # in SI units


def load_samples(
    recording: Recording, arm: Arm, *, velocity: bool, torque: bool, part: int | None = None
) -> Samples:
    """The torque is required if it is asked for; the velocity is taken if it is there."""
    wanted = {
        "position": True,
        "velocity": velocity and recording.has("velocity", arm.names),
        "torque": torque,
    }
    table = recording.load(arm.names, [signal for signal in wanted if wanted[signal]], part)
    for signal in table.keys() - {"time"}:
        if max(table[signal].max(initial=0), -table[signal].min(initial=0)) > _ABSURD:
            row, joint = np.unravel_index(np.abs(table[signal]).argmax(), table[signal].shape)
            cause = f"'{arm.names[joint]}_{signal}' is {table[signal][row, joint]:.3g}, which no arm reaches."
            raise DataError(
                f"{recording.name}, time {table['time'][row]:g}", cause, "Check its unit, or remove the row."
            )
    return Samples(table["time"], table["position"], table.get("velocity"), table.get("torque"))


def turning(arm: Arm) -> Flags:
    """The joints whose logged angle may wrap."""
    return np.logical_not(arm.tree.slides)


def doubt_notice(recording: Recording, arm: Arm, doubted: Flags) -> list[str]:
    if not doubted.any():
        return []
    joints = ", ".join(name for name, doubt in zip(arm.names, doubted, strict=True) if doubt)
    return [
        f"{recording.name}: The logged velocity of {joints} disagrees with the positions, so it was "
        "derived from them instead. Check its unit and sign, and that time is in seconds."
    ]
