"""How near estimates come to the truth."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.base.tables import aligned
from torquefit.family import _paper
from torquefit.family._folder import Family, Spec
from torquefit.family._parameters import KINDS, NAMES


class Scores(msgspec.Struct, frozen=True):
    r2_pooled: float  # about one mean of all min-max scaled targets, as in the paper
    rmse: float  # of those scaled targets
    r2_mean: float  # of the next
    r2_per_target: dict[str, float]  # each about its own mean
    r2_per_kind: dict[str, float]
    coverage: float | None  # the share of the truths that lie within their intervals

    def cells(self) -> list[str]:
        figures = self.r2_pooled, self.rmse, self.r2_mean, *self.r2_per_kind.values()
        return [*(f"{x:.3f}" for x in figures), "" if self.coverage is None else f"{self.coverage:.0%}"]


class TrainingResult(msgspec.Struct, frozen=True):
    """How the training went. The scores are of the test robots."""

    family: Spec
    robots: dict[str, int]  # by split
    steps: int
    curve: list[tuple[int, float, float]]  # on validation robots: steps, pooled R², mean R²
    whole_run: Scores
    one_window: Scores
    family_mean: Scores  # of answering with each target's mean
    kept_steps: int | None = None  # after which the validation robots were estimated best
    least_squares: Scores | None = None  # of an informed estimator without its network, on whole runs

    def data(self) -> dict[str, Any]:
        """As `family train --json` prints it: the scores of whole runs stand at the top."""
        data = msgspec.to_builtins(self)
        return data.pop("whole_run") | data

    def text(self) -> str:
        kinds = list(self.whole_run.r2_per_kind)
        rows = {
            "a whole run": self.whole_run,
            "one window": self.one_window,
            **({"a whole run, by least squares alone": self.least_squares} if self.least_squares else {}),
            "the family's mean": self.family_mean,
        }
        table = [["from", "pooled R²", "RMSE", "mean R²", *kinds, "in the intervals"]]
        table += [[name, *scores.cells()] for name, scores in rows.items()]
        trained = f"Trained for {self.steps} steps on {self.robots['training']} robots."
        if self.kept_steps == 0:
            alone = "least squares' alone" if self.least_squares else "the family's mean"
            trained += (
                f" No step helped on the validation robots, so none is kept, and the answer is {alone}."
            )
        elif self.kept_steps not in (None, self.steps):
            trained += (
                f" The weights after {self.kept_steps} were best on the validation robots, and are kept."
            )
        return f"{trained} On {self.robots['test']} others, with R² by kind of parameter:\n\n{aligned(table)}"


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores estimates on the parameters that vary, each scaled by its range in training."""

    names: list[str]
    targets: Flags  # (n, 12)
    low: Floats  # (targets,), over the training robots
    high: Floats

    @classmethod
    def of(cls, family: Family, grouped: bool | None = None) -> "Scorer":
        """If `grouped`, as in a published family, a link's inertias share one range, as does its centre.

        That is how the paper's authors scale them. Each range then starts near zero, and is far wider.
        """
        tables = family.tables[family.split("training")]
        targets = _paper.targets() if family.spec.spread is None else np.ptp(tables, axis=0) > 1e-14
        names = [f"{family.arm.names[joint]}.{NAMES[k]}" for joint, k in np.argwhere(targets)]
        low, high = tables.min(axis=0), tables.max(axis=0)
        if family.spec.published if grouped is None else grouped:
            for own in (np.equal(KINDS, kind) for kind in ("centre", "inertia")):
                low[:, own], high[:, own] = (
                    low[:, own].min(axis=1)[:, None],
                    high[:, own].max(axis=1)[:, None],
                )
        return cls(names, targets, low[targets], high[targets])

    def scores(
        self, truth: Floats, value: Floats, low: Floats | None = None, high: Floats | None = None
    ) -> Scores:
        """Of (robots, n, 12) tables."""
        scaled, estimated = ((x[:, self.targets] - self.low) / (self.high - self.low) for x in (truth, value))
        squares = ((estimated - scaled) ** 2).mean(axis=0)
        each, kinds = 1 - squares / scaled.var(axis=0), np.array(KINDS)[np.nonzero(self.targets)[1]]
        covered = None if low is None or high is None else ((low <= truth) & (truth <= high))[:, self.targets]
        return Scores(
            r2_pooled=float(1 - squares.mean() / scaled.var()),
            rmse=float(np.sqrt(squares.mean())),
            r2_mean=float(each.mean()),
            r2_per_target=dict(zip(self.names, each.tolist(), strict=True)),
            r2_per_kind={
                kind: float(each[kinds == kind].mean()) for kind in dict.fromkeys(KINDS) if kind in kinds
            },
            coverage=None if covered is None else float(covered.mean()),
        )
