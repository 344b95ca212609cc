"""Writes a model's equations: for NumPy, for a paper, and for CasADi."""

import tempfile
from pathlib import Path

from torquefit.base.errors import InputError
from torquefit.base.files import PathLike, write_files
from torquefit.export.equations import to_latex, to_python
from torquefit.model import Model, fitted_of

_FUNCTIONS = ("torque", "acceleration", "step")


def export_python(model: Model, path: PathLike) -> None:
    """Write the whole model as a readable Python module that needs only NumPy.

    Raises:
        InputError: If the model has a network, or the file cannot be written.
    """
    write_files({Path(path): to_python(fitted_of(model).dynamics)}, model._files)


def export_latex(model: Model, path: PathLike) -> None:
    """Write the whole model as a LaTeX document: its equation, kinematics, links and drive terms.

    Raises:
        InputError: If the model has a network, or the file cannot be written.
    """
    write_files({Path(path): to_latex(fitted_of(model).dynamics)}, model._files)


def export_casadi(model: Model, path: PathLike, *, function: str = "torque") -> None:
    """Write one of `Model.to_casadi`'s functions as a file that `casadi.Function.load` reads.

    Args:
        model: A fitted model.
        path: The file to write.
        function: "torque", "acceleration" or "step".

    Raises:
        InputError: If the extra `casadi` is missing, the model has a network, or the file cannot be written.
    """
    fitted_of(model)
    if function not in _FUNCTIONS:
        mend = f"Choose among {', '.join(_FUNCTIONS)}."
        raise InputError("function", f"There is no function {function!r}.", mend, code="bad-argument")
    with tempfile.TemporaryDirectory() as folder:
        getattr(model.to_casadi(), function).save(str(saved := Path(folder, "function.casadi")))
        write_files({Path(path): saved.read_bytes()}, model._files)
