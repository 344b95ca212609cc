"""Writes a model for a real-time controller."""

from pathlib import Path

from torquefit.base.errors import InputError
from torquefit.base.files import PathLike, read_bytes, write_files
from torquefit.export.c import to_c
from torquefit.model import Model, fitted_of, to_onnx


def export_c(model: Model, path: PathLike) -> None:
    """Write the model and its guard as C99.

    Args:
        model: A causal model.
        path: The source file, which ends in .c and names the functions. A header is written beside it.

    Raises:
        InputError: If the name is no C name, the model looks ahead, or another's header would be replaced.
    """
    files, header = to_c(fitted_of(model), Path(path)), Path(path).with_suffix(".h")
    if header.is_file() and b"written by torquefit" not in read_bytes(header)[:200]:
        raise InputError(
            header,
            "The header would replace this file, which is not its own.",
            "Choose another name.",
            code="exists",
        )
    write_files(files, model._files)


def export_onnx(model: Model, path: PathLike) -> None:
    """Write one control tick of the model as ONNX, with its state as an input and an output.

    Raises:
        InputError: If the extra `onnx` is not installed, or the file cannot be written.
    """
    write_files({Path(path): to_onnx(fitted_of(model).dynamics)}, model._files)
