"""The most that a reader takes from one file. Each limit is far above real use."""

from torquefit.base.errors import InputError

MOST_COLUMNS = 10_000
LONGEST_LINE = 1 << 20  # bytes
DEEPEST_NESTING = 16  # of folders, groups and structs
MOST_UNPACKED = 8 << 30  # bytes that one file may become in memory
MOST_EXPANSION = 1000  # unpacked bytes per stored byte, once past SMALL
SMALL = 64 << 20


def most_unpacked(stored: int) -> int:
    """Return how many bytes a file of `stored` bytes may become in memory."""
    return min(MOST_UNPACKED, max(SMALL, MOST_EXPANSION * stored))


def check_unpacked(place: object, unpacked: int, stored: int) -> None:
    """Refuse content that is too large for memory, or that unpacks as only a bomb does."""
    if unpacked > most_unpacked(stored):
        raise unpacks_too_far(place, unpacked, stored)


def check_expansion(place: object, unpacked: int, stored: int) -> None:
    """Refuse a bomb, of content that is unpacked a block at a time and not kept."""
    if unpacked > max(SMALL, MOST_EXPANSION * stored):
        raise unpacks_too_far(place, unpacked, stored)


def unpacks_too_far(place: object, unpacked: int, stored: int) -> InputError:
    """Return the error for `stored` bytes that become `unpacked` or more."""
    cause = (
        f"Its {stored:,} bytes unpack to {unpacked:,} or more. The limits are "
        f"{MOST_UNPACKED >> 30} GiB, and {MOST_EXPANSION} times the stored size."
    )
    return InputError(place, cause, "Split the recording, or save it as plain CSV.", "too-large")


def check_columns(place: object, count: int) -> None:
    """Refuse more than `MOST_COLUMNS` columns."""
    if count > MOST_COLUMNS:
        cause = f"It has {count:,} columns, and the limit is {MOST_COLUMNS:,}."
        mend = "Save one row per sample, with only the signals that are needed."
        raise InputError(place, cause, mend, "too-large")


def check_nesting(place: object, depth: int) -> None:
    """Refuse groups, structs or lists that nest deeper than `DEEPEST_NESTING`."""
    if depth > DEEPEST_NESTING:
        cause = f"It nests more than {DEEPEST_NESTING} deep."
        raise InputError(place, cause, "Save the signals nearer the top.", "too-large")
