"""Physically possible robot arm dynamics from a URDF and joint logs.

The names in `__all__` and the command line are the public interface. Every submodule is private.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

if _TYPE_CHECKING:
    from torquefit.base.errors import DataError, InputError, TorquefitError
    from torquefit.control import Adapter, ContactObserver, Guard, StateFilter
    from torquefit.jobs import (
        adapt,
        check,
        contacts,
        evaluate,
        excite,
        export_c,
        export_casadi,
        export_latex,
        export_mjcf,
        export_onnx,
        export_python,
        export_urdf,
        fit,
        payload,
        simulate,
    )
    from torquefit.jobs.comparison import compare
    from torquefit.jobs.twins import export_twin, fit_twin
    from torquefit.logs import Episode, read
    from torquefit.model import Model, Stream, load
    from torquefit.robot import Robot
    from torquefit.twin import Twin, load_twin

__all__ = [
    "Adapter",
    "ContactObserver",
    "DataError",
    "Episode",
    "Guard",
    "InputError",
    "Model",
    "Robot",
    "StateFilter",
    "Stream",
    "TorquefitError",
    "Twin",
    "adapt",
    "check",
    "compare",
    "contacts",
    "evaluate",
    "excite",
    "export_c",
    "export_casadi",
    "export_latex",
    "export_mjcf",
    "export_onnx",
    "export_python",
    "export_twin",
    "export_urdf",
    "fit",
    "fit_twin",
    "load",
    "load_twin",
    "payload",
    "read",
    "simulate",
]
_PACKAGES = (
    "base.errors",
    "logs",
    "robot",
    "model",
    "control",
    "jobs",
    "twin",
    "jobs.twins",
    "jobs.comparison",
)


def __getattr__(name: str) -> object:
    """Imports on first use, lightest package first, so that `torquefit --help` stays quick."""
    if name == "__version__":
        return _import_module("importlib.metadata").version("torquefit")
    if name in __all__:
        for package in _PACKAGES:
            if (value := getattr(_import_module(f"torquefit.{package}"), name, None)) is not None:
                globals()[name] = value
                return value
    raise AttributeError(f"module 'torquefit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
