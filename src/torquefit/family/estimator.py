"""A trained network with all that turns a log into parameters and intervals, and the file that holds it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from torquefit.base.archive import Format, Header, pack
from torquefit.base.arrays import Floats
from torquefit.base.setup import Setup
from torquefit.family import _drives
from torquefit.family._bodies import BodyPrior
from torquefit.family._coordinates import as_table, from_coordinates, to_coordinates
from torquefit.family._least_squares import FamilyPrior, Posterior
from torquefit.family._network import Design, Encoder, Features, varying_entries
from torquefit.family._parameters import NAMES, NEVER_NEGATIVE, to_linear
from torquefit.family._result import Calibration, Estimate, Population
from torquefit.family._scores import TrainingResult
from torquefit.robot import Arm, inertia, read_urdf

_BATCH = 64
# The network corrects least squares only so far, since it may never have seen such a log.
_FARTHEST_STATISTIC, _LARGEST_STEP, _WIDEST = 4.0, 3.0, 2.5
_NARROWEST = 1e-4  # of the family's deviation
_ROOM = 0.05  # of a range
_OFTEN = 0.05  # of the time
_SLOWER = 0.5  # times the slowest run's RMS speed
_ROUGHER = 2.0  # times the largest misfit
_FARTHER = 1.2  # times the largest distance
_FORMAT = Format("torquefit estimator", 2, "Give the file that `torquefit family train` wrote.")
_MOST_WIDTH, _MOST_LAYERS, _MOST_LENGTHS = 512, 16, 16


@dataclass(frozen=True, eq=False)
class Estimator:
    """A network, with all that turns a log into parameters and their deviations."""

    design: Design
    network: Encoder
    features: Features
    prior: FamilyPrior
    population: Population
    statistics_scaling: Floats  # (2, statistics): centres and scales

    @classmethod
    def untrained(
        cls,
        design: Design,
        features: Features,
        prior: FamilyPrior,
        population: Population,
        statistics_scaling: Floats,
        dropout: float = 0.0,
    ) -> "Estimator":
        outputs = population.mean.size * (1 + design.informed)
        network = Encoder(design, len(features.centre), statistics_scaling.shape[1], outputs, dropout)
        return cls(design, network, features, prior, population, statistics_scaling)

    @property
    def arm(self) -> Arm:
        return self.prior.arm

    def outputs(
        self, windows: Floats, posteriors: Sequence[Posterior], steps: np.ndarray | None = None
    ) -> torch.Tensor:
        """Of (windows, steps, 3, n) signals. The informed network needs a posterior for each."""
        return self.outputs_of(self.features(windows), posteriors, steps)

    def outputs_of(
        self, features: np.ndarray, posteriors: Sequence[Posterior], steps: np.ndarray | None
    ) -> torch.Tensor:
        """As `outputs`, of the windows' features."""
        centre, scale = self.statistics_scaling
        statistics = np.reshape([posterior.statistics for posterior in posteriors], (-1, len(centre)))
        statistics = np.clip((statistics - centre) / scale, -_FARTHEST_STATISTIC, _FARTHEST_STATISTIC)
        places = None if steps is None else torch.as_tensor(steps, device=self.network.positions.device)
        return self.network(self.tensor(features), self.tensor(statistics), places)

    def mean_output(self, windows: Floats, posterior: Posterior | None) -> torch.Tensor:
        batches = np.split(windows, range(_BATCH, len(windows), _BATCH))
        with torch.no_grad():
            self.network.eval()
            parts = [self.outputs(batch, [posterior] * len(batch) if posterior else []) for batch in batches]
        return torch.cat(parts).mean(dim=0)

    def decode(
        self, outputs: torch.Tensor, posteriors: Sequence[Posterior]
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """(batch, n, 12) twice: the tables, and their deviations up to the calibration."""

        def tensor(array: object) -> torch.Tensor:
            return torch.as_tensor(np.array(array), dtype=outputs.dtype, device=outputs.device)

        outputs = outputs.reshape(len(outputs), -1, *self.population.mean.shape)
        usual = tensor(self.population.deviation)
        if not self.design.informed:
            table = tensor(self.population.mean) + usual * outputs[:, 0]
            return table, (usual + ~(usual > 0)).expand_as(table)
        start, step, deviation = map(
            tensor, zip(*((g.coordinates, g.step, g.deviation) for g in posteriors), strict=True)
        )
        table = from_coordinates(start + step * _LARGEST_STEP * torch.tanh(outputs[:, 0] / _LARGEST_STEP))
        deviation = deviation + _NARROWEST * usual + ~(usual > 0)
        return table, deviation * torch.exp(_WIDEST * torch.tanh(outputs[:, 1] / _WIDEST))

    def answer(self, output: torch.Tensor, posterior: Posterior | None) -> tuple[Floats, Floats]:
        """A possible table and its deviations, from the mean of a log's outputs."""
        table, deviation = (
            x[0].numpy() for x in self.decode(output.cpu().double()[None], [posterior] if posterior else [])
        )
        linear = (
            posterior.constraint.projected(to_linear(table))
            if posterior and posterior.constraint
            else to_linear(table)
        )
        table = as_table(to_coordinates(linear, self.prior.mean))
        return np.where(self.population.varies, table, self.population.mean), deviation

    def with_intervals(self, table: Floats, half_width: Floats) -> Estimate:
        half_width = half_width * self.population.varies
        low = table - half_width
        return Estimate(table, np.where(NEVER_NEGATIVE, low.clip(0), low), table + half_width)

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.network.positions.device)


@dataclass(frozen=True, eq=False)
class TrainingRange:
    """The motion, torques and robots that an estimator was trained on."""

    low: Floats  # (2, n), of the positions and the velocities
    high: Floats
    slowest: Floats  # (n,), the least RMS speed of a run
    misfit: Floats  # (1,), the largest share of a run's torque that least squares left unexplained
    distance: Floats  # (1,), the largest of a robot from the family's mean

    @classmethod
    def of(cls, runs: Iterable[Floats], posteriors: Sequence[Posterior]) -> "TrainingRange":
        figures = [
            (x[:, :2].min(axis=0), x[:, :2].max(axis=0), np.sqrt((x[:, 1] ** 2).mean(axis=0))) for x in runs
        ]
        low, high, speed = map(np.array, zip(*figures, strict=True))
        misfit, distance = np.max(
            [(posterior.misfit, posterior.distance) for posterior in posteriors], axis=0
        )[:, None]
        return cls(low.min(axis=0), high.max(axis=0), speed.min(axis=0), misfit, distance)

    def row_sums(self, signals: Floats) -> Floats:
        """(3, n), sums over the rows: of positions outside, of velocities outside, of squared speeds."""
        room = _ROOM * (self.high - self.low)
        outside = (signals[:, :2] < self.low - room) | (signals[:, :2] > self.high + room)
        return np.vstack([outside.sum(axis=0), (signals[:, 1] ** 2).sum(axis=0)])

    def warnings(self, arm: Arm, row_means: Floats, posterior: Posterior) -> list[tuple[str, str]]:
        """Codes and sentences, for what makes the intervals less sure."""
        odd = {
            ("other-positions", "goes where they never did"): row_means[0] > _OFTEN,
            ("faster", "moves faster than they did"): row_means[1] > _OFTEN,
            ("slower", "moves far less than any of theirs"): np.sqrt(row_means[2]) < _SLOWER * self.slowest,
        }
        names, doubt = np.array(arm.names), "so the intervals may be too narrow"
        unlike = f"The motion is unlike that of the training robots, {doubt}"
        warnings = [
            (code, f"{unlike}: {', '.join(names[joints])} {how}.")
            for (code, how), joints in odd.items()
            if joints.any()
        ]
        if posterior.misfit > _ROUGHER * self.misfit[0]:
            own, usual = (f"{100 * share:.3g}%" for share in (posterior.misfit, self.misfit[0]))
            cause = (
                f"The torques are unlike those of the training robots, {doubt}: rigid links and plain "
                f"friction leave {own} of them unexplained, against {usual} at most in training."
            )
            warnings.append(("other-torques", f"{cause} A family with more --noise allows for more."))
        return warnings

    def outside(self, posterior: Posterior) -> list[tuple[str, str]]:
        """The cause and the mend, if the arm is not one that the family could hold."""
        if (ratio := posterior.distance / self.distance[0]) <= _FARTHER:
            return []
        cause = (
            f"The arm lies outside the family: it is {ratio:.2g} times as far from its mean as any of its "
            "robots. So the values are drawn towards the family's, and the intervals are too narrow."
        )
        return [(cause, "Widen --mass-spread, --friction or --max-payload, or vary the robot.urdf of a fit.")]


@dataclass(frozen=True, eq=False)
class TrainedEstimator:
    """All that an estimator's file holds."""

    estimator: Estimator
    calibration: Calibration
    training_range: TrainingRange
    outcome: TrainingResult


class _Manifest(Header):
    joints: tuple[str, ...]
    setup: Setup
    design: Design
    lengths: list[float]  # s, of the logs that the intervals were calibrated on
    outcome: TrainingResult


def encode(trained: TrainedEstimator) -> bytes:
    """Return the content of an estimator's file."""
    estimator, calibration = trained.estimator, trained.calibration
    arm, features, prior = estimator.arm, estimator.features, estimator.prior
    assert prior.bodies
    # The keys are those of the format's version 1, whatever the classes are called.
    groups: dict[str, dict[str, Floats]] = {
        "features": {"centre": features.centre, "scale": features.scale},
        "belief": {"mean": prior.mean, "root": prior.root, "seconds": np.array([prior.seconds])},
        "population": vars(estimator.population),
        "familiar": vars(trained.training_range),
        "weights": {name: value.cpu().numpy() for name, value in estimator.network.state_dict().items()},
    }
    groups["bodies"] = vars(prior.bodies)
    groups["belief"] |= {} if prior.drives is None else {"drives": prior.drives}
    arrays = {f"{group}/{name}": array for group, own in groups.items() for name, array in own.items()}
    arrays |= {"clue_scaling": estimator.statistics_scaling, "factors": calibration.factors}
    described = arm.names, arm.setup.stored, estimator.design, calibration.seconds.tolist(), trained.outcome
    return pack(
        _Manifest(_FORMAT.name, _FORMAT.version, *described), arrays, {"robot.urdf": arm.urdf.content}
    )


def decode(path: Path) -> TrainedEstimator:
    """Read an estimator's file.

    Raises:
        InputError: If it is no such file, is damaged, or has a newer version.
    """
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
        statistics_scaling = archive.array("clue_scaling", 2, count * (2 * len(NAMES) + 1))
        factors = archive.array("factors", len(manifest.lengths), *table)
        bodies = inertia.to_pseudo(np.array([mean, to_linear(population.mean)])[..., :10])
        sizes = features.scale, statistics_scaling[1], seconds, np.linalg.eigvalsh(bodies)
        if min(x.min() for x in sizes) <= 0 or min(factors.min(), population.deviation.min()) < 0:
            raise ValueError("a scale or an inertia is not positive")

        spread, shape = manifest.outcome.family.spread, (2, len(_drives.TERMS), count)
        refined = (
            BodyPrior(**group("bodies", mean=table, root=square, axes=(count, 3, 3)))
            if manifest.version > 1
            else None
        )
        drives = archive.array("belief/drives", *shape) if spread and spread.drives else None
        prior = FamilyPrior(arm, mean, root, float(seconds[0]), refined, drives)
        estimator = Estimator.untrained(design, features, prior, population, statistics_scaling)
        shapes = {name: tuple(value.shape) for name, value in estimator.network.state_dict().items()}
        estimator.network.load_state_dict(
            {k: torch.from_numpy(x) for k, x in group("weights", **shapes).items()}
        )
        training_range = TrainingRange(
            **group("familiar", low=(2, count), high=(2, count), slowest=(count,), misfit=(1,), distance=(1,))
        )
        return TrainedEstimator(
            estimator, Calibration(np.array(manifest.lengths), factors), training_range, manifest.outcome
        )


def _check(manifest: _Manifest, arm: Arm) -> None:
    design, lengths = manifest.design, manifest.lengths
    if arm.names != manifest.joints:
        raise ValueError("its joints are not its URDF's")
    sized = 0 < design.heads <= design.width <= _MOST_WIDTH and 0 < design.layers <= _MOST_LAYERS
    if not sized or design.width % design.heads or design.width % 2:
        raise ValueError("its network has no possible size")
    if not 0 < len(lengths) <= _MOST_LENGTHS or lengths != sorted(lengths):
        raise ValueError("its lengths do not rise")
