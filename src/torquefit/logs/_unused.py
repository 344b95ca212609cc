"""Setup keys that cannot reach a log, because of how it was read. None is dropped without a word."""

import msgspec

from torquefit.base.errors import InputError
from torquefit.base.setup import LogSetup, Setup
from torquefit.logs._source import Source
from torquefit.robot import Arm


def refuse_late_keys(source: Source, setup: LogSetup) -> None:
    """For a setup that comes with the robot, after the file was opened without it."""
    late = {"topic": setup.topic, "delimiter": setup.delimiter, "decimal": setup.decimal}
    late["position.file"] = setup.position.file
    for key in filter(late.get, late) if source.files and source.applied is None else ():
        cause = f"It was opened without the robot's setup, whose [log] {key} says how to open it."
        raise InputError(source.name, cause, "Use torquefit.read(path, robot=robot).")


def unused_keys(source: Source, given: Setup | None, arm: Arm | None) -> list[str]:
    notes = []
    log = msgspec.structs.replace(given.log, ignore=[]) if given else LogSetup()
    if source.applied and log not in (LogSetup(), msgspec.structs.replace(source.applied.log, ignore=[])):
        notes.append(
            "A dataset's episodes are converted once, so of the setup's [log] only ignore is applied. "
            "To change more, add the raw log again with that setup, and exclude this episode."
        )
    if not source.files and log != LogSetup():
        notes.append("The robot's [log] setup is applied to these arrays.")
    for setup, when in ((given, "read"), (source.applied, "added")):
        if setup and arm and (keys := _robot_keys_unlike(setup, arm.setup)):
            notes.append(
                f"The setup that it was {when} with has its own {' and '.join(keys)}, which the dynamics "
                "do not use: they keep the setup that the robot was loaded with."
            )
    return notes


def _robot_keys_unlike(own: Setup, used: Setup) -> list[str]:
    unlike = {
        "gravity": own.gravity not in (Setup().gravity, used.gravity),
        "[locked]": not own.locked.items() <= used.locked.items(),
        "[transmission]": own.transmission not in (None, used.transmission),
    }
    return [key for key, differs in unlike.items() if differs]
