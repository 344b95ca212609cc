"""`estimate.json`: the parameters with their intervals, which a fit can take as its prior."""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from torquefit.base.archive import Format, Header
from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.base.tables import aligned
from torquefit.family._parameters import NAMES, to_linear, units
from torquefit.family._population import LEVEL, Population
from torquefit.kernels import Tree
from torquefit.robot import Arm, inertia

FILE = "estimate.json"
OUTPUTS = (FILE, "report.html", "robot.urdf")
_FORMAT = Format("torquefit estimate", 1, f"Give the {FILE} that `torquefit family estimate` wrote.")
# By the width of an interval over the family's own.
_LABELS = {"determined": 0.3, "narrowed": 0.75, "unknown": np.inf}
_SAME = 1e-5  # m or rad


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


def described(
    arm: Arm, estimate: Estimate, population: Population, seconds: float, warnings: list[str]
) -> dict[str, Any]:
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
    return msgspec.to_builtins(_Result(*head, seconds, LEVEL, warnings, parameters))


def estimate_text(data: dict[str, Any]) -> str:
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
    """The (n, 10) links of the estimate at `path`, none quite flat, as in `Arm.prior`; and its warnings."""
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
            raise InputError(path, f"It is for the joints {theirs}, and the logs have {ours}.", mend)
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
    """`arm` with only these joints free, if it then has the `wanted` kinematics."""
    mend = "Use a family round this arm:  torquefit family generate --robot ROBOT"
    if missing := [name for name in joints if name not in arm.names]:
        raise InputError(
            source, f"It is for other kinematics: {arm.urdf.source} lacks {', '.join(missing)}.", mend
        )
    arm = arm if arm.names == joints else arm.with_only(joints)
    differs = np.abs(kinematics(arm.tree) - wanted).max(axis=1) > _SAME
    if other := [
        name for name, own, odd in zip(joints, arm.names, differs, strict=True) if odd or name != own
    ]:
        cause = f"It is for other kinematics: {', '.join(other)} lie or turn otherwise in {arm.urdf.source}."
        raise InputError(source, cause, mend)
    return arm
