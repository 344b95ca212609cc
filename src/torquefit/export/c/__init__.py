"""The model as C99, traced from the same tick and guard that Python runs."""

from torquefit.export.c._write import to_c

__all__ = ["to_c"]
