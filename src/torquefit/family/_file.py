"""The estimator file: a zip of a JSON manifest, the URDF and plain arrays."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from torquefit.base.archive import Format, Header, pack
from torquefit.base.arrays import Floats
from torquefit.base.setup import Setup
from torquefit.family._estimator import Estimator
from torquefit.family._familiar import Familiar
from torquefit.family._features import Features, varying_entries
from torquefit.family._least_squares import Belief
from torquefit.family._network import Design
from torquefit.family._parameters import NAMES, to_linear
from torquefit.family._population import Calibration, Population
from torquefit.family._scores import Outcome
from torquefit.robot import Arm, inertia, read_urdf

_FORMAT = Format("torquefit estimator", 1, "Give the file that `torquefit family train` wrote.")
_WIDEST, _DEEPEST, _MOST_LENGTHS = 512, 16, 16


@dataclass(frozen=True, eq=False)
class Trained:
    estimator: Estimator
    calibration: Calibration
    familiar: Familiar
    outcome: Outcome


class _Manifest(Header):
    joints: tuple[str, ...]
    setup: Setup
    design: Design
    lengths: list[float]  # s, of the logs that the intervals were calibrated on
    outcome: Outcome


def encode(trained: Trained) -> bytes:
    estimator, calibration = trained.estimator, trained.calibration
    arm, features, belief = estimator.arm, estimator.features, estimator.belief
    groups = {
        "features": {"centre": features.centre, "scale": features.scale},
        "belief": {"mean": belief.mean, "root": belief.root, "seconds": np.array([belief.seconds])},
        "population": vars(estimator.population),
        "familiar": vars(trained.familiar),
        "weights": {name: value.cpu().numpy() for name, value in estimator.network.state_dict().items()},
    }
    arrays = {f"{group}/{name}": array for group, own in groups.items() for name, array in own.items()}
    arrays |= {"clue_scaling": estimator.clue_scaling, "factors": calibration.factors}
    described = arm.names, arm.setup, estimator.design, calibration.seconds.tolist(), trained.outcome
    return pack(
        _Manifest(_FORMAT.name, _FORMAT.version, *described), arrays, {"robot.urdf": arm.urdf.content}
    )


def decode(path: Path) -> Trained:
    with _FORMAT.open(path) as archive:
        manifest = archive.manifest(_Manifest)
        arm = Arm(read_urdf(archive.member("robot.urdf"), f"{path}/robot.urdf"), manifest.setup, str(path))
        design, count = manifest.design, len(arm.names)
        _check(manifest, arm)

        def group(name: str, **shapes: tuple[int, ...]) -> dict[str, Floats]:
            return {key: archive.array(f"{name}/{key}", *shape) for key, shape in shapes.items()}

        table, entries = (count, len(NAMES)), varying_entries(arm.tree, design.jacobians)
        inputs, square = (3 * count + len(entries),), (count * len(NAMES),) * 2
        features = Features(arm.tree, entries, **group("features", centre=inputs, scale=inputs))
        mean, root, seconds = group("belief", mean=table, root=square, seconds=(1,)).values()
        population = Population(**group("population", mean=table, deviation=table, low=table, high=table))
        clue_scaling = archive.array("clue_scaling", 2, count * (2 * len(NAMES) + 1))
        factors = archive.array("factors", len(manifest.lengths), *table)
        bodies = inertia.to_pseudo(np.array([mean, to_linear(population.mean)])[..., :10])
        sizes = features.scale, clue_scaling[1], seconds, np.linalg.eigvalsh(bodies)
        if min(x.min() for x in sizes) <= 0 or min(factors.min(), population.deviation.min()) < 0:
            raise ValueError("a scale or an inertia is not positive")

        belief = Belief(arm, mean, root, float(seconds[0]))
        estimator = Estimator.untrained(design, features, belief, population, clue_scaling)
        shapes = {name: tuple(value.shape) for name, value in estimator.network.state_dict().items()}
        estimator.network.load_state_dict(
            {k: torch.from_numpy(x) for k, x in group("weights", **shapes).items()}
        )
        familiar = Familiar(
            **group("familiar", low=(2, count), high=(2, count), slowest=(count,), misfit=(1,), distance=(1,))
        )
        return Trained(
            estimator, Calibration(np.array(manifest.lengths), factors), familiar, manifest.outcome
        )


def _check(manifest: _Manifest, arm: Arm) -> None:
    design, lengths = manifest.design, manifest.lengths
    if arm.names != manifest.joints:
        raise ValueError("its joints are not its URDF's")
    sized = 0 < design.heads <= design.width <= _WIDEST and 0 < design.layers <= _DEEPEST
    if not sized or design.width % design.heads or design.width % 2:
        raise ValueError("its network has no possible size")
    if not 0 < len(lengths) <= _MOST_LENGTHS or lengths != sorted(lengths):
        raise ValueError("its lengths do not rise")
