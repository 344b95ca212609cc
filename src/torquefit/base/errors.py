"""The exceptions that torquefit raises for input that it cannot use."""

import difflib
from collections.abc import Iterable


class TorquefitError(Exception):
    """A problem that the user can mend. The message names the place, the cause and the mend.

    Attributes:
        code: The kind of problem, for programs to act on. Codes stay; the sentences may change.
        place: The file, line, key or argument at fault.
        cause: What is wrong there.
        mend: What to do about it.
    """

    def __init__(self, place: object, cause: str, mend: str, code: str) -> None:
        super().__init__(str(place), cause, mend, code)
        self.place, self.cause, self.mend, self.code = str(place), cause, mend, code

    def __str__(self) -> str:
        return "{}: {} {}".format(*self.args)


class InputError(TorquefitError, ValueError):
    """Wrong usage, or a file that cannot be read or written. The command line exits with 2."""


class DataError(TorquefitError, ValueError):
    """The input was read, but its data failed a check. The command line exits with 1."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to `name`, or else lists the known ones."""
    names = list(known)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names[:30])}{', …' if len(names) > 30 else ''}."
