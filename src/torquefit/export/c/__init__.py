"""The model as C99, written by running the model's own code on symbols in place of numbers."""

from torquefit.export.c._write import to_c

__all__ = ["to_c"]
