"""Finds the logs under the paths that a user gives."""

from collections.abc import Iterable
from pathlib import Path

from torquefit._files import PathLike, reading
from torquefit._progress import track
from torquefit.errors import InputError
from torquefit.logs._csv import read_csv
from torquefit.logs._episode import Episode


def read(*paths: PathLike) -> list[Episode]:
    """One episode per log. A path is a CSV file, or a folder whose CSV files are read by name."""
    if not paths:
        raise InputError("read", "No path was given.", "Give a log, or a folder of logs.")
    return [Episode._of(read_csv(file)) for file in track(_log_files(paths), "Opening logs")]


def _log_files(paths: Iterable[PathLike]) -> list[Path]:
    files = []
    for path in map(Path, paths):
        with reading(path):
            found = sorted(filter(_is_log, path.iterdir())) if path.is_dir() else [path]
        if not found:
            mend = "Give the folder that holds the logs themselves, or name the files."
            raise InputError(path, "This folder has no .csv file.", mend)
        files += found
    return files


def _is_log(path: Path) -> bool:
    return path.suffix.lower() == ".csv" and not path.name.startswith(".") and not path.is_dir()
