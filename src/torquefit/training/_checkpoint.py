"""A training run's state on disk, as plain arrays, so that it can resume after a kill."""

import hashlib
import io
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from torquefit.base.files import write_files, writing
from torquefit.base.progress import notify

_VERSION = 1
_DAMAGE = (OSError, ValueError, KeyError, zipfile.BadZipFile)


@dataclass(frozen=True)
class Checkpoint:
    """Where a run is saved. Only its owner can read the file."""

    path: Path
    run: str  # a digest of the data and the settings; another run's file is not resumed
    seconds: float = 10.0  # between saves, at least

    @classmethod
    def of(cls, path: Path, settings: object, data: Iterable[np.ndarray]) -> "Checkpoint":
        """Return the checkpoint at `path` of the run with these settings, by their repr, and this data."""
        digest = hashlib.sha256(repr(settings).encode())
        for array in data:
            digest.update(array.tobytes())
        return cls(path, digest.hexdigest())

    def save(self, state: Mapping[str, np.ndarray]) -> None:
        """Write the named arrays, whole or not at all."""
        np.savez(buffer := io.BytesIO(), allow_pickle=False, run=self._stamp, **state)
        write_files({self.path: buffer.getvalue()}, private=True)

    def load(self, like: Mapping[str, np.ndarray]) -> dict[str, np.ndarray] | None:
        """Return the saved state, if there is one of this run with the names and shapes of `like`.

        Another run's file is moved aside, where that run finds it again.
        """
        if (found := self._saved_stamp()) is not None and found != self._stamp:
            with writing(self.path):
                aside = self.path.replace(self._aside(found))
            notify([f"{aside}: This checkpoint is another run's. That run resumes from it; else delete it."])
        if self._aside(self._stamp).exists():
            with writing(self.path):
                self._aside(self._stamp).replace(self.path)
        if not self.path.exists():
            return None
        with suppress(*_DAMAGE), zipfile.ZipFile(self.path) as archive:
            if _member(archive, "run", self._stamp) == self._stamp:
                return {name: _member(archive, name, array) for name, array in like.items()}
        notify([f"{self.path}: It is damaged, so training starts afresh."])
        return None

    def remove(self) -> None:
        """Delete the file, once the run's result is safe."""
        with suppress(OSError):
            self.path.unlink()

    def _saved_stamp(self) -> np.ndarray | None:
        with suppress(*_DAMAGE), zipfile.ZipFile(self.path) as archive:
            return _member(archive, "run", self._stamp)
        return None

    def _aside(self, stamp: np.ndarray) -> Path:
        return self.path.with_stem(f"{self.path.stem}-run-{hashlib.sha256(stamp.tobytes()).hexdigest()[:8]}")

    @property
    def _stamp(self) -> np.ndarray:
        return np.array(f"torquefit checkpoint {_VERSION} {self.run}".encode())


def _member(archive: zipfile.ZipFile, name: str, like: np.ndarray) -> np.ndarray:
    """The header is checked first, since NumPy would reserve whatever size it claims."""
    with archive.open(f"{name}.npy") as file:
        np.lib.format.read_magic(file)
        if np.lib.format.read_array_header_1_0(file) != (like.shape, False, like.dtype):
            raise ValueError(name)
        return np.frombuffer(file.read(like.nbytes + 1), like.dtype).reshape(like.shape).copy()
