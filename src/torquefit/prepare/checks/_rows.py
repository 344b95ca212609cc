"""Faults of the rows and their stamps: `bad-value`, `gap`, `time-order` and `stale`."""

from collections.abc import Iterator

from torquefit.base.findings import Finding
from torquefit.prepare.checks._view import View

# Past this share, the rows are more likely misread than bad.
_MOST_BAD = 0.2
_HOLDS_WORTH_A_WORD = 0.005


def bad_values(view: View) -> Iterator[Finding]:
    """Find rows that are cut, empty or absurd."""
    bad, unfilled = view.occurrences["garbage"], view.occurrences["unfilled"]
    if unfilled.count:
        evidence = (
            f"Every position is 0 in {unfilled.count} rows and then leaps, as before a driver is up: "
            f"{view.places(unfilled)}. They are left out."
        )
        more = {"repaired": True, "times": unfilled.times, "subject": "zeros"}
        yield view.finding("bad-value", "warning", None, evidence, **more)
    if bad.count:
        many = bad.count > _MOST_BAD * (view.rows + bad.count)
        evidence = (
            f"{bad.count} of {view.rows + bad.count} rows are cut, "
            f"empty, NaN or garbage: {view.places(bad)}. "
        )
        evidence += "So many suggest a wrong column or delimiter." if many else "They are left out."
        yield view.finding(
            "bad-value", "error" if many else "warning", None, evidence, repaired=not many, times=bad.times
        )


def gaps(view: View) -> Iterator[Finding]:
    """Find places where rows are missing."""
    found = view.occurrences["gap"]
    if found.count:
        longest = max(end - start for start, end in found.times)
        evidence = (
            f"Rows are missing before {view.places(found)}, "
            f"for up to {longest:.3g} s. The log is split there."
        )
        yield view.finding("gap", "warning", None, evidence, repaired=True, times=found.times)


def time_order(view: View) -> Iterator[Finding]:
    """Find stamps that repeat, come late or step back."""
    backward, repeated, late = (view.occurrences[key] for key in ("backward", "repeated", "late"))
    said = [f"Time steps back at {view.places(backward)}; the log is split there."] if backward.count else []
    if late.count:
        said.append(f"{late.count} rows came after later ones, and are sorted.")
    if repeated.count:
        said.append(
            f"{repeated.count} rows repeat the stamp before ({view.places(repeated)}); the first is used."
        )
    if said:
        many = repeated.count > 0.9 * view.rows
        said += ["The clock may be too coarse: if the rows are evenly spaced, set [log] rate."] * many
        times = backward.times + repeated.times
        yield view.finding(
            "time-order", "error" if many else "warning", None, " ".join(said), repaired=not many, times=times
        )


def stale(view: View) -> Iterator[Finding]:
    """Find positions that are held in mid-motion."""
    frozen, held = view.occurrences["frozen"], view.occurrences["held"]
    if frozen.count:
        evidence = (
            f"The positions freeze in mid-motion for {frozen.count} rows, "
            f"which are left out: {view.places(frozen)}."
        )
        yield view.finding("stale", "warning", None, evidence, repaired=True, times=frozen.times)
    elif held.count > _HOLDS_WORTH_A_WORD * view.rows:
        evidence = (
            f"The positions are briefly held {held.count} times in "
            f"{view.rows} rows, and are interpolated there."
        )
        yield view.finding("stale", "info", None, evidence, repaired=True)
