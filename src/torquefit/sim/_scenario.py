"""The scenario file: how a simulated arm differs from its URDF, and what controls, measures and meets it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from torquefit.base.errors import InputError, suggest
from torquefit.base.files import read_bytes
from torquefit.base.setup import SetupLike
from torquefit.sim._servo import BANDWIDTH

VERSION = 1
_SEE_DOCS = "docs/simulation.md lists every key."

# The bounds also keep out NaN and infinity.
Number = Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)]
Size = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
Share = Annotated[float, msgspec.Meta(ge=0, lt=1)]
Vector = tuple[Number, Number, Number]
# One number for every joint, one per joint in the robot's order, or some by the joint's name.
Sizes = Size | list[Size] | dict[str, Size]
Positives = Positive | list[Positive] | dict[str, Positive]


class _Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class ArmTable(_Table, frozen=True):
    """But for the first two, these replace the fields of `Plant`."""

    error: Share = 0.0
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    rotor_inertia: Sizes = {}
    viscous: Sizes = {}
    coulomb: Sizes = {}
    stribeck: Sizes = {}
    stribeck_speed: Positives = {}
    load_friction: Share | list[Share] | dict[str, Share] = {}
    stiffness: Positives = {}
    backlash: Sizes = {}


class ControllerTable(_Table, frozen=True):
    bandwidth: Annotated[float, msgspec.Meta(ge=1, le=1000)] = BANDWIDTH
    kp: Sizes = {}
    ki: Sizes = {}
    kd: Sizes = {}
    delay: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.0  # s
    adds_gravity: Literal["none", "urdf", "exact"] = "none"


class SensorTable(_Table, frozen=True):
    rate: Annotated[float, msgspec.Meta(ge=1, le=1000)] = 500.0  # Hz
    encoder_step: Sizes = {}
    velocity_noise: Sizes = {}
    torque_noise: Sizes = {}


class PayloadTable(_Table, frozen=True):
    mass: Positive  # kg
    centre: Vector = (0.0, 0.0, 0.0)  # m, in the link's frame
    radius: Size = 0.05  # m
    link: str | None = None
    time: Size = 0.0  # s


class PushTable(_Table, frozen=True):
    time: Size  # s
    seconds: Positive
    force: Vector  # N, in the base's frame
    point: Vector = (0.0, 0.0, 0.0)  # m, in the link's frame
    link: str | None = None


class Scenario(_Table, frozen=True):
    version: int = VERSION
    arm: ArmTable = ArmTable()
    controller: ControllerTable = ControllerTable()
    sensors: SensorTable = SensorTable()
    payload: list[PayloadTable] = []
    push: list[PushTable] = []


def load_scenario(given: SetupLike) -> tuple[Scenario, str]:
    """From a TOML file, or from a mapping with the same keys; and what messages call it."""
    source = "scenario" if given is None or isinstance(given, Mapping) else str(given)
    try:
        if given is None or isinstance(given, Mapping):
            table = msgspec.to_builtins(dict(given or {}), enc_hook=_plain)
        else:
            table = msgspec.toml.decode(read_bytes(Path(given)).removeprefix(b"\xef\xbb\xbf"))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, TypeError) as error:
        raise InputError(source, f"It cannot be read as TOML's values: {error}.", _SEE_DOCS) from None
    if table.get("version", VERSION) != VERSION:
        mend = f"This torquefit reads version {VERSION}: upgrade it, or correct the version."
        raise InputError(source, f"It has version {table['version']!r}.", mend)
    try:
        return msgspec.convert(table, Scenario), source
    except msgspec.ValidationError as error:
        if unknown := re.fullmatch(
            r"(?s)Object contains unknown field `(.*?)`(?: - at `\$\.(\w+).*)?", str(error)
        ):
            key, where = unknown.groups()
            cause = f"'{key}' is not a key of {f'[{where}]' if where else 'a scenario'}."
            raise InputError(source, cause, suggest(key, _TABLES[where].__struct_fields__)) from None
        raise InputError(source, f"{str(error).replace('$.', '')}.", _SEE_DOCS) from None


_TABLES: dict[str | None, type[_Table]] = {
    None: Scenario,
    "arm": ArmTable,
    "controller": ControllerTable,
    "sensors": SensorTable,
    "payload": PayloadTable,
    "push": PushTable,
}


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"it holds a {type(value).__name__}")
    return value.tolist()
