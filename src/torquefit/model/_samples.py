"""A recording's rows, in the order of an arm's joints."""

import numpy as np

from torquefit.base.arrays import Flags
from torquefit.base.errors import DataError
from torquefit.logs import Recording
from torquefit.prepare.signals import Samples
from torquefit.robot import Arm


def load_samples(
    recording: Recording, arm: Arm, part: int, velocity: bool = True, load: str = "torque"
) -> Samples:
    """One part, without its bad rows. `load` is the signal that stands as the torque."""
    table = recording.load(arm.names, [*_motion_signals(recording, arm, velocity), load], part)
    for signal in ("position", load):
        for joint in np.flatnonzero(np.isnan(table[signal]).any(axis=0)):
            cause = f"'{arm.names[joint]}_{signal}' is mostly empty, NaN or absurd."
            raise DataError(
                recording.name, cause, "Check its unit, or leave the joint out with [log] ignore."
            )
    return Samples(table["time"], table["position"], _usable(table.get("velocity")), table[load])


def load_every_row(recording: Recording, arm: Arm, velocity: bool) -> Samples:
    recording.require("position", arm.names)
    table = recording.load_every_row(arm.names, _motion_signals(recording, arm, velocity))
    return Samples(table["time"], table["position"], _usable(table.get("velocity")), None)


def _motion_signals(recording: Recording, arm: Arm, velocity: bool) -> list[str]:
    return ["position", "velocity"] if velocity and recording.has("velocity", arm.names) else ["position"]


def _usable(velocity: np.ndarray | None) -> np.ndarray | None:
    return velocity if velocity is not None and (np.abs(velocity) < 1e8).all() else None


def turning(arm: Arm) -> Flags:
    """The joints whose logged angle may wrap."""
    return np.logical_not(arm.tree.slides)


def doubt_notice(recording: Recording, arm: Arm, doubted: Flags) -> list[str]:
    if not doubted.any():
        return []
    joints = ", ".join(name for name, doubt in zip(arm.names, doubted, strict=True) if doubt)
    return [
        f"{recording.name}: The logged velocity of {joints} disagrees with the positions, so it was "
        "derived from them instead."
    ]
