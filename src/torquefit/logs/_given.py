"""Logs as callers hold them: episodes, paths, tables, or a list of those."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from torquefit.base.errors import InputError
from torquefit.logs._episode import Episode
from torquefit.logs._read import Readable, read
from torquefit.logs._recording import Recording
from torquefit.logs.readers import is_table
from torquefit.robot import Robot, arm_of

Episodes = Episode | Readable | Sequence[Episode | Readable]


def listed(episodes: Episodes | None) -> list[object]:
    """Return what was given as a list, which is empty for None. A frame itself has no truth value."""
    if isinstance(episodes, Iterable) and not isinstance(episodes, str | bytes) and not is_table(episodes):
        return list(episodes)
    return [] if episodes is None else [episodes]


def recordings(episodes: Episodes) -> Iterator[Recording]:
    """Yield the recording behind each episode, or raise an `InputError` for what is no log."""
    if not (given := listed(episodes)):
        raise InputError("episodes", "There are none.", "Give at least one.", code="bad-argument")
    for log in given:
        if isinstance(log, Episode):
            yield log._recording
        elif isinstance(log, str | os.PathLike) or is_table(log):
            yield from (episode._recording for episode in read(cast(Readable, log)))
        else:
            mend = "Give episodes, paths, data frames or dictionaries of arrays."
            raise InputError("episodes", f"A {type(log).__name__} is not a log.", mend, code="bad-argument")


def as_episodes(episodes: Episodes | None, robot: Robot) -> list[Episode]:
    """Return episodes, with paths and tables read once and by the robot's setup."""
    arm_of(robot)
    found: list[Episode] = []
    for log in listed(episodes):
        is_read = not (isinstance(log, str | os.PathLike) or is_table(log))
        found += [cast(Episode, log)] if is_read else read(cast(Readable, log), robot=robot)
    return found


def only_recording(episode: Episodes) -> Recording:
    """Return the recording behind a single episode, or raise an `InputError` for several."""
    first, *others = recordings(episode)
    if others:
        cause = f"It is one of {len(others) + 1} episodes, and a prediction is of one."
        raise InputError(first.name, cause, "Give one log at a time.", code="bad-argument")
    return first
