"""What the binary readers share: one error for a damaged file, and short lists for their notes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torquefit.base.errors import InputError, TorquefitError
from torquefit.base.files import lacks_memory, out_of_memory, reading


@contextmanager
def decoding(path: Path, format: str, mend: str = "Copy or save it again.") -> Iterator[int]:
    """Gives the file's size, and turns whatever a decoder raises into an error that names the file."""
    with reading(path), path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
    try:
        yield size
    except (TorquefitError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in Polars is not an Exception
        if lacks_memory(error):
            raise out_of_memory(path) from None
        if isinstance(error, ImportError):
            raise
        detail = "".join(filter(str.isprintable, str(error).partition("\n")[0]))[:120].rstrip(".")
        cause = f"This {format} is cut short or damaged ({detail or type(error).__name__})."
        raise InputError(path, cause, mend, "damaged-file") from None


def first_few(names: list[str]) -> str:
    """The first few names, for a note."""
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
