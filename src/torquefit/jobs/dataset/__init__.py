"""The jobs of `torquefit dataset`. The manifest and the reader are in `logs`, so that a dataset is a log."""

from torquefit.jobs.dataset._add import add
from torquefit.jobs.dataset._describe import UserMetadata
from torquefit.jobs.dataset._export import export
from torquefit.jobs.dataset._labels import exclude, label
from torquefit.jobs.dataset._listing import listing, listing_text

__all__ = ["UserMetadata", "add", "exclude", "export", "label", "listing", "listing_text"]
