"""One module per format, chosen by content.

Each has `claims(path, head) -> bool`, where `head` is a file's first bytes and empty for a folder, and
`read(path, setup) -> list[Source]`. A library that is slow to import is imported inside `read`.
"""

from types import ModuleType

# The first to claim a path reads it. Text comes last, and is not listed: it takes what is left.
READERS: tuple[ModuleType, ...] = ()
