"""All that the coordinator knows after a round. Its checkpoint holds exactly this, for its owner alone."""

from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from torquefit.base.errors import InputError
from torquefit.base.files import read_bytes, write_files
from torquefit.base.progress import notify
from torquefit.federate.rounds._messages import (
    MessageError,
    Moments,
    SiteDescription,
    check_description,
    check_moments,
)
from torquefit.federate.rounds._networks import shared_network
from torquefit.federate.rounds._settings import RoundSettings, flag_of
from torquefit.federate.rounds._site_data import coarse_centres
from torquefit.model import Design

CHECKPOINT = ".torquefit-rounds.json"
_VERSION = 2


class RoundRecord(msgspec.Struct, frozen=True):
    """What happened in one round. Each mapping is by the sites' names."""

    number: int
    weights: dict[str, float]
    errors: dict[str, float]  # as `TrainReply.error`, of the sites that gave one
    left_out: dict[str, str]  # why

    def text(self) -> str:
        """Return the line that the coordinator prints."""
        return "; ".join(
            [f"Round {self.number}: {', '.join(self.weights)}"]
            + [f"without {name}, since {why}" for name, why in self.left_out.items()]
        )


class CoordinatorState(msgspec.Struct):
    model: str  # its fingerprint
    settings: RoundSettings
    sites: dict[str, SiteDescription] = {}
    moments: Moments | None = None  # of the sites that were there at the start
    weights: bytes = b""  # in single precision
    rounds: list[RoundRecord] = []
    to_sites: int = 0  # bytes, of the messages as Flower serialises them
    from_sites: int = 0
    version: int = _VERSION

    @property
    def trainers(self) -> list[str]:
        """The sites whose updates have counted."""
        return sorted({name for past in self.rounds for name in past.weights})

    def save(self, path: Path) -> None:
        write_files({path: msgspec.json.encode(self)}, private=True)

    def resumed(self, path: Path, design: Design) -> "CoordinatorState":
        """The saved state if there is one, and else this one. Another training's is never overwritten."""
        if not path.is_file():
            return self
        content, saved = read_bytes(path), None
        with suppress(ValueError):
            saved = msgspec.json.decode(content, type=CoordinatorState)
        if saved and (difference := self._difference(saved)):
            cause = f"It holds {len(saved.rounds)} rounds of a training with another {difference}."
            mend = "Run that command again to finish it, choose another -o, or delete this file."
            raise InputError(path, cause, mend, code="mismatch")
        if not saved or not saved._is_whole(design):
            notify([f"{path}: It is damaged, so training starts afresh."])
            return self
        if saved.version == 1:  # Its sites sent exact centres.
            saved.sites = {
                name: msgspec.structs.replace(site, centres=coarse_centres(site))
                for name, site in saved.sites.items()
            }
        saved.version, saved.settings = _VERSION, self.settings
        notify([f"{path}: Training resumes after round {len(saved.rounds)} of {self.settings.rounds}."])
        return saved

    def _difference(self, saved: "CoordinatorState") -> str | None:
        if saved.version > _VERSION:
            return "version of torquefit"
        if saved.model != self.model:
            return "model"
        for name, value in msgspec.structs.asdict(saved.settings).items():
            # Lowering the quorum is the usual mend for a run that stopped, and must not lose it.
            if name != "quorum" and value != getattr(self.settings, name):
                return f"{flag_of(name)} ({value})"
        return None

    def _is_whole(self, design: Design) -> bool:
        if self.moments is None:
            return False
        try:
            check_moments(self.moments, design)
            for site in self.sites.values():
                check_description(site, design)
        except MessageError:
            return False
        size = 4 * len(shared_network(design, self.moments).vector())
        finite = len(self.weights) == size and np.isfinite(np.frombuffer(self.weights, "<f4")).all()
        return bool(finite) and set(self.trainers) <= set(self.sites)
