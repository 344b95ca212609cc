"""Reading inputs with clear errors, and writing outputs whole or not at all."""

import os
import secrets
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from torquefit.base.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns a failure to read `path` into an error that says what to do."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(path, "There is no such file or folder.", "Check the path.") from None
    except IsADirectoryError:
        raise InputError(path, "This is a folder.", "Give the path of the file itself.") from None
    except OSError as error:
        mend = "Check the path and its permissions."
        raise InputError(path, f"It cannot be read ({error.strerror}).", mend) from None


def read_bytes(path: Path) -> bytes:
    with reading(path):
        return path.read_bytes()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        mend = "Choose another output path, or check its permissions and free space."
        raise InputError(path, f"It cannot be written ({error.strerror}).", mend) from None


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuses outputs that are inputs or cannot be written, and changes nothing on disk."""
    existing = [path for path in inputs if path.exists()]
    for output in outputs:
        with _writing(output):
            if output.is_dir():
                raise InputError(output, "This is a folder, and the output is a file.", "Name a file.")
            if output.exists() and any(output.samefile(path) for path in existing):
                cause = "This is one of the inputs, and they are never overwritten."
                raise InputError(output, cause, "Choose another output path.")
            if output.exists() and not output.is_file():
                raise InputError(output, "This is not an ordinary file.", "Choose another output path.")
            folder = next(parent for parent in output.absolute().parents if parent.exists())
            tempfile.TemporaryFile(dir=folder).close()


def write_files(contents: Mapping[Path, bytes], inputs: Iterable[Path] = ()) -> None:
    """Writes every file under a temporary name first, so that a failure leaves the old ones."""
    check_outputs(contents, inputs)
    drafts = {path: path.with_name(f".torquefit-{secrets.token_hex(6)}.part") for path in contents}
    try:
        for path, draft in drafts.items():
            with _writing(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                with draft.open("xb") as file:
                    file.write(contents[path])
                    file.flush()
                    os.fsync(file.fileno())
        for path, draft in drafts.items():
            with _writing(path):
                draft.replace(path)
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()
