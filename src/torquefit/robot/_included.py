"""The files that a xacro or MJCF description draws in, and the limits on them."""

from contextlib import suppress
from pathlib import Path
from xml.parsers import expat

from torquefit.base.errors import InputError
from torquefit.base.files import read_bytes

MOST_FILES = 2000  # counted each time that one is included
MOST_BYTES = 32 << 20  # of them all


class Included:
    def __init__(self) -> None:
        self.files: list[Path] = []
        self._bytes = 0

    def read(self, path: Path) -> bytes:
        if path.exists() and not path.is_file():
            raise InputError(
                path, "This is not an ordinary file.", "Correct the line that includes it.", "unreadable"
            )
        self.files.append(path.absolute())
        self._bytes += path.stat().st_size if path.exists() else 0
        if len(self.files) > MOST_FILES or self._bytes > MOST_BYTES:
            cause = f"The description includes more than {MOST_FILES:,} files or {MOST_BYTES >> 20} MiB."
            raise InputError(self.files[0], cause, "Look for a file that includes itself.", "too-large")
        return read_bytes(path)


class _Found(Exception):
    pass


def top_tag(content: bytes) -> str:
    """The name of an XML file's top element, or nothing if there is none or entities come before it."""
    tags = [""]

    def start(tag: str, _: object) -> None:
        tags.append(tag)
        raise _Found

    def entity(*_: object) -> None:
        raise _Found

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EntityDeclHandler = start, entity
    with suppress(_Found, expat.ExpatError, ValueError, LookupError):
        parser.Parse(content, True)
    return tags[-1]
