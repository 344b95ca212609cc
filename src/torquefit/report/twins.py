"""The page and the summary of a twin."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from torquefit.kernels import in_threads
from torquefit.report._html import fill, packed
from torquefit.twin import FittedTwin, Stretch, TwinErrors, played, ranges_by_name, settings_by_name

VERSION = 1
_MOST_LOGS, _MOST_SECONDS, _MOST_POINTS = 8, 60.0, 3000


def twin_errors_as_data(errors: TwinErrors) -> dict[str, Any]:
    """Return the errors and their verdict, as `evaluate --json` prints them."""
    ratios = {
        "twin_to_baseline": errors.ratio(errors.twin),
        "export_to_baseline": errors.ratio(errors.export),
    }
    return {"verdict": errors.verdict(), **ratios, **msgspec.to_builtins(errors)}


def twin_summary(fitted: FittedTwin, limitations: str) -> dict[str, Any]:
    """Return the content of a twin's `summary.json`. `limitations` are those of its exports."""
    results, plant, export = fitted.results, fitted.plant, fitted.export
    return {
        "format": "torquefit twin summary",
        "version": VERSION,
        "robot": fitted.arm.urdf.name,
        "joints": fitted.arm.names,
        "verdict": results.headline.verdict(),
        **msgspec.to_builtins(results),
        "findings": [finding.as_data() for finding in results.findings],
        "validation": twin_errors_as_data(results.validation),
        "test": results.test and twin_errors_as_data(results.test),
        "gravity_compensation": plant.compensated,
        "servos": settings_by_name(plant),
        "ranges": ranges_by_name(plant, fitted.widths),
        "export": {
            "limitations": limitations,
            "servos": settings_by_name(export),
            "ranges": ranges_by_name(export, fitted.export_widths),
        },
    }


def render_twin(fitted: FittedTwin, stretches: Sequence[Stretch], limitations: str) -> bytes:
    """Return the HTML report, with the commanded, real and simulated motion of some `stretches`."""
    driven = np.flatnonzero(fitted.plant.driven)
    shown = stretches[:: (len(stretches) - 1) // _MOST_LOGS + 1]

    def traces(whole: Stretch) -> dict[str, Any]:
        stretch = whole[: int(np.searchsorted(whole.time, whole.time[0] + _MOST_SECONDS))]
        rows = slice(None, None, len(stretch.time) // _MOST_POINTS + 1)
        tables = played(fitted, stretch) | {"real": stretch.position}
        lines = {name: [packed(table[rows, j]) for j in driven] for name, table in tables.items()}
        return {"time": packed(stretch.time[rows] - stretch.time[0]), **lines}

    return fill(
        "twin.html",
        robot=fitted.arm.urdf.name,
        results=fitted.results,
        compensated=fitted.plant.compensated,
        ranges=ranges_by_name(fitted.plant, fitted.widths),
        limitations=limitations,
        logs=[stretch.log for stretch in shown],
        plots={"traces": in_threads(traces, shown), "units": fitted.results.validation.units},
    )
