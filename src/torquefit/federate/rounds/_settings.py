"""What the coordinator chooses for a training, and the limits that each site puts on that."""

from collections.abc import Mapping
from typing import Literal

import msgspec

from torquefit.base.errors import InputError

Kind = Literal["residual", "gru"]
StrategyName = Literal["fedavg", "fedprox", "fedcubeq", "fedcubenq", "uniform", "rarity"]

MOST_STEPS, MOST_BATCH, MOST_CLIP, MOST_NOISE = 100_000, 8192, 1000.0, 1000.0
# Beyond these, a single batch would decide an update.
MOST_RATE, MOST_PROXIMAL = 0.1, 1.0
LEAST_BATCH = 64  # ticks
_LEAST_DRAWN = 256  # ticks in all the batches of an update
_RATE = 0.015  # in the first round; it falls evenly to nothing
_FLAGS = {"steps": "--site-steps", "noise": "--update-noise"}


class RoundSettings(msgspec.Struct, frozen=True):
    """The coordinator's choices. Each site may clip harder, add more noise or take larger batches.

    Raises:
        InputError: With the code `bad-argument` and the flag as its place, if a value is out of range.
    """

    network: Kind = "residual"
    strategy: StrategyName = "fedavg"
    rounds: int = 30
    per_round: int = 4  # sites
    steps: int = 50  # at a site, in a round
    quorum: int = 2  # the fewest sound updates that make a round
    clip: float = 0.0  # the greatest length of an update; zero for any
    noise: float = 0.0  # the deviation of what a site adds to each weight, in units of `clip`
    seed: int = 0
    batch: int | None = None  # ticks; by default, as suits the network
    rate: float | None = None  # a steady learning rate, in place of the falling one
    proximal: float = 0.75  # FedProx's μ

    def __post_init__(self) -> None:
        ranges = {
            "rounds": (1, 100_000),
            "per_round": (1, 10_000),
            "steps": (1, MOST_STEPS),
            "quorum": (1, self.per_round),
            "seed": (0, 2**63 - 1),
        }
        _check(self, ranges)

    @property
    def needs_boxes(self) -> bool:
        """Whether the strategy weighs the sites by the boxes round their tools' paths."""
        return self.strategy in ("fedcubeq", "fedcubenq")

    def rate_in(self, number: int) -> float:
        """The learning rate in a round, counted from one."""
        return self.rate or _RATE * (1 - (number - 1) / self.rounds)


class SiteLimits(msgspec.Struct, frozen=True):
    """What a site insists on, whatever its coordinator asks for.

    Raises:
        InputError: With the code `bad-argument` and the flag as its place, if a value is out of range.
    """

    clip: float = 0.0  # the greatest length of an update; zero for any
    noise: float = 0.0  # the least deviation that is added to each weight, in units of `clip`
    min_batch: int = LEAST_BATCH  # ticks
    max_rounds: int = 1000  # Noise could be averaged out of enough updates.
    max_evaluations: int = 3  # of different networks; a training needs one, and they are not noised
    share_boxes: bool = False

    def __post_init__(self) -> None:
        _check(self, {"min_batch": (LEAST_BATCH, MOST_BATCH), "max_rounds": (1, 10**9)})

    def batch(self, asked: int, steps: int) -> int:
        """The ticks in a batch. An update of few steps gets larger ones."""
        return max(asked, self.min_batch, -(-_LEAST_DRAWN // steps))

    def clip_and_deviation(self, clip: float, noise: float) -> tuple[float, float]:
        """An update's length and its noise's deviation, by the stricter of this site and the coordinator."""
        shortest = min(filter(None, (clip, self.clip)), default=0.0)
        return shortest, max(noise * shortest, self.noise * self.clip)


def flag_of(field: str) -> str:
    return _FLAGS.get(field, f"--{field.replace('_', '-')}")


def _check(settings: RoundSettings | SiteLimits, ranges: Mapping[str, tuple[float, float]]) -> None:
    for name, (low, high) in {**ranges, "clip": (0, MOST_CLIP), "noise": (0, MOST_NOISE)}.items():
        if not low <= (value := getattr(settings, name)) <= high:
            mend = f"Give a number from {low} to {'--per-round' if name == 'quorum' else high}."
            raise InputError(flag_of(name), f"It is {value}.", mend, code="bad-argument")
    if settings.noise and not settings.clip:
        cause = "It is a multiple of the clipping length."
        raise InputError(flag_of("noise"), cause, "Give --clip too.", code="bad-argument")
