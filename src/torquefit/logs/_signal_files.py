"""Joins a folder that has one file per signal into one source."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from torquefit.base.errors import InputError
from torquefit.base.setup import LogSetup
from torquefit.logs._clock import find_clock, time_columns
from torquefit.logs._names import SIGNALS
from torquefit.logs._source import Source


def signal_files(setup: LogSetup) -> list[str]:
    """The position's file first."""
    names = list(dict.fromkeys(name for signal in SIGNALS if (name := getattr(setup, signal).file)))
    if names and not setup.position.file:
        raise InputError(
            "[log.position] file", "Other signals name their files, and it does not.", "Name it too."
        )
    return names


def join(folder: Path, setup: LogSetup, read: Callable[[Path], Source]) -> Source:
    """The rows are the position file's. Another file's columns are named `<file>:<column>`."""
    (_, main), *others = ((name, read(folder / name)) for name in signal_files(setup))
    columns = main.load(main.columns).columns
    rows = len(columns[main.columns[0]])
    for name, source in others:
        own = source.load(source.columns).columns
        if setup.rate is None and (setup.time.column is not None or time_columns(source)):
            clocks = find_clock(main, setup), find_clock(source, setup)
            wanted, time = (c.seconds(x) for x, c in zip((columns, own), clocks, strict=True))
            order = np.argsort(time, kind="stable")[: np.isfinite(time).sum()]
            if not len(order) or time[order[0]] > np.nanmax(wanted) or time[order[-1]] < np.nanmin(wanted):
                raise InputError(
                    source.name, f"Its times do not overlap those of {main.name}.", "Put both on one clock."
                )
            if name == setup.command.file:  # A command stands until the next.
                latest = np.searchsorted(time[order], wanted, "right")
                own = {key: np.append(np.nan, values[order])[latest] for key, values in own.items()}
            else:
                own = {
                    key: np.interp(wanted, time[order], x[order], np.nan, np.nan) for key, x in own.items()
                }
        elif (count := len(own[source.columns[0]])) != rows:
            cause = f"It has {count} rows and {main.name} has {rows}, with no time to match them by."
            raise InputError(source.name, cause, "Cut both to the rows that belong together.")
        columns |= {f"{name}:{key}": x for key, x in own.items() if key not in time_columns(source)}
    sources = [main, *(source for _, source in others)]
    files = [file for source in sources for file in source.files]
    joined = Source.of(str(folder), "one file per signal", files, columns, seconds=main.seconds)
    return replace(
        joined, digest=hashlib.sha256("".join(source.digest for source in sources).encode()).hexdigest()
    )
