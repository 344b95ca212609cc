"""Writes a model for a real-time controller."""

from pathlib import Path

from torquefit._files import PathLike, write_files
from torquefit.export.c import to_c
from torquefit.model import Model


def export_c(model: Model, path: PathLike) -> None:
    """Writes the model and its guard as C99: `path`, which ends in .c, and a header beside it."""
    write_files(to_c(model._fitted, Path(path)), model._files)
