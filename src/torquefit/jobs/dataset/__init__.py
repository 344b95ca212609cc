"""The jobs of `torquefit dataset`. The manifest and the reader are in `logs`, so that a dataset is a log.

Adding is in `_add`, which loads the checks and so is imported on use.
"""

from torquefit.jobs.dataset._export import export
from torquefit.jobs.dataset._labels import exclude, label
from torquefit.jobs.dataset._listing import listing, listing_text

__all__ = ["exclude", "export", "label", "listing", "listing_text"]
