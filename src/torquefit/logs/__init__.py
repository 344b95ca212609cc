"""Episodes, and the files that they come from."""

from typing import TYPE_CHECKING

from torquefit.base.lazy import on_first_use

if TYPE_CHECKING:
    from torquefit.logs._clean import held_runs
    from torquefit.logs._clock import other_clocks
    from torquefit.logs._convert import per_joint
    from torquefit.logs._episode import Episode
    from torquefit.logs._given import Episodes, as_episodes, listed, only_recording, recordings
    from torquefit.logs._questions import Question, UndecidedError
    from torquefit.logs._ranges import RANGES, in_ranges, split_ranges
    from torquefit.logs._read import FoundLog, LogReader, read
    from torquefit.logs._recording import Cleaned, Recording
    from torquefit.logs._remote import each_batch, each_log
    from torquefit.logs._sampling import (
        interpolate,
        mean_step,
        most_motion,
        resample,
        stretches,
        usual_step,
        without_holds,
    )
    from torquefit.logs._servo_units import servo_unit
    from torquefit.logs._source import Camera, Columns, Source, file_digest
    from torquefit.logs._text import write_csv
else:
    __getattr__, __dir__ = on_first_use(__name__)

__all__ = [
    "RANGES",
    "Camera",
    "Cleaned",
    "Columns",
    "Episode",
    "Episodes",
    "FoundLog",
    "LogReader",
    "Question",
    "Recording",
    "Source",
    "UndecidedError",
    "as_episodes",
    "each_batch",
    "each_log",
    "file_digest",
    "held_runs",
    "in_ranges",
    "interpolate",
    "listed",
    "mean_step",
    "most_motion",
    "only_recording",
    "other_clocks",
    "per_joint",
    "read",
    "recordings",
    "resample",
    "servo_unit",
    "split_ranges",
    "stretches",
    "usual_step",
    "without_holds",
    "write_csv",
]
