"""Parameters with their intervals, and `estimate.json`, which a fit can take as its prior."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from torquefit.base.archive import Format, Header
from torquefit.base.arrays import Flags, Floats
from torquefit.base.errors import InputError
from torquefit.base.tables import aligned
from torquefit.family._parameters import NAMES, to_linear, units
from torquefit.kernels import Tree
from torquefit.robot import Arm, inertia

LEVEL = 0.9  # of the intervals
FILE = "estimate.json"
OUTPUTS = (FILE, "report.html", "robot.urdf")
_FORMAT = Format("torquefit estimate", 2, f"Give the {FILE} that `torquefit family estimate` wrote.")
# By the width of an interval over the family's own.
_LABELS = {"determined": 0.3, "narrowed": 0.75, "unknown": np.inf}
_SAME = 1e-5  # m or rad


@dataclass(frozen=True, eq=False)
class Population:
    """Of each entry of the table, over the family."""

    mean: Floats  # (n, 12)
    deviation: Floats  # zero for what is the same in every robot
    low: Floats  # as many lie between these as an interval should hold
    high: Floats

    @classmethod
    def of(cls, tables: Floats) -> "Population":
        low, high = np.quantile(tables, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
        return cls(tables.mean(axis=0), np.where(high - low > 1e-14, tables.std(axis=0), 0), low, high)

    @property
    def varies(self) -> Flags:
        return self.deviation > 0


@dataclass(frozen=True, eq=False)
class Calibration:
    """Split conformal intervals, for logs of a few lengths."""

    seconds: Floats  # (lengths,), rising
    factors: Floats  # (lengths, n, 12), from a deviation to half an interval

    def factor(self, seconds: float) -> Floats:
        weights = [np.interp(seconds, self.seconds, own) for own in np.eye(len(self.seconds))]
        return np.tensordot(weights, self.factors, 1)

    @staticmethod
    def level(robots: int) -> float:
        """The share of truths that the intervals hold. Even the largest of a few errors is often exceeded."""
        return min(LEVEL, robots / (robots + 1))

    @classmethod
    def warnings(cls, robots: int) -> list[str]:
        if (share := cls.level(robots)) >= LEVEL:
            return []
        cause = f"Only {robots} robots calibrated the intervals, so they hold {share:.0%}, not {LEVEL:.0%}."
        return [f"{cause} Train on a family of hundreds."]

    @staticmethod
    def needed(errors: Floats) -> Floats:
        """(n, 12), from (robots, n, 12) errors in deviations."""
        rank = min(len(errors), int(np.ceil(LEVEL * (len(errors) + 1))))
        return np.sort(np.abs(errors), axis=0)[rank - 1]


class Estimate(NamedTuple):
    """Tables, (..., n, 12)."""

    value: Floats
    low: Floats
    high: Floats


class _Parameter(msgspec.Struct):
    joint: str
    name: str
    unit: str
    value: float
    interval: tuple[float, float]
    family: tuple[float, float]
    label: str


class _Result(Header):
    robot: str
    joints: tuple[str, ...]
    kinematics: list[list[float]]
    seconds: float
    level: float
    warnings: list[str]
    parameters: list[_Parameter]
    warning_codes: list[str] = msgspec.field(default_factory=list)  # version 1 has none


def described(
    arm: Arm,
    estimate: Estimate,
    population: Population,
    seconds: float,
    level: float,
    warnings: list[tuple[str, str]],
) -> dict[str, Any]:
    """Return the content of `estimate.json`, for intervals that hold the share `level` of truths."""
    parameters, table = [], np.stack([*estimate, population.low, population.high], axis=-1).tolist()
    for joint, k in np.ndindex(estimate.value.shape):
        value, low, high, least, most = table[joint][k]
        labels = (name for name, share in _LABELS.items() if high - low < share * (most - least))
        label = next(labels) if population.varies[joint, k] else "fixed"
        unit = units(arm, joint)[k]
        parameters.append(
            _Parameter(arm.names[joint], NAMES[k], unit, value, (low, high), (least, most), label)
        )
    head = _FORMAT.name, _FORMAT.version, arm.urdf.name, arm.names, kinematics(arm.tree).tolist()
    codes, sentences = [code for code, _ in warnings], [text for _, text in warnings]
    return msgspec.to_builtins(_Result(*head, seconds, level, sentences, parameters, codes))


def estimate_text(data: dict[str, Any]) -> str:
    """Return the content of `estimate.json` as the command prints it."""
    rows = [
        [
            x["joint"],
            x["name"],
            f"{x['value']:.4g}",
            "{:.4g} to {:.4g}".format(*x["interval"]),
            x["unit"],
            x["label"],
        ]
        for x in data["parameters"]
        if x["label"] != "fixed"
    ]
    header = ["joint", "parameter", "estimate", f"{data['level']:.0%} interval", "unit", ""]
    return f"From {data['seconds']:.0f} s of motion:\n\n{aligned([header, *rows])}"


def read_prior(content: bytes, path: Path, arm: Arm) -> tuple[Floats, list[str]]:
    """Return an estimate's (n, 10) links, none quite flat, as in `Arm.prior`; and its warnings.

    Raises:
        InputError: If `content`, which was read from `path`, is damaged or is for other kinematics.
    """
    with _FORMAT.guarding(path):
        result = _FORMAT.decode(content, _Result, path)
        values = {(x.joint, x.name): x.value for x in result.parameters}
        table = np.array([[values[joint, name] for name in NAMES] for joint in result.joints])
        bodies = inertia.to_pseudo(to_linear(table)[:, :10])
        if not np.linalg.eigvalsh(bodies).min() > 0:
            raise ValueError("a link is not physically possible")
        if result.joints != arm.names:
            theirs, ours = ", ".join(result.joints), ", ".join(arm.names)
            mend = "Estimate with a family round this arm, with the same joints locked."
            raise InputError(
                path, f"It is for the joints {theirs}, and the logs have {ours}.", mend, code="mismatch"
            )
        wanted = np.reshape(result.kinematics, kinematics(arm.tree).shape)
        require_kinematics(arm, result.joints, wanted, path)
    return inertia.from_pseudo(np.array([inertia.thickened(body, 0.01) for body in bodies])), result.warnings


def prior_files(path: Path) -> list[Path]:
    """The estimate's own file, and then those that were written with it."""
    file = path / FILE if path.is_dir() else path
    return [file, *(file.with_name(name) for name in OUTPUTS[1:] if file.name == FILE)]


def kinematics(tree: Tree) -> Floats:
    """(n, 17): each joint's parent, whether it slides, its axis, and its 3×4 pose in its parent."""
    return np.column_stack([tree.parents, tree.slides, tree.axes, tree.placements[:, :3].reshape(-1, 12)])


def require_kinematics(arm: Arm, joints: tuple[str, ...], wanted: Floats, source: Path) -> Arm:
    """Return `arm` with only these joints free.

    Raises:
        InputError: If it then lacks the `wanted` (n, 17) kinematics, which are from the file `source`.
    """
    mend = "Use a family round this arm:  torquefit family generate --robot ROBOT"
    if missing := [name for name in joints if name not in arm.names]:
        raise InputError(
            source,
            f"It is for other kinematics: {arm.urdf.source} lacks {', '.join(missing)}.",
            mend,
            code="mismatch",
        )
    arm = arm if arm.names == joints else arm.with_only(joints)
    differs = np.abs(kinematics(arm.tree) - wanted).max(axis=1) > _SAME
    if other := [
        name for name, own, odd in zip(joints, arm.names, differs, strict=True) if odd or name != own
    ]:
        cause = f"It is for other kinematics: {', '.join(other)} lie or turn otherwise in {arm.urdf.source}."
        raise InputError(source, cause, mend, code="mismatch")
    return arm
