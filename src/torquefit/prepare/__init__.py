"""The one way in: matches a log to a robot, applies the setup, checks it and resamples it."""

from typing import TYPE_CHECKING

from torquefit.base.lazy import on_first_use

if TYPE_CHECKING:
    from torquefit.prepare._commanded import prepare_commanded, with_absolute_commands
    from torquefit.prepare._factors import effort_factors, require_same_factors, shared_factors
    from torquefit.prepare._marks import MARK_LIMIT, MOST_MARKS, kept_marks, motion_marks, repeats, share_rows
    from torquefit.prepare._match import logged_arm, unfit_reason
    from torquefit.prepare._poses import StillPoses, with_dwells
    from torquefit.prepare._prepare import Prepared, accepted, prepare
    from torquefit.prepare._resample import doubt_notice, load_samples, measured, spread_parts
    from torquefit.prepare._review import Diagnosis
    from torquefit.prepare._split import Split, held_out, split, without_folder
    from torquefit.prepare._states import States, Window, windows
    from torquefit.prepare._trial import Reading
    from torquefit.prepare.checks import GAP
else:
    __getattr__, __dir__ = on_first_use(__name__)

__all__ = [
    "GAP",
    "MARK_LIMIT",
    "MOST_MARKS",
    "Diagnosis",
    "Prepared",
    "Reading",
    "Split",
    "States",
    "StillPoses",
    "Window",
    "accepted",
    "doubt_notice",
    "effort_factors",
    "held_out",
    "kept_marks",
    "load_samples",
    "logged_arm",
    "measured",
    "motion_marks",
    "prepare",
    "prepare_commanded",
    "repeats",
    "require_same_factors",
    "share_rows",
    "shared_factors",
    "split",
    "spread_parts",
    "unfit_reason",
    "windows",
    "with_absolute_commands",
    "with_dwells",
    "without_folder",
]
