"""Universal Robots' RTDE records, as their `record.py` writes them."""

import re
from dataclasses import replace
from pathlib import Path

from torquefit.base.setup import LogSetup
from torquefit.logs._source import Source
from torquefit.logs._text import Table, has_header

_HEADER = re.compile(r'\s*"?timestamp"?[ ,;\t].*\b(actual|target)_q_0\b')
# `target_moment` and the other targets are the controller's plan, not measurements.
_SIGNALS = {
    "actual_q": "position",
    "actual_qd": "velocity",
    "actual_current": "current",
    "actual_current_as_torque": "torque",
    "target_q": "command",
}


def claims(path: Path, head: bytes) -> bool:
    return has_header(head, _HEADER)


def read(path: Path, setup: LogSetup) -> list[Source]:
    source = Table(path, setup).source("RTDE")
    names = {f"{field}_{k}": f"{signal}[{k}]" for field, signal in _SIGNALS.items() for k in range(6)}
    facts = {"clock": "the controller's, since it started"}
    return [replace(source.renamed(names | {"timestamp": "time"}), seconds=("time",), facts=facts)]
