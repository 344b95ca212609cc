"""PlotJuggler's CSV export: a row for every instant of any series, and empty cells for the others."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from torquefit.base.errors import InputError, suggest
from torquefit.base.setup import LogSetup
from torquefit.logs._names import is_commanded
from torquefit.logs._source import Columns, Source
from torquefit.logs._text import Table, has_header

# The clock is "time" since version 3.17. A spreadsheet may have moved it.
_HEADER = re.compile(r'\s*"?(__time"? *[,;\t]|time"? *[,;\t][ "]*/|/.*[,;\t][ "]*(__)?time[ "]*([,;\t]|$))')
_NAMED = re.compile(r"(?P<topic>.*)/(?P<joint>[^/]+)/(?P<field>position|velocity|effort|torque)")
_NUMBERED = re.compile(r"(?P<topic>.*)/(?P<field>position|velocity|effort)[.\[](?P<index>\d+)\]?")


def claims(path: Path, head: bytes) -> bool:
    return has_header(head, _HEADER)


def read(path: Path, setup: LogSetup) -> list[Source]:
    table = Table(path, setup).source("PlotJuggler")
    if "__time" not in table.columns and (setup.position.columns or setup.time.column):
        return [replace(table, format="text")]
    series = table.load(table.columns).columns
    received = series.get("__time", series.get("time", series[table.columns[0]]))
    topics: dict[str, dict[str, str]] = defaultdict(dict)
    for name in series:
        if match := _NUMBERED.fullmatch(name) or _NAMED.fullmatch(name):
            signal = match["field"].replace("effort", "torque")
            own = f"{match['joint']}_{signal}" if match.re is _NAMED else f"{signal}[{match['index']}]"
            topics[match["topic"]][own] = name
    # A table of one's own may have such names too. It is full, and has no messages' stamps.
    full = all(np.isfinite(values).mean() > 0.9 for values in series.values())
    if "__time" not in series and full and not any("/header/stamp" in name for name in series):
        return [replace(table, format="text")]
    if not topics:
        return [table]

    def rows_of(topic: str) -> Columns:
        """Those of the joints that are published together most; a gripper's are held onto them."""
        names = topics[topic]
        filled = np.array([np.isfinite(series[name]) for name in names.values()])
        patterns, counts = np.unique(filled, axis=0, return_counts=True)
        rows = np.flatnonzero(patterns[np.argmax(counts * patterns.any(axis=1))])
        latest = np.maximum.accumulate(filled * np.arange(filled.shape[1]), axis=1)
        latest = np.maximum(latest, filled.argmax(axis=1)[:, None])[:, rows]
        key = f"{topic}/header/stamp"
        stamp = series.get(key, received)
        for whole, fine in (("sec", "nanosec"), ("sec", "nsec"), ("secs", "nsecs")):
            if f"{key}/{whole}" in series and f"{key}/{fine}" in series:
                stamp = series[f"{key}/{whole}"] + 1e-9 * series[f"{key}/{fine}"]
        stamp = stamp[rows]
        held = {own: series[name][at] for (own, name), at in zip(names.items(), latest, strict=True)}
        return {
            "time": stamp if (stamp[1:] > 0).all() and len(np.unique(stamp)) > 1 else received[rows],
            **held,
        }

    measured = [topic for topic in topics if not is_commanded(topic)]
    if setup.topic is not None and setup.topic not in topics:
        raise InputError(
            path,
            f"It has no joint states on '{setup.topic}'.",
            suggest(setup.topic, topics),
            code="not-found",
        )
    if setup.topic is None and len(measured) != 1:
        cause = f"The measured joint states could be on any of: {', '.join(topics)}."
        raise InputError(
            path,
            cause,
            f'Choose one in your setup file:  [log]  topic = "{next(iter(topics))}"',
            code="ambiguous",
        )
    chosen = setup.topic or measured[0]
    streams = {topic: rows_of(topic) for topic in topics if topic != chosen}
    if len(commanded := [topic for topic in streams if is_commanded(topic)]) == 1:
        command = streams.pop(commanded[0])
        streams["command"] = {re.sub(r"position(?=$|\[)", "command", name): x for name, x in command.items()}
    return [
        Source.of(
            str(path),
            "PlotJuggler",
            [path],
            rows_of(chosen),
            seconds=("time",),
            streams=streams,
            joints=table.joints,
        )
    ]
