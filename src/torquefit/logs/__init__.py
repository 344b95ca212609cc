"""Episodes, and the files that they come from."""

from torquefit.logs._csv import write_csv
from torquefit.logs._episode import Episode, Episodes, Recording, only_recording, recordings
from torquefit.logs._read import read

__all__ = ["Episode", "Episodes", "Recording", "only_recording", "read", "recordings", "write_csv"]
