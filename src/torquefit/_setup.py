"""The setup file: what a log and a URDF cannot say."""

import math
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from torquefit._files import PathLike, read_bytes
from torquefit.errors import InputError, suggest

VERSION = 1
_SEE_DOCS = "docs/setup.md lists every key with an example."


class Transmission(msgspec.Struct, frozen=True):
    matrix: list[list[float]]  # motor angles = matrix · joint angles
    joints: list[str] | None = None  # the matrix's columns; by default, every fitted joint


class LogSetup(msgspec.Struct, frozen=True):
    ignore: list[str] = []  # joints whose columns are not read


class Setup(msgspec.Struct, frozen=True):
    version: int = VERSION
    gravity: tuple[float, float, float] = (0.0, 0.0, -9.81)  # m/s², in the root link's frame
    locked: dict[str, float] = {}  # joint → the position at which it is held
    transmission: Transmission | None = None
    log: LogSetup = LogSetup()


SetupLike = PathLike | Mapping[str, Any] | None


def setup_name(setup: SetupLike) -> str:
    return "setup" if setup is None or isinstance(setup, Mapping) else str(setup)


def load_setup(setup: SetupLike) -> Setup:
    """From a TOML file, or from a mapping with the same keys."""
    source = setup_name(setup)
    if setup is None:
        return Setup()
    if isinstance(setup, Mapping):
        table = _plain(setup)
    else:
        try:
            table = tomllib.loads(read_bytes(Path(setup)).decode("utf-8-sig"))
        except UnicodeDecodeError:
            raise InputError(source, "It is not UTF-8 text.", "Save it as UTF-8.") from None
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(source, f"It is not valid TOML: {error}.", "Correct the file there.") from None
    if table.get("version", VERSION) != VERSION:
        cause = f"It has version {table['version']!r}, and this torquefit reads version {VERSION}."
        raise InputError(source, cause, "Upgrade torquefit, or correct the version.")
    _check(table, msgspec.inspect.type_info(Setup), source, [])
    try:
        return msgspec.convert(table, Setup)
    except msgspec.ValidationError as error:
        raise InputError(source, f"{str(error).replace('$.', '')}.", _SEE_DOCS) from None


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _check(value: Any, kind: Any, source: str, path: list[str]) -> None:
    """Refuses unknown keys and numbers that are not finite, both of which msgspec would let by."""
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(source, f"'{'.'.join(path)}' holds {value}.", "Give a finite number.")
    if isinstance(value, list):
        for item in value:
            _check(item, None, source, path)
    if isinstance(value, dict):
        tables = [k for k in getattr(kind, "types", [kind]) if isinstance(k, msgspec.inspect.StructType)]
        known = {field.name: field.type for table in tables for field in table.fields}
        for key, item in value.items():
            if tables and key not in known:
                cause = f"'{'.'.join([*path, str(key)])}' is not a key of the setup file."
                raise InputError(source, cause, suggest(str(key), known))
            _check(item, known.get(key), source, [*path, str(key)])
