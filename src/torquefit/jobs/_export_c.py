"""Writes a model for a real-time controller."""

from pathlib import Path

from torquefit.base.errors import InputError
from torquefit.base.files import PathLike, read_bytes, write_files
from torquefit.export.c import to_c
from torquefit.model import Model, fitted_of


def export_c(model: Model, path: PathLike) -> None:
    """Writes the model and its guard as C99: `path`, which ends in .c, and a header beside it."""
    files, header = to_c(fitted_of(model), Path(path)), Path(path).with_suffix(".h")
    if header.is_file() and b"written by torquefit" not in read_bytes(header)[:200]:
        raise InputError(
            header, "The header would replace this file, which is not its own.", "Choose another name."
        )
    write_files(files, model._files)
