"""Writes a model as a simulator's file."""

from pathlib import Path

from torquefit.base.files import PathLike, write_files
from torquefit.export import to_mjcf, urdf_files
from torquefit.model import Model, fitted_of


def export_urdf(model: Model, path: PathLike) -> None:
    """Write the original URDF with the fitted inertias, damping and friction.

    Args:
        model: A fitted model.
        path: The file to write. Relative meshes stay found from there, if need be as copies beside it.

    Raises:
        InputError: If the file cannot be written, or is one of the model's inputs.
    """
    write_files(urdf_files(fitted_of(model).variants["urdf_export"], Path(path)), model._files)


def export_mjcf(model: Model, path: PathLike, *, into: PathLike | None = None) -> None:
    """Write an MJCF with the fitted inertias, armature, damping and friction.

    Args:
        model: A fitted model.
        path: The file to write.
        into: Your own MJCF of this arm. The result is then a copy of it with the fitted values put in.

    Raises:
        InputError: If the file cannot be written, or with the code `mismatch` if `into` is another arm.
    """
    dynamics = fitted_of(model).variants["mjcf_export"]
    if into is None:
        write_files({Path(path): to_mjcf(dynamics)}, model._files)
    else:
        from torquefit.export.existing_mjcf import into_mjcf

        write_files({Path(path): into_mjcf(dynamics, Path(into), Path(path))}, [*model._files, Path(into)])
