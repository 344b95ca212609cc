"""The most that a reader takes. Each is far above real use, and is checked before the work is done."""

from torquefit.base.errors import InputError

MOST_COLUMNS = 10_000
LONGEST_LINE = 1 << 20  # bytes
DEEPEST_NESTING = 16  # of folders, groups and structs
MOST_UNPACKED = 8 << 30  # bytes that one file may become in memory
MOST_EXPANSION = 1000  # unpacked bytes per stored byte, once past SMALL
SMALL = 64 << 20


def check_unpacked(place: object, unpacked: int, stored: int) -> None:
    """Refuses content that is too large for memory, or that unpacks as only a bomb does."""
    if unpacked > min(MOST_UNPACKED, max(SMALL, MOST_EXPANSION * stored)):
        cause = (
            f"Its {stored:,} bytes unpack to {unpacked:,} or more. The limits are "
            f"{MOST_UNPACKED >> 30} GiB, and {MOST_EXPANSION} times the stored size."
        )
        raise InputError(place, cause, "Split the recording, or save it as plain CSV.")


def check_columns(place: object, count: int) -> None:
    if count > MOST_COLUMNS:
        cause = f"It has {count:,} columns, and the limit is {MOST_COLUMNS:,}."
        raise InputError(place, cause, "Save one row per sample, with only the signals that are needed.")


def check_nesting(place: object, depth: int) -> None:
    if depth > DEEPEST_NESTING:
        raise InputError(
            place, f"It nests more than {DEEPEST_NESTING} deep.", "Save the signals nearer the top."
        )
