"""Delimited text of any dialect."""

from pathlib import Path

from torquefit.base.setup import LogSetup
from torquefit.logs._source import Source
from torquefit.logs._table import Table

FORMAT = "text"


def read(path: Path, setup: LogSetup) -> list[Source]:
    return [Table(path, setup).source(FORMAT)]
