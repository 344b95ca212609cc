"""All that the coordinator knows after a round. Its checkpoint holds exactly this."""

from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from torquefit.base.files import read_bytes, write_files
from torquefit.base.progress import notify
from torquefit.federate.rounds._messages import (
    Description,
    Moments,
    UnsoundError,
    check_description,
    check_moments,
)
from torquefit.federate.rounds._networks import learner_of
from torquefit.federate.rounds._settings import Settings
from torquefit.model import Design

CHECKPOINT = ".torquefit-rounds.json"
_VERSION = 1


class Round(msgspec.Struct, frozen=True):
    """Each mapping is by the sites' names."""

    number: int
    weights: dict[str, float]
    errors: dict[str, float]  # before the round, on held-out motion, as a share of the physical model's
    left_out: dict[str, str]  # why

    def text(self) -> str:
        return "; ".join(
            [f"Round {self.number}: {', '.join(self.weights)}"]
            + [f"without {name}, since {why}" for name, why in self.left_out.items()]
        )


class State(msgspec.Struct):
    model: str  # its fingerprint
    settings: Settings
    sites: dict[str, Description] = {}
    moments: Moments | None = None  # of the sites that were there at the start
    weights: bytes = b""  # in single precision
    rounds: list[Round] = []
    to_sites: int = 0  # bytes, of the messages as Flower serialises them
    from_sites: int = 0
    version: int = _VERSION

    @property
    def trainers(self) -> list[str]:
        """The sites whose updates have counted."""
        return sorted({name for past in self.rounds for name in past.weights})

    def save(self, path: Path) -> None:
        write_files({path: msgspec.json.encode(self)})

    def resumed(self, path: Path, design: Design) -> "State":
        """The saved state if it is of this same training, and else this one."""
        if not path.is_file():
            return self
        with suppress(ValueError, UnsoundError):
            saved = msgspec.json.decode(read_bytes(path), type=State)
            # Lowering the quorum is the usual mend for a run that stopped, and must not lose it.
            saved.settings = msgspec.structs.replace(saved.settings, quorum=self.settings.quorum)
            if (saved.version, saved.model, saved.settings) == (_VERSION, self.model, self.settings):
                saved._check(design)
                done = f"round {len(saved.rounds)} of {self.settings.rounds}"
                notify([f"{path}: Training resumes after {done}."])
                return saved
        notify([f"{path}: It is damaged or from another run, so training starts afresh."])
        return self

    def _check(self, design: Design) -> None:
        if self.moments is None:
            raise UnsoundError
        check_moments(self.moments, design)
        for site in self.sites.values():
            check_description(site, design)
        weights, size = np.frombuffer(self.weights, "<f4"), len(learner_of(design, self.moments).vector())
        if len(weights) != size or not np.isfinite(weights).all() or set(self.trainers) - set(self.sites):
            raise UnsoundError
