"""What the coordinator chooses for a training."""

from typing import Literal

import msgspec

from torquefit.base.errors import InputError

Kind = Literal["residual", "gru"]
StrategyName = Literal["fedavg", "fedprox", "fedcubeq", "fedcubenq", "uniform", "rarity"]

MOST_STEPS, MOST_BATCH, MOST_CLIP, MOST_NOISE = 100_000, 8192, 1000.0, 1000.0
_RATE = 0.015  # in the first round; it falls evenly to nothing
_FLAGS = {"per_round": "--per-round", "steps": "--site-steps", "noise": "--update-noise"}


class Settings(msgspec.Struct, frozen=True):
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
            "clip": (0, MOST_CLIP),
            "noise": (0, MOST_NOISE),
            "seed": (0, 2**63 - 1),
        }
        for name, (low, high) in ranges.items():
            if not low <= (value := getattr(self, name)) <= high:
                mend = f"Give a number from {low} to {'--per-round' if name == 'quorum' else high}."
                raise InputError(_FLAGS.get(name, f"--{name}"), f"It is {value}.", mend)
        if self.noise and not self.clip:
            raise InputError(_FLAGS["noise"], "It is a multiple of the clipping length.", "Give --clip too.")

    def rate_in(self, number: int) -> float:
        """The learning rate in a round, counted from one."""
        return self.rate or _RATE * (1 - (number - 1) / self.rounds)
