"""A clock that was never measured, against any other that the log has: `rate`."""

import math
from collections.abc import Iterator

from torquefit.base.findings import Finding
from torquefit.logs import Recording, mean_step, other_clocks
from torquefit.prepare.checks._view import View

_TOLERANCE = 0.04  # Inertial torques are then 8% off.
_FEWEST_ROWS = 10


def assumed_rate(log: Recording) -> float | None:
    """Return the rate in Hz, if a log's times are only its row numbers over one that someone stated."""
    stated = log.setup.rate or (log.source.applied and log.source.applied.log.rate)
    return stated or log.source.nominal_rate


def assumed_clock(view: View) -> Iterator[Finding]:
    """Say that the stamps were not measured, and find a second clock that contradicts them."""
    if view.recording.source.nominal_rate is None or len(view.time) < _FEWEST_ROWS:
        return
    step = mean_step(view.time)
    others = other_clocks(view.recording.source, step) if step > 0 else {}
    # One that agrees settles it, since a camera's stamps may have a pace of their own.
    nearest = min(others, key=lambda name: abs(math.log(others[name] / step)), default=None)
    if nearest and abs(math.log(others[nearest] / step)) > _TOLERANCE:
        rate = float(f"{1 / others[nearest]:.4g}")
        evidence = f"Its stamps assume {1 / step:.4g} Hz, but by '{nearest}' the rows came at {rate:g} Hz."
        yield view.finding("rate", "error", None, evidence, setup={"log": {"rate": rate}}, subject="clock")
    elif step > 0:
        tested = (
            f"'{nearest}' bears that out." if nearest else "A loop that ran slower would not show in them."
        )
        evidence = f"Its stamps were not measured: they are frame numbers at {1 / step:.4g} Hz. {tested}"
        yield view.finding("rate", "info", None, evidence, subject="clock")
